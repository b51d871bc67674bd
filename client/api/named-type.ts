import type { Datatype } from "../../shared/hdf5/types/datatype.ts";
import { describeDatatype, type Dtype } from "../../shared/hdf5/types/dtype.ts";
import type { Binding } from "./binding.ts";
import { Handle } from "./handle.ts";
import { namedTypes } from "./named-dtype.ts";

/** A datatype that is stored under a name of its own: a committed datatype. Datasets and attributes take it as their `dtype`. */
export class NamedType extends Handle {
  /** Tells it from groups and datasets. */
  readonly kind = "datatype";
  /** The type that it names. */
  readonly dtype: Dtype;

  /** @internal */
  constructor(binding: Binding, datatype: Datatype) {
    super(binding);
    this.dtype = describeDatatype(datatype);
    namedTypes.set(this, { binding, datatype });
  }
}
