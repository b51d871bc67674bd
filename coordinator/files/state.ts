// The durable state of one file. It changes only by records, the same when they are made and when they are replayed.
//
// 1. Every byte below the EOA is exactly one of: free, live, reserved by one member, freed and waiting, or a stamp's.
// 2. Freed space waits for the confirmation of a dump that began after it was freed, and for the end of its pins and
//    of the snapshots that use it. For hidden space a write-back will do, unless it is a redirect's source.
// 3. Dirty bytes stay until a dump of them is confirmed, or a write-back has put them into hidden space, be that their
//    own place or not. What either has begun with is frozen.
// 4. Reserved space comes back only when its member leaves, which one that vanished does only when proven dead.
//    It first passes to each concentrator that may still write there for that member.
// 5. The newest stamp is the last thing in the file as it is dumped.
// 6. A seal changes nothing else, so `ready` can take it back while none of its writes has reached the file.
import { invariant } from "../../shared/errors.ts";
import { alignUp, ExtentSet, type ExtentTuple } from "../../shared/extents.ts";
import { byAddress, piecesIn } from "../../shared/free-space.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Overlay } from "../../shared/overlay.ts";
import { Change, type ChangeEntry, decodeChanges, malformedChanges } from "../../shared/protocol/changes.ts";
import type { Stamp } from "../../shared/protocol/dumps.ts";
import type { Receipt } from "../../shared/protocol/files.ts";
import { STAMP_BYTES } from "../../shared/protocol/owner.ts";
import { PIECE_OVERHEAD } from "../../shared/range-map.ts";
import { Allocator } from "../core/allocator.ts";
import { Layer } from "./layer.ts";
import type { FileFacts, FileRecord, StateRecord } from "./records.ts";
import { assertDumpersEdit, assertWithin, moveSpace } from "./space-moves.ts";
import { relaySuffixOf, type WriterState } from "./writers.ts";

const MAX_RETIRED = 32_768;

export class FileState {
  readonly facts: FileFacts;
  readonly allocator: Allocator;
  readonly live = new ExtentSet();
  readonly stamps = new ExtentSet();
  /** Freed and dumped, but still pinned. */
  readonly pinnedFreed = new ExtentSet();
  /** Freed and dumped, but still used by a snapshot. */
  readonly held = new ExtentSet();
  /** Taken since the last dump began, so that no stock reader can come upon it. */
  hidden = new ExtentSet();
  /** Free since before the open period, and so in no need of a hole. It is not in the journal. */
  readonly untouched = new ExtentSet();
  readonly writers = new Map<string, WriterState>();
  /** When objects were deleted, oldest first. */
  readonly retired = new Map<number, number>();
  /** The grants of its named locks, by their tokens. */
  readonly grants = new Map<number, object>();
  lastToken?: number;
  active = new Layer();
  frozen = new Layer();
  ready: boolean;
  opening?: boolean;
  seq: number;
  dumped: number;
  forgotten: number;
  dumpNumber: number;
  stamp?: Stamp;
  dumping?: { seq: number; stamp?: Stamp };
  /** The file's final length, once sealed. */
  end?: number;
  /** The change list that the seal brought: the last writes, and what they free. */
  lastEdit: Uint8Array = new Uint8Array();

  constructor(record: FileRecord, free: readonly ExtentTuple[] = []) {
    const { life: openPeriod, format, inode, durability, settings } = record;
    this.facts = { life: openPeriod, format, inode, durability, settings };
    this.allocator = new Allocator(settings, record.frontier, free);
    this.ready = record.ready;
    this.opening = record.opening;
    this.seq = record.seq;
    this.dumped = record.dumped;
    this.forgotten = record.forgotten;
    this.dumpNumber = record.dumpNumber;
    this.lastToken = record.lastToken;
    this.stamp = record.stamp;
    this.dumping = record.dumping;
    this.end = record.end;
  }

  /** The memory that the next dump or write-back would give back, roughly. */
  get dirtyWeight(): number {
    const { bytes, redirects } = this.active.dirty;
    return bytes.weight + PIECE_OVERHEAD * redirects.count + this.frozen.dirty.bytes.weight;
  }

  /** Whether a commit must wait for room. */
  get isFull(): boolean {
    return this.dirtyWeight > LIMITS.dirtyBytes || this.frozen.dirty.redirects.count > LIMITS.parkedRanges;
  }

  /** A copy. */
  dirtyIn(extents: readonly ExtentTuple[]): Overlay {
    return Overlay.of(extents, [this.frozen.dirty, this.active.dirty]);
  }

  /** Whether the dumper's opening writes have yet to reach the file. */
  get isOpening(): boolean {
    return this.opening === true && this.dumped === 0;
  }

