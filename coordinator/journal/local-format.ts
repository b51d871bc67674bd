// The bytes of a journal file: a header, then batches. Numbers are 32 bits, little-endian.
//
//   header  signature (8 bytes), version, salt, checksum of these
//   batch   salt, sequence number, flags, body length, body checksum, checksum of these; then the body
//
// A batch's checksums start from the salt and its own position, so bytes from another file or place never pass.
// Every version keeps this header, so that a newer journal is told from a damaged one.
import { crc32 } from "node:zlib";
import { totalLength } from "../../shared/disk-io.ts";
import { type H5CoordError, newerFormat } from "../../shared/errors.ts";
import { checksum, journalDamaged, packRecords, unpackRecords } from "./records.ts";

const SIGNATURE = Buffer.from("\x89H5CJ\r\n\x1a", "latin1");
const VERSION = 1;
const HEADER_BYTES = 20;
const BATCH_HEAD_BYTES = 24;
/** All that precedes the batch had been synced when it was written. */
const FOLLOWS_SYNC = 1;

/** Where the next batch goes. */
export interface Tail {
  salt: number;
  sequence: number;
  position: number;
}

export interface JournalContents {
  records: Uint8Array[];
  tail: Tail;
  /** The bytes before this are known to have reached the disk. */
  syncedBytes: number;
}

export function encodeHeader(salt: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  SIGNATURE.copy(header);
  header.writeUInt32LE(VERSION, 8);
  header.writeUInt32LE(salt, 12);
  header.writeUInt32LE(crc32(header.subarray(0, 16)), 16);
  return header;
}

function seed(salt: number, position: number): number {
  return (salt ^ position) >>> 0;
}

export function encodeBatch(tail: Tail, records: readonly Uint8Array[], followsSync: boolean): Uint8Array[] {
  const body = packRecords(records);
  const start = seed(tail.salt, tail.position);
  const head = Buffer.allocUnsafe(BATCH_HEAD_BYTES);
  head.writeUInt32LE(tail.salt, 0);
  head.writeUInt32LE(tail.sequence, 4);
  head.writeUInt32LE(followsSync ? FOLLOWS_SYNC : 0, 8);
  head.writeUInt32LE(totalLength(body), 12);
  head.writeUInt32LE(checksum(body, start), 16);
  head.writeUInt32LE(crc32(head.subarray(0, 20), start), 20);
  return [head, ...body];
}

function isBatchHead(bytes: Buffer, salt: number, position: number): boolean {
  return (
    position + BATCH_HEAD_BYTES <= bytes.length &&
    bytes.readUInt32LE(position) === salt &&
    bytes.readUInt32LE(position + 20) === crc32(bytes.subarray(position, position + 20), seed(salt, position))
  );
}

function wholeBody(bytes: Buffer, { salt, position }: Tail): Buffer | undefined {
  if (!isBatchHead(bytes, salt, position)) return undefined;
  const start = position + BATCH_HEAD_BYTES;
  const end = start + bytes.readUInt32LE(position + 12);
  if (end > bytes.length) return undefined;
  const body = bytes.subarray(start, end);
  return checksum([body], seed(salt, position)) === bytes.readUInt32LE(position + 16) ? body : undefined;
}

/** A batch is begun only when the one before is complete, so even its head proves that. */
function hasLaterBatch(bytes: Buffer, { salt, position }: Tail): boolean {
  const marker = bytes.subarray(12, 16);
  for (let at = bytes.indexOf(marker, position + 1); at >= 0; at = bytes.indexOf(marker, at + 1)) {
    if (isBatchHead(bytes, salt, at)) return true;
  }
  return false;
}

function decodeSalt(bytes: Buffer, path: string): number {
  if (bytes.length < HEADER_BYTES || !SIGNATURE.equals(bytes.subarray(0, 8))) {
    throw journalDamaged(path, "does not start as a journal does");
  }
  if (bytes.readUInt32LE(16) !== crc32(bytes.subarray(0, 16)))
    throw journalDamaged(path, "has a damaged header");
  const version = bytes.readUInt32LE(8);
  if (version > VERSION) throw newerFormat(`The journal ${path}`, version);
  return bytes.readUInt32LE(12);
}

/** Leaves out a torn tail. The records are views of `bytes`. */
export function decodeJournal(bytes: Buffer, path: string): JournalContents {
  const tail = { salt: decodeSalt(bytes, path), sequence: 0, position: HEADER_BYTES };
  const damaged = (): H5CoordError =>
    journalDamaged(path, `is damaged at byte ${tail.position}, before its end`);
  const records: Uint8Array[] = [];
  let syncedBytes = 0;
  for (let body = wholeBody(bytes, tail); body; body = wholeBody(bytes, tail)) {
    if (bytes.readUInt32LE(tail.position + 4) !== tail.sequence || !unpackRecords(body, records))
      throw damaged();
    if (bytes.readUInt32LE(tail.position + 8) & FOLLOWS_SYNC) syncedBytes = tail.position;
    tail.position += BATCH_HEAD_BYTES + body.length;
    tail.sequence++;
  }
  if (tail.sequence === 0 || hasLaterBatch(bytes, tail)) throw damaged();
  return { records, tail, syncedBytes };
}
