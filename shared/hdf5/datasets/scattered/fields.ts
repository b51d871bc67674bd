// The part of each element that a read or a write is about: all of it, one field, or several packed together.
import { H5CoordError } from "../../../errors.ts";
import { type CompoundMember, type Datatype, packedCompound } from "../../types/datatype.ts";
import { show } from "../../types/numbers.ts";

/** One name stands for that field's values, and a list for records of those fields. */
export type Fields = string | readonly string[];

export interface Projection {
  /** That of the caller's values. */
  readonly type: Datatype;
  /** Where each part of such a value lies in it, and in a stored element. Absent where the two are the same. */
  readonly parts?: readonly { readonly inValue: number; readonly inElement: number; readonly size: number }[];
}

function memberOf(datatype: Datatype, name: unknown): CompoundMember {
  const members = datatype.class === "compound" ? datatype.members : [];
  const member = members.find((each) => each.name === name);
  if (member) return member;
  const known = members.length > 0 ? ` It has ${show(members.map((each) => each.name))}.` : "";
  throw new H5CoordError("INVALID_ARGUMENT", `The dtype has no field ${show(name)}.${known}`);
}

export function project(datatype: Datatype, fields: Fields | null | undefined): Projection {
  if (fields === undefined || fields === null) return { type: datatype };
  const names: readonly unknown[] = Array.isArray(fields) ? fields : [fields];
  if (names.length === 0 || new Set(names).size < names.length)
    throw new H5CoordError("INVALID_ARGUMENT", `fields names one or more, each once, not ${show(fields)}`);
  const members = names.map((name) => memberOf(datatype, name));
  const packed = packedCompound(members.map(({ name, type }) => [name, type]));
  const parts = members.map(({ offset, type }, index) => ({
    inValue: packed.members[index].offset,
    inElement: offset,
    size: type.size,
  }));
  return { type: Array.isArray(fields) ? packed : members[0].type, parts };
}
