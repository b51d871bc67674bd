// h5coord on the newest Node, whose compilers differ from those of the Node that runs the other tests.
import { join } from "node:path";
import { expect, test } from "vitest";
import { freshHome } from "../support/jobs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5New, newestNode, runPython, runTool } from "../support/tools.ts";

const built = (entry) => new URL(`../../dist/${entry}.js`, import.meta.url);

function runProgram(code, flags = []) {
  const env = { ...process.env, ...freshHome(), H5COORD_URL: undefined };
  return runTool(newestNode, [...flags, "--input-type=module", "-e", code], { env });
}

test.each(["client/index", "processes/server", "simulations/index"])(
  "with %s loaded, a hot loop that ends early for the first time says where",
  async (entry) => {
    const printed = await runProgram(
      `await import("${built(entry)}");
      function page(sizes, from) {
        let [size, next] = [0, from];
        for (; next < sizes.length && size < 2e6; next++) size += sizes[next];
        return { size, next: next < sizes.length ? next : undefined };
      }
      for (let call = 0; call < 20; call++) page(Array(300).fill(10), 0);
      console.log(String(page(Array(300).fill(1e4), 0).next));`,
      // Otherwise it depends on timing whether the function is compiled before its last call.
      ["--no-concurrent-recompilation"],
    );
    expect(printed).toBe("200\n");
  },
);

test("a coordinator's first large dump, after many small ones, is whole", { timeout: 120_000 }, async () => {
  const path = join(scratchFolder(), "run.h5");
  await runProgram(`const { open } = await import("${built("client/index")}");
    const file = await open("${path}", "x", { durability: "process" });
    const rows = await file.createDataset("rows", {
      dtype: "uint32", shape: [0, 2048], maxShape: [null, 2048], chunks: [1, 2048],
    });
    let id = 0;
    const add = () => Promise.all([rows.append(new Uint32Array(2048).fill(++id)), file.createGroup("g" + id)]);
    for (const count of [...Array(10).fill(120), 900]) {
      await Promise.all(Array.from({ length: count }, add));
      await file.flush();
    }
    await file.close();`);
  const judged = await runPython(
    hdf5New,
    `import sys, h5py, numpy
with h5py.File(sys.argv[1]) as file:
    rows = file["rows"][:]
    print(len(list(file.values())), len(rows), (rows == numpy.arange(1, len(rows) + 1)[:, None]).all())`,
    path,
  );
  expect(judged).toBe("2101 2100 True\n");
});
