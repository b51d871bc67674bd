// A `dtype` option that is a committed datatype.
import { type Datatype, withSizes } from "../../shared/hdf5/types/datatype.ts";
import { type Dtype, type NamedDtype, parseDtype } from "../../shared/hdf5/types/dtype.ts";
import type { WireTarget } from "../../shared/protocol/operations.ts";
import type { Binding } from "./binding.ts";

/** By handle. It is kept here, since a named type's own attributes may use a named type. */
export const namedTypes = new WeakMap<object, { binding: Binding; datatype: Datatype }>();

/** Undefined for any other dtype. A type of another file has no `target`, so it is stored as an ordinary dtype. */
export function findNamed(
  user: Binding,
  dtype: unknown,
): { datatype: Datatype; target?: WireTarget } | undefined {
  const named = namedTypes.get(dtype as object);
  if (!named) return undefined;
  const { binding, datatype } = named;
  if (binding.file.path !== user.file.path) return { datatype: withSizes(datatype, user.file.geometry) };
  user.assertSharesScopeWith(binding);
  return { datatype, target: binding.wire };
}

/** Tells a dtype or a named type from the options that may stand in its place. */
export function isDtype(value: unknown): value is Dtype | NamedDtype {
  if (typeof value !== "object" || value === null) return typeof value === "string";
  return namedTypes.has(value) || ["fields", "enum", "array", "vlen"].some((key) => key in value);
}

export function datatypeOf(user: Binding, dtype: Dtype | NamedDtype): Datatype {
  return namedTypes.get(dtype as object)?.datatype ?? parseDtype(dtype as Dtype, user.file.geometry);
}
