import type { Datatype } from "../../shared/hdf5/types/datatype.ts";
import { type AnyDtype, describeDatatype, type Dtype } from "../../shared/hdf5/types/dtype.ts";
import type { Binding } from "./binding.ts";
import { Handle } from "./handle.ts";
import { namedTypes } from "./named-dtype.ts";

/** A datatype that is stored under a name of its own: a committed datatype. Datasets and attributes take it as their `dtype`. */
export class NamedType<D = AnyDtype> extends Handle {
  /** Tells it from groups and datasets. */
  readonly kind = "datatype";
  /** The type that it names. */
  readonly dtype: Dtype;
  /** Tells the compiler the dtype as it was given. It has no value. */
  declare readonly "~dtype"?: D;

  /** @internal */
  constructor(binding: Binding, datatype: Datatype) {
    super(binding);
    this.dtype = describeDatatype(datatype);
    namedTypes.set(this, { binding, datatype });
  }
}
