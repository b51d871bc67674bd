import type { Datatype } from "../../types/datatype.ts";

/** What a filter may need to know of the chunks that it will be given. */
export interface ChunkForm {
  readonly datatype: Datatype;
  readonly chunks: readonly number[];
}
