import { TOKEN } from "./coordinator-parts.ts";
import { SERVE_URL, superviseServe } from "./coordinators.ts";
import type { FaultKind } from "./world/faults.ts";
import type { World } from "./world/world.ts";

/** Where clients run, and how they find their coordinator. */
export interface Deployment {
  /** Until this time, a fault that has struck may still depose the coordinator. */
  disturbedUntil?: () => number;
  /** The environment variables of clients. */
  variables: Record<string, string>;
  hosts: readonly string[];
  /** Whether the coordinator reaches the files, and so runs HDF5 operations. */
  hasEngine?: boolean;
  /** Faults that it is not meant to survive. */
  except?: readonly FaultKind[];
}

export const DEPLOYMENT_KINDS = ["local", "serve --root", "serve"] as const;

/** The local coordinator; a `serve` that reaches the files; or one that does not, so that clients start dumpers. */
export type DeploymentKind = (typeof DEPLOYMENT_KINDS)[number];

/** Starts a coordinator of that kind, by default one that the seed picks, and makes the folder `/data`. */
export function deploy(world: World, kind: DeploymentKind = world.random.pick(DEPLOYMENT_KINDS)): Deployment {
  world.files.makeFolders("/data");
  world.trace("note", `coordinator: ${kind}`);
  if (kind === "local") return { variables: {}, hosts: ["host-1"], hasEngine: true };
  const hasEngine = kind === "serve --root";
  superviseServe(world, { reachesFiles: hasEngine });
  return {
    variables: { H5COORD_URL: SERVE_URL, H5COORD_TOKEN: TOKEN },
    hosts: ["host-1", "host-2"],
    hasEngine,
  };
}
