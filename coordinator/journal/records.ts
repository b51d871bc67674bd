// A list of records as bytes: their count, each one's length, then the records. Numbers are 32 bits, little-endian.
import { crc32 } from "node:zlib";
import { H5CoordError } from "../../shared/errors.ts";

export function journalDamaged(place: string, why: string): H5CoordError {
  return new H5CoordError("JOURNAL_DAMAGED", `The journal ${place} ${why}. It has been left as it is`);
}

export function checksum(parts: readonly Uint8Array[], seed: number): number {
  // zlib answers a buffer without memory with 0, whatever the seed.
  return parts.reduce((sum, part) => (part.length > 0 ? crc32(part, sum) : sum), seed);
}

/** The records are not copied. */
export function packRecords(records: readonly Uint8Array[]): Uint8Array[] {
  const table = Buffer.allocUnsafe(4 + 4 * records.length);
  table.writeUInt32LE(records.length, 0);
  records.forEach((record, index) => table.writeUInt32LE(record.length, 4 + 4 * index));
  return [table, ...records];
}

/** Adds views of `bytes` to `records`. False if the lengths do not add up. */
export function unpackRecords(bytes: Buffer, records: Uint8Array[]): boolean {
  if (bytes.length < 4) return false;
  const tableEnd = 4 + 4 * bytes.readUInt32LE(0);
  let position = tableEnd;
  for (let entry = 4; entry < tableEnd && position <= bytes.length; entry += 4) {
    records.push(bytes.subarray(position, (position += bytes.readUInt32LE(entry))));
  }
  return position === bytes.length;
}
