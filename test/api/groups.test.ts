import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { BACKENDS } from "../support/backends.ts";
import { memoryFile } from "../support/memory-file.ts";
import { checked, fails } from "./support.ts";

async function walked(group) {
  const entries = [];
  for await (const { path, object, link, sameAs } of group.walk())
    entries.push([path, sameAs ?? link ?? object.kind]);
  return entries;
}

describe.each(BACKENDS)("%s", (_, newFile) => {
  describe("creating and finding", () => {
    test("paths are relative or absolute, and parents are created", async () => {
      const { file, checked } = await newFile();
      const group = await file.createGroup("a/b", { attrs: { note: "hello" } });
      await group.createDataset("c//./d/", { data: [1] });
      await group.createGroup("/top");
      expect(await walked(file)).toEqual([
        ["/a", "group"],
        ["/a/b", "group"],
        ["/a/b/c", "group"],
        ["/a/b/c/d", "dataset"],
        ["/top", "group"],
      ]);
      expect([(await group.get(".")).path, (await group.get("/")).path]).toEqual(["/a/b", "/"]);
      const paths = ["c/d", "/top", "/", "top", "c/d/e", "x/y"];
      expect(await Promise.all(paths.map((path) => group.has(path)))).toEqual([
        true,
        true,
        true,
        false,
        false,
        false,
      ]);
      expect((await readTree(await checked())).members.a.members.b.attrs).toEqual({ note: "hello" });
    });

    test("names are any text, sorted by their bytes unless the group tracks order", async () => {
      const { file, checked } = await newFile();
      const names = ["🙂", "é", "b c", "__proto__", "..", "x".repeat(70_000), "Z", "a\nb", "10", "9"];
      const [plain, ordered] = [
        await file.createGroup("plain"),
        await file.createGroup("ordered", { trackOrder: true }),
      ];
      for (const group of [plain, ordered]) await Promise.all(names.map((name) => group.createGroup(name)));
      expect(await plain.keys()).toEqual(names.toSorted((a, b) => Buffer.from(a).compare(Buffer.from(b))));
      expect(await ordered.keys()).toEqual(names);
      expect(Object.keys((await readTree(await checked())).members.plain.members).sort()).toEqual(
        names.toSorted(),
      );
    });

    test("require gives what is there, if it agrees", async () => {
      const { file } = await newFile();
      const options = { dtype: "uint16", shape: [0, 2], maxShape: [null, 2] };
      await (await file.requireDataset("g/d", options)).append([1, 2]);
      expect(await (await file.requireDataset("g/d", options)).shape()).toEqual([1, 2]);
      expect(await (await file.requireGroup("g")).keys()).toEqual(["d"]);
      await fails(file.requireDataset("g/d", { ...options, dtype: "int16" }), "TYPE_MISMATCH", "uint16");
      await fails(file.requireDataset("g/d", { dtype: "uint16", shape: [1, 3] }), "SHAPE_MISMATCH");
      await fails(file.requireDataset("g", options), "WRONG_KIND", "/g is a group");
      await fails(file.requireGroup("g/d"), "WRONG_KIND", "/g/d is a dataset");
    });

    test("a refused call changes nothing", async () => {
      const { file, checked, revision } = await newFile();
      await file.createDataset("g/d", { data: [1] });
      await file.link("loop", { soft: "/loop" });
      await file.link("broken", { soft: "/nowhere" });
      const before = await revision();
      for (const path of ["g", "g/d", "/", "broken"]) {
        await fails(file.createGroup(path), "EXISTS");
        await fails(file.createDataset(path, { data: ["text"] }), "EXISTS");
        await fails(file.link(path, { hard: "g" }), "EXISTS");
        await fails(file.copy("g/d", path), "EXISTS");
      }
      for (const path of ["", "a\0b", "\ud800", 7, undefined]) {
        for (const call of ["createGroup", "get", "has", "delete"])
          await fails(file[call](path), "INVALID_ARGUMENT", "path");
      }
      await fails(file.createGroup("g/d/e"), "WRONG_KIND", "/g/d is a dataset");
      await fails(file.createGroup("broken/e"), "NOT_FOUND", "soft link");
      await fails(file.createGroup("n", { attrs: [1] }), "INVALID_ARGUMENT", "attrs");
      await fails(file.createGroup("n", { track_order: true }), "INVALID_ARGUMENT", "trackOrder");
      await fails(file.createGroup("n", { trackOrder: "yes" }), "INVALID_ARGUMENT", "true or false");
      await fails(file.createDataset("n"), "INVALID_ARGUMENT", "options");
      await fails(file.get("loop"), "LIMIT_EXCEEDED", "circle");
      await fails(file.group("g/d"), "WRONG_KIND");
      await fails(file.dataset("g/e"), "NOT_FOUND", "/g/e");
      await fails(file.delete("g/e"), "NOT_FOUND", "/g/e");
      await fails(file.delete("/"), "INVALID_ARGUMENT");
      await fails(file.link("n", "g"), "INVALID_ARGUMENT", "{ hard }");
      await fails(file.link("n", { hard: "missing" }), "NOT_FOUND");
      await fails(file.link("n", { hard: (await newFile()).file }), "INVALID_ARGUMENT", "another open file");
      await fails(file.move("missing", "n"), "NOT_FOUND");
      await fails(file.move("g/d", "loop"), "EXISTS");
      await fails(file.move("g", "g/inner/g"), "INVALID_ARGUMENT", "inside it");
      await fails(file.copy({}, "n"), "INVALID_ARGUMENT", "copy takes");
      await fails(file.copy("g", "n", { onProgress: 1 }), "INVALID_ARGUMENT", "onProgress");
      expect([await revision(), await file.keys()]).toEqual([before, ["broken", "g", "loop"]]);
      await checked();
    });
  });

  describe("links", () => {
    test("an object lives until its last hard link goes", async () => {
      const { file, checked } = await newFile();
      const dataset = await file.createDataset("first", { data: ["a"], attrs: { note: "b" } });
      await file.link("g/second", { hard: dataset });
      await file.delete("first");
      expect((await dataset.read()).data).toEqual(["a"]);
      expect((await readTree(await checked())).members.g.members.second.value).toEqual(["a"]);
      await file.delete("g");
      await file.createDataset("first", { data: ["another"] });
      await fails(dataset.read(), "NOT_FOUND", "deleted");
      await fails(dataset.attrs.set("a", 1), "NOT_FOUND", "deleted");
      await checked();
    });

    test("soft links are looked up on each use, and walk follows none", async () => {
      const { file, checked } = await newFile();
      await file.link("g/near", { soft: "target" });
      expect([await file.has("g/near"), await file.get("g/near")]).toEqual([true, undefined]);
      await file.createGroup("g/target");
      await file.createGroup("g/near/inner");
      await file.link("g/target/up", { hard: "/g" });
      await file.link("out", { file: "other.h5", path: "/x" });
      expect(await walked(file)).toEqual([
        ["/g", "group"],
        ["/g/near", { soft: "target" }],
        ["/g/target", "group"],
        ["/g/target/inner", "group"],
        ["/g/target/up", "/g"],
        ["/out", { file: "other.h5", path: "/x" }],
      ]);
      await fails(file.createGroup("out/y"), "READ_ONLY", "other.h5");
      await checked();
    });

    test("handles follow a move", async () => {
      const { file, checked } = await newFile();
      const group = await file.createGroup("a/b");
      await file.move("a", "x/y");
      await group.createGroup("c");
      await group.move("c", "d");
      expect((await walked(file)).at(-1)).toEqual(["/x/y/b/d", "group"]);
      await checked();
    });

    test("a walk leaves out what is deleted while it runs", async () => {
      const { file } = await newFile();
      await Promise.all(Array.from({ length: 300 }, (_, i) => file.createGroup(`${1000 + i}/inner`)));
      const paths = [];
      for await (const { path } of file.walk()) {
        if (paths.push(path) === 1) for (const name of ["1000", "1299"]) await file.delete(name);
      }
      expect([paths.length, paths[1], paths.at(-1)]).toEqual([1 + 2 * 298, "/1001", "/1298/inner"]);
    });
  });

  describe("copy", () => {
    test("keeps links and scales inside the copy, and shares nothing with the original", async () => {
      const { file, checked } = await newFile();
      const grid = await file.createDataset("a/grid", { data: [["x", "y"]] });
      await grid.attachScale(1, await file.createDataset("a/across", { data: [0, 1] }));
      await file.link("a/same", { hard: grid });
      await file.link("a/soft", { soft: "/a/grid" });
      await file.copy("a", "b");
      await file.delete("a");
      expect(await walked(await file.group("b"))).toEqual([
        ["/b/across", "dataset"],
        ["/b/grid", "dataset"],
        ["/b/same", "/b/grid"],
        ["/b/soft", { soft: "/b/grid" }],
      ]);
      const copy = await file.dataset("b/soft");
      const [none, [scale]] = await copy.attrs.get("DIMENSION_LIST");
      expect([(await copy.read()).data, none, (await file.get(scale)).path]).toEqual([
        ["x", "y"],
        [],
        "/b/across",
      ]);
      await checked();
    });

    test("of a group into itself ends", async () => {
      const { file, checked } = await newFile();
      await file.createGroup("a/b");
      await file.copy("a", "a/b/c");
      expect((await walked(file)).map(([path]) => path)).toEqual(["/a", "/a/b", "/a/b/c", "/a/b/c/b"]);
      await checked();
    });

    test("onto a group adds to it, or nothing if a name clashes", async () => {
      const [{ file: source }, { file, checked }] = [await newFile(), await newFile()];
      await source.createGroup("new", { attrs: { a: "text" } });
      await source.attrs.set("version", 2);
      await file.createGroup("old");
      await file.attrs.set("version", 1);
      await fails(file.copy(source, "/"), "EXISTS", "version");
      expect(await file.keys()).toEqual(["old"]);
      await file.attrs.set("version", 2);
      await file.copy(source, "/");
      expect(await file.keys()).toEqual(["new", "old"]);
      await fails(file.copy(source, "/"), "EXISTS", "/new");
      await checked();
    });
  });

  test("attachScale is idempotent, and refuses what libhdf5 refuses", async () => {
    const { file } = await newFile();
    const [grid, scale] = [
      await file.createDataset("grid", { shape: [2, 2] }),
      await file.createDataset("x", { data: [0, 1] }),
    ];
    for (const axis of [0, 0, 1]) await grid.attachScale(axis, scale);
    expect((await scale.attrs.get("REFERENCE_LIST")).map(({ dimension }) => dimension)).toEqual([0, 1]);
    await fails(grid.attachScale(2, scale), "OUT_OF_BOUNDS");
    await fails(scale.attachScale(0, grid), "INVALID_ARGUMENT", "no scales of its own");
    await fails(grid.attachScale(0, file), "WRONG_KIND");
  });
});

