// Values as text and as JSON.
import { isTypedArray } from "node:util/types";
import { attributeValue, type StoredAttribute } from "../../shared/hdf5/objects/attribute-values.ts";
import type { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { complexPart, type CompoundType, type Datatype } from "../../shared/hdf5/types/datatype.ts";
import type { Dtype } from "../../shared/hdf5/types/dtype.ts";
import { Reference } from "../../shared/hdf5/types/reference.ts";
import { holdsDates, timeOf, timeText } from "../../shared/hdf5/types/times.ts";
import type { Row, Value, Values } from "../../shared/hdf5/types/values.ts";
import { printable } from "../../shared/terminal.ts";

const FLOAT32_DIGITS = [6, 7, 8, 9];

/** The shortest decimal that means the same float32: 0.1, and not 0.10000000149011612. */
function shortFloat32(value: number): number {
  for (const digits of FLOAT32_DIGITS) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return value === 0 ? value : short;
  }
  return value;
}

/** As a plain array, with float32 values as people write them. */
export function entriesOf(values: ArrayLike<unknown>): unknown[] {
  return values instanceof Float32Array ? Array.from(values, shortFloat32) : Array.from(values);
}

/** Keeps every digit of a 64-bit integer. JSON has no NaN or infinities, so they become strings. */
export function toJson(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  if (value instanceof Reference) return toJson({ reference: value.target.address, region: value.region });
  if (Array.isArray(value) || isTypedArray(value)) return `[${entriesOf(value).map(toJson).join(", ")}]`;
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}: ${toJson(member)}`).join(", ")}}`;
}

/** Flat values with their dates as text, at any depth. Those in fine units are read as bare counts. */
function withDatesAsText(type: Datatype, values: ArrayLike<unknown>): ArrayLike<unknown> {
  if (!holdsDates(type)) return values;
  if (type.class === "array") return withDatesAsText(type.base, values);
  const time = timeOf(type);
  return Array.from(values, (value) => {
    if (time) return timeText(time, value);
    if (type.class === "vlen") return withDatesAsText(type.base, value as ArrayLike<unknown>);
    const { members } = type as CompoundType;
    return Object.fromEntries(
      members.map(({ name, type: field }) => [name, elementWithDatesAsText(field, (value as Row)[name])]),
    );
  });
}

export function elementWithDatesAsText(type: Datatype, value: unknown): unknown {
  return type.class === "array"
    ? withDatesAsText(type, value as ArrayLike<unknown>)
    : withDatesAsText(type, [value])[0];
}

export function showDtype(dtype: Dtype): string {
  return typeof dtype === "string" ? dtype : toJson(dtype);
}

/** An attribute's value, with its dates as text. */
export async function shownValue(attribute: StoredAttribute, { ctx }: ObjectHeader): Promise<Value> {
  const { datatype, shape } = attribute;
  const value = await attributeValue(ctx, attribute);
  if (shape === null) return value;
  const shown =
    shape.length > 0 ? withDatesAsText(datatype, value as Values) : elementWithDatesAsText(datatype, value);
  return shown as Value;
}

/** One cell of tab-separated text. */
export function toCell(value: unknown): string {
  if (typeof value === "number") return Object.is(value, -0) ? "-0" : String(value);
  return printable(typeof value === "string" ? value : toJson(value));
}

/** A cell for each value of a type without fields. */
export function plainCells(type: Datatype, entries: unknown[]): string[] {
  const time = timeOf(type);
  if (time) return entries.map((entry) => timeText(time, entry));
  if (!complexPart(type)) return Array.from(withDatesAsText(type, entries), toCell);
  return Array.from({ length: entries.length / 2 }, (_, i) => {
    const [real, imaginary] = [toCell(entries[2 * i]), toCell(entries[2 * i + 1])];
    return `${real}${imaginary.startsWith("-") ? "" : "+"}${imaginary}j`;
  });
}
