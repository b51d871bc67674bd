// Which types can share a dataset. They may differ only in how they store the same values.
import {
  type Datatype,
  holdsAddresses,
  NULL_PADDED,
  NULL_TERMINATED,
  packedCompound,
} from "../../../shared/hdf5/types/datatype.ts";
import { encodeDatatype } from "../../../shared/hdf5/types/datatype-message.ts";
import { describeDatatype, sameDatatype } from "../../../shared/hdf5/types/dtype.ts";

export function isIdentical(one: Datatype, other: Datatype): boolean {
  return one === other || Buffer.compare(encodeDatatype(one), encodeDatatype(other)) === 0;
}

export function showType(type: Datatype): string {
  const dtype = describeDatatype(type);
  if (type.class === "opaque" && type.tag.length > 0)
    return `opaque ${Buffer.from(type.tag).toString().replace(/\0+$/, "")}`;
  if (typeof dtype === "string") return dtype;
  return JSON.stringify(dtype, (_, value: unknown) => (typeof value === "bigint" ? Number(value) : value));
}

/** `ours` itself if it holds all values of `theirs` as they are, else one with longer strings if that would. */
export function typeForBoth(ours: Datatype, theirs: Datatype): Datatype | undefined {
  if (isIdentical(ours, theirs) || (ours.class === "vlenString" && theirs.class === "vlenString"))
    return ours;
  if (holdsAddresses(ours) || holdsAddresses(theirs)) return undefined;
  if (ours.class === "string" && theirs.class === "string") {
    if (theirs.size <= ours.size - Number(ours.padding === NULL_TERMINATED)) return ours;
    const size = Math.max(ours.size, theirs.size);
    return { class: "string", size, padding: NULL_PADDED, utf8: ours.utf8 || theirs.utf8 };
  }
  if (ours.class === "compound" && theirs.class === "compound") {
    const fields: [string, Datatype][] = [];
    for (const { name, type } of ours.members) {
      const other = theirs.members.find((member) => member.name === name);
      const both = other && typeForBoth(type, other.type);
      if (both) fields.push([name, both]);
    }
    if (fields.length !== ours.members.length || fields.length !== theirs.members.length) return undefined;
    return fields.every(([, type], index) => type === ours.members[index].type)
      ? ours
      : packedCompound(fields);
  }
  if (ours.class === "array" && theirs.class === "array" && String(ours.shape) === String(theirs.shape)) {
    const base = typeForBoth(ours.base, theirs.base);
    if (base === ours.base) return ours;
    return base && { ...ours, base, size: (ours.size / ours.base.size) * base.size };
  }
  if (ours.class === "enum") return sameDatatype(ours, theirs) ? ours : undefined;
  if (!("bigEndian" in ours && "bigEndian" in theirs)) return undefined;
  return isIdentical(ours, { ...theirs, bigEndian: ours.bigEndian }) ? ours : undefined;
}
