// From the dtypes of messages to the datatypes of files.
import * as z from "zod";
import { H5CoordError } from "../../shared/errors.ts";
import type { Sizes } from "../../shared/hdf5/bytes/sizes.ts";
import {
  type CompoundMember,
  type Datatype,
  heapIdSize,
  holdsAddresses,
  NULL_PADDED,
  packedCompound,
} from "../../shared/hdf5/types/datatype.ts";
import { arrayType, MAX_TYPE_DEPTH } from "../../shared/hdf5/types/datatype-message.ts";
import { parseDtype } from "../../shared/hdf5/types/dtype.ts";
import { show } from "../../shared/hdf5/types/numbers.ts";
import { count } from "../../shared/protocol/session.ts";

const MAX_ELEMENT_SIZE = 2 ** 31 - 1;
const name = z.string().regex(/^[^\0]+$/);
const size = z.int().positive().max(MAX_ELEMENT_SIZE);
const members = <Entry extends z.ZodType>(entry: Entry): z.ZodArray<Entry> =>
  z.array(entry).min(1).max(0xffff);

/** One level of a dtype. */
const composite = z.union([
  z.object({ text: z.enum(["utf-8", "ascii"]), size: size.nullable() }),
  z.object({ fields: members(z.tuple([name, z.unknown(), count])), size }),
  z.object({ enum: members(z.tuple([name, z.string().regex(/^-?\d{1,20}$/)])), base: z.string() }),
  z.object({ shape: z.array(size).min(1).max(32), array: z.unknown() }),
  z.object({ reference: z.enum(["object", "region"]) }),
  z.object({ opaque: z.string().regex(/^[ -~]{1,247}$/), size }),
  z.object({ vlen: z.unknown() }),
]);

function invalid(wire: unknown, why: string): H5CoordError {
  return new H5CoordError("TYPE_MISMATCH", `HDF5 has no type for ${show(wire)}: ${why}`);
}

function compound(fields: CompoundMember[], total: number): Datatype {
  const names = fields.map((field) => field.name);
  if (new Set(names).size < names.length) throw invalid(names, "two fields have one name");
  // Objects take another size in a file than in memory, so their offsets say nothing.
  if (fields.some(({ type }) => holdsAddresses(type)))
    return packedCompound(fields.map((f) => [f.name, f.type]));
  const sorted = fields.toSorted((a, b) => a.offset - b.offset);
  if (sorted.some(({ offset, type }, at) => offset + type.size > (sorted[at + 1]?.offset ?? total))) {
    throw invalid(names, "the fields overlap");
  }
  return { class: "compound", size: total, members: fields };
}

function parse(given: unknown, sizes: Sizes, depth: number): Datatype {
  if (typeof given === "string") return parseDtype(given, sizes);
  const wire = composite.safeParse(given).data;
  if (!wire || depth + 1 >= MAX_TYPE_DEPTH) throw invalid(given, "it is malformed, or nested too deep");
  const part = (inner: unknown): Datatype => parseWireDtype(inner, sizes, depth + 1);
  if ("text" in wire) {
    const utf8 = wire.text === "utf-8";
    if (wire.size === null) return { ...parseDtype("string", sizes), utf8 } as Datatype;
    return { class: "string", size: wire.size, padding: NULL_PADDED, utf8 };
  }
  if ("fields" in wire) {
    return compound(
      wire.fields.map(([field, type, offset]) => ({ name: field, offset, type: part(type) })),
      wire.size,
    );
  }
  if ("enum" in wire) {
    const values = Object.fromEntries(wire.enum.map(([member, value]) => [member, BigInt(value)]));
    return parseDtype({ enum: values, base: wire.base }, sizes);
  }
  if ("opaque" in wire) {
    // A tag ends with a NUL, and is padded to a multiple of 8 bytes.
    const tag = new Uint8Array((wire.opaque.length + 8) & ~7);
    tag.set(Buffer.from(wire.opaque, "latin1"));
    return { class: "opaque", size: wire.size, tag };
  }
  if ("reference" in wire)
    return parseDtype(wire.reference === "region" ? "regionReference" : "reference", sizes);
  if ("shape" in wire) return arrayType(part(wire.array), wire.shape);
  return { class: "vlen", size: 4 + heapIdSize(sizes), base: part(wire.vlen) };
}

export function parseWireDtype(wire: unknown, sizes: Sizes, depth = 0): Datatype {
  const type = parse(wire, sizes, depth);
  if (type.size > MAX_ELEMENT_SIZE) throw invalid(wire, "one element would take 2 GiB or more");
  return type;
}
