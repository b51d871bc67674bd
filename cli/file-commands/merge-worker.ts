// A process of `h5coord merge --jobs`. It copies the jobs that it is sent, and ends when its parent hangs up.
import { type File, open } from "../../client/api/index.ts";
import { toWireError } from "../../shared/errors.ts";
import { ignore } from "../../shared/wait.ts";
import { STOP_SIGNALS } from "./interrupt.ts";
import { copySource, type MergeJob, type Report } from "./merge-job.ts";

const hungUp = new AbortController();
let destination: File | undefined;

function report(message: Report): void {
  process.send?.(message, ignore);
}

async function run(job: MergeJob): Promise<void> {
  try {
    destination ??= await open(process.argv[2], "r+", { followDurability: true });
    await copySource(destination, job, (bytes) => report({ bytes }), hungUp.signal);
    report({ done: true });
  } catch (error) {
    report({ done: true, error: toWireError(error) });
  }
}

let running = Promise.resolve();
process.on("message", (job: MergeJob) => void (running = run(job)));
// What was copied is committed, and the parent's own close reports whether it reached the file.
process.on("disconnect", () => {
  hungUp.abort();
  void running.then(() => destination?.close()).catch(ignore);
});
// Ctrl-C reaches the parent too, which hangs up and waits until the file is closed here.
for (const name of STOP_SIGNALS) process.once(name, ignore);