  /** Only before the first checkpoint is taken. */
  open(list: Uint8Array): void {
    const entries = decodeChanges(list);
    const pieces = piecesIn(entries);
    for (const [address, size] of pieces) {
      if (size === 0 || !this.live.contains(address, size))
        throw malformedChanges("its free space is not the file's");
      this.live.remove(address, size);
      this.untouched.add(address, size);
    }
    this.allocator.inherit(pieces);
    const edits = entries.filter(({ kind }) => kind !== Change.giveBack);
    assertDumpersEdit(edits);
    moveSpace(this.live, [], list, edits);
    for (const entry of edits) this.active.take(list, entry);
    this.opening = true;
    this.seq++;
  }

  writer(member: string): WriterState {
    const writer = this.writers.get(member);
    invariant(writer, "a record's member has joined");
    return writer;
  }

  /** Where the next dump needs a new slot for its stamp, if it does. */
  nextSlot(): number | undefined {
    const { eoa } = this.allocator;
    return !this.stamp || this.stamps.contains(eoa - STAMP_BYTES, STAMP_BYTES)
      ? undefined
      : alignUp(eoa, STAMP_BYTES);
  }

  apply(record: StateRecord): void {
    switch (record.type) {
      case "ready":
        this.ready = true;
        this.facts.inode = record.inode;
        this.end = undefined;
        this.lastEdit = new Uint8Array();
        return;
      case "join": {
        const { member, name, process, ack = 0 } = record;
        this.writers.set(member, {
          name,
          process,
          reserved: new ExtentSet(),
          pins: new Map(),
          receipts: new Map(),
          ack,
        });
        return;
      }
      case "describe":
        this.writer(record.member).description = record.description;
        return;
      case "evict":
        this.writer(record.member).evicted = true;
        return;
      case "leave":
        return this.leave(record.member);
      case "receipt":
        this.writer(record.member).receipts.set(record.number, { seq: record.seq, value: record.value });
        return;
      case "reserve":
        this.allocator.replay(record.taken, record.frontier);
        return this.reserve(record.member, record.taken);
      case "commit":
        return this.commit(record.receipts, record.bytes, decodeChanges(record.bytes));
      case "lock":
        this.lastToken = Math.max(this.lastToken ?? 0, record.token);
        if (record.grant) this.grants.set(record.token, record.grant);
        else this.grants.delete(record.token);
        return;
      case "releaseBlocks":
        return this.allocator.releaseBlocks();
      case "grow": {
        const size = record.eoa - this.allocator.eoa;
        return this.live.add(this.allocator.extend(size, 1), size);
      }
      case "begin":
        return this.beginDump(record.slot);
      case "power":
        this.facts.durability = "power";
        return;
      case "freeze":
        return this.freeze();
      case "scratch":
        this.allocator.replay([record.taken], record.frontier);
        return this.addScratch(record.taken);
      case "dumped":
        return this.confirmDump(record.bytes);
      case "writtenBack":
        return this.confirmWriteBack(record.bytes);
      case "release":
        for (const { address, length } of decodeChanges(record.bytes)) {
          this.held.remove(address, length);
          this.allocator.free(address, length);
        }
        return;
      case "seal":
        return this.seal(record.bytes ?? new Uint8Array(), record.end);
      case "part":
        invariant(false, "parts come only in a checkpoint");
    }
  }

  /** For extents that the allocator has just handed out. */
  reserve(member: string, taken: readonly ExtentTuple[]): void {
    const { reserved } = this.writer(member);
    for (const extent of taken) {
      reserved.add(...extent);
      this.untouched.subtract(...extent);
    }
  }

  /** Likewise. */
  addScratch(taken: ExtentTuple): void {
    this.frozen.freed.add(...taken);
    this.hidden.add(...taken);
    this.untouched.subtract(...taken);
  }

  /** Changes nothing when it fails. */
  commit(receipts: readonly Receipt[], list: Uint8Array, entries: readonly ChangeEntry[]): void {
    const writers = receipts.map((receipt) => this.writer(receipt.member));
    moveSpace(this.live, writers, list, entries);
    const seq = ++this.seq;
    const { pins } = writers[0];
    for (const entry of entries) {
      const { kind, object, address, length } = entry;
      if (kind === Change.write || kind === Change.free || kind === Change.redirect)
        this.active.take(list, entry);
      else if (kind === Change.claim) this.hidden.add(address, length);
      else if (kind === Change.giveBack) this.allocator.free(address, length);
      else if (kind === Change.retire) this.retire(object, seq);
      else if (kind === Change.pin) {
        const { number } = receipts[0];
        if (!pins.has(number)) pins.set(number, []);
        pins.get(number)?.push({ object, address, length });
      } else if (kind === Change.unpin && pins.delete(address)) this.releaseUnpinned();
    }
    receipts.forEach(({ number, ack, value }, index) => {
      const writer = writers[index];
      const kept = writer.receipts;
      if (ack > writer.ack) for (const old of kept.keys()) if (old < ack) kept.delete(old);
      kept.set(number, { seq, value });
      writer.ack = Math.max(writer.ack, ack);
    });
  }

