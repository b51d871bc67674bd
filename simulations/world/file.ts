import { totalLength } from "../../shared/disk-io.ts";
import type { DiskFile, FileStat } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { type LockOperation, PairedLock } from "../../shared/paired-lock.ts";
import { type CallKind, ioError, statusOf } from "./disk-calls.ts";
import { DELICATE_STEPS } from "./faults.ts";
import type { HostCache } from "./host-cache.ts";
import { type Inode, SECTOR } from "./inode.ts";
import type { SimProcess } from "./process.ts";
import type { TraceEvent } from "./trace.ts";

/** Linux stamps files with a clock that moves in steps. */
const TIME_STEP_MS = 4;
const BULK_BYTES = 8192;
const SHORT_TRANSFERS = 0.15;
/** Files whose `flock` stands for ownership, not for a dump. */
const NOT_DATA = /\.coord\/|\/lock$/;

/** An open file of a simulated process. */
export class SimFile implements DiskFile {
  readonly holder: string;
  readonly host: string;
  private readonly process: SimProcess;
  private readonly inode: Inode;
  private readonly path: string;
  private readonly writable: boolean;
  /** Absent with `O_DIRECT`, and where hosts are coherent. */
  private readonly cache?: HostCache;
  private readonly lock: PairedLock;
  private failuresSeen: number;
  private exclusive: TraceEvent | undefined;
  private closed = false;

  constructor(process: SimProcess, inode: Inode, path: string, writable: boolean, cache?: HostCache) {
    const { files } = process.world;
    this.cache = cache;
    cache?.forgetPages(inode);
    this.lock = new PairedLock(
      {
        flock: (operation) =>
          this.change(inode.locks, operation, files.traits.sharesLocks && !files.hasLocalFlock),
        recordLock: (operation) => this.change(inode.recordLocks, operation, files.traits.sharesLocks),
        flockIsRecordLock: () => false,
      },
      writable,
    );
    this.holder = process.name;
    this.host = process.host.name;
    this.process = process;
    this.inode = inode;
    this.path = path;
    this.writable = writable;
    this.failuresSeen = inode.failures;
  }

  read(buffers: readonly Uint8Array[], position: number): Promise<number> {
    return this.call("read", position, "plain", () => {
      const count = this.shorten(
        position,
        Math.max(0, Math.min(totalLength(buffers), this.inode.size - position)),
      );
      let done = 0;
      for (const buffer of buffers) {
        const part = buffer.length <= count - done ? buffer : buffer.subarray(0, count - done);
        if (this.cache) this.cache.read(this.inode, part, position + done);
        else this.inode.read(part, position + done);
        done += part.length;
      }
      return count;
    });
  }

  write(buffers: readonly Uint8Array[], position: number): Promise<number> {
    // A bulk write that lands late is what fencing is for.
    const weight = totalLength(buffers) > BULK_BYTES && !NOT_DATA.test(this.path) ? DELICATE_STEPS : 1;
    return this.call(
      "write",
      position,
      "plain",
      () => {
        const { files } = this.process.world;
        if (!this.writable) throw ioError("write", this.path);
        let count = this.shorten(position, totalLength(buffers));
        if (count === 0) return 0;
        if (files.full) count = this.inode.roomAt(position, count);
        if (count === 0) files.assertRoom("write", this.path);
        this.inode.write(buffers, position, count);
        this.cache?.widen(this.inode, position, count);
        this.touch();
        return count;
      },
      weight,
    );
  }

  status(): Promise<FileStat> {
    return this.call("examine", undefined, "quiet", () => statusOf(this.inode));
  }

  truncate(size: number): Promise<void> {
    return this.call("resize", size, "slow", () => {
      if (!this.writable) throw ioError("resize", this.path);
      this.resize(size);
    });
  }

