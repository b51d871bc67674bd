// `h5coord concat` beside a loop in h5py and ncrcat, each as a whole command, with no coordinator running before.
//   npm run bench -- concat [ROUNDS [CASE...]]
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { wholeNumber } from "./service/site.ts";
import { inProject, inScratchFolder, median, runTool } from "./support.ts";

const PYTHON = inProject(".tools/hdf5-1.14/bin/python3");
const PEER = inProject("bench/python/concat.py");
const CLI = inProject("dist/cli/main.js");
const CASES = ["small-hdf5", "small-hdf5-varied", "small-netcdf", "large", "large-unaligned"];

type Line = [string, ...string[]];

function commandsFor(name: string, out: string, sources: string[]): Record<string, Line> {
  return {
    concat: [process.execPath, CLI, "concat", out, ...sources],
    "h5py loop": [PYTHON, PEER, "loop", out, ...sources],
    ...(name === "large" && { "h5py, stored chunks": [PYTHON, PEER, "chunks", out, ...sources] }),
    ...(!name.includes("hdf5") && { ncrcat: ["/usr/bin/ncrcat", "--hst", ...sources, out] }),
  };
}

function measure(name: string, rounds: number): Promise<Record<string, string>> {
  return inScratchFolder(async (folder) => {
    await runTool(PYTHON, PEER, "make", name, folder);
    await runTool("/bin/sync", "--file-system", folder);
    const sources = readdirSync(folder)
      .map((file) => join(folder, file))
      .sort();
    const out = join(folder, "out.nc");
    const commands = Object.entries(commandsFor(name, out, sources));
    const seconds = commands.map((): number[] => []);
    process.env.H5COORD_URL = "local";
    for (let round = 0; round < rounds; round++) {
      process.env.H5COORD_HOME = join(folder, `home-${round}`);
      for (const [index, [, line]] of commands.entries()) {
        const began = performance.now();
        await runTool(...line);
        seconds[index].push((performance.now() - began) / 1000);
        if (round === 0) await runTool(PYTHON, PEER, "verify", out, ...sources);
        rmSync(out);
      }
    }
    return Object.fromEntries(
      commands.map(([title], index) => [`${title}, s`, median(seconds[index]).toFixed(2)]),
    );
  });
}

export async function run([rounds = "3", ...cases]: string[]): Promise<void> {
  const table: Record<string, object> = {};
  for (const name of cases.length > 0 ? cases : CASES)
    table[name] = await measure(name, wholeNumber("ROUNDS", rounds));
  console.table(table);
}
