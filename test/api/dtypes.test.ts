import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { floatType } from "../../shared/hdf5/types/datatype.ts";
import { decodeDatatype, encodeDatatype } from "../../shared/hdf5/types/datatype-message.ts";
import { parseDtype } from "../../shared/hdf5/types/dtype.ts";
import { floatFromBits, floatToBits, halfFromBits } from "../../shared/hdf5/types/floats.ts";
import { readTree } from "../support/libhdf5.ts";
import { BACKENDS } from "../support/backends.ts";
import { SAMPLES } from "./samples.ts";
import { fails } from "./support.ts";

describe.each(BACKENDS)("%s", (_, newFile) => {
  describe.each(SAMPLES)(
    "$name",
    ({ dtype, data, read = data, judged = Array.from(read), spelled = dtype }) => {
      test("is stored in every layout and in attributes, and libhdf5 reads the same", async () => {
        const { file, checked } = await newFile();
        const layouts = {
          compact: {},
          contiguous: { chunks: false },
          chunked: { compression: "gzip", shuffle: true },
        };
        for (const [name, layout] of Object.entries(layouts)) {
          await file.createDataset(name, { dtype, data, ...layout });
          const dataset = await file.dataset(name);
          expect([dataset.dtype, (await dataset.read()).data]).toEqual([spelled, read]);
        }
        await file.attrs.set("value", data, { dtype });
        expect(await file.attrs.get("value")).toEqual(read);
        const bytes = await checked();
        // h5wasm needs Float16Array, which Node 20 lacks. h5py judges that one in test/interop.
        if (dtype === "float16") return;
        const { attrs, members } = await readTree(bytes);
        for (const value of [attrs.value, ...Object.values(members).map((member) => member.value)]) {
          expect(value).toEqual(judged);
        }
      });
    },
  );

  test.each([
    [1.5, "float64", []],
    [7n, "int64", []],
    [true, "bool", []],
    ["text", "string", []],
    [[], "float64", [0]],
    [Buffer.from("ab"), "uint8", [2]],
    [new Uint8ClampedArray(3), "uint8", [3]],
    [[Int16Array.of(1, 2), Int16Array.of(3, 4)], "int16", [2, 2]],
    [[{ t: 1, at: [1n, 2n] }], { fields: { t: "float64", at: { array: "int64", shape: [2] } } }, [1]],
  ])("%o is stored as %o", async (data, dtype, shape) => {
    const { file } = await newFile();
    const dataset = await file.createDataset("d", { data, attrs: { a: data } });
    expect({ dtype: dataset.dtype, shape: await dataset.shape() }).toEqual({ dtype, shape });
    expect(await dataset.attrs.describe("a")).toEqual({ dtype, shape });
  });

  test.each([
    ["uint8", [256], "VALUE_OUT_OF_RANGE", "0 to 255"],
    ["uint8", Int8Array.of(-1), "VALUE_OUT_OF_RANGE", "0 to 255"],
    ["int32", [1.5], "VALUE_OUT_OF_RANGE", "whole"],
    ["int32", [NaN], "VALUE_OUT_OF_RANGE", "whole"],
    ["int64", [2 ** 53], "VALUE_OUT_OF_RANGE", "bigint"],
    ["int64", [2n ** 63n], "VALUE_OUT_OF_RANGE", "range"],
    [">u8", [-1n], "VALUE_OUT_OF_RANGE", "range"],
    ["float64", [2n ** 53n + 1n], "VALUE_OUT_OF_RANGE", "rounded"],
    ["float32", [1e39], "VALUE_OUT_OF_RANGE", "too large"],
    ["float16", [65520], "VALUE_OUT_OF_RANGE", "too large"],
    ["bool", [2], "VALUE_OUT_OF_RANGE", "0 or 1"],
    ["S2", ["éa"], "VALUE_OUT_OF_RANGE", "3 bytes"],
    ["string", ["a\0b"], "VALUE_OUT_OF_RANGE", "NUL"],
    ["string", ["\ud800"], "VALUE_OUT_OF_RANGE", "surrogate"],
    [{ enum: { A: 1 } }, ["B"], "VALUE_OUT_OF_RANGE", "'A'"],
    [{ fields: { n: "int8" } }, [{ n: 200 }], "VALUE_OUT_OF_RANGE", "Field 'n'"],
    [{ fields: { n: "int8" } }, [{}], "TYPE_MISMATCH", "needs the field 'n'"],
    [{ fields: { n: "int8" } }, [{ n: 1, m: 2 }], "TYPE_MISMATCH", "no field 'm'"],
    ["float64", ["1"], "TYPE_MISMATCH", "numbers"],
    ["float64", [1, null], "TYPE_MISMATCH", "null"],
    ["string", [1], "TYPE_MISMATCH", "strings"],
    ["reference", ["/a"], "TYPE_MISMATCH", "references"],
    [undefined, [1, "a"], "TYPE_MISMATCH", "'a'"],
    [undefined, new Map(), "TYPE_MISMATCH", "No dtype"],
    [undefined, [[1, 2], [3]], "SHAPE_MISMATCH", "ragged"],
    ["complex64", [1, 2, 3], "SHAPE_MISMATCH", "2 values"],
    ["int24", [1], "INVALID_ARGUMENT", "not a dtype"],
    ["<U8", ["a"], "INVALID_ARGUMENT", '"string"'],
    [{ fields: {} }, [{}], "INVALID_ARGUMENT", "members"],
    [{ enum: { A: 1, B: 1 } }, [1], "INVALID_ARGUMENT", "same value"],
    [Float32Array, [1], "INVALID_ARGUMENT", "not a dtype"],
  ])("%o refuses %o", async (dtype, data, code, message) => {
    const { file, revision } = await newFile();
    const before = await revision();
    await fails(file.createDataset("a/b", { dtype, data }), code, message);
    await fails(file.attrs.set("a", data, { dtype }), code, message);
    expect(await revision()).toBe(before);
  });
});