  punch(position: number, length: number): Promise<boolean> {
    return this.call("punch", position, "slow", () => {
      const count = Math.min(length, this.inode.size - position);
      if (count > 0) this.inode.write([new Uint8Array(count)], position, count);
      return true;
    });
  }

  sync(): Promise<void> {
    const { inode, process } = this;
    const { changes } = inode;
    return this.call("sync", undefined, "slow", () => {
      if (process.disk.failingSyncs > 0) {
        process.disk.failingSyncs--;
        process.trace("fault", `sync of ${this.path} fails`);
        inode.failures++;
        inode.sync(changes, () => process.world.random.chance(0.5));
      }
      inode.sync(changes);
      if (this.failuresSeen === inode.failures) return;
      this.failuresSeen = inode.failures;
      throw ioError("sync", this.path);
    });
  }

  tryLock(mode: "shared" | "exclusive"): boolean {
    if (!this.process.alive) return false;
    if (this.closed) throw this.closedError("lock");
    if (this.inode.locks.get(this) === mode) return true;
    this.unlock();
    const free = this.lock.take(mode);
    if (this.process.world.detailed) this.process.trace("disk", `flock ${mode} ${this.path} → ${free}`);
    if (!free) return false;
    if (mode === "exclusive" && !NOT_DATA.test(this.path)) {
      this.exclusive = this.process.trace("dump", `holds ${this.path} exclusively`);
      for (const observe of this.process.world.files.dumpObservers) observe(this.path);
    }
    return true;
  }

  unlock(): void {
    this.lock.release();
    if (this.exclusive) this.exclusive.until = this.process.world.now;
    this.exclusive = undefined;
  }

  async lockHolders(): Promise<string[]> {
    return Array.from(this.inode.locks.keys(), ({ holder }) => holder).filter((name) => name !== this.holder);
  }

  async close(): Promise<void> {
    if (this.closed) return;
    // The real one waits for the calls under way.
    this.process.disk.landAll();
    this.release();
  }

  writes(entry: unknown): boolean {
    return this.writable && entry === this.inode;
  }

  resize(size: number): void {
    this.inode.truncate(size);
    this.cache?.forgetPages(this.inode);
    this.touch();
  }

  release(): void {
    this.closed = true;
    this.unlock();
    this.process.disk.openFiles.delete(this);
  }

  private change(locks: Inode["locks"], operation: LockOperation, reachesHosts: boolean): boolean {
    locks.delete(this);
    if (operation === "unlock") return true;
    const isFree = [...locks].every(
      ([{ host }, held]) =>
        (operation === "shared" && held === "shared") || (!reachesHosts && host !== this.host),
    );
    if (isFree) locks.set(this, operation);
    return isFree;
  }

  private call<T>(
    action: string,
    position: number | undefined,
    kind: CallKind,
    effect: () => T,
    weight = 1,
  ): Promise<T> {
    const { disk, alive } = this.process;
    if (this.closed && alive) return Promise.reject(this.closedError(action));
    return disk.call(
      action,
      position === undefined ? this.path : `${this.path} at ${position}`,
      kind,
      effect,
      weight,
    );
  }

  /** A transfer that is cut short, by a fault or by the death of its process, ends where a sector does. */
  private shorten(position: number, count: number): number {
    const { world, alive, spared } = this.process;
    if (alive && (spared || !world.faults.has("shortIo"))) return count;
    const toFirstEdge = SECTOR - (position % SECTOR);
    if (count <= toFirstEdge || !world.random.chance(alive ? SHORT_TRANSFERS : 0.5)) return count;
    return toFirstEdge + SECTOR * world.random.int(0, Math.floor((count - toFirstEdge - 1) / SECTOR));
  }

  private touch(): void {
    this.inode.changedAt = Math.floor(this.process.world.wall / TIME_STEP_MS) * TIME_STEP_MS;
  }

  private closedError(action: string): H5CoordError {
    return new H5CoordError("CLOSED", `Cannot ${action} ${this.path}: it has been closed`);
  }
}
