// Reads of an object's committed bytes: from the cache, then from the coordinator's dirty bytes, then from the file.
import { isDeepStrictEqual } from "node:util";
import { H5CoordError } from "../errors.ts";
import { type ExtentTuple, inGroups } from "../extents.ts";
import { LIMITS } from "../limits.ts";
import { Overlay } from "../overlay.ts";
import { type ByteRange, gapsAround, type RangeMap } from "../range-map.ts";
import type { RedirectMap } from "../redirect-map.ts";
import type { ReadRequest, Storage } from "../storage/storage.ts";

/** Gives a copy of what is dirty in the extents just now. */
export type AskDirty = (extents: readonly ExtentTuple[]) => Overlay | Promise<Overlay>;

/** What lies over the file, from the bottom up. */
export interface Layers {
  readonly askDirty?: AskDirty;
  readonly cached?: RangeMap;
  readonly own?: Overlay;
}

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

export function extentOf({ address, into }: ReadRequest): ExtentTuple {
  return [address, into.length];
}

/** The part of a request that lies in the range. */
export function partOf(request: ReadRequest, address: number, length: number): ReadRequest {
  const offset = address - request.address;
  return { address, into: request.into.subarray(offset, offset + length) };
}

/** The reads that fill the redirected parts of a request. */
export function fromSources(request: ReadRequest, redirects: RedirectMap): ReadRequest[] {
  return redirects
    .within(...extentOf(request))
    .map(([address, length, source]) => ({ address: source, into: partOf(request, address, length).into }));
}

/** `send` asks the coordinator for some ranges, and gives a change list. */
export function askInGroups(send: (ranges: ExtentTuple[]) => Promise<Uint8Array>): AskDirty {
  return async (extents) => {
    let dirty: Overlay | undefined;
    for (const ranges of inGroups(extents, LIMITS.readBytes, LIMITS.rangesPerRead)) {
      const more = Overlay.decode(await send(ranges));
      if (dirty) dirty.cover(more);
      else dirty = more;
    }
    return dirty ?? new Overlay();
  };
}

function lacks({ bytes }: Overlay, address: number, length: number): boolean {
  return gapsAround(bytes.within(address, length), address, length).length > 0;
}

/** Gives a read that the file was too short for. */
async function readOver(
  storage: Storage,
  requests: readonly ReadRequest[],
  over: Overlay,
): Promise<ReadRequest | undefined> {
  const { bytes, redirects } = over;
  let inPlace = bytes.size === 0 ? requests : requests.filter((each) => lacks(over, ...extentOf(each)));
  let reads = inPlace;
  if (redirects.size > 0) {
    inPlace = inPlace.flatMap((each) =>
      redirects.outside(...extentOf(each)).map((gap) => partOf(each, ...gap)),
    );
    reads = inPlace.concat(reads.flatMap((each) => fromSources(each, redirects)));
  }
  const counts = reads.length > 0 ? await storage.read(reads) : [];
  if (bytes.size > 0) for (const request of requests) paste(request, bytes.within(...extentOf(request)));
  return reads.find(
    ({ address, into }, at) =>
      counts[at] < into.length &&
      (at >= inPlace.length || lacks(over, address + counts[at], into.length - counts[at])),
  );
}

/** Fills the requests from the file and the layers over it. Gives a read that the file was too short for. */
export async function readThrough(
  storage: Storage,
  requests: readonly ReadRequest[],
  { askDirty, cached, own }: Layers,
): Promise<ReadRequest | undefined> {
  const extents = requests.map(extentOf);
  // A copy, since they may change while we wait.
  const known = new Overlay();
  if (cached?.size)
    for (const extent of extents) for (const piece of cached.within(...extent)) known.write(...piece);
  if (own) known.cover(own, extents);
  const open = known.isEmpty ? extents : extents.filter((extent) => lacks(known, ...extent));
  if (!askDirty || open.length === 0) return readOver(storage, requests, known);
  for (let over = await askDirty(open); ;) {
    const followed = over.redirects.toArray();
    over.cover(known);
    const short = await readOver(storage, requests, over);
    if (followed.length === 0) return short;
    // A dump may have copied them into place meanwhile, and freed their sources. No version tells of that.
    over = await askDirty(open);
    if (isDeepStrictEqual(followed, over.redirects.toArray())) return short;
  }
}
