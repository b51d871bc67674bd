// A process in which `h5coord simulate` runs seeds.
import { H5CoordError, toWireError } from "../../shared/errors.ts";
import { Jobs } from "./jobs.ts";
import { loadScenarios } from "./load.ts";
import { forbidRealWorld } from "./real-world.ts";
import type { News, Request } from "./worker-process.ts";

const HEARTBEAT_MS = 250;

let jobs: Jobs | undefined;
let doing = "";

/** The command may have hung up, before this process has heard of it. */
function tell(news: News): void {
  process.send!(news, (error: Error | null) => error && process.exit());
}

function announce(what: string): void {
  doing = what;
  tell({ doing });
}

/** The command hears of it at once, since the workload may catch what is thrown. */
function refuse(problem: string): never {
  const error = new H5CoordError("INVALID_ARGUMENT", `${doing} ${problem}`);
  tell({ error: toWireError(error) });
  throw error;
}

async function answer({ subject, job, argument }: Request): Promise<unknown> {
  if (!jobs) {
    if (subject.workload !== undefined) {
      forbidRealWorld(refuse);
      announce(`Loading ${subject.workload}`);
    }
    jobs = new Jobs(subject, await loadScenarios(subject), announce);
    setInterval(() => doing && announce(doing), HEARTBEAT_MS);
  }
  return jobs[job](argument as never);
}

process.on("disconnect", () => process.exit());
process.on("message", (request: Request) => {
  answer(request).then(
    (result) => tell({ answer: result }),
    (error: unknown) => tell({ error: toWireError(error) }),
  );
});
