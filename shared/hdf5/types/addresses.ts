// The parts of stored values that point into the file: variable-length values and references.
import { corrupt, getUint, setUint } from "../bytes/fields.ts";
import type { Sizes } from "../bytes/sizes.ts";
import type { Context } from "../context.ts";
import {
  type Datatype,
  heapIdSize,
  holdsAddresses,
  type ReferenceType,
  usesHeap,
  type VlenStringType,
  type VlenType,
  withSizes,
} from "./datatype.ts";
import {
  getHeapId,
  type HeapContext,
  type HeapId,
  HeapReader,
  putHeapObjects,
  setHeapId,
} from "./global-heap.ts";
import { decodeReference, encodeReference, referenceHeapId, type ReferenceTarget } from "./reference.ts";

/** Values that belong to no file yet: the ids of their heap objects are still zero. */
export interface Unstored {
  readonly bytes: Uint8Array;
  readonly pending: PendingHeapObject[];
}

/** A heap object to be, and where in the enclosing bytes its id goes. */
export interface PendingHeapObject extends Unstored {
  readonly at: number;
}

type PointerType = VlenType | VlenStringType | ReferenceType;

interface Site {
  offset: number;
  type: PointerType;
}

/** The pointers within one element, in address order. */
function sitesOf(type: Datatype, offset = 0): Site[] {
  if (!holdsAddresses(type)) return [];
  if (type.class === "compound") {
    const members = type.members.toSorted((a, b) => a.offset - b.offset);
    return members.flatMap((member) => sitesOf(member.type, offset + member.offset));
  }
  if (type.class !== "array") return [{ offset, type: type as PointerType }];
  const { base } = type;
  return Array.from({ length: type.size / base.size }, (_, i) =>
    sitesOf(base, offset + i * base.size),
  ).flat();
}

function heapIdAt(type: PointerType, bytes: Uint8Array, at: number, sizes: Sizes): HeapId | undefined {
  if (type.class === "reference") return referenceHeapId(type, bytes, at, sizes);
  if (type.size !== 4 + heapIdSize(sizes)) throw corrupt("a variable-length datatype", "has the wrong size");
  return getHeapId(bytes, at + 4, sizes);
}

/** The heap objects, where there are any, of the pointer at `offset` in each element. */
export async function loadPointers(
  heap: HeapReader,
  { offset, type }: Site,
  bytes: Uint8Array,
  stride: number,
): Promise<{ ids: (HeapId | undefined)[]; objects: (Uint8Array | undefined)[] }> {
  const ids: (HeapId | undefined)[] = [];
  for (let at = offset; at < bytes.length; at += stride) ids.push(heapIdAt(type, bytes, at, heap.ctx));
  await heap.load(ids);
  let total = 0;
  const objects = ids.map((id, i) => {
    if (id === undefined) return undefined;
    if (type.class === "reference") return heap.get(id);
    const length = getUint(bytes, offset + i * stride, 4) * type.base.size;
    // An empty value's id need not name an object.
    total += length;
    return length === 0 ? new Uint8Array(0) : heap.get(id, length);
  });
  if (total >= 2 ** 32) throw corrupt("a run of variable-length values", "is impossibly long");
  return { ids, objects };
}

async function visitIds(
  heap: HeapReader,
  type: Datatype,
  bytes: Uint8Array,
  visit: (id: HeapId, type: PointerType) => void,
): Promise<void> {
  if (bytes.length === 0 || !usesHeap(type)) return;
  for (const site of sitesOf(type)) {
    const { ids, objects } = await loadPointers(heap, site, bytes, type.size);
    for (const id of ids) if (id) visit(id, site.type);
    if (site.type.class === "vlen" && usesHeap(site.type.base)) {
      await visitIds(
        heap,
        site.type.base,
        Buffer.concat(objects.filter((object) => object !== undefined)),
        visit,
      );
    }
  }
}

/**
 * Gives back the heap objects of values that are overwritten or deleted. Those of references stay, since
 * libhdf5 lets copies of a region reference share one.
 */
export async function releaseValues(ctx: Context, type: Datatype, bytes: Uint8Array): Promise<void> {
  if (!usesHeap(type)) return;
  const heap = new HeapReader(ctx);
  const ids: HeapId[] = [];
  await visitIds(heap, type, bytes, (id, pointer) => pointer.class !== "reference" && ids.push(id));
  heap.remove(ids);
}

