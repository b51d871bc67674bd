// A `dtype` option that is a committed datatype.
import { type Datatype, withSizes } from "../../shared/hdf5/types/datatype.ts";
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
