// Committed datatypes, anonymous objects, times and dimension scales. interop/objects.test.ts has libhdf5's view.
import { describe, expect, test } from "vitest";
import { packReferences, unpackReferences } from "../../shared/hdf5/operations/reference-values.ts";
import { MessageType } from "../../shared/hdf5/structures/messages.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { BACKENDS } from "../support/backends.ts";
import { memoryFile } from "../support/memory-file.ts";
import { checked, fails } from "./support.ts";

const POINT = { fields: { x: "float32", label: "string" } };
const linkCount = ({ binding }) =>
  binding.read(async (ctx, address) => (await ObjectHeader.load(ctx, address)).linkCount);

describe.each(BACKENDS)("%s", (_, newFile) => {
  test("a named type counts its users, and outlasts them", async () => {
    const { file, checked } = await newFile();
    const type = await file.createDatatype("point", POINT, { attrs: { note: "in the heap" } });
    const points = await file.createDataset("points", { dtype: type, shape: [0], maxShape: [null] });
    await points.append({ x: 1, label: "one" });
    await file.attrs.set("origin", { x: 0, label: "zero" }, { dtype: type });
    await file.attrs.set("origin", { x: 2, label: "two" }, { dtype: type });
    await fails(file.createDataset("points", { dtype: type, shape: [1] }), "EXISTS");
    expect(await linkCount(type)).toBe(3);
    await file.delete("point");
    expect([points.dtype, (await points.read()).data]).toEqual([POINT, [{ x: 1, label: "one" }]]);
    await file.delete("points");
    expect([await linkCount(type), await file.attrs.get("origin")]).toEqual([1, { x: 2, label: "two" }]);
    await file.attrs.delete("origin");
    expect([await linkCount(type), await type.attrs.get("note")]).toEqual([1, "in the heap"]);
    await file.link("again", { hard: type });
    await checked();
  });

  test("requireDatatype gives the same type or refuses, and another file's type is a plain dtype", async () => {
    const { file, checked } = await newFile();
    const types = await Promise.all([1, 2].map(() => file.requireDatatype("types/t", ">i2")));
    expect(types.map(({ dtype, path }) => [dtype, path])).toEqual([1, 2].map(() => [">i2", "/types/t"]));
    await fails(file.requireDatatype("types/t", "int16"), "TYPE_MISMATCH");
    await fails(file.createDatatype("types/t", ">i2"), "EXISTS");
    await fails(file.requireDatatype("types", ">i2"), "WRONG_KIND");
    const other = await (await newFile()).file.createDatatype("t", "uint8");
    expect((await file.createDataset("d", { dtype: other, data: [1] })).dtype).toBe("uint8");
    expect([await linkCount(other), await linkCount(await file.datatype("types/t"))]).toEqual([1, 1]);
    await checked();
  });

  test("an anonymous group is filled unseen, and appears whole with its link", async () => {
    const { file, checked } = await newFile();
    const group = await file.createGroup(null, { attrs: { done: true } });
    const rows = await group.createDataset("a/rows", { shape: [0], maxShape: [null] });
    await rows.append([1, 2]);
    await group.move("a/rows", "rows");
    await group.copy("rows", "again");
    await fails(group.move("a", "a/inside"), "INVALID_ARGUMENT");
    expect([await file.keys(), group.path]).toEqual([[], "(anonymous)"]);
    expect(await (await file.group(group.ref)).keys()).toEqual(["a", "again", "rows"]);
    await file.createGroup("taken");
    await fails(file.link("taken", { hard: group }), "EXISTS");
    await file.link("runs/1", { hard: group });
    expect([group.path, await linkCount(group)]).toEqual(["/runs/1", 1]);
    expect((await (await file.dataset("runs/1/again")).read()).data).toEqual(new Float64Array([1, 2]));
    await fails(file.requireGroup(null), "INVALID_ARGUMENT");
    await checked();
  });

  test("a link in a transaction that fails leaves the object anonymous", async () => {
    const { file, checked } = await newFile();
    const dataset = await file.createDataset(null, { data: [1] });
    const publish = async (tx) => tx.link("d", { hard: await tx.dataset(dataset.ref) });
    const failing = file.transaction((tx) => publish(tx).then(() => Promise.reject(new Error("no"))));
    await expect(failing).rejects.toThrow("no");
    expect([dataset.path, await file.keys()]).toEqual(["(anonymous)", []]);
    await file.transaction(publish);
    expect([dataset.path, await file.keys()]).toEqual(["/d", ["d"]]);
    await checked();
  });

  test("labels, names and scales are set, listed and taken away", async () => {
    const { file, checked } = await newFile();
    const [d, x, y] = await Promise.all(
      [[2, 3], [2], [2]].map((shape, index) => file.createDataset("dxy"[index], { shape })),
    );
    const listed = async () =>
      (await d.dimensions()).map(({ label, scales }) => [
        label,
        ...scales.map((s) => s.name + s.dataset.path),
      ]);
    await x.makeScale("µm");
    await d.setLabel(1, "Höhe");
    for (const scale of [x, y, x]) await d.attachScale(0, scale);
    await file.move("y", "moved");
    expect(await listed()).toEqual([["", "µm/x", "/moved"], ["Höhe"]]);
    expect(await Promise.all([d, x, y].map((each) => each.scaleName()))).toEqual([null, "µm", ""]);
    await fails(d.makeScale(), "INVALID_ARGUMENT");
    await fails(d.detachScale(1, x), "NOT_FOUND");
    await fails(d.setLabel(2, "z"), "OUT_OF_BOUNDS");
    await fails(d.setLabel(0, "a\0b"), "INVALID_ARGUMENT");
    await d.detachScale(0, x);
    expect(await x.attrs.keys()).toEqual(["CLASS", "NAME"]);
    await file.delete("moved");
    expect(await listed()).toEqual([[""], ["Höhe"]]);
    await checked();
  });

  test.each([
    ["DIMENSION_LIST", 7, undefined],
    ["DIMENSION_LIST", null, { vlen: "reference" }],
    ["DIMENSION_LIST", [[], [], []], { vlen: "reference" }],
    ["DIMENSION_LABELS", [1, 2], undefined],
    ["DIMENSION_LABELS", ["one"], undefined],
  ])("%s with the value %j is refused", async (name, value, dtype) => {
    const { file } = await newFile();
    const dataset = await file.createDataset("d", { shape: [2, 2] });
    await dataset.attrs.set(name, value, { dtype });
    await fails(dataset.dimensions(), "INVALID_ARGUMENT", name);
  });

  test("the fill time is stored, and refused where libhdf5 refuses it", async () => {
    const { file } = await newFile();
    for (const fillTime of ["alloc", "ifset", "never"]) {
      await (await file.createDataset(fillTime, { shape: [2], fillValue: 4, fillTime })).write([0], 1);
      const dataset = await file.dataset(fillTime);
      const expected = [fillTime, new Float64Array([1, fillTime === "never" ? 0 : 4])];
      expect([dataset.fillTime, (await dataset.read()).data]).toEqual(expected);
    }
    await fails(
      file.createDataset("s", { dtype: "string", shape: [1], fillTime: "never" }),
      "INVALID_ARGUMENT",
    );
    await fails(file.createDataset("s", { shape: [1], fillTime: "late" }), "INVALID_ARGUMENT");
  });
});

