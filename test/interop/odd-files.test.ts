// Files that can be read but not edited safely, or not even read.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { checkedBytes, fails } from "../api/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5New, runPython } from "../support/tools.ts";

async function fileFromH5py(settings, last = "f.close()") {
  const folder = scratchFolder();
  const path = join(folder, "odd.h5");
  const code = `
import h5py, os, sys
f = h5py.File(sys.argv[1], "w", ${settings})
f["gone"], f["kept"] = range(1000), [1.5, 2.5]
del f["gone"]
${last}`;
  await runPython(hdf5New, code, path);
  return { folder, path, bytes: readFileSync(path) };
}

test.each([
  ["h5coord recover", "NEEDS_RECOVERY", 'libver="latest"', "f.swmr_mode = True\nf.flush()\nos._exit(0)"],
])(
  "a file that is refused with %j is unchanged, and can be read and copied",
  async (why, code, settings, last) => {
    const { folder, path, bytes } = await fileFromH5py(settings, last);
    await fails(open(path, "r+"), code, why);
    expect(readdirSync(folder)).toEqual(["odd.h5"]);
    expect(readFileSync(path).equals(bytes)).toBe(true);

    await using source = await open(path);
    const copy = await open(join(folder, "copy.h5"), "x");
    await copy.copy(source, "/");
    expect((await (await copy.dataset("kept")).read()).data).toEqual(Float64Array.of(1.5, 2.5));
    await copy.close();
    await checkedBytes(readFileSync(copy.filename), copy.filename);
  },
);

test.each([
  ["family", "part-0.h5", '"part-%d.h5", "w", driver="family", memb_size=4096'],
  ["split", "part-m.h5", '"part", "w", driver="split"'],
])("a part of a %s file is refused in every mode", async (_, name, settings) => {
  const folder = scratchFolder();
  const code = `
import h5py, os, sys
os.chdir(sys.argv[1])
with h5py.File(${settings}) as f:
    f["values"] = range(5000)`;
  await runPython(hdf5New, code, folder);
  for (const mode of ["r", "r+"]) await fails(open(join(folder, name), mode), "UNSUPPORTED", "h5repart");
});
