import { once } from "node:events";
import { createInterface } from "node:readline";
import { cliPath, startNode } from "./serve.ts";

/** Starts `h5coord view`, which needs the page that `npm run viewer` builds, and gives the URL that it prints. */
export async function startView(args, { cli = cliPath, env, cwd } = {}) {
  const started = startNode([cli, "view", ...args], { cwd, env: { NODE_OPTIONS: "", ...env } });
  const [url] = await Promise.race([
    once(createInterface(started.child.stdout), "line"),
    started.exited.then(() => []),
  ]);
  if (url === undefined) throw new Error(started.output.stderr);
  return { ...started, url };
}
