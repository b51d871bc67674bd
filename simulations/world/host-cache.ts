// One host's cache of a file system that does not keep its hosts coherent, with the faults of NFS.
//
// 1. A page that has been read is kept until the host opens the file again.
// 2. A write is widened to the whole of each page that is kept, and so undoes what another host has written there.
// 3. Names, and their absence, are kept for some seconds.
import type { FolderEntry } from "./file-system.ts";
import type { Inode } from "./inode.ts";

const PAGE = 4096;
const NAME_MS = 3000;

export class HostCache {
  private readonly pages = new Map<Inode, Map<number, Buffer>>();
  private readonly names = new Map<string, { entry: FolderEntry | undefined; until: number }>();

  /** `actual` is what the server has. */
  find(path: string, actual: FolderEntry | undefined, now: number): FolderEntry | undefined {
    const kept = this.names.get(path);
    if (kept && kept.until > now) return kept.entry;
    this.names.set(path, { entry: actual, until: now + NAME_MS });
    return actual;
  }

  forgetName(path: string): void {
    this.names.delete(path);
  }

  forgetPages(inode: Inode): void {
    this.pages.delete(inode);
  }

  read(inode: Inode, into: Uint8Array, position: number): void {
    const pages = this.pages.get(inode) ?? new Map<number, Buffer>();
    this.pages.set(inode, pages);
    for (let done = 0; done < into.length;) {
      const start = position + done - ((position + done) % PAGE);
      let page = pages.get(start);
      if (!page) {
        pages.set(start, (page = Buffer.alloc(PAGE)));
        inode.read(page, start);
      }
      done += page.copy(into, done, position + done - start);
    }
  }

  /** Comes after the write itself. */
  widen(inode: Inode, position: number, count: number): void {
    for (let start = position - (position % PAGE); start < position + count; start += PAGE) {
      const page = this.pages.get(inode)?.get(start);
      if (!page) continue;
      const from = Math.max(position, start);
      inode.read(page.subarray(from - start, position + count - start), from);
      inode.write([page], start, Math.min(PAGE, inode.size - start));
    }
  }
}
