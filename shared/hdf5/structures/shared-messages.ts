// A shared message stands for one stored elsewhere: in a committed datatype's header, or in a heap of the
// file's shared message table. That table is never changed: dropping a reference to one of its messages
// leaves the count there too high, which wastes the message's bytes and nothing else.
import { corrupt } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { Btree2 } from "./btree2.ts";
import { FractalHeap } from "./fractal-heap.ts";
import { MessageFlag, MessageType, type NewMessage } from "./messages.ts";
import { ObjectHeader } from "./object-header.ts";

/** One index of the shared message table. */
interface SharedIndex {
  readonly isList: boolean;
  /** One bit for each type of message that it holds. */
  readonly types: number;
  readonly listCapacity: number;
  readonly count: number;
  readonly address: number | undefined;
  readonly heap: number | undefined;
}

const WHAT = "a shared message";
const TABLE = "the shared message table";
/** The object id of the superblock and all that belongs to the file as a whole. */
export const FILE_OBJECT = 0;
const ID_LENGTH = 8;
const Place = { heap: 1, committed: 2 } as const;

/** The body of a header's message of this type, shared or not. */
export async function readMessage(header: ObjectHeader, type: number): Promise<Buffer | undefined> {
  const message = header.find(type);
  if (!message) return undefined;
  return message.flags & MessageFlag.shared ? resolveShared(header.ctx, type, message.body) : message.body;
}

/** The body that a shared message stands for. */
export async function resolveShared(ctx: Context, type: number, reference: Buffer): Promise<Buffer> {
  const address = committedAddress(reference, ctx);
  if (address !== undefined) {
    const message = (await ObjectHeader.load(ctx, address)).find(type);
    if (!message || message.flags & MessageFlag.shared) throw corrupt(WHAT, "leads nowhere");
    return message.body;
  }
  // Both kinds of fill value message go by the newer one's bit.
  const bit = 1 << (type === MessageType.oldFillValue ? MessageType.fillValue : type);
  const heap = (await readSharedTable(ctx)).find(({ types }) => types & bit)?.heap;
  if (heap === undefined) throw corrupt(WHAT, "leads nowhere");
  return (await FractalHeap.open(ctx, FILE_OBJECT, heap, ID_LENGTH)).get(heapIdOf(reference, ctx));
}

/** The header that a shared message refers to; undefined if it refers to the table. */
export function committedAddress(reference: Buffer, sizes: Sizes): number | undefined {
  const reader = new Reader(reference, sizes, WHAT);
  const version = reader.version(1, 3);
  if (reader.u8() === Place.heap && version === 3) return undefined;
  if (version === 1) reader.skip(6 + sizes.lengthSize);
  return reader.definedAddress();
}

/** The heap id in a reference to the table. */
export function heapIdOf(reference: Buffer, sizes: Sizes): Buffer {
  return new Reader(reference, sizes, WHAT, 2).bytes(ID_LENGTH);
}

/** A reference to the table's message with this heap id. */
export function referenceToHeap(id: Buffer): Buffer {
  return Buffer.from([3, Place.heap, ...id]);
}

/** A reference to a committed datatype. */
export function referenceToCommitted(address: number, sizes: Sizes): Buffer {
  return new Writer(sizes).u8(2).u8(Place.committed).address(address).finish();
}

/** The committed datatype that a dataset uses, if it does. */
export function committedTypeOf(header: ObjectHeader): number | undefined {
  const message = header.find(MessageType.datatype);
  return message && message.flags & MessageFlag.shared
    ? committedAddress(message.body, header.ctx)
    : undefined;
}

/** Counts one more use of a committed datatype, and gives the message by which a dataset refers to it. */
export async function useCommittedType(ctx: Context, address: number): Promise<NewMessage> {
  const type = await ObjectHeader.load(ctx, address);
  await type.setLinkCount(type.linkCount + 1);
  const flags = MessageFlag.constant | MessageFlag.shared;
  return { type: MessageType.datatype, flags, body: referenceToCommitted(address, ctx) };
}

/** The table, with its indexes and heaps. Verifies their checksums. */
export async function sharedTableExtents(ctx: Context): Promise<Extent[]> {
  if (!ctx.sharedTable) return [];
  let extents = [{ address: ctx.sharedTable.address, size: tableSize(ctx, ctx.sharedTable.count) }];
  const recordSize = 5 + Math.max(4 + ID_LENGTH, 4 + ctx.offsetSize);
  for (const { isList, listCapacity, count, address, heap } of await readSharedTable(ctx)) {
    if (address === undefined || heap === undefined) continue;
    const listSize = 8 + listCapacity * recordSize;
    if (isList) {
      const list = new Reader(await ctx.tx.read(FILE_OBJECT, address, listSize), ctx, TABLE).signature(
        "SMLI",
      );
      list.skip(count * recordSize);
      list.checksum();
    }
    extents = extents.concat(
      isList ? [{ address, size: listSize }] : await (await Btree2.open(ctx, FILE_OBJECT, address)).extents(),
      await (await FractalHeap.open(ctx, FILE_OBJECT, heap, ID_LENGTH)).extents(),
    );
  }
  return extents;
}

function tableSize({ offsetSize }: Sizes, count: number): number {
  return 8 + count * (14 + 2 * offsetSize);
}

async function readSharedTable(ctx: Context): Promise<SharedIndex[]> {
  if (!ctx.sharedTable) return [];
  const { address, count } = ctx.sharedTable;
  const reader = new Reader(await ctx.tx.read(FILE_OBJECT, address, tableSize(ctx, count)), ctx, TABLE);
  reader.signature("SMTB");
  const indexes = Array.from({ length: count }, () => {
    reader.version(0);
    const isList = reader.u8() === 0;
    const types = reader.u16();
    reader.skip(4);
    const listCapacity = reader.u16();
    reader.skip(2);
    return {
      isList,
      types,
      listCapacity,
      count: reader.u16(),
      address: reader.address(),
      heap: reader.address(),
    };
  });
  reader.checksum();
  return indexes;
}
