// What keeps bulk bytes from filling the coordinator's memory, its event loop and its threads.
import { Semaphore } from "async-mutex";
import type { DiskFile } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { IO_LIMITS } from "../../shared/limits.ts";
import type { Peer } from "../core/service.ts";

/** Node has four threads for the disk, and journals need the others. */
const DISK_CALLS = 2;

export class Flow {
  pendingBytes = 0;
  private readonly threads = new Semaphore(DISK_CALLS);
  /** The connections that have moved bytes lately. */
  private readonly busy = new Map<Peer, { bytes: number; idleMs: number }>();

  /** Each busy connection's share of the budget. */
  get window(): number {
    const share = Math.floor(IO_LIMITS.budgetBytes / Math.max(1, this.busy.size));
    return Math.max(IO_LIMITS.leastWindowBytes, Math.min(share, IO_LIMITS.mostWindowBytes));
  }

  /** Runs a read or a write of that size. It refuses a client that has gone past any window. */
  async carry<T>(peer: Peer, size: number, transfer: () => Promise<T>): Promise<T> {
    const use = this.busy.get(peer) ?? { bytes: 0, idleMs: 0 };
    if (size > IO_LIMITS.pieceBytes || use.bytes + size > IO_LIMITS.mostWindowBytes) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `A concentrator takes ${IO_LIMITS.pieceBytes} bytes in a request, and ${IO_LIMITS.mostWindowBytes} at once`,
      );
    }
    this.busy.set(peer, use);
    use.bytes += size;
    this.pendingBytes += size;
    try {
      return await transfer();
    } finally {
      use.bytes -= size;
      use.idleMs = 0;
      this.pendingBytes -= size;
    }
  }

  tick(elapsedMs: number): void {
    for (const [peer, use] of this.busy)
      if (use.bytes === 0 && (use.idleMs += elapsedMs) > IO_LIMITS.windowMs) this.busy.delete(peer);
  }

  /** The file, with its transfers and syncs on a few threads and never on the event loop. */
  readonly inBackground = (file: DiskFile): DiskFile => ({
    read: (buffers, position) => this.threads.runExclusive(() => file.read(buffers, position, true)),
    write: (buffers, position) => this.threads.runExclusive(() => file.write(buffers, position, true)),
    sync: () => this.threads.runExclusive(() => file.sync()),
    status: () => file.status(),
    truncate: (size) => file.truncate(size),
    punch: (position, length) => file.punch(position, length),
    tryLock: (mode) => file.tryLock(mode),
    unlock: () => file.unlock(),
    lockHolders: () => file.lockHolders(),
    close: () => file.close(),
  });
}
