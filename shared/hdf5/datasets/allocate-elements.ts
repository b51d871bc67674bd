// Memory for the elements of a selection, whose size is the caller's choice.
import { kMaxLength } from "node:buffer";
import { H5CoordError } from "../../errors.ts";

export function allocateElements(bytes: number): Uint8Array {
  try {
    return new Uint8Array(bytes);
  } catch (error) {
    const limit = bytes > kMaxLength ? `the ${kMaxLength} that one array holds` : "there is memory for";
    const message = `The selection is ${bytes} bytes, more than ${limit}. Read it in slices.`;
    throw new H5CoordError("LIMIT_EXCEEDED", message, { cause: error });
  }
}
