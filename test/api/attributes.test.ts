import { describe, expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { BACKENDS } from "../support/backends.ts";
import { fails } from "./support.ts";

describe.each(BACKENDS)("%s", (_, newFile) => {
  test("attributes are set, replaced by any other kind of value, and deleted", async () => {
    const { file, checked } = await newFile();
    const { attrs } = file;
    for (const value of ["text", 1.5, 2n, true, ["a", "b"], { x: 1, s: "y" }, Int8Array.of(1)]) {
      await attrs.set("value", value);
      expect(await attrs.all()).toEqual({ value });
      await checked();
    }
    await attrs.delete("value");
    expect([await attrs.get("value"), await attrs.has("value"), await attrs.keys()]).toEqual([
      undefined,
      false,
      [],
    ]);
    await fails(attrs.delete("value"), "NOT_FOUND", '"value"');
  });

  test("dtype and shape can be given", async () => {
    const { file, checked } = await newFile();
    await file.attrs.set("grid", [1, 2, 3, 4], { dtype: "uint8", shape: [2, 2] });
    await file.attrs.set("one", [5], { shape: [] });
    await file.attrs.set("empty", null, { dtype: "int16" });
    expect(await file.attrs.all()).toEqual({ grid: Uint8Array.of(1, 2, 3, 4), one: 5, empty: null });
    expect(await file.attrs.describe("grid")).toEqual({ dtype: "uint8", shape: [2, 2] });
    expect(await file.attrs.describe("empty")).toEqual({ dtype: "int16", shape: null });
    await checked();
  });

  test("bad input leaves the old value", async () => {
    const { attrs } = (await newFile()).file;
    await attrs.set("a", 1);
    await fails(attrs.set("a", [1, 2, 3], { shape: [2, 2] }), "SHAPE_MISMATCH", "[2, 2]");
    await fails(attrs.set("a", 1, { shape: null }), "SHAPE_MISMATCH", "null");
    await fails(attrs.set("a", undefined), "TYPE_MISMATCH", "undefined");
    await fails(attrs.set("a", 1, "int8"), "INVALID_ARGUMENT", "options");
    await fails(attrs.set("a", 1, { type: "int8" }), "INVALID_ARGUMENT", "dtype");
    await fails(attrs.set("x".repeat(70_000), 1), "LIMIT_EXCEEDED");
    for (const call of ["get", "has", "describe", "delete", "set"])
      await fails(call === "set" ? attrs.set("", 1) : attrs[call](""), "INVALID_ARGUMENT", "name");
    expect(await attrs.all()).toEqual({ a: 1 });
  });

  test("many and large attributes, given at creation or later", async () => {
    const { file, checked } = await newFile();
    const attrs = Object.fromEntries(
      Array.from({ length: 300 }, (_, i) => [`é/${i}`, i % 2 ? i : `text ${i}`]),
    );
    attrs.large = Array.from({ length: 20_000 }, (_, i) => i);
    await file.createDataset("dataset", { data: 1, attrs });
    await file.createGroup("group", { attrs });
    await Promise.all(Object.entries(attrs).map(([name, value]) => file.attrs.set(name, value)));
    const tree = await readTree(await checked());
    for (const node of [tree, tree.members.dataset, tree.members.group]) expect(node.attrs).toEqual(attrs);
  });

  test("rewriting a string does not grow the file", async () => {
    const { file, allocatedBytes } = await newFile();
    await file.attrs.set("status", "starting");
    const before = await allocatedBytes();
    for (let i = 0; i < 500; i++) await file.attrs.set("status", `step ${i}`);
    expect(await allocatedBytes()).toBe(before);
  });

  test("a reference finds its object after a move, and is refused in another file", async () => {
    const { file } = await newFile();
    const group = await file.createGroup("a");
    await file.attrs.set("best", group.ref);
    await file.move("a", "b");
    expect((await file.group(await file.attrs.get("best"))).path).toBe("/b");
    const { file: other } = await newFile();
    await fails(other.attrs.set("best", group.ref), "VALUE_OUT_OF_RANGE", "another file");
  });
});
