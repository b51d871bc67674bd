import { expect, test } from "vitest";
import { memoryFile } from "../support/memory-file.ts";

const point = { fields: { x: "float32", y: "int16" } };
const switches = { off: 0, on: 258 };

async function datasetOf(dtype) {
  const { file } = await memoryFile();
  await file.createDataset("a", { dtype, shape: [1] });
  return file;
}

test.each([
  ["uint16", "uint16"],
  [">u2", "uint16"],
  ["uint16", ">u2"],
  [">c16", "complex128"],
  [">M8[s]", "datetime64[s]"],
  [point, { fields: { y: ">i2", x: "float32" } }],
  [{ vlen: ">i4" }, { vlen: "int32" }],
  [
    { array: ">f8", shape: [2, 3] },
    { array: "float64", shape: [2, 3] },
  ],
  [{ enum: switches, base: ">i4" }, { enum: switches }],
])("a dataset of %j is one of %j", async (stored, wanted) => {
  const file = await datasetOf(stored);
  const [checked, plain] = [await file.dataset("a", wanted, { timeoutMs: 60_000 }), await file.dataset("a")];
  expect(await checked.read()).toEqual(await plain.read());
});

test.each([
  ["uint16", "int16"],
  ["float32", "complex64"],
  ["complex64", "complex128"],
  ["complex64", { fields: { i: "float32", r: "float32" } }],
  ["bool", "int8"],
  ["S8", "string"],
  ["datetime64[s]", "datetime64[ns]"],
  ["datetime64[ns]", "int64"],
  ["datetime64[s]", "V8"],
  [point, { fields: { x: "float32" } }],
  [point, { fields: { x: "float32", z: "int16" } }],
  [point, { fields: { x: "float32", y: "int32" } }],
  [{ vlen: "int32" }, "int32"],
  [
    { array: "float64", shape: [2, 3] },
    { array: "float64", shape: [3, 2] },
  ],
  [{ enum: switches }, { enum: { off: 1, on: 0 } }],
])("a dataset of %j is none of %j", async (stored, wanted) => {
  await expect((await datasetOf(stored)).dataset("a", wanted)).rejects.toMatchObject({
    code: "TYPE_MISMATCH",
  });
});

test("the check takes a named type, shows both dtypes, and leaves the options their place", async () => {
  const file = await datasetOf(point);
  expect((await file.dataset("a", await file.createDatatype("point", point))).dtype).toEqual(point);
  await expect(file.dataset("a", "uint8")).rejects.toThrow(
    "/a exists with the dtype { fields: { x: 'float32', y: 'int16' } }, not 'uint8'",
  );
  await expect(file.dataset("a", "unit8")).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  await expect(file.dataset("b", "uint8")).rejects.toMatchObject({ code: "NOT_FOUND" });
  const aborted = { signal: AbortSignal.abort() };
  for (const args of [[aborted], [point, aborted], [undefined, aborted]])
    await expect(file.dataset("a", ...args)).rejects.toMatchObject({ code: "ABORTED" });
  for (const args of [[{ feilds: {} }], [Uint8Array], [{}, aborted]])
    await expect(file.dataset("a", ...args)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});
