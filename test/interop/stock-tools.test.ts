// Stock h5py beside running writers.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { crashedFile } from "../blocks/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startNode } from "../support/serve.ts";
import { judges, runPython, runTool } from "../support/tools.ts";

const near = (name) => fileURLToPath(new URL(name, import.meta.url));

describe.each(judges)("$name", (judge) => {
  test("a reader that opens in a loop sees only whole transactions, and is seldom refused", async () => {
    const path = join(scratchFolder(), "live.h5");
    const writers = [1, 2].map((number) =>
      startNode([
        near("../../dist/simulations/chaos/writer.js"),
        JSON.stringify({ path, firstId: number << 20, width: 512 }),
      ]),
    );
    await Promise.all(writers.map(({ child }) => once(child.stdout, "data")));
    await using file = await open(path, "r+");
    await file.attrs.set("watched", true);
    await file.flush();

    const { opens, refused, lengths } = JSON.parse(
      await runTool(judge.python, [near("stock-reader.py"), path, "300", "4"]),
    );
    expect(lengths.length).toBeGreaterThanOrEqual(4);
    expect(refused, `of ${opens} opens`).toBeLessThanOrEqual(opens / 20);
    expect(writers.map(({ child, output }) => [child.exitCode, output.stderr])).toEqual([
      [null, ""],
      [null, ""],
    ]);
  });

  test("a stock writer is kept out until the last close", async () => {
    const path = join(scratchFolder(), "held.h5");
    const edit = (mode) =>
      runPython(
        judge,
        "import h5py, sys\nwith h5py.File(sys.argv[1], sys.argv[2]) as f: f['theirs'] = 2",
        path,
        mode,
      );
    const file = await open(path, "w");
    await file.createDataset("ours", { data: [1] });
    for (const mode of ["r+", "a"]) await expect(edit(mode)).rejects.toThrow(/unable to lock file/i);
    await file.flush();
    await expect(edit("r+")).rejects.toThrow(/unable to lock file/i);
    await file.close();

    await edit("r+");
    await using edited = await open(path, "r");
    expect(await edited.keys()).toEqual(["ours", "theirs"]);
  });

  test.each(["ours", "earliest", "latest"])(
    "after a crash, a file (%s) is read but not written",
    async (libver) => {
      const path = join(scratchFolder(), "crashed.h5");
      const h5py = (code) => runPython(judge, `import h5py, sys\n${code}`, path);
      const names = (mode) => h5py(`with h5py.File(sys.argv[1], "${mode}") as f: print(*f)`);
      if (libver !== "ours") await h5py(`h5py.File(sys.argv[1], "w", libver="${libver}").close()`);
      const before = readFileSync(await crashedFile(path));
      for (const opening of ['"r+"', '"a"', '"r+", locking=False'])
        await expect(h5py(`h5py.File(sys.argv[1], ${opening})`)).rejects.toThrow("fail if unknown");
      expect(readFileSync(path).equals(before)).toBe(true);
      expect(await names("r")).toBe("dumped\n");
      expect(await runTool(judge.h5dump, [path])).toContain("1, 2, 3");
      expect(await runCli(["recover", path])).toMatchObject({ status: 0 });
      expect(await names("r+")).toBe("dumped journaled\n");
    },
  );
});