/** The size, by address, of each collection that the values use. Fails on an id that names nothing. */
export async function heapCollectionsOf(
  ctx: Context,
  type: Datatype,
  bytes: Uint8Array,
): Promise<Map<number, number>> {
  const heap = new HeapReader(ctx);
  await visitIds(heap, type, bytes, () => {});
  return new Map([...heap.collections].map(([address, { size }]) => [address, size]));
}

/** Where values are going: the file's sizes, and what becomes of each reference. Undefined makes it null. */
export interface Destination extends Sizes {
  retarget(target: ReferenceTarget): ReferenceTarget | undefined;
}

async function lift(heap: HeapReader, type: Datatype, bytes: Uint8Array, to: Destination): Promise<Unstored> {
  if (bytes.length === 0 || !holdsAddresses(type)) return { bytes, pending: [] };
  const count = bytes.length / type.size;
  const moved = to.offsetSize === heap.ctx.offsetSize ? type : withSizes(type, to);
  const movedSites = sitesOf(moved);
  const result: Unstored = { bytes: new Uint8Array(count * moved.size), pending: [] };
  let [done, movedDone] = [0, 0];
  const copyPlainBytes = (end: number): void => {
    for (let i = 0; i < count && end > done; i++) {
      result.bytes.set(bytes.subarray(i * type.size + done, i * type.size + end), i * moved.size + movedDone);
    }
  };
  for (const [n, site] of sitesOf(type).entries()) {
    copyPlainBytes(site.offset);
    const { objects } = await loadPointers(heap, site, bytes, type.size);
    for (const [i, object] of objects.entries()) {
      const [from, at] = [i * type.size + site.offset, i * moved.size + movedSites[n].offset];
      if (site.type.class === "reference") {
        const target = decodeReference(site.type, bytes, from, object, heap.ctx);
        const retargeted = target && to.retarget(target);
        const rest = retargeted && encodeReference(site.type, retargeted, result.bytes, at, to);
        if (rest) result.pending.push({ at: rest.at, bytes: rest.object, pending: [] });
      } else if (object) {
        setUint(result.bytes, at, 4, object.length / site.type.base.size);
        result.pending.push({ at: at + 4, ...(await lift(heap, site.type.base, object, to)) });
      }
    }
    [done, movedDone] = [site.offset + site.type.size, movedSites[n].offset + movedSites[n].type.size];
  }
  copyPlainBytes(type.size);
  return result;
}

/** Takes stored values out of their file, with all that they hold in the heap. */
export function liftValues(
  ctx: Context,
  type: Datatype,
  bytes: Uint8Array,
  to: Destination,
): Promise<Unstored> {
  return lift(new HeapReader(ctx), type, bytes, to);
}

/** As `storeValues`, for several runs at once. */
export async function storeAll(ctx: HeapContext, runs: readonly Unstored[]): Promise<Uint8Array[]> {
  const pending = runs.flatMap((run) => run.pending);
  if (pending.length === 0) return runs.map((run) => run.bytes);
  const ids = await putHeapObjects(ctx, await storeAll(ctx, pending));
  let next = 0;
  return runs.map((run) => {
    // The operation may run again, so the unstored bytes stay as they are.
    const bytes = run.pending.length === 0 ? run.bytes : new Uint8Array(run.bytes);
    for (const { at } of run.pending) setHeapId(bytes, at, ids[next++], ctx);
    return bytes;
  });
}

/** Writes the values' heap objects, and gives their final bytes. */
export async function storeValues(ctx: HeapContext, values: Unstored): Promise<Uint8Array> {
  return values.pending.length === 0 ? values.bytes : (await storeAll(ctx, [values]))[0];
}

/** The same values, with heap objects of their own. */
export async function duplicateValues(
  ctx: HeapContext,
  type: Datatype,
  bytes: Uint8Array,
): Promise<Uint8Array> {
  const { offsetSize, lengthSize } = ctx;
  return storeValues(
    ctx,
    await liftValues(ctx, type, bytes, { offsetSize, lengthSize, retarget: (same) => same }),
  );
}

/** About how much memory the values hold. */
export function weightOf({ bytes, pending }: Unstored): number {
  return pending.reduce((sum, object) => sum + weightOf(object), bytes.length);
}
