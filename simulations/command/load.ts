import { statSync } from "node:fs";
import { register } from "node:module";
import { pathToFileURL } from "node:url";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { programPath } from "../../shared/node/programs.ts";
import type { Scenario } from "../run.ts";
import type { Subject } from "./jobs.ts";

const MAX_IDLE_STEPS = 100_000;

/** Node 26 warns that `register` is deprecated, but Node 20 lacks its successor, and the user can mend neither. */
function registerResolveHook(): void {
  const { noDeprecation } = process;
  // Under --no-deprecation the property is read-only, and an assignment would throw.
  Reflect.set(process, "noDeprecation", true);
  register(pathToFileURL(programPath("simulations/command/resolve-hook")));
  Reflect.set(process, "noDeprecation", noDeprecation);
}

async function loadWorkload(path: string): Promise<Scenario> {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) throw new H5CoordError("NOT_FOUND", `The workload ${path} does not exist`);
  if (!found.isFile() || !/\.[cm]?[jt]s$/.test(path)) {
    const why = path.endsWith(".py") ? "The simulator cannot run Python" : `${path} is not a workload`;
    throw new H5CoordError("INVALID_ARGUMENT", `${why}. Give a JavaScript module, such as workload.mjs`);
  }
  registerResolveHook();
  const url = pathToFileURL(path).href;
  const { default: workload } = (await import(url).catch((error: unknown) => {
    const place = error instanceof Error ? /\bfile:\S+:\d+/.exec(error.stack ?? "")?.[0] : undefined;
    const hint = error instanceof SyntaxError && !place ? `. "node --check ${path}" shows the line` : "";
    const message = `Cannot load ${path}: ${messageOf(error)}${place ? ` (at ${place})` : hint}`;
    throw new H5CoordError("INVALID_ARGUMENT", message);
  })) as { default?: Partial<Scenario> };
  if (typeof workload?.name === "string" && typeof workload.run === "function") {
    return { name: workload.name, run: workload.run.bind(workload), maxIdleSteps: MAX_IDLE_STEPS };
  }
  const shape = 'export default { name: "mine", async run(world) { … } }';
  throw new H5CoordError("INVALID_ARGUMENT", `${path} exports no workload. It needs: ${shape}`);
}

/** h5coord's own scenarios bring libhdf5, which a user's workload does without. */
export async function loadScenarios({ workload, scenario }: Subject): Promise<readonly Scenario[]> {
  if (workload !== undefined) return [await loadWorkload(workload)];
  const { scenarios } = await import("../scenarios.ts");
  const named = scenarios.filter(({ name }) => name === (scenario ?? name));
  if (named.length > 0) return named;
  const names = scenarios.map(({ name }) => name).join(", ");
  const message = `"${scenario}" is not one of the scenarios ${names}. Give a file of your own without --scenario`;
  throw new H5CoordError("NOT_FOUND", message);
}
