// Our own record of a closed file's free space, for the files in which libhdf5 keeps none.
//
// To every other writer, the record and the space that it lists are in use, since none finds free space by walking
// from the root. So it stays right through their edits. It is found by a note in a null message, which every reader
// skips. A writer that takes that message's room only makes the record unknown.
//
//   note:    "h5coord" "F", the record's address (8 bytes) and size (4)
//   record:  "HCFS", version 1, its own address (8), a count (4), for each piece its address (8), size (8) and kind (1),
//            zeros, and HDF5's checksum
import type { ExtentTuple } from "../../../extents.ts";
import { type FreePiece, PIECE_KINDS } from "../../../free-space.ts";
import { verifyChecksum } from "../../bytes/checksum.ts";
import { corrupt } from "../../bytes/fields.ts";
import { Reader } from "../../bytes/reader.ts";
import type { Sizes } from "../../bytes/sizes.ts";
import { Writer } from "../../bytes/writer.ts";
import type { Context } from "../../context.ts";
import { readBlock } from "../blocks.ts";
import { MessageType, type NewMessage, NOTE_SIGNATURE } from "../messages.ts";
import { FILE_OBJECT } from "../shared-messages.ts";

const WHAT = "the record of free space";
const SIGNATURE = "HCFS";
const VERSION = 1;
const FIXED_BYTES = 21;
const PIECE_BYTES = 17;

/** Free space as a closed file has it. Addresses are the file's own. */
export interface StoredSpace {
  pieces: FreePiece[];
  /** Where it is stored. */
  blocks: ExtentTuple[];
}

export function recordSize(pieceCount: number): number {
  return FIXED_BYTES + pieceCount * PIECE_BYTES;
}

export function noteFor(sizes: Sizes, [address, size]: ExtentTuple): NewMessage {
  const body = new Writer(sizes).signature(NOTE_SIGNATURE).u64(address).u32(size).finish();
  return { type: MessageType.nil, body };
}

export function writeRecord(ctx: Context, [address, size]: ExtentTuple, pieces: readonly FreePiece[]): void {
  const writer = new Writer(ctx, size).signature(SIGNATURE).u8(VERSION).u64(address).u32(pieces.length);
  for (const [start, length, kind] of pieces) writer.u64(start).u64(length).u8(PIECE_KINDS.indexOf(kind));
  writer.zeros(size - recordSize(pieces.length));
  ctx.tx.write(FILE_OBJECT, address, writer.checksum().finish());
}

/** Fails with `CORRUPT` for one that is damaged, or of a later version. */
export async function readRecord(ctx: Context, note: Buffer): Promise<StoredSpace> {
  const pointer = new Reader(note, ctx, WHAT).signature(NOTE_SIGNATURE);
  const block: ExtentTuple = [pointer.u64(), pointer.u32()];
  const reader = new Reader(await readBlock(ctx, FILE_OBJECT, ...block, WHAT), ctx, WHAT);
  reader.signature(SIGNATURE).version(VERSION);
  verifyChecksum(reader.buffer, WHAT);
  if (reader.u64() !== block[0]) throw corrupt(WHAT, "was made for another place");
  const pieces: FreePiece[] = [];
  for (let left = reader.u32(); left > 0; left--)
    pieces.push([reader.u64(), reader.u64(), PIECE_KINDS[reader.u8()]]);
  return { pieces, blocks: [block] };
}
