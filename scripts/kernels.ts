// Compiles kernels.wat to a module, so that the source and the build both have it with no further step.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import wabt from "wabt";

const inFilters = (name: string): URL => new URL(`../shared/hdf5/datasets/filters/${name}`, import.meta.url);

/** In base64. */
export async function compileKernels(): Promise<string> {
  const module = (await wabt()).parseWat("kernels.wat", readFileSync(inFilters("kernels.wat"), "utf8"));
  return Buffer.from(module.toBinary({}).buffer).toString("base64");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const text = `// \`npm run kernels\` makes this file from kernels.wat.\nexport const KERNELS: string =\n  "${await compileKernels()}";\n`;
  writeFileSync(inFilters("kernels-binary.ts"), text);
}
