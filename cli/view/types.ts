// Datatypes and elements in the forms that H5Web takes.
import { complexPart, type Datatype, isBoolean } from "../../shared/hdf5/types/datatype.ts";
import { elementAt, type Row, type Value, type Values } from "../../shared/hdf5/types/decode-values.ts";
import { decodeNumbers } from "../../shared/hdf5/types/numbers.ts";
import { timeOf, timeText } from "../../shared/hdf5/types/times.ts";
import { elementWithDatesAsText, toJson } from "../file-commands/text.ts";
import { isNumeric, type ValueType } from "./messages.ts";

export const TEXT: ValueType = { class: "String", charSet: "UTF-8" };

/** H5Web draws no table if one field is of another type. Such a field is shown as JSON. */
function fitsCell(type: Datatype): boolean {
  const shown = valueTypeOf(type);
  return isNumeric(shown) || shown.class === "Complex" || shown.class === "String";
}

export function valueTypeOf(type: Datatype): ValueType {
  const time = timeOf(type);
  if (time?.kind === "m") return valueTypeOf(time.count);
  // H5Web makes a table's cells as wide as the length asks.
  if (time) return { class: "String", charSet: "ASCII", length: timeText(time, 0n).length };
  const part = complexPart(type);
  if (part) return { class: "Complex", realType: valueTypeOf(part), imagType: valueTypeOf(part) };
  if ("bigEndian" in type) {
    const number = { size: 8 * type.size, endianness: type.bigEndian ? "big-endian" : "little-endian" };
    return type.class === "float"
      ? { class: "Float", ...number }
      : { class: "Integer", signed: type.signed, ...number };
  }
  switch (type.class) {
    case "enum": {
      const base = valueTypeOf(type.base);
      if (isBoolean(type)) return { class: "Boolean", base };
      const names = type.members.map(({ name, value }) => [
        decodeNumbers(type.base, Uint8Array.from(value))[0],
        name,
      ]);
      return { class: "Enumeration", base, mapping: Object.fromEntries(names) as Record<number, string> };
    }
    case "string":
    case "vlenString":
      return {
        class: "String",
        charSet: type.utf8 ? "UTF-8" : "ASCII",
        length: type.class === "string" ? type.size : undefined,
      };
    case "compound":
      return {
        class: "Compound",
        fields: type.members.map((member) => [
          member.name,
          fitsCell(member.type) ? valueTypeOf(member.type) : TEXT,
        ]),
      };
    case "array":
      return { class: "Array", base: valueTypeOf(type.base), dims: [...type.shape] };
    case "vlen":
      return { class: "Array (variable length)", base: valueTypeOf(type.base) };
    default:
      return { class: type.class === "reference" ? "Reference" : "Opaque" };
  }
}

/** How many entries of a flat array of values make one element. */
function widthOf(type: Datatype): number {
  if (type.class === "array") return (widthOf(type.base) * type.size) / type.base.size;
  return complexPart(type) ? 2 : 1;
}

export function plainElements(type: Datatype, values: Values): unknown[] {
  const count = values.length / widthOf(type);
  return Array.from({ length: count }, (_, i) => plainElement(type, elementAt(type, values, i, count)));
}

export function plainElement(type: Datatype, value: Value): unknown {
  if (complexPart(type)) return Array.from(value as Float64Array);
  const time = timeOf(type);
  if (time?.kind === "M") return timeText(time, value);
  if (type.class === "compound") {
    return type.members.map(({ name, type: field }) => {
      const cell = (value as Row)[name];
      return fitsCell(field) ? plainElement(field, cell) : toJson(elementWithDatesAsText(field, cell));
    });
  }
  if (type.class === "array" || type.class === "vlen") return plainElements(type.base, value as Values);
  if (type.class === "reference") return toJson(value);
  if (typeof value !== "bigint") return value;
  return type.class === "enum" || Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
