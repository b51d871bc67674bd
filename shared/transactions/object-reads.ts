// Reads of an object's committed bytes: from the cache, then from the coordinator's dirty bytes, then from the file.
import { H5CoordError } from "../errors.ts";
import type { ExtentTuple } from "../extents.ts";
import { LIMITS } from "../limits.ts";
import { decodeChanges, writtenBytes } from "../protocol/changes.ts";
import { type ByteRange, gapsAround, RangeMap } from "../range-map.ts";
import type { ReadRequest, Storage } from "../storage/storage.ts";

/** Asks the coordinator for the dirty bytes in some ranges, and gives a change list. */
export type AskDirty = (ranges: ExtentTuple[]) => Promise<Uint8Array>;

export function paste({ address, into }: ReadRequest, pieces: readonly ByteRange[]): void {
  for (const [start, bytes] of pieces) into.set(bytes, start - address);
}

/** Fills the request from the map, if that has all of its bytes. */
export function fillsRequest(map: RangeMap | undefined, request: ReadRequest): boolean {
  const pieces = map?.within(request.address, request.into.length);
  if (!pieces) return false;
  let length = 0;
  for (const [, bytes] of pieces) length += bytes.length;
  if (length < request.into.length) return false;
  paste(request, pieces);
  return true;
}

export function cutShort(path: string, { address }: ReadRequest): H5CoordError {
  return new H5CoordError("CORRUPT", `${path} ends before its data at ${address} does`);
}

function* inGroups(extents: readonly ExtentTuple[]): Generator<ExtentTuple[]> {
  let group: ExtentTuple[] = [];
  let room: number = LIMITS.readBytes;
  for (const [address, size] of extents) {
    for (let done = 0; done < size;) {
      const length = Math.min(size - done, room);
      group.push([address + done, length]);
      done += length;
      if ((room -= length) > 0 && group.length < LIMITS.rangesPerRead) continue;
      yield group;
      [group, room] = [[], LIMITS.readBytes];
    }
  }
  if (group.length > 0) yield group;
}

function extentOf({ address, into }: ReadRequest): ExtentTuple {
  return [address, into.length];
}

/** The layers' bytes in the extents, of which later ones win. A copy, since they may change while we wait. */
export function overlay(extents: readonly ExtentTuple[], layers: readonly RangeMap[]): RangeMap {
  const over = new RangeMap();
  for (const layer of layers) {
    if (layer.size === 0) continue;
    for (const extent of extents) for (const piece of layer.within(...extent)) over.set(...piece);
  }
  return over;
}

async function addDirty(over: RangeMap, extents: readonly ExtentTuple[], askDirty: AskDirty): Promise<void> {
  for (const ranges of inGroups(extents)) {
    const list = await askDirty(ranges);
    for (const change of decodeChanges(list)) over.fill(change.address, writtenBytes(list, change));
  }
}

/**
 * Fills the requests from the file, but for the bytes of `layers`, of which later ones win. With `askDirty`, the
 * coordinator's bytes lie between the two. Gives a request that the file was too short for.
 */
export async function readThrough(
  storage: Storage,
  requests: readonly ReadRequest[],
  layers: readonly RangeMap[],
  askDirty?: AskDirty,
): Promise<ReadRequest | undefined> {
  const over = overlay(requests.map(extentOf), layers);
  const lacks = (address: number, length: number): boolean =>
    gapsAround(over.within(address, length), address, length).length > 0;
  const isOpen = ({ address, into }: ReadRequest): boolean => lacks(address, into.length);
  let open = over.size === 0 ? requests : requests.filter(isOpen);
  if (askDirty) {
    await addDirty(over, open.map(extentOf), askDirty);
    open = open.filter(isOpen);
  }
  const counts = open.length > 0 ? await storage.read(open) : [];
  if (over.size > 0)
    for (const request of requests) paste(request, over.within(request.address, request.into.length));
  return open.find(
    ({ address, into }, at) =>
      counts[at] < into.length && lacks(address + counts[at], into.length - counts[at]),
  );
}
