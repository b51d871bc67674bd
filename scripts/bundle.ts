// Joins the modules into a few files, which Node loads in half the time.
import { createHash } from "node:crypto";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { build } from "rolldown";
import { BUILD_ID_FILE } from "../shared/node/build-id.ts";
import { PROGRAMS } from "../shared/node/programs.ts";

const ENTRIES = ["client/index", "processes/server", "simulations/index", ...PROGRAMS];
/**
 * Other packages stay outside. zod's many files would hold up each start of a coordinator, and so a first `open`. The
 * simulator needs one of h5wasm's three builds, and as a dependency its version would clash with what h5wasm-plugins asks for.
 */
const JOINED = /^(\.|@oxc-project\/runtime|zod$|h5wasm$)/;

const { output } = await build({
  input: Object.fromEntries(ENTRIES.map((name) => [name, `./${name}.ts`])),
  platform: "node",
  external: (name) => !JOINED.test(name) && !isAbsolute(name),
  // The global `Buffer` is a getter, which unoptimized code calls at each use.
  transform: { target: "node20", inject: { Buffer: ["node:buffer", "Buffer"] } },
  output: { dir: "dist", cleanDir: true, chunkFileNames: "shared/code/[name]-[hash].js", comments: false },
});
copyFileSync("node_modules/zod/LICENSE", "dist/LICENSE-zod");
copyFileSync("node_modules/h5wasm/LICENSE.txt", "dist/LICENSE-h5wasm");

const digest = createHash("sha256").update(readFileSync("package.json"));
for (const name of output.map(({ fileName }) => fileName).sort()) digest.update(readFileSync(`dist/${name}`));
writeFileSync(`dist/${BUILD_ID_FILE}`, JSON.stringify(digest.digest("hex").slice(0, 16)));