test("where the block layer has lost track, a handle goes by its path", async () => {
  const { file, blocks } = await memoryFile(undefined, { rerun: true });
  const [kept, gone] = [await file.createGroup("kept"), await file.createGroup("gone")];
  await file.delete("gone");
  blocks.forgetful = true;
  expect(await kept.keys()).toEqual([]);
  await fails(gone.keys(), "NOT_FOUND");
});

describe("work that is too large for one commit", () => {
  async function largeTree() {
    const { file, blocks } = await memoryFile(undefined, { maxCommitBytes: 8000 });
    for (let i = 0; i < 150; i++) await file.createDataset(`tree/${i % 2}/${i}`, { data: [`text ${i}`] });
    return { file, blocks };
  }

  test("a copy appears whole, and a delete gives all its space back", async () => {
    const { file, blocks } = await largeTree();
    const [before, progress] = [blocks.seq, []];
    await file.copy("tree", "copy", { onProgress: (state) => progress.push(state) });
    expect(blocks.seq - before).toBeGreaterThan(3);
    expect(progress.at(-1)).toMatchObject({ done: 153, total: 153 });
    const { members } = await readTree(await checked(blocks));
    expect(members.copy).toEqual(members.tree);
    for (const name of ["tree", "copy"]) await file.delete(name);
    expect(await readTree(await checked(blocks))).toEqual({ attrs: {}, members: {} });
  });

  test("a dataset that grows between the commits of its copy is copied as it was at the start", async () => {
    const { file: source } = await memoryFile(undefined, { rerun: true });
    const rows = await source.createDataset("rows", { data: [1], maxShape: [null] });
    for (let i = 0; i < 100; i++) await source.createGroup(`${i}`);
    const { file, blocks } = await memoryFile(undefined, { maxCommitBytes: 3000 });
    const update = blocks.update.bind(blocks);
    blocks.update = async (...args) => {
      await rows.append([2]);
      return update(...args);
    };
    await file.copy(source, "copy");
    expect((await rows.shape())[0]).toBeGreaterThan(3);
    expect(await (await file.dataset("copy/rows")).shape()).toEqual([1]);
  });

  test("an aborted copy leaves nothing", async () => {
    const { file, blocks } = await largeTree();
    const [before, controller] = [blocks.allocatedBytes, new AbortController()];
    const onProgress = ({ done }) => done === 100 && controller.abort();
    await fails(file.copy("tree", "copy", { signal: controller.signal, onProgress }), "ABORTED");
    expect([await file.keys(), blocks.allocatedBytes]).toEqual([["tree"], before]);
    await checked(blocks);
  });
});

test("a handle prints as its path", async () => {
  const group = await (await memoryFile(undefined, { rerun: true })).file.createGroup("a");
  expect(inspect(group)).toBe("Group '/a' in '/memory.h5'");
});
