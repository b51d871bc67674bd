// The contents of one file, as processes see them and as the platter has them.
import type { SeededRandom } from "./random.ts";

/** What the disk is trusted to write whole or not at all. */
export const SECTOR = 512;

/** Sectors are never changed, only replaced, so that images can share them. Undefined is a hole. */
type Sectors = (Uint8Array | undefined)[];

/** Something that is not synced yet: sectors from `first` on, or with none, a truncation. */
interface UnsyncedChange {
  number: number;
  first: number;
  sectors?: Uint8Array[];
  sizeAfter: number;
}

class Image {
  size = 0;
  sectors: Sectors = [];

  /** Whatever lay past the new size is zero if the file grows again. */
  resize(size: number): void {
    const last = Math.floor(size / SECTOR);
    const edge = this.sectors[last];
    if (this.sectors.length > last) this.sectors.length = last;
    if (edge && size % SECTOR > 0) this.sectors[last] = new Uint8Array(edge).fill(0, size % SECTOR);
    this.size = size;
  }

  store({ first, sectors = [] }: UnsyncedChange, keeps: (index: number) => boolean): void {
    for (let index = 0; index < sectors.length; index++) {
      if (keeps(first + index)) this.sectors[first + index] = sectors[index];
    }
  }
}

const always = (): boolean => true;

export class Inode {
  readonly number: number;
  /** The holders of `flock`, which are open files. */
  readonly locks = new Map<{ holder: string; host: string }, "shared" | "exclusive">();
  /** Those of record locks, likewise. */
  readonly recordLocks: Inode["locks"] = new Map();
  changedAt = 0;
  /** Counts writes and truncations. */
  changes = 0;
  /** Counts failed syncs. As on Linux, each is reported once to every file that was open at the time. */
  failures = 0;
  private readonly live = new Image();
  private readonly durable = new Image();
  private unsynced: UnsyncedChange[] = [];

  constructor(number: number) {
    this.number = number;
  }

  get size(): number {
    return this.live.size;
  }

  /** Fills `into`, which lies within the file. */
  read(into: Uint8Array, position: number): void {
    for (let done = 0; done < into.length;) {
      const offset = (position + done) % SECTOR;
      const count = Math.min(SECTOR - offset, into.length - done);
      const sector = this.live.sectors[(position + done - offset) / SECTOR];
      if (sector) into.set(count === SECTOR ? sector : sector.subarray(offset, offset + count), done);
      else into.fill(0, done, done + count);
      done += count;
    }
  }

  /** How many of `count` bytes fit in sectors that the file has already. */
  roomAt(position: number, count: number): number {
    let sector = Math.floor(position / SECTOR);
    while (sector * SECTOR < position + count && this.live.sectors[sector]) sector++;
    return Math.max(0, Math.min(count, sector * SECTOR - position));
  }

  /** Writes the first `count` bytes of the buffers. */
  write(buffers: readonly Uint8Array[], position: number, count: number): void {
    const first = Math.floor(position / SECTOR);
    const start = position - first * SECTOR;
    const length = Math.ceil((start + count) / SECTOR) * SECTOR;
    const pooled = Buffer.allocUnsafe(length);
    const bytes = new Uint8Array(pooled.buffer, pooled.byteOffset, length);
    this.read(bytes.subarray(0, start), first * SECTOR);
    this.read(bytes.subarray(start + count), position + count);
    let done = 0;
    for (const buffer of buffers) {
      const part = buffer.length <= count - done ? buffer : buffer.subarray(0, count - done);
      bytes.set(part, start + done);
      done += part.length;
    }
    const sectors: Uint8Array[] = [];
    for (let at = 0; at < length; at += SECTOR) sectors.push(bytes.subarray(at, at + SECTOR));
    this.live.size = Math.max(this.live.size, position + count);
    const change = { number: ++this.changes, first, sectors, sizeAfter: this.live.size };
    this.live.store(change, always);
    this.unsynced.push(change);
  }

  truncate(size: number): void {
    this.live.resize(size);
    this.unsynced.push({ number: ++this.changes, first: 0, sizeAfter: size });
  }

  /**
   * Makes the first `changes` changes durable. Sectors that `keeps` refuses stay readable but are never
   * written, whatever later syncs report: that is what Linux does after an error.
   */
  sync(changes: number, keeps: () => boolean = always): void {
    for (const change of this.unsynced) {
      if (change.number > changes) break;
      if (change.sectors) this.durable.store(change, keeps);
      else this.durable.resize(change.sizeAfter);
      this.durable.size = change.sizeAfter;
    }
    this.unsynced = this.unsynced.filter((change) => change.number > changes);
  }

  /** Each unsynced sector survives or not, in any of its versions, and the file gets any size that it has had. */
  losePower(random: SeededRandom): void {
    const { durable, unsynced } = this;
    const odds = random.pick([0, 0.1, 0.5, 0.9, 1]);
    const sized = random.chance(0.5) ? unsynced.length : random.int(0, unsynced.length);
    // What was written above a truncation that is lost went to blocks that the file never got.
    let ceiling = Infinity;
    unsynced.forEach((change, index) => {
      if (change.sectors) durable.store(change, (at) => (at + 1) * SECTOR <= ceiling && random.chance(odds));
      else if (index < sized) durable.resize(change.sizeAfter);
      else ceiling = Math.min(ceiling, change.sizeAfter);
      if (index < sized) durable.size = change.sizeAfter;
    });
    durable.resize(durable.size);
    this.live.size = durable.size;
    this.live.sectors = durable.sectors.slice();
    this.unsynced = [];
    this.changes++;
  }
}
