import { systemEnvironment } from "../../shared/node/environment.ts";
import { hugePageAdviser } from "../../shared/node/huge-pages.ts";
import type { ClientEnvironment } from "./environment.ts";
import { closeAtExit } from "./exit.ts";
import { nodeLauncher } from "./launcher.ts";

/** The real machine, as a client needs it. It works in worker threads too. */
export function nodeEnvironment(): ClientEnvironment {
  const system = systemEnvironment();
  return {
    ...system,
    launcher: nodeLauncher((message) => system.warn(message)),
    threads: true,
    closeAtExit,
    willFill: hugePageAdviser(),
  };
}
