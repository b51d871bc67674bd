// One of the processes of `simulate --jobs`.
import { runBatch, type SeedRange } from "./campaign.ts";

process.on("message", (batch: SeedRange) => void runBatch(batch).then((totals) => process.send!(totals)));
