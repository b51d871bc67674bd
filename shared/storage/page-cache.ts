import { LRUCache } from "lru-cache";
import { StorageLayer } from "./layer.ts";
import type { ReadRequest } from "./storage.ts";

const PAGE_BYTES = 32 * 1024;
const CACHE_BYTES = 32 * 2 ** 20;

/** Keeps the pages around small reads, for a storage that never changes and where each read costs a round trip. */
export class PageCache extends StorageLayer {
  /** How many reads it has passed on. */
  misses = 0;
  private readonly pages = new LRUCache<number, Promise<Buffer>>({ max: CACHE_BYTES / PAGE_BYTES });

  override async read(requests: readonly ReadRequest[]): Promise<number[]> {
    if (requests.length !== 1 || requests[0].into.length > PAGE_BYTES) return this.readInner(requests);
    const [{ address, into }] = requests;
    let count = 0;
    for (let done = 0; done < into.length;) {
      const offset = (address + done) % PAGE_BYTES;
      const length = Math.min(into.length - done, PAGE_BYTES - offset);
      const found = (await this.page(address + done - offset)).subarray(offset, offset + length);
      into.set(found, done);
      into.fill(0, done + found.length, done + length);
      count += found.length;
      done += length;
    }
    return [count];
  }

  private page(address: number): Promise<Buffer> {
    let page = this.pages.get(address);
    if (!page) {
      const into = Buffer.allocUnsafeSlow(PAGE_BYTES);
      page = this.readInner([{ address, into }]).then(([count]) => into.subarray(0, count));
      this.pages.set(address, page);
      page.catch(() => this.pages.delete(address));
    }
    return page;
  }

  private readInner(requests: readonly ReadRequest[]): Promise<number[]> {
    this.misses++;
    return this.inner.read(requests);
  }
}
