import type { Transaction } from "../transactions/transaction.ts";
import type { Sizes } from "./bytes/sizes.ts";
import type { Rewrites } from "./rewrites.ts";

/** What the superblock and its extension fix for the life of a file. */
export interface Geometry extends Sizes {
  readonly superblockVersion: number;
  /** Where the file's address 0 lies: the size of the user block. */
  readonly base: number;
  /** The root group's object header. */
  readonly root: number;
  readonly groupLeafK: number;
  readonly groupInternalK: number;
  readonly chunkK: number;
  /** The shared message table, if there is one. */
  readonly sharedTable?: { readonly address: number; readonly count: number };
}

/**
 * One attempt at an operation on an HDF5 file. All addresses here, `tx`'s too, are the file's own, relative
 * to `base`; the undefined address is `undefined`.
 *
 * An object's id is the address of its header, and covers its continuation blocks, heaps, B-trees and raw
 * data. A global heap collection is an object of its own, under its address. Id 0 covers the superblock,
 * its extension and shared messages. A header's address plus one guards that dataset's settled values.
 */
export interface Context extends Geometry {
  readonly tx: Transaction;
  /** `ObjectHeader.load` keeps its headers here, so that all who edit one in this attempt edit the same copy. */
  readonly headers: Map<number, Promise<object>>;
  /** While `holdingLinks` runs, the stores of the groups whose new links are not all written yet. */
  heldLinks: Map<number, object> | undefined;
  /** Seconds since 1970, for headers that track their times. Without it, a change leaves those as they are. */
  readonly now: (() => number) | undefined;
  /** Present in an engine, which tidies up after rewrites of chunks. */
  readonly rewrites?: Rewrites;
}

/** A run of bytes that a structure occupies. */
export interface Extent {
  readonly address: number;
  readonly size: number;
}

/** The context of one attempt. Never use two in turn on one transaction: each remembers headers. */
export function makeContext(tx: Transaction, geometry: Geometry, now?: () => number): Context {
  return {
    offsetSize: geometry.offsetSize,
    lengthSize: geometry.lengthSize,
    superblockVersion: geometry.superblockVersion,
    base: geometry.base,
    root: geometry.root,
    groupLeafK: geometry.groupLeafK,
    groupInternalK: geometry.groupInternalK,
    chunkK: geometry.chunkK,
    sharedTable: geometry.sharedTable,
    tx: geometry.base === 0 ? tx : shifted(tx, geometry.base),
    headers: new Map(),
    heldLinks: undefined,
    now,
  };
}

/** Moves addresses past the user block. Object ids stay as they are. */
function shifted(tx: Transaction, base: number): Transaction {
  return {
    get isFull() {
      return tx.isFull;
    },
    get position() {
      return tx.position;
    },
    read: (object, address, length) => tx.read(object, address + base, length),
    readData: (object, requests) =>
      tx.readData(
        object,
        requests.map(({ address, into }) => ({ address: address + base, into })),
      ),
    write: (object, address, bytes) => tx.write(object, address + base, bytes),
    allocate: async (size, kind) => (await tx.allocate(size, kind)) - base,
    put: async (object, data) => (await tx.put(object, data)) - base,
    putObject: async (bytes, origin = 0) => (await tx.putObject(bytes, origin + base)) - base,
    putStream: async (object, size, pieces) => (await tx.putStream(object, size, pieces)) - base,
    redirect: (object, address, length, source) => tx.redirect(object, address + base, length, source + base),
    free: (object, address, size) => tx.free(object, address + base, size),
    create: (object) => tx.create(object),
    retire: (object) => tx.retire(object),
    touch: (object) => tx.touch(object),
    liveness: (object, since) => tx.liveness(object, since),
    giveWay: () => tx.giveWay(),
    narrow: (guard) => tx.narrow(guard),
    onCommit: (callback) => tx.onCommit(callback),
    nested: (operation) => tx.nested((inner) => operation(shifted(inner, base))),
  };
}
