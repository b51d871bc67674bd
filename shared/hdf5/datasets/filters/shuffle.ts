// The shuffle filter stores all the elements' first bytes, then all their second bytes, and so on. The common
// element sizes move four elements at a time, in 32-bit words.
import type { Codec, CodecSettings } from "./codec.ts";

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Transposes blocks of 4 by 4 bytes. A block's words are `gap` apart, and blocks are `step` apart. */
function transposeWords(
  blocks: number,
  from: DataView,
  [fromAt, fromGap, fromStep]: readonly number[],
  to: DataView,
  [toAt, toGap, toStep]: readonly number[],
): void {
  for (let block = 0; block < blocks; block++, fromAt += fromStep, toAt += toStep) {
    const a = from.getInt32(fromAt, true);
    const b = from.getInt32(fromAt + fromGap, true);
    const c = from.getInt32(fromAt + 2 * fromGap, true);
    const d = from.getInt32(fromAt + 3 * fromGap, true);
    const evenAB = (a & 0x00ff00ff) | ((b & 0x00ff00ff) << 8);
    const evenCD = (c & 0x00ff00ff) | ((d & 0x00ff00ff) << 8);
    const oddAB = ((a >>> 8) & 0x00ff00ff) | (b & 0xff00ff00);
    const oddCD = ((c >>> 8) & 0x00ff00ff) | (d & 0xff00ff00);
    to.setInt32(toAt, (evenAB & 0xffff) | (evenCD << 16), true);
    to.setInt32(toAt + toGap, (oddAB & 0xffff) | (oddCD << 16), true);
    to.setInt32(toAt + 2 * toGap, (evenAB >>> 16) | (evenCD & 0xffff0000), true);
    to.setInt32(toAt + 3 * toGap, (oddAB >>> 16) | (oddCD & 0xffff0000), true);
  }
}

function splitPairs(blocks: number, count: number, elements: DataView, planes: DataView): void {
  for (let at = 0; at < blocks * 4; at += 4) {
    const a = elements.getInt32(2 * at, true);
    const b = elements.getInt32(2 * at + 4, true);
    const first = (a & 0xffff) | (b << 16);
    const second = (a >>> 16) | (b & 0xffff0000);
    planes.setInt32(at, (first & 0x00ff00ff) | ((second & 0x00ff00ff) << 8), true);
    planes.setInt32(count + at, ((first >>> 8) & 0x00ff00ff) | (second & 0xff00ff00), true);
  }
}

function joinPairs(blocks: number, count: number, elements: DataView, planes: DataView): void {
  for (let at = 0; at < blocks * 4; at += 4) {
    const low = planes.getInt32(at, true);
    const high = planes.getInt32(count + at, true);
    const even = (low & 0x00ff00ff) | ((high & 0x00ff00ff) << 8);
    const odd = ((low >>> 8) & 0x00ff00ff) | (high & 0xff00ff00);
    elements.setInt32(2 * at, (even & 0xffff) | (odd << 16), true);
    elements.setInt32(2 * at + 4, (even >>> 16) | (odd & 0xffff0000), true);
  }
}

function rearrange(input: Uint8Array, size: number, toPlanes: boolean, into?: Uint8Array): Uint8Array {
  const count = size > 1 ? Math.floor(input.length / size) : 0;
  if (count < 2) return input;
  const output = into?.length === input.length ? into : Buffer.allocUnsafeSlow(input.length);
  const [from, to] = [viewOf(input), viewOf(output)];
  const blocks = size === 2 || size % 4 === 0 ? Math.floor(count / 4) : 0;
  if (size === 2) {
    if (toPlanes) splitPairs(blocks, count, from, to);
    else joinPairs(blocks, count, to, from);
  }
  for (let byte = 0; byte + 4 <= size; byte += 4) {
    const elements = [byte, size, 4 * size];
    const planes = [byte * count, count, 4];
    transposeWords(blocks, from, toPlanes ? elements : planes, to, toPlanes ? planes : elements);
  }
  for (let byte = 0; byte < size; byte++) {
    for (let index = blocks * 4; index < count; index++) {
      if (toPlanes) output[byte * count + index] = input[index * size + byte];
      else output[index * size + byte] = input[byte * count + index];
    }
  }
  output.set(input.subarray(count * size), count * size);
  return output;
}

export function shuffle(bytes: Uint8Array, elementSize: number): Uint8Array {
  return rearrange(bytes, elementSize, true);
}

export function unshuffle(bytes: Uint8Array, elementSize: number, into?: Uint8Array): Uint8Array {
  return rearrange(bytes, elementSize, false, into);
}

export function createCodec({ parameters: [elementSize] }: CodecSettings): Codec {
  return {
    encode: (bytes) => shuffle(bytes, elementSize),
    decode: (bytes, into) => unshuffle(bytes, elementSize, into),
  };
}
