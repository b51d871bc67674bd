// libhdf5 joins adjacent null messages when it writes a header, and stores their size in 16 bits.
import { readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { check } from "../structures/support.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli } from "../support/serve.ts";
import { judges, runPython } from "../support/tools.ts";

/** Changes the header of each group, and prints the attributes that h5py finds afterwards. */
const EDIT = `
import h5py, json, sys
with h5py.File(sys.argv[1], "r+") as f:
    names = ["/", *(name for name in f if isinstance(f[name], h5py.Group))]
    for name in names:
        f[name]["added"] = [1]
        f[name].attrs["added"] = 1
with h5py.File(sys.argv[1]) as f:
    print(json.dumps({name: {key: value.size for key, value in f[name].attrs.items()} for name in names}))
`;
const editWith = async (judge, path) => JSON.parse(await runPython(judge, EDIT, path));

const floats = (length) => new Float64Array(length).fill(1.5);
const numbered = (count, length) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`a${i}`, length]));

/** Attributes to set, then those to set again or, for a length of 0, to delete. */
const STORIES = {
  deleted: [
    { a: 4500, b: 6000, c: 30 },
    { a: 0, b: 0 },
  ],
  overwritten: [
    { a: 4500, b: 6000, c: 30 },
    { a: 2, b: 2 },
  ],
  "made-dense": [numbered(8, 1280), { ninth: 2 }],
};

/** Leaves free room in the headers of the root and of a group for each story. Gives what h5py is to find. */
async function tellStories(file, groupOf) {
  const expected = {};
  for (const [name, [first, then]] of Object.entries({ "/": STORIES.deleted, ...STORIES })) {
    const group = name === "/" ? file : await groupOf(name, first);
    expected[name] = { added: 1 };
    for (const [key, length] of [...Object.entries(first), ...Object.entries(then)]) {
      if (length > 0) await group.attrs.set(key, floats((expected[name][key] = length)));
      else {
        await group.attrs.delete(key);
        delete expected[name][key];
      }
    }
  }
  return expected;
}

/** What an earlier release left after these stories. The group "made-dense" had its eight attributes from the start. */
function earlierFile() {
  const path = `${scratchFolder()}/earlier.h5`;
  writeFileSync(path, gunzipSync(readFileSync(new URL("fixtures/long-null-runs.h5.gz", import.meta.url))));
  return path;
}
const EARLIER = {
  "/": { added: 1, c: 30 },
  deleted: { added: 1, c: 30 },
  overwritten: { added: 1, a: 2, b: 2, c: 30 },
  "made-dense": { added: 1, ...numbered(8, 1280), ninth: 2 },
};

const faultyPaths = async (path) =>
  (await check(readFileSync(path))).faults.map((fault) => fault.split(":")[0]);

describe.each(judges)("h5py on $name", (judge) => {
  const mapped = (attrs) =>
    Object.fromEntries(Object.entries(attrs).map(([key, length]) => [key, floats(length)]));

  test.each([
    ["a continuation", undefined, () => ({})],
    ["the first chunk", undefined, (first) => ({ attrs: mapped(first) })],
    ["a header of version 1", "earliest"],
    ["a header of its own of version 2", "latest"],
  ])("edits an object after large attributes have left %s", async (_, libver, optionsOf) => {
    const path = `${scratchFolder()}/room.h5`;
    const make = `import h5py, sys\nwith h5py.File(sys.argv[1], "w", libver=sys.argv[2]) as f: [f.create_group(name) for name in sys.argv[3:]]`;
    if (libver) await runPython(judge, make, path, libver, ...Object.keys(STORIES));
    const file = await open(path, "a", { durability: "process" });
    const expected = await tellStories(file, (name, first) => file.requireGroup(name, optionsOf?.(first)));
    await file.close();
    await checkedPath(path);
    expect(await editWith(judge, path)).toEqual(expected);
    await checkedPath(path);
  });

  test("edits a file of an earlier release once recover has mended what check reports", async () => {
    const path = earlierFile();
    expect(await faultyPaths(path)).toEqual(["/", "/deleted", "/made-dense", "/overwritten"]);
    expect(await runCli(["recover", path])).toMatchObject({ status: 0, stdout: `${path} is recovered\n` });
    await checkedPath(path);
    expect(await editWith(judge, path)).toEqual(EARLIER);
    expect((await runCli(["recover", path])).stdout).toBe(`${path} needs no recovery\n`);
  });

  test("opens a root that it has destroyed, once recover has mended it", async () => {
    const path = earlierFile();
    await runPython(
      judge,
      `import h5py, sys\nwith h5py.File(sys.argv[1], "r+") as f: f["early"] = [1]`,
      path,
    );
    expect(await faultyPaths(path)).toContain("/");
    expect((await runCli(["recover", path])).status).toBe(0);
    await checkedPath(path);
    expect(await editWith(judge, path)).toEqual(EARLIER);
  });
});

test("any change to an object mends its header", async () => {
  const path = earlierFile();
  const file = await open(path, "r+", { durability: "process" });
  await file.createGroup("new");
  await (await file.group("made-dense")).attrs.set("tenth", 1);
  await file.close();
  expect(await faultyPaths(path)).toEqual(["/deleted", "/overwritten"]);
});
