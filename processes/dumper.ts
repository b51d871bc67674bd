// A dumper process, which a client starts for a file that the coordinator cannot reach. Its argument is the file.
import type { Endpoint } from "../client/session/environment.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { toWireError } from "../shared/errors.ts";
import { liftSoftLimits } from "../shared/node/account.ts";
import { localHome } from "../shared/node/local-home.ts";
import { runDumper } from "./assemble.ts";
import { closeInheritedDescriptors, writeLog } from "./detached.ts";

const file = process.argv[2];
closeInheritedDescriptors();
liftSoftLimits();
// Nothing else keeps a dumper alive while it waits for work.
setInterval(() => {}, 2 ** 30);
try {
  await runDumper(nodeEnvironment(), JSON.parse(process.env.H5COORD_DUMPER_ENDPOINT ?? "") as Endpoint, file);
  process.exit(0);
} catch (error) {
  writeLog(localHome(), "fatal", { file, error: toWireError(error) }, "dumper failed");
  process.exit(1);
}
