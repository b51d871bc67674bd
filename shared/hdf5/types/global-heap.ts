// The global heap, where variable-length values lie. Each collection is an object of its own, so that one
// dataset's strings can share a collection with another's attributes. A client adds only to collections that
// it started; anyone removes objects, and whoever removes the last one frees the collection.
import type { CommitPosition } from "../../transactions/transaction.ts";
import { corrupt, getAddress, getUint, roundUp, setSignature, setUint } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import type { Context } from "../context.ts";

/** libhdf5 refuses a smaller collection. */
const MIN_COLLECTION = 4096;
/** Reading one value reads its whole collection, so only a single large object makes a larger one. */
const FULL_COLLECTION = 64 * 1024;
const MAX_INDEX = 0xffff;
const WHAT = "a global heap collection";

export interface HeapId {
  collection: number;
  index: number;
}

export interface Collection {
  size: number;
  objects: Map<number, Uint8Array>;
  /** Where the free space starts. */
  used: number;
}

/** The collection that one queue of one client is filling. */
export interface HeapCursor {
  current?: { address: number; position: CommitPosition; committed: boolean };
}

export interface HeapContext extends Context {
  /** Without it, every operation starts a collection. */
  readonly heap?: HeapCursor;
}

/** A collection's header and an object's have the same size. */
function headerSize(sizes: Sizes): number {
  return roundUp(8 + sizes.lengthSize, 8);
}

function footprint(object: Uint8Array, sizes: Sizes): number {
  return headerSize(sizes) + roundUp(object.length, 8);
}

/** Undefined for the null id. */
export function getHeapId(bytes: Uint8Array, at: number, { offsetSize }: Sizes): HeapId | undefined {
  const collection = getAddress(bytes, at, offsetSize, "a variable-length value");
  return collection === 0 ? undefined : { collection, index: getUint(bytes, at + offsetSize, 4) };
}

export function setHeapId(bytes: Uint8Array, at: number, id: HeapId, { offsetSize }: Sizes): void {
  setUint(bytes, at, offsetSize, id.collection);
  setUint(bytes, at + offsetSize, 4, id.index);
}

function collectionSize(bytes: Uint8Array, sizes: Sizes): number {
  const reader = new Reader(bytes, sizes, WHAT).signature("GCOL");
  reader.version(1);
  reader.skip(3);
  const size = reader.length();
  if (size < MIN_COLLECTION || size >= 2 ** 32) throw corrupt(WHAT, `has the impossible size ${size}`);
  return size;
}

export function parseCollection(bytes: Uint8Array, sizes: Sizes): Collection {
  const size = collectionSize(bytes, sizes);
  const header = headerSize(sizes);
  const objects = new Map<number, Uint8Array>();
  let used = header;
  while (used + header <= bytes.length) {
    const index = getUint(bytes, used, 2);
    if (index === 0) break;
    const length = getUint(bytes, used + 8, sizes.lengthSize);
    if (used + header + length > bytes.length) throw corrupt(WHAT, "has an object that runs past its end");
    objects.set(index, new Uint8Array(bytes.buffer, bytes.byteOffset + used + header, length));
    used += header + roundUp(length, 8);
  }
  return { size, objects, used };
}

/** Lays objects out in `bytes` from `start` on, and marks the rest of a collection's `room` as free. */
function layOut(
  bytes: Uint8Array,
  start: number,
  room: number,
  objects: Iterable<readonly [number, Uint8Array]>,
  sizes: Sizes,
): void {
  const header = headerSize(sizes);
  let at = start;
  for (const [index, object] of objects) {
    setUint(bytes, at, 2, index);
    setUint(bytes, at + 8, sizes.lengthSize, object.length);
    bytes.set(object, at + header);
    at += footprint(object, sizes);
  }
  if (room - at >= header) setUint(bytes, at + 8, sizes.lengthSize, room - at);
}

function encodeCollection(
  size: number,
  objects: Iterable<readonly [number, Uint8Array]>,
  sizes: Sizes,
): Uint8Array {
  const bytes = new Uint8Array(size);
  setSignature(bytes, "GCOL");
  bytes[4] = 1;
  setUint(bytes, 8, sizes.lengthSize, size);
  layOut(bytes, headerSize(sizes), size, objects, sizes);
  return bytes;
}

