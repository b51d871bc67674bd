// A Blosc2 frame's header is MessagePack with fields at fixed places, and ends with named layers of metadata.
import { expect } from "./codec.ts";

const AT = { size: 30, typeSize: 48, layerCount: 92, layers: 94 };
/** The layers that describe an array: its rank, and its shape, chunk shape and block shape. */
const ARRAY_LAYER = /^(b2nd|caterva)/;
const MAX_RANK = 8;

/** With the padding of its chunks and blocks. */
function elementsOf(layer: Buffer): number {
  const rank = layer.readUInt8(2);
  expect(rank > 0 && rank <= MAX_RANK, "its array has an impossible rank");
  let count = 1;
  for (let axis = 0; axis < rank; axis++) {
    const length = Number(layer.readBigInt64BE(5 + 9 * axis));
    const chunk = layer.readInt32BE(6 + 9 * rank + 5 * axis);
    const block = layer.readInt32BE(7 + 14 * rank + 5 * axis);
    expect(Math.min(length, chunk, block) > 0, "its array has an impossible shape");
    count *= Math.ceil(length / chunk) * Math.ceil(chunk / block) * block;
  }
  return count;
}

/** The library goes through as many blocks as the header says there are, which damage can make billions. */
export function checkBlosc2Frame(frame: Buffer, maxBytes: number): void {
  const size = Number(frame.readBigUInt64BE(AT.size));
  expect(size <= maxBytes, "it is larger than a chunk");
  let at = AT.layers;
  for (let layers = frame.readUInt16BE(AT.layerCount); layers > 0; layers--) {
    const end = at + 1 + (frame.readUInt8(at) & 0x1f);
    if (ARRAY_LAYER.test(frame.toString("latin1", at + 1, end))) {
      const layer = frame.subarray(frame.readUInt32BE(end + 1) + 5);
      const typeSize = frame.readUInt32BE(AT.typeSize);
      expect(typeSize > 0 && elementsOf(layer) * typeSize === size, "its array does not have its size");
    }
    at = end + 5;
  }
}
