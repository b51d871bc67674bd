// The types that follow from dtypes. This is compiled, and never run.
import { type CheckedDtype, type Dataset, type Dtype, type File, type Reference } from "h5coord";
import type { Row, Value, ValueOf, Values, ValuesOf } from "h5coord";

type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false;
declare function typeOf<A>(value: A): { is<B>(...wrong: Same<A, B> extends true ? [] : [found: A]): void };
declare const file: File;
const shape = [0];

const frames = await file.createDataset("frames", { dtype: "uint16", shape });
typeOf(frames).is<Dataset<"uint16">>();
typeOf((await frames.read()).data).is<Uint16Array>();
typeOf((await frames.read([0], { timeoutMs: 5 })).data).is<Uint16Array>();
typeOf(await frames.fillValue()).is<number>();
for await (const { data } of frames.follow()) typeOf(data).is<Uint16Array>();
typeOf((await (await file.requireDataset("a", { dtype: ">i8", shape })).read()).data).is<BigInt64Array>();
typeOf((await (await file.dataset("a", "float32")).read()).data).is<Float32Array>();
typeOf((await (await file.dataset("a", "S8", { timeoutMs: 5 })).read()).data).is<string[]>();
typeOf((await (await file.dataset("a")).read()).data).is<Values>();
typeOf(await (await file.dataset("a", { timeoutMs: 5 })).fillValue()).is<Value>();
const virtual = await file.createVirtualDataset("a", { dtype: "int8", shape, sources: [] });
typeOf((await virtual.read()).data).is<Int8Array>();

const events = await file.createDataset("events", {
  dtype: {
    fields: {
      time: "datetime64[ms]",
      id: "uint64",
      label: "string",
      good: "bool",
      at: { array: "float32", shape: [3] },
      hits: { vlen: "int16" },
      state: { enum: { off: 0, on: 1 } },
      wave: "complex128",
      source: { fields: { object: "reference" } },
    },
  },
  shape,
});
const [event] = (await events.read()).data;
typeOf(event).is<{
  time: Date;
  id: bigint;
  label: string;
  good: boolean;
  at: Float32Array;
  hits: Int16Array;
  state: number;
  wave: Float64Array;
  source: { object: Reference | null };
}>();
typeOf((await events.read(null, { fields: "id" })).data).is<BigUint64Array>();
typeOf((await events.read(null, { fields: ["id", "good"] })).data).is<{ id: bigint; good: boolean }[]>();
await events.append(event);
await events.append([event, event]);

const point = await file.requireDatatype("point", { fields: { x: "float32", y: "float32" } });
const track = await file.createDataset("track", { dtype: point, shape });
typeOf((await track.read()).data).is<{ x: number; y: number }[]>();
typeOf((await (await file.dataset("track", point)).read()).data).is<{ x: number; y: number }[]>();
for (const each of [events, track]) await each.read(null, { fields: "x" });

// Without a dtype, the data decides.
typeOf(await file.createDataset("a", { data: new Float32Array(1) })).is<Dataset<"float32">>();
typeOf((await (await file.createDataset("a", { data: [[1], [2]] })).read()).data).is<Float64Array>();
typeOf((await (await file.requireDataset("a", { data: [new Date()] })).read()).data).is<Date[]>();
const rows = await file.createDataset("a", { data: [{ n: 1n, text: "" }] });
typeOf((await rows.read()).data).is<{ n: bigint; text: string }[]>();

// What only the running program knows stays open.
declare const [text, texts, maybe]: [string, string[], "uint8" | undefined];
declare const fields: Record<string, Dtype>;
typeOf((await (await file.createDataset("a", { dtype: text, shape })).read()).data).is<Values>();
typeOf((await (await file.createDataset("a", { dtype: maybe, shape })).read()).data).is<Values>();
typeOf((await (await file.createDataset("a", { data: texts })).read()).data).is<Values>();
typeOf((await (await file.requireDataset("a", { shape })).read()).data).is<Values>();
typeOf((await (await file.dataset("a", { fields })).read()).data).is<Row[]>();
typeOf((await (await file.dataset("a", await file.datatype("t"))).read()).data).is<Values>();
typeOf((await events.read(null, { fields: text })).data).is<Values>();
declare const [anyDtype, either, mixed]: [Dtype, "uint8" | "S4", "uint8" | { vlen: "int8" }];
typeOf((await (await file.createDataset("a", { dtype: anyDtype, shape })).read()).data).is<Values>();
typeOf((await (await file.dataset("a", anyDtype)).read()).data).is<Values>();
typeOf((await (await file.dataset("a", await file.createDatatype("t", anyDtype))).read()).data).is<Values>();
typeOf((await (await file.dataset("a", either)).read()).data).is<Uint8Array | string[]>();
const some = (await (await file.createDataset("a", { dtype: mixed, shape })).read()).data;
export const both: (typeof some)[] = [new Uint8Array(1), [new Int8Array(1)]];

export async function load<const D extends Dtype>(dtype: CheckedDtype<D>): Promise<ValuesOf<D>> {
  return (await (await file.dataset<D>("a", dtype)).read()).data;
}
typeOf(await load("int32")).is<Int32Array>();
export const wider: Dataset<"uint16" | "int8"> = frames;
export const widest: Dataset<Dtype>[] = [frames, events];
export const sample: ValueOf<{ fields: { a: "int8" } }> = { a: 1 };

// @ts-expect-error: a misspelt name
await file.createDataset("a", { dtype: "unit16", shape });
// @ts-expect-error: beside data
await file.requireDataset("a", { dtype: "flaot32", data: [1] });
// @ts-expect-error: no such size
await file.dataset("a", "<i3");
// @ts-expect-error: no such unit
await file.dataset("a", "datetime64[sec]");
// @ts-expect-error: in a field
await file.createDataset("a", { dtype: { fields: { a: "int8", b: { vlen: "unit16" } } }, shape });
// @ts-expect-error: beside a field that is not known
await file.createDataset("a", { dtype: { fields: { a: text, b: "unit16" } }, shape });
// @ts-expect-error: in an array
await file.createDatatype("a", { array: "double", shape });
// @ts-expect-error: in an enumeration
await file.requireDatatype("a", { enum: { a: 1 }, base: "unit8" });
// @ts-expect-error: in one branch
await file.createDataset("a", { dtype: text ? "uint8" : "unit16", shape });
// @ts-expect-error: for an attribute
await file.attrs.set("a", 1, { dtype: "unit8" });
// @ts-expect-error: for a virtual dataset
await file.createVirtualDataset("a", { dtype: "unit16", shape, sources: [] });
// @ts-expect-error: no such option
await file.createDataset("a", { dtype: "uint16", shape, maxshape: [null] });
// @ts-expect-error: no such field
export const time = event.tiem;
// @ts-expect-error: a row that lacks a field
await track.append({ x: 1, z: 2 });
// @ts-expect-error: rows that lack one
await track.append([{ x: 1 }]);
// @ts-expect-error: it may have another dtype
export const narrower: Dataset<"uint8"> = await file.dataset("a", either);
// @ts-expect-error: another dtype
export const other: Dataset<"int8"> = frames;
