// Ordinary h5py code that leaves the chunks to the library: its time, and the size of the closed file, beside h5py's.
//   npm run bench -- chunks [CASE...] [--rounds 3]
// The cases are in bench/python/chunks.py. Neither library syncs.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { inProject, PYTHON, runTool, withPythonPackage } from "./support.ts";

type Figures = [seconds: number, cpuSeconds: number, fileBytes: number, storedBytes: number];

const rounded = (value: number): number => Number(value.toFixed(2));

function rowOf({ h5py, h5coord }: Record<string, Figures>): object {
  const [seconds, cpuSeconds, fileBytes, storedBytes] = h5coord;
  return {
    seconds: rounded(seconds),
    "h5py's": rounded(h5py[0]),
    "time ratio": rounded(seconds / h5py[0]),
    "CPU ratio": rounded(cpuSeconds / h5py[1]),
    MB: rounded(fileBytes / 1e6),
    "h5py's MB": rounded(h5py[2] / 1e6),
    "size ratio": rounded(fileBytes / h5py[2]),
    "size / stored": rounded(fileBytes / storedBytes),
  };
}

export async function run(args: string[]): Promise<void> {
  const options = { rounds: { type: "string", default: "3" } } as const;
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options });
  await withPythonPackage(async (folder) => {
    const program = inProject("bench/python/chunks.py");
    const printed = await runTool(PYTHON, program, join(folder, "chunks.h5"), values.rounds, ...positionals);
    const cases = Object.entries(JSON.parse(printed) as Record<string, Record<string, Figures>>);
    console.table(Object.fromEntries(cases.map(([name, figures]) => [name, rowOf(figures)])));
  });
}
