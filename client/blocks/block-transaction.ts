// Transactions on a file whose objects we do not know. Each page is one, and so is each number that the user locks.
import { Mutex } from "async-mutex";
import type { SpaceKind } from "../../shared/allocation.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { allDone, checkRange } from "../../shared/storage/requests.ts";
import type { ReadRequest, Storage } from "../../shared/storage/storage.ts";
import type { ObjectId, Transaction } from "../../shared/transactions/transaction.ts";
import { ignore } from "../../shared/wait.ts";
import { invalid } from "./check-options.ts";
import { isCoordinated } from "./interface.ts";

const PAGE_BYTES = 64 * 1024;
/** Keeps the entries of one range well inside one commit. */
const MAX_PAGES = 2 ** 19;
const PAGES_AT_ONCE = 256;
const LARGEST_ID = 2 ** 52 - 1;

export function pagesOf(
  address: number,
  length: number,
): { object: ObjectId; address: number; length: number }[] {
  checkRange(length);
  checkRange(address, length);
  if (length > MAX_PAGES * PAGE_BYTES) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `One call may cover ${MAX_PAGES * PAGE_BYTES} bytes, not ${length}`,
    );
  }
  const parts = [];
  for (let at = address; at < address + length;) {
    const page = Math.floor(at / PAGE_BYTES);
    const end = Math.min(address + length, (page + 1) * PAGE_BYTES);
    parts.push({ object: 2 * page, address: at, length: end - at });
    at = end;
  }
  return parts;
}

export function checkBytes(address: number, bytes: Uint8Array): void {
  if (!(bytes instanceof Uint8Array)) throw invalid("Bytes must be a Uint8Array", bytes);
  checkRange(address, bytes.length);
}

export async function readPages(
  tx: Transaction,
  requests: readonly ReadRequest[],
  storage: Storage,
): Promise<void> {
  if (!isCoordinated(tx)) return storage.read(requests).then(ignore);
  tx.sparse = true;
  const parts = requests.flatMap(({ address: start, into }) =>
    pagesOf(start, into.length).map(({ object, address, length }) => ({
      object,
      address,
      into: into.subarray(address - start, address - start + length),
    })),
  );
  for (let first = 0; first < parts.length; first += PAGES_AT_ONCE) {
    await allDone(parts.slice(first, first + PAGES_AT_ONCE).map((part) => tx.readData(part.object, [part])));
  }
}

/** What the callback of `BlockFile.transaction` works with. Its calls take effect in the order in which they are made. */
export class BlockTransaction {
  readonly #tx: Transaction;
  readonly #turns = new Mutex();
  #over = false;

  /** @internal */
  constructor(tx: Transaction) {
    this.#tx = tx;
    if (isCoordinated(tx)) tx.sparse = true;
  }

  /** @internal */
  async run<T>(callback: (tx: BlockTransaction) => T | Promise<T>): Promise<T> {
    try {
      return await callback(this);
    } finally {
      this.#over = true;
      await this.#turns.runExclusive(ignore);
    }
  }

  /**
   * Orders this transaction against others that lock the same number, where one of them locks it for writing.
   * Bytes that are read or written need no lock of their own.
   */
  lock(id: number, mode: "read" | "write" = "write"): Promise<void> {
    return this.#inTurn(async (tx) => {
      if (!Number.isInteger(id) || id < 0 || id > LARGEST_ID)
        throw invalid("A lock's id must be a whole number from 0 up", id);
      if (mode !== "read" && mode !== "write") throw invalid('The mode must be "read" or "write"', mode);
      if (isCoordinated(tx)) await tx.depend(2 * id + 1);
      if (mode === "write") tx.touch(2 * id + 1);
    });
  }

  /** Committed bytes with this transaction's own writes. They are cached. */
  readMetadata(address: number, length: number): Promise<Uint8Array> {
    return this.#inTurn(async (tx) => {
      if (length > LIMITS.commitBytes) {
        throw new H5CoordError(
          "LIMIT_EXCEEDED",
          `readMetadata takes up to ${LIMITS.commitBytes} bytes. Use readRaw.`,
        );
      }
      const pages = pagesOf(address, length);
      const bytes = new Uint8Array(length);
      for (const page of pages)
        bytes.set(await tx.read(page.object, page.address, page.length), page.address - address);
      return bytes;
    });
  }

  /** Bytes that go inline in the commit. The range must be allocated, or the commit fails with `INVALID_EXTENT`. */
  async writeMetadata(address: number, bytes: Uint8Array): Promise<void> {
    checkBytes(address, bytes);
    const copy = new Uint8Array(bytes);
    return this.#inTurn(async (tx) => {
      for (const page of pagesOf(address, copy.length)) {
        tx.write(
          page.object,
          page.address,
          copy.subarray(page.address - address, page.address - address + page.length),
        );
      }
    });
  }

  /** Gives the address of fresh space, whose contents are unknown. */
  allocate(size: number, kind: SpaceKind = "metadata"): Promise<number> {
    return this.#inTurn(async (tx) => {
      if (kind !== "metadata" && kind !== "raw") throw invalid('The kind must be "metadata" or "raw"', kind);
      return tx.allocate(size, kind);
    });
  }

  /** Any allocated range, or a part of one. It is handed out again after the next dump. */
  free(address: number, size: number): Promise<void> {
    return this.#inTurn(async (tx) => {
      for (const page of pagesOf(address, size)) tx.free(page.object, page.address, page.length);
    });
  }

  #inTurn<T>(call: (tx: Transaction) => Promise<T>): Promise<T> {
    if (this.#over) {
      return Promise.reject(
        new H5CoordError("IN_TRANSACTION", "The transaction is over. Await every call in its callback."),
      );
    }
    return this.#turns.runExclusive(() => call(this.#tx));
  }
}
