// References to objects and to regions of datasets, in the original formats and in HDF5 1.12's.
import { corrupt, getOptionalAddress, getUint, setUint } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import { blockAt, decodeSelection, type Hyperslab } from "../structures/stored-selection.ts";
import { referenceSize, type ReferenceType } from "./datatype.ts";
import { getHeapId, type HeapId } from "./global-heap.ts";

const WHAT = "a reference";
const [REVISED_OBJECT, REVISED_REGION] = [2, 3];
const EXTERNAL = 1;

/** The elements that a region reference selects. */
export type Region = "all" | Hyperslab[];

/** What a stored reference says. */
export interface ReferenceTarget {
  address: number;
  /** The serialized selection of a region reference. */
  selection?: Uint8Array;
  /** For a revised reference that lies in the heap: its type and flags, and all that follows the address. */
  revised?: { type: number; flags: number; rest: Uint8Array };
}

/** A stored pointer to an object of the same file. `group.get(reference)` follows it. */
export class Reference {
  /** @internal */
  readonly target: ReferenceTarget;
  /** @internal The real path of the file. */
  readonly file: string | undefined;

  /** @internal */
  constructor(target: ReferenceTarget, file: string | undefined) {
    this.target = target;
    this.file = file;
  }

  /** The selected elements, if this is a region reference. */
  get region(): Region | undefined {
    return this.target.selection && decodeRegion(this.target.selection);
  }
}

/** @internal Whether the address is one in another file, which the reference names. */
export function isExternal(target: ReferenceTarget): boolean {
  return ((target.revised?.flags ?? 0) & EXTERNAL) !== 0;
}

function decodeRegion(bytes: Uint8Array): Region {
  const selection = decodeSelection(bytes, WHAT);
  if (selection.kind === "all") return "all";
  if (selection.kind === "none") return [];
  if (selection.kind === "hyperslabs") return selection.hyperslabs;
  return selection.points.map((point) =>
    blockAt(
      point,
      point.map(() => 1),
    ),
  );
}

/** @internal The heap object that holds the rest of the reference at `at`, if there is one. */
export function referenceHeapId(
  type: ReferenceType,
  bytes: Uint8Array,
  at: number,
  sizes: Sizes,
): HeapId | undefined {
  if (type.size < referenceSize(type.kind, sizes))
    throw corrupt(WHAT, "is too small for this file's addresses");
  if (type.kind === "object") return undefined;
  if (type.kind === "region") return getHeapId(bytes, at, sizes);
  const inline = bytes[at] === 0 || (bytes[at] === REVISED_OBJECT && (bytes[at + 1] & EXTERNAL) === 0);
  return inline ? undefined : getHeapId(bytes, at + 6, sizes);
}

/** @internal `object` is the one that `referenceHeapId` names. Undefined for the null reference. */
export function decodeReference(
  type: ReferenceType,
  bytes: Uint8Array,
  at: number,
  object: Uint8Array | undefined,
  sizes: Sizes,
): ReferenceTarget | undefined {
  if (object === undefined) {
    if (type.kind === "region" || (type.kind === "revised" && bytes[at] !== REVISED_OBJECT)) return undefined;
    const address = getOptionalAddress(bytes, type.kind === "object" ? at : at + 3, sizes.offsetSize, WHAT);
    return address ? { address } : undefined;
  }
  const reader = new Reader(object, sizes, WHAT);
  const address = reader.uint(type.kind === "region" ? sizes.offsetSize : reader.u8());
  const rest = new Uint8Array(reader.rest());
  if (type.kind === "region") return { address, selection: rest };
  const revised = { type: bytes[at], flags: bytes[at + 1], rest };
  const fileName = revised.flags & EXTERNAL ? 2 + getUint(rest, 0, 2) : 0;
  return {
    address,
    revised,
    selection: revised.type === REVISED_REGION ? rest.subarray(fileName + 8) : undefined,
  };
}

/** @internal Gives the part that belongs in the heap, if any, and where its id goes. */
export function encodeReference(
  type: ReferenceType,
  { address, selection, revised }: ReferenceTarget,
  bytes: Uint8Array,
  at: number,
  sizes: Sizes,
): { at: number; object: Uint8Array } | undefined {
  if (type.kind === "region" && selection) {
    return { at, object: new Writer(sizes).address(address).bytes(selection).finish() };
  }
  if (type.kind === "revised" && revised) {
    const object = new Writer(sizes).u8(sizes.offsetSize).address(address).bytes(revised.rest).finish();
    bytes.set([revised.type, revised.flags], at);
    setUint(bytes, at + 2, 4, object.length);
    return { at: at + 6, object };
  }
  if (type.kind === "revised") bytes.set([REVISED_OBJECT, 0, sizes.offsetSize], at);
  setUint(bytes, type.kind === "revised" ? at + 3 : at, sizes.offsetSize, address);
  return undefined;
}