test("close frees what was never linked, after the calls in flight", async () => {
  const { file, blocks } = await memoryFile();
  const type = await file.createDatatype("t", "string");
  const lost = await file.createGroup(null);
  await lost.createDataset("text", { dtype: type, data: ["a", "b"] });
  const kept = await file.createDataset(null, { data: new Float64Array(1000) });
  const inFlight = [file.link("kept", { hard: kept }), file.createDataset(null, { data: [1] })];
  await file.close();
  await Promise.all(inFlight);
  const { file: again } = await memoryFile(await checked(blocks));
  expect([await again.keys(), await linkCount(await again.get("t"))]).toEqual([["kept", "t"], 1]);
});

test("times come from the environment's clock, and follow attributes, members and the shape", async () => {
  const { file, blocks } = await memoryFile();
  let seconds = 1000;
  blocks.env.clock = { ...blocks.env.clock, wall: () => 1000 * seconds + 999 };
  const group = await file.createGroup("g", { trackTimes: true });
  const dataset = await file.createDataset("d", { data: [1], maxShape: [null], trackTimes: true });
  const type = await file.createDatatype("t", "int8", { trackTimes: true });
  const changes = [
    ...Array.from({ length: 12 }, (_, index) => [group, () => group.createGroup(`g${index}`)]),
    [group, () => group.delete("g3")],
    [dataset, () => dataset.append([2])],
    [type, () => type.attrs.set("a", 1)],
    [type, () => type.attrs.delete("a")],
  ];
  for (const [object, change] of changes) {
    seconds++;
    await change();
    expect(await object.times()).toEqual({ created: new Date(1_000_000), changed: new Date(1000 * seconds) });
  }
  expect(await file.times()).toBeNull();
  await checked(blocks);
});

test.each([[[]], [[1, 0, 0, 0, 7]], [[9, 0, 0, 0, 1, 2, 3, 4]]])(
  "the time message %j is damaged",
  async (bytes) => {
    const { file } = await memoryFile();
    const group = await file.createGroup("g");
    await group.binding.update(async (ctx, address) =>
      (await ObjectHeader.load(ctx, address)).add({
        type: MessageType.modificationTime,
        body: Buffer.from(bytes),
      }),
    );
    await expect(group.times()).rejects.toMatchObject({
      code: expect.stringMatching(/^(CORRUPT|UNSUPPORTED)$/),
    });
  },
);

test("a reference in a message that is cut short, or from another file, is refused", () => {
  const home = { offsetSize: 8, lengthSize: 8, path: "/a.h5" };
  const [packed] = packReferences([{ address: 2 ** 40 }], home);
  expect(unpackReferences([packed], home)).toEqual([{ address: 2 ** 40 }]);
  for (let length = 1; length < packed.length; length++)
    expect(() => unpackReferences([packed.subarray(0, length)], home)).toThrow("no reference");
  expect(() => unpackReferences([packed.with(11, 255)], home)).toThrow("no reference");
  expect(() => unpackReferences([packed], { ...home, path: "/b.h5" })).toThrow("another file");
});
