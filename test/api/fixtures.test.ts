// Files that h5py wrote: read, copied and edited.
import { describe, expect, test, vi } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { BACKENDS } from "../support/backends.ts";
import { memoryFile } from "../support/memory-file.ts";
import { describeFile } from "./describe.ts";
import { checked, expectedReading, fails, fixtureBytes, openFixture } from "./support.ts";

const FIXTURES = ["default", "latest", "ordered", "narrow"];

/** A reading with each reference as the path that it leads to, so that files can be compared. */
async function portable(file) {
  const paths = new Map([[file.ref.target.address, "/"]]);
  for await (const { path, object, sameAs } of file.walk()) {
    if (object && !sameAs) paths.set(object.ref.target.address, path);
  }
  return JSON.parse(
    JSON.stringify(await describeFile(file), (key, value) => (key === "address" ? paths.get(value) : value)),
  );
}

describe.each(BACKENDS)("%s", (_, newFile) => {
  describe.each(FIXTURES)("%s.h5", (name) => {
    test("is copied whole", async () => {
      const { file: source } = await openFixture(name, { writable: false });
      const { file, checked } = await newFile();
      await file.copy(source, "/");
      expect(await portable(file)).toEqual(await portable(source));
      await checked();
    });

    test("is unchanged by adding and deleting a copy of itself", async () => {
      const { file, checked } = await newFile(fixtureBytes(name));
      await file.copy(file, "again");
      await checked();
      await file.delete("again");
      expect(await describeFile(file)).toEqual(expectedReading(name));
      await checked();
    });

    test("can be emptied", async () => {
      const { file, checked } = await newFile(fixtureBytes(name));
      for (const member of await file.keys()) await file.delete(member);
      await file.attrs.delete("title");
      expect(await readTree(await checked())).toEqual({ attrs: {}, members: {} });
    });

    test("takes back every value that it gave", async () => {
      const { file, checked } = await newFile(fixtureBytes(name));
      for await (const { object } of file.walk()) {
        if (object?.kind === "dataset" && !object.nullSpace)
          await object.write(null, (await object.read()).data);
      }
      expect(await describeFile(file)).toEqual(expectedReading(name));
      await checked();
    });
  });

  test("references lead to their objects and regions", async () => {
    const { file } = await newFile(fixtureBytes("default"));
    const run = await file.group("run");
    const [log, none, root] = (await (await run.dataset("pointers")).read()).data;
    expect([(await file.dataset(log)).path, none, (await file.group(root)).path]).toEqual([
      "/run/log",
      null,
      "/",
    ]);
    const { corner, scattered } = await run.attrs.all();
    expect(corner.region).toEqual([{ start: [1, 2], stride: [1, 1], count: [1, 1], block: [2, 2] }]);
    expect(scattered.region.map(({ start }) => start.join())).toEqual(["0,0", "1,1", "2,2"]);
    await run.delete("log");
    expect(await file.get(log)).toBeUndefined();
    await fails((await newFile()).file.get(root), "INVALID_ARGUMENT", "another file");
  });

  test("HDF5 1.12's references and HDF5 2's complex numbers are read and copied", async () => {
    const { file: source } = await openFixture("newer-types");
    const { file: copy, checked } = await newFile();
    await copy.copy(source, "/");
    for (const file of [source, copy]) {
      const [object, region, attribute, none] = (await (await file.dataset("pointers")).read()).data;
      for (const reference of [object, region, attribute])
        expect((await file.get(reference)).path).toBe("/grid");
      expect(region.region).toEqual([{ start: [0, 1], stride: [2, 1], count: [2, 1], block: [1, 2] }]);
      expect(none).toBeNull();
      expect((await (await file.dataset("complex")).read()).data).toEqual(Float32Array.of(1, 2, 3, -4));
    }
    await checked();
  });

  test("a committed datatype is an object, and outlives its name while it is used", async () => {
    const { file, checked } = await newFile(fixtureBytes("latest"));
    const point = await file.get("point");
    expect([point.kind, point.dtype]).toEqual(["datatype", { fields: { x: "float32", y: "float32" } }]);
    await file.delete("point");
    expect((await (await file.dataset("run/points")).read()).data).toEqual([{ x: 1, y: 2 }]);
    await checked();
  });

  test("creation order and the user block survive edits", async () => {
    const { file, checked } = await newFile(fixtureBytes("ordered"));
    const group = await file.createGroup("run/bravo", { attrs: { z: 1, a: 2 } });
    for (const name of ["y", "b"]) await group.createGroup(name);
    expect((await (await file.group("run")).keys()).filter((name) => name.length === 5)).toEqual([
      "alpha",
      "bravo",
    ]);
    expect((await (await file.group("run")).keys()).at(-1)).toBe("bravo");
    expect([await group.keys(), await group.attrs.keys()]).toEqual([
      ["y", "b"],
      ["z", "a"],
    ]);
    expect((await checked()).toString("latin1", 0, 12)).toBe("A user block");
  });
});

test.each(FIXTURES)("%s.h5 reads as it does in h5py", async (name) => {
  const { file } = await openFixture(name, { writable: false });
  expect(await describeFile(file)).toEqual(expectedReading(name));
});

test("values come as the documented JavaScript types", async () => {
  const types = await (await openFixture("default")).file.group("types");
  const read = async (name) => (await (await types.dataset(name)).read()).data;
  expect(await read(">i8")).toEqual(BigInt64Array.of(-(2n ** 63n), 1n, 2n ** 63n - 1n));
  expect(await read(">c16")).toEqual(Float64Array.of(1, 2, -0, -0.5));
  expect(await read("13 bits")).toEqual(Int32Array.of(-4096, -1, 4095));
  expect(await read("20-bit float")).toEqual(Float32Array.of(1.5, -1024, 0));
  expect(await read("space padded")).toEqual(["ab", "c d"]);
  expect(await read("ragged")).toEqual([Int32Array.of(0, 1, 2), new Int32Array(0)]);
  expect(await types.attrs.all()).toMatchObject({ number: 1.5, whole: 7n, word: "wörd", nothing: null });
  expect(await types.attrs.get("row")).toMatchObject({
    n: 1,
    label: "one",
    grid: Float32Array.of(1, 2, 3, 4),
    inner: { flag: true, z: Float32Array.of(0, 1) },
  });
});

test("a copy that leaves objects behind nulls references to them, and says so", async () => {
  const { file: source } = await openFixture("default");
  const { file, blocks } = await memoryFile();
  const warn = vi.spyOn(blocks.env, "warn").mockImplementation(() => {});
  await file.copy(await source.dataset("run/grid"), "grid");
  expect([await (await file.dataset("grid")).attrs.keys(), warn.mock.calls]).toEqual([[], []]);
  await file.copy(await source.dataset("run/tagged"), "tagged");
  expect((await (await file.dataset("tagged")).read()).data).toEqual([{ n: 1, to: null }]);
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("references"));
  await checked(blocks);
});
