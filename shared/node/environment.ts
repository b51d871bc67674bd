import "./no-maglev.ts";

import type { Environment, Random } from "../environment.ts";
import { nodeClock } from "./clock.ts";
import { nodeDisk } from "./disk.ts";
import { nodeNetwork } from "./network.ts";
import { nodeProcesses } from "./processes.ts";

const nodeRandom: Random = {
  hex: (bytes) => Buffer.from(crypto.getRandomValues(new Uint8Array(bytes))).toString("hex"),
  fraction: () => Math.random(),
};

/** The real machine. */
export function systemEnvironment(): Environment {
  return {
    clock: nodeClock,
    random: nodeRandom,
    network: nodeNetwork,
    disk: nodeDisk,
    processes: nodeProcesses(),
    variable: (name) => process.env[name],
    warn: (message) => process.emitWarning(message, "H5CoordWarning"),
  };
}
