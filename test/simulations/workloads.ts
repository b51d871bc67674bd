// Workloads as users write them.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Saves `counter.mjs` and `mended.mjs` as the guide prints them. */
export function saveGuideWorkloads(folder) {
  const guide = readFileSync(new URL("../../docs/guides/testing-your-workload.md", import.meta.url), "utf8");
  for (const [, code, name] of guide.matchAll(/^```js\n(\/\/ (\S+)\n[^]*?)^```/gm)) {
    writeFileSync(join(folder, name), code);
  }
}