test("every float16 survives, and others round to the nearest", () => {
  const half = floatType(2);
  const changed = Array.from({ length: 0x10000 }, (_, bits) => bits).filter(
    (bits) => !Number.isNaN(halfFromBits(bits)) && floatToBits(half, halfFromBits(bits)) !== BigInt(bits),
  );
  expect(changed).toEqual([]);
  expect([2049, 2051, 2 ** -25].map((value) => halfFromBits(Number(floatToBits(half, value))))).toEqual([
    2048, 2052, 0,
  ]);
});

test("the general float codec rounds as the machine does", () => {
  const [single, extended] = [floatType(4), floatType(16)];
  const property = fc.property(fc.oneof(fc.double(), fc.double({ min: -1e39, max: 1e39 })), (value) => {
    const overflows = Number.isFinite(value) && !Number.isFinite(Math.fround(value));
    const bits = floatToBits(single, value);
    expect(bits === undefined ? "overflow" : floatFromBits(single, bits)).toBe(
      overflows ? "overflow" : Math.fround(value),
    );
    expect(floatFromBits(extended, floatToBits(extended, value))).toBe(value);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("a damaged datatype message gives a type or a typed error", () => {
  const messages = SAMPLES.map(({ dtype }) =>
    encodeDatatype(parseDtype(dtype, { offsetSize: 8, lengthSize: 8 })),
  );
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.constantFrom(...messages), damage, (message, changes) => {
    const bytes = Uint8Array.from(message);
    for (const [at, value] of changes) bytes[at % bytes.length] = value;
    let outcome;
    try {
      outcome = decodeDatatype(bytes).size > 0 && "a type";
    } catch (error) {
      outcome = error.code;
    }
    expect(["a type", "CORRUPT", "UNSUPPORTED"]).toContain(outcome);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
