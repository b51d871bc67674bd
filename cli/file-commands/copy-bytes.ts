// Copies a file's bytes into a new file, for the commands that look at none of its objects.
import { inParallel } from "../../shared/hdf5/datasets/parallel.ts";
import type { Storage, WriteRequest } from "../../shared/storage/storage.ts";
import { ignore } from "../../shared/wait.ts";
import type { Advance } from "./output.ts";

const PIECE_BYTES = 2 * 2 ** 20;
/** Each stripe of a piece is a request of its own. */
const MAX_STRIPES_PER_PIECE = 2 ** 12;
const ZEROS = Buffer.alloc(64 * 1024);
const SYNC_BYTES = 32 * 2 ** 20;

export interface BytesCopy {
  from: Storage;
  /** Empty. */
  to: Storage;
  size: number;
  /** The smaller stripe size of the two, if either has one. */
  stripeSize?: number;
  advance: Advance;
  signal: AbortSignal;
}

/** Blocks of zeros are left out, and become holes. */
function blocksWithData(address: number, piece: Buffer): WriteRequest[] {
  const blocks: WriteRequest[] = [];
  for (let at = 0; at < piece.length; at += ZEROS.length) {
    const bytes = piece.subarray(at, at + ZEROS.length);
    if (!bytes.equals(ZEROS.subarray(0, bytes.length))) blocks.push({ address: address + at, bytes });
  }
  return blocks;
}

function* multiplesBelow(end: number, step: number): Generator<number> {
  for (let value = 0; value < end; value += step) yield value;
}

/** It syncs as it goes, so that the disk works meanwhile and the caller's last sync is short. */
export async function copyBytes(copy: BytesCopy): Promise<void> {
  const { from, to, size, stripeSize = Infinity, advance, signal } = copy;
  const pieceBytes = Math.min(PIECE_BYTES, stripeSize * MAX_STRIPES_PER_PIECE);
  const spare: Buffer[] = [];
  let unsynced = 0;
  let syncing: Promise<void> | undefined;
  const copyPiece = async (address: number): Promise<void> => {
    signal.throwIfAborted();
    const buffer = spare.pop() ?? Buffer.alloc(pieceBytes);
    const piece = buffer.subarray(0, size - address);
    await from.read([{ address, into: piece }]);
    await to.write(blocksWithData(address, piece));
    spare.push(buffer);
    advance(piece.length);
    if ((unsynced += piece.length) < SYNC_BYTES || syncing) return;
    unsynced = 0;
    // One that fails is kept for the end, since the system reports a lost write only once.
    syncing = to.sync().then(() => (syncing = undefined));
    syncing.catch(ignore);
  };
  await inParallel(multiplesBelow(size, pieceBytes), copyPiece);
  await syncing;
  await to.truncate(size);
}
