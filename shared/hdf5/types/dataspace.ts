// The dataspace message: an extent and its limit.
import { H5CoordError } from "../../errors.ts";
import { corrupt, setUint } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import { show } from "./numbers.ts";

export const MAX_RANK = 32;
const WHAT = "a dataspace message";
const HAS_LIMITS = 1;
const [SCALAR, SIMPLE, NULL] = [0, 1, 2];

export interface Dataspace {
  /** Empty for a scalar, and null for the null dataspace, which has no elements. */
  shape: number[] | null;
  /** A null entry is unlimited. */
  maxShape: (number | null)[] | null;
}

export function elementCount(shape: readonly number[] | null): number {
  return shape === null ? 0 : shape.reduce((product, extent) => product * extent, 1);
}

/** Checks a user's shape, and gives a copy. */
export function checkShape(value: unknown, what: string): number[] {
  if (Array.isArray(value) && value.length <= MAX_RANK) {
    const shape = [...(value as number[])];
    if (shape.every((extent) => Number.isSafeInteger(extent) && extent >= 0)) return shape;
  }
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `${what} must be an array of at most ${MAX_RANK} whole numbers from 0 up, not ${show(value)}`,
  );
}

export function decodeDataspace(body: Uint8Array, sizes: Sizes): Dataspace {
  const reader = new Reader(body, sizes, WHAT);
  const version = reader.version(1, 2);
  const rank = reader.u8();
  const flags = reader.u8();
  const kind = reader.u8();
  if (rank > MAX_RANK) throw corrupt(WHAT, `has the rank ${rank}`);
  if (version === 1) reader.skip(4);
  else if (kind === NULL) return { shape: null, maxShape: null };
  const shape: number[] = [];
  for (let axis = 0; axis < rank; axis++) shape.push(reader.length());
  const maxShape = shape.map((extent) => (flags & HAS_LIMITS ? readLimit(reader) : extent));
  return { shape, maxShape };
}

/** A limit that no extent here can reach, such as 2^63 - 1, is as good as none. */
function readLimit(reader: Reader): number | null {
  const wide = reader.sizes.lengthSize >= 8 && reader.remaining >= 8;
  if (wide && reader.buffer.readUInt16LE(reader.position + 6) >= 0x20) {
    reader.skip(reader.sizes.lengthSize);
    return null;
  }
  return reader.optionalLength() ?? null;
}

export function encodeDataspace({ shape, maxShape }: Dataspace, sizes: Sizes, version = 2): Buffer {
  const writer = new Writer(sizes, (version === 1 ? 8 : 4) + 2 * sizes.lengthSize * (shape?.length ?? 0));
  if (shape === null) return writer.u8(2).u8(0).u8(0).u8(NULL).finish();
  writer
    .u8(version)
    .u8(shape.length)
    .u8(shape.length > 0 ? HAS_LIMITS : 0);
  if (version === 1) writer.zeros(5);
  else writer.u8(shape.length > 0 ? SIMPLE : SCALAR);
  for (const extent of shape) writer.length(extent);
  for (const limit of maxShape ?? shape) writer.length(limit ?? undefined);
  return writer.finish();
}

/** The message with another extent of the same rank, and all else as it was. */
export function withShape(body: Uint8Array, shape: readonly number[], sizes: Sizes): Buffer {
  const changed = Buffer.from(body);
  const start = body[0] === 1 ? 8 : 4;
  shape.forEach((extent, axis) =>
    setUint(changed, start + axis * sizes.lengthSize, sizes.lengthSize, extent),
  );
  return changed;
}
