// "h5coord/simulations": runs a workload of your own on the code that ships, on virtual time and with faults.
import "../shared/node/unbundled.ts";

import type { File } from "../client/api/file.ts";
import { openHdf5, type OpenOptions } from "../client/api/open.ts";
import type { OpenMode } from "../client/blocks/open-options.ts";
import { type Client, connectClient, type ConnectOptions } from "../client/services/client.ts";
import { traceCall } from "./report/calls.ts";
import type { SimProcess } from "./world/process.ts";

export { type Call, History, type Values } from "./check/history.ts";
export { deploy, type Deployment, type DeploymentKind } from "./deployment.ts";
export { describeFailure } from "./report/text.ts";
export { timelinePage } from "./report/timeline.ts";
export { type RunOptions, type RunResult, type Scenario, simulate } from "./run.ts";
export { shrink } from "./shrink.ts";
export { type FaultKind, FAULTS } from "./world/fault-list.ts";
export type { FaultPlan, Faults } from "./world/faults.ts";
export type { Ending, Freeze, Main, ProcessOptions, SimProcess } from "./world/process.ts";
export type { SeededRandom } from "./world/random.ts";
export type { TraceEvent, TraceKind } from "./world/trace.ts";
export type { Failure, Supervised, World } from "./world/world.ts";

/** h5coord's `open`, as a simulated process calls it. The calls on the file go into the trace. */
export function open(
  process: SimProcess,
  path: string,
  mode: OpenMode = "r",
  options?: OpenOptions,
): Promise<File> {
  return traceCall(process, "open", [path, mode, options], (...args) => openHdf5(process.env, ...args));
}

/** h5coord's `connect`, as a simulated process calls it. The calls on the client go into the trace. */
export function connect(
  process: SimProcess,
  url?: string | readonly string[],
  options?: ConnectOptions,
): Promise<Client> {
  return traceCall(process, "connect", [url, options], (...args) => connectClient(process.env, ...args));
}
