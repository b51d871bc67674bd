// The driver that keeps its bytes in memory.
import { H5CoordError } from "../errors.ts";
import { checkRange } from "./requests.ts";
import type { ReadRequest, Storage, WriteRequest } from "./storage.ts";

const PAGE_BYTES = 64 * 1024;

/** Calls `visit` for each page that the bytes touch, with the part of them that lies in it. */
function forEachPage(
  address: number,
  bytes: Uint8Array,
  visit: (page: number, offset: number, part: Uint8Array) => void,
): void {
  for (let done = 0; done < bytes.length;) {
    const offset = (address + done) % PAGE_BYTES;
    const part = bytes.subarray(done, done + PAGE_BYTES - offset);
    visit(Math.floor((address + done) / PAGE_BYTES), offset, part);
    done += part.length;
  }
}

/** A {@link Storage} in this thread's memory. It is sparse: what was never written takes no room. */
export class MemoryStorage implements Storage {
  readonly #pages = new Map<number, Uint8Array>();
  #size = 0;
  #closed = false;

  /** Starts with a copy of `contents`, or empty. */
  constructor(contents: Uint8Array = new Uint8Array()) {
    this.#store(0, contents);
  }

  async read(requests: readonly ReadRequest[]): Promise<number[]> {
    this.#assertOpen();
    return requests.map(({ address, into }) => {
      checkRange(address, into.length);
      forEachPage(address, into, (index, offset, part) => {
        const page = this.#pages.get(index);
        if (page) part.set(page.subarray(offset, offset + part.length));
        else part.fill(0);
      });
      return Math.max(0, Math.min(into.length, this.#size - address));
    });
  }

  async write(requests: readonly WriteRequest[]): Promise<void> {
    this.#assertOpen();
    for (const { address, bytes } of requests) checkRange(address, bytes.length);
    for (const { address, bytes } of requests) this.#store(address, bytes);
  }

  async size(): Promise<number> {
    this.#assertOpen();
    return this.#size;
  }

  async truncate(size: number): Promise<void> {
    this.#assertOpen();
    checkRange(size);
    for (const [index, page] of this.#pages) {
      if (index * PAGE_BYTES >= size) this.#pages.delete(index);
      else page.fill(0, size - index * PAGE_BYTES);
    }
    this.#size = size;
  }

  async sync(): Promise<void> {
    this.#assertOpen();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#pages.clear();
  }

  #store(address: number, bytes: Uint8Array): void {
    forEachPage(address, bytes, (index, offset, part) => {
      const page = this.#pages.get(index) ?? new Uint8Array(PAGE_BYTES);
      page.set(part, offset);
      this.#pages.set(index, page);
      this.#size = Math.max(this.#size, index * PAGE_BYTES + offset + part.length);
    });
  }

  #assertOpen(): void {
    if (this.#closed) throw new H5CoordError("CLOSED", "The storage in memory has been closed");
  }
}
