// Where the bytes of a logical file lie in its subfiles. Subfiles count from 0 here, and from 1 in their names.
import type { Stripes } from "../storage.ts";

export interface SubfilePosition {
  subfile: number;
  offset: number;
  /** The bytes from here to the end of the stripe. */
  room: number;
}

export function placeOf({ count, size }: Stripes, address: number): SubfilePosition {
  const within = address % size;
  const stripe = (address - within) / size;
  const subfile = stripe % count;
  return { subfile, offset: ((stripe - subfile) / count) * size + within, room: size - within };
}

export function addressOf({ count, size }: Stripes, subfile: number, offset: number): number {
  const within = offset % size;
  return (offset - within) * count + subfile * size + within;
}

/** How long a subfile is when the logical file has this length and no holes. */
export function subfileLength(stripes: Stripes, subfile: number, length: number): number {
  const end = placeOf(stripes, length);
  if (subfile === end.subfile) return end.offset;
  const rowEnd = end.offset + end.room;
  return subfile < end.subfile ? rowEnd : rowEnd - stripes.size;
}

/** The address after the last byte that any subfile holds. */
export function logicalLength(stripes: Stripes, lengths: readonly number[]): number {
  return lengths.reduce(
    (end, length, subfile) =>
      length === 0 ? end : Math.max(end, addressOf(stripes, subfile, length - 1) + 1),
    0,
  );
}
