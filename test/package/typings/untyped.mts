// Correct programs that know nothing of typed datasets. They compile against release 0.1.0 too, and are never run.
import { Dataset, type DatasetOptions, type Dtype, type DtypeName, type File, type Group } from "h5coord";
import type { AttributeOptions, Data, Hdf5Object, ReadOptions, ReadResult, Row, Rows, Values } from "h5coord";

declare const [file, text, size]: [File, string, number];
declare const [dtype, name, maybe]: [Dtype, DtypeName, Dtype | undefined];
declare const [options, readOptions, attributeOptions]: [DatasetOptions, ReadOptions, AttributeOptions];
declare const [data, row, values, anObject]: [Data, Row, Values, object];
const shape = [0];

// Dtypes that are made while the program runs.
for (const each of [text, dtype, name, maybe, `S${size}`])
  await file.createDataset("a", { dtype: each, shape });
await file.createDataset("a", { dtype, shape });
await file.createDataset("a", { dtype: name, shape });
await file.createDataset("a", { dtype: maybe, shape });
await file.createDataset("a", { dtype: `S${size}`, shape });
await file.createDataset("a", { dtype: `int${size}`, shape });
await file.createDataset("a", { dtype: `${text}4`, shape });
await file.createDataset("a", { dtype: JSON.parse(text), data: JSON.parse(text) });
await file.createDataset("a", { dtype: { fields: { a: text, b: dtype, c: { vlen: name } } }, shape });
await file.createDataset("a", { dtype: { fields: Object.fromEntries([[text, text]]) }, shape });
await file.createDataset("a", { dtype: { enum: { a: 1 }, base: text }, shape });
await file.createDataset("a", { dtype: size ? "float32" : { array: "f8", shape: [2] }, shape });
await file.createDataset("a", { dtype: (await file.dataset("b")).dtype, shape });
await file.createDataset("a", options);
await file.requireDataset("a", { ...options, dtype: "float128" });
await file.createDataset("a", { data });
await file.createDataset("a", { data: values });
await file.attrs.set("a", 1, attributeOptions);
await file.attrs.set("a", 1, { dtype: text });
const stored = { dtype: { fields: { a: "int8" } }, shape };
await file.createDataset("a", stored);
const sequences = { vlen: "int8" };
await file.createDataset("a", { dtype: size ? stored.dtype : sequences, shape });
await file.createDatatype("a", size ? stored.dtype : sequences);
for (const each of ["|u1", "=f4", "?", "|b1", "a5", "|S5", "V3", "<f16", ">c16"] as const)
  await file.createDataset("a", { dtype: each, shape });

// Wrappers.
export const anyDtype = <T extends Dtype>(dtype: T) => file.createDataset("a", { dtype, shape });
export const anyText = <T extends string>(dtype: T) => file.createDataset("a", { dtype, shape });
export const someNames = <T extends "int8" | "f4">(dtype: T) => file.attrs.set("a", 1, { dtype });
export const inField = <T extends Dtype>(a: T): Promise<Dataset> =>
  file.createDataset("a", { dtype: { fields: { a } }, shape });
export const anyOptions = <T extends DatasetOptions>(given: T): Promise<Dataset> =>
  file.createDataset("a", given);
export const anyData = <T extends Data>(data: T): Promise<Dataset> => file.createDataset("a", { data });
export const forward = (...args: Parameters<Group["createDataset"]>) => file.createDataset(...args);
export const find = (...args: Parameters<Group["dataset"]>) => file.dataset(...args);
export interface MyOptions extends DatasetOptions {
  note: string;
}

// Handles of different dtypes together.
let frames = await file.createDataset("a", { dtype: "uint16", shape });
frames = await file.dataset("a");
const table = await file.createDataset("b", { dtype: { fields: { x: "float64", label: "string" } }, shape });
const pairs = await file.createDataset("c", { dtype: { fields: { a: "int8" } }, shape });
const made = [await file.createDataset("a", { dtype, shape })];
made.push(frames, table, await file.createDataset("a", { dtype: text, shape }));
const spelt = [await file.createDataset("a", { dtype: text, shape })];
spelt.push(frames, table, ...made);
export const all: Dataset[] = [frames, table];
export const objects: Hdf5Object[] = [frames, table];
for (const each of [frames, table, pairs]) {
  const result: ReadResult = await each.read();
  await each.read(null, readOptions);
  await each.read(null, { out: new Uint16Array(1) });
  await each.append(result.data);
  await each.write(null, await each.fillValue());
  for await (const rows of each.follow()) rows satisfies Rows;
}
await frames.attachScale(0, table);
await file.copy(table, "d");
await file.link("e", { hard: frames });
const found = await file.get("a");
if (found instanceof Dataset) (await found.read()).data satisfies Values;
if (frames.dtype === "float32") throw new Error();

// Casts and checks that the union called for.
interface Entry {
  x: number;
  label: string;
}
export const pixels = (await frames.read()).data as Uint16Array;
export const asRows = (await table.read()).data as Row[];
export const entries = (await table.read()).data as unknown as Entry[];
const read = (await frames.read()).data;
if (read instanceof Uint16Array) read.subarray(1);
export const counter = ((await file.attrs.get("next")) as number | undefined) ?? 0;

// Rows of any type.
for (const each of [data, row, [row], values, anObject, entries, [entries], JSON.parse(text)])
  await table.append(each);
await table.append(data);
await table.append(row);
await table.append([row]);
await table.append(values);
await table.append(anObject);
await table.append([anObject]);
await table.append(entries);
await table.append([entries]);
await table.append([]);
await table.append(await table.fillValue());
await table.append(await (await file.dataset("b")).fillValue());
await table.append({ x: counter, label: await file.attrs.get("label") });
await table.append(entries[0] as Partial<Entry>);
export const addEntry = <T extends Entry>(entry: T) => table.append(entry);
export const addEntries = <T extends Entry>(more: T[]) => table.append(more);
export const addData = <T extends Data>(more: T) => table.append(more);
