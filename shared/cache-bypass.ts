// How a disk goes past its host's cache, on a file system where only that shows what other hosts have done.
import { basename, dirname, join } from "node:path";

export interface CacheCalls {
  /** False also for a folder that cannot be examined. The call on a path in it says what is wrong. */
  bypassesCache(folder: string): boolean;
  /** Afterwards the path leads to what the server has there, or to nothing. */
  refreshName(path: string): void;
}

export class CacheBypass {
  private readonly calls: CacheCalls;

  constructor(calls: CacheCalls) {
    this.calls = calls;
  }

  /** Comes before each use of a path. Gives whether a file there is to be opened with `O_DIRECT`. */
  prepare(path: string): boolean {
    // Another host may have made a file's `.coord` folder anew, so the look starts above that.
    const [, start = dirname(path), names = basename(path)] = /^(.+)\/([^/]+\.coord\/.+)$/.exec(path) ?? [];
    if (!this.calls.bypassesCache(start)) return false;
    let reached = start;
    for (const name of names.split("/")) this.calls.refreshName((reached = join(reached, name)));
    return true;
  }
}