export async function readCollection(ctx: Context, address: number): Promise<Collection> {
  const start = await ctx.tx.read(address, address, MIN_COLLECTION);
  const size = collectionSize(start, ctx);
  if (size === MIN_COLLECTION) return parseCollection(start, ctx);
  // A damaged size must fail before it costs memory.
  if (size > 16 * FULL_COLLECTION) {
    await ctx.tx.readData(address, [{ address: address + size - 1, into: new Uint8Array(1) }]);
  }
  return parseCollection(await ctx.tx.read(address, address, size), ctx);
}

/** Reads each collection once. */
export class HeapReader {
  readonly collections = new Map<number, Collection>();
  readonly ctx: Context;

  constructor(ctx: Context) {
    this.ctx = ctx;
  }

  async load(ids: readonly (HeapId | undefined)[]): Promise<void> {
    const wanted = new Set<number>();
    for (const id of ids) if (id && !this.collections.has(id.collection)) wanted.add(id.collection);
    for (const address of wanted) this.collections.set(address, await readCollection(this.ctx, address));
  }

  /** An object of a loaded collection, or its first `length` bytes. */
  get(id: HeapId, length?: number): Uint8Array {
    const object = this.collections.get(id.collection)?.objects.get(id.index);
    if (object === undefined || object.length < (length ?? 0)) {
      throw corrupt(WHAT, `at ${id.collection} lacks object ${id.index}, or the end of it`);
    }
    return length === undefined || length === object.length ? object : object.subarray(0, length);
  }

  /** Removes objects of loaded collections. The rest keep their indices, and close up as libhdf5 expects. */
  remove(ids: readonly HeapId[]): void {
    const { ctx } = this;
    const changed = new Map<number, Collection>();
    for (const { collection: address, index } of ids) {
      const collection = this.collections.get(address);
      if (collection?.objects.delete(index)) changed.set(address, collection);
    }
    for (const [address, { size, objects }] of changed) {
      if (objects.size > 0) ctx.tx.write(address, address, encodeCollection(size, objects, ctx));
      else {
        ctx.tx.free(address, address, size);
        ctx.tx.retire(address);
      }
    }
  }
}

/** How many objects from `first` on fit in `room`, and the bytes that they take. */
function take(objects: readonly Uint8Array[], first: number, room: number, sizes: Sizes): [number, number] {
  let end = first;
  let bytes = 0;
  for (; end < objects.length && bytes + footprint(objects[end], sizes) <= room; end++) {
    bytes += footprint(objects[end], sizes);
  }
  return [end - first, bytes];
}

function numbered(objects: readonly Uint8Array[], firstIndex: number): [number, Uint8Array][] {
  return objects.map((object, i) => [firstIndex + i, object]);
}

/** Adds the leading objects that fit to the collection that is being filled, if it still stands. */
async function topUp(ctx: HeapContext, objects: readonly Uint8Array[]): Promise<HeapId[]> {
  const { tx } = ctx;
  const current = ctx.heap?.current;
  if (current === undefined || !(current.committed || current.position === tx.position)) return [];
  const { address } = current;
  if ((await tx.liveness(address, current.position)) !== "live") return [];
  const { size, used, objects: present } = await readCollection(ctx, address);
  const firstIndex = Math.max(0, ...present.keys()) + 1;
  const room = size - used;
  const [count, length] = take(objects, 0, room, ctx);
  if (count === 0 || firstIndex + count > MAX_INDEX) return [];
  const added = numbered(objects.slice(0, count), firstIndex);
  const bytes = new Uint8Array(Math.min(room, length + headerSize(ctx)));
  layOut(bytes, 0, room, added, ctx);
  tx.write(address, address + used, bytes);
  return added.map(([index]) => ({ collection: address, index }));
}

/** Stores each object under an id of its own. */
export async function putHeapObjects(ctx: HeapContext, objects: readonly Uint8Array[]): Promise<HeapId[]> {
  const { tx } = ctx;
  const header = headerSize(ctx);
  const ids = await topUp(ctx, objects);
  while (ids.length < objects.length) {
    const room = Math.max(FULL_COLLECTION - header, footprint(objects[ids.length], ctx));
    const [count, length] = take(objects, ids.length, room, ctx);
    const size = Math.max(MIN_COLLECTION, header + length);
    const added = numbered(objects.slice(ids.length, ids.length + count), 1);
    const address = await tx.putObject(encodeCollection(size, added, ctx));
    for (const [index] of added) ids.push({ collection: address, index });
    if (ctx.heap && size > header + length) {
      const current = { address, position: tx.position, committed: false };
      ctx.heap.current = current;
      tx.onCommit(() => (current.committed = true));
    }
  }
  return ids;
}