  /** What is live, or may yet be written by a client that has vanished, in order. */
  usedExtents(): ExtentTuple[] {
    const sets = [
      this.live,
      this.pinnedFreed,
      ...Array.from(this.writers.values(), ({ reserved }) => reserved),
    ];
    return sets.flatMap((set) => set.toArray()).sort(byAddress);
  }

  /** Where the file ends without the free space at its end. */
  endOf(used: readonly ExtentTuple[]): number {
    const [address, size] = used.at(-1) ?? [0, 0];
    return alignUp(address + size, this.allocator.settings.pageSize ?? 1);
  }

  private leave(id: string): void {
    const { reserved } = this.writer(id);
    this.writers.delete(id);
    const suffix = relaySuffixOf(id);
    const heir = [...this.writers.keys()].find((other) => other.endsWith(suffix));
    for (const extent of reserved.toArray()) {
      if (heir === undefined) this.allocator.free(...extent);
      else this.writer(heir).reserved.add(...extent);
    }
    this.releaseUnpinned();
  }

  private seal(list: Uint8Array, end: number | undefined): void {
    const entries = decodeChanges(list);
    assertDumpersEdit(entries);
    // With an end of its own, the edit also stores the free space, in a part of that.
    for (const entry of entries)
      if (entry.length > 0 && (entry.kind === Change.free || end === undefined))
        assertWithin(this.live, entry, "allocated");
    this.lastEdit = list;
    this.end = end ?? this.endOf(this.usedExtents());
  }

  private retire(object: number, seq: number): void {
    this.retired.delete(object);
    this.retired.set(object, seq);
    if (this.retired.size <= MAX_RETIRED) return;
    for (const [old, at] of this.retired) {
      if (this.retired.size <= MAX_RETIRED / 2) break;
      this.retired.delete(old);
      this.forgotten = at;
    }
  }

  private beginDump(slot: number | undefined): void {
    if (slot !== undefined) {
      // With no limit, so that a full file can still be dumped.
      invariant(
        this.allocator.extend(STAMP_BYTES, STAMP_BYTES, Infinity) === slot,
        "a stamp's slot is where it was",
      );
      this.stamps.add(slot, STAMP_BYTES);
    }
    this.freeze();
    this.hidden = new ExtentSet();
    const stamp = { address: this.allocator.eoa - STAMP_BYTES, number: ++this.dumpNumber };
    this.dumping = { seq: this.seq, stamp: this.stamp && stamp };
  }

  private freeze(): void {
    const { active, frozen } = this;
    this.active = new Layer();
    if (frozen.isEmpty) {
      this.frozen = active;
      return;
    }
    frozen.dirty.cover(active.dirty);
    for (const extent of active.freed.toArray()) {
      frozen.dirty.delete(...extent);
      frozen.freed.add(...extent);
    }
  }

  private confirmDump(list: Uint8Array | undefined): void {
    invariant(this.dumping, "a confirmed dump has begun");
    ({ seq: this.dumped, stamp: this.stamp } = this.dumping);
    const freed = this.frozen.freed.toArray();
    for (const extent of this.stamps.subtract(0, this.stamp?.address ?? 0)) this.allocator.free(...extent);
    this.frozen = new Layer();
    this.dumping = undefined;
    this.release(freed, list);
  }

  private confirmWriteBack(list: Uint8Array | undefined): void {
    const { dirty, freed } = this.frozen;
    const hidden = this.hidden.toArray();
    dirty.bytes.clear();
    for (const extent of hidden) dirty.redirects.delete(...extent);
    if (list) dirty.cover(Overlay.decode(list));
    const unused = new ExtentSet(hidden.flatMap((extent) => freed.within(...extent)));
    for (const [, length, source] of dirty.redirects.toArray()) unused.subtract(source, length);
    const extents = unused.toArray();
    for (const extent of extents) freed.remove(...extent);
    this.release(extents, list);
  }

  /** The claims in the change list are what snapshots hold. */
  private release(freed: readonly ExtentTuple[], list: Uint8Array | undefined): void {
    for (const extent of freed) {
      this.hidden.subtract(...extent);
      this.pinnedFreed.add(...extent);
    }
    for (const { kind, address, length } of list ? decodeChanges(list) : []) {
      if (kind === Change.claim)
        for (const part of this.pinnedFreed.subtract(address, length)) this.held.add(...part);
    }
    this.releaseUnpinned();
  }

  private releaseUnpinned(): void {
    if (this.pinnedFreed.total === 0) return;
    const pins = [...this.writers.values()].flatMap((writer) => [...writer.pins.values()].flat());
    const pinned = pins.flatMap(({ address, length }) => this.pinnedFreed.subtract(address, length));
    for (const extent of this.pinnedFreed.subtract(0, Infinity)) this.allocator.free(...extent);
    for (const extent of pinned) this.pinnedFreed.add(...extent);
  }
}
