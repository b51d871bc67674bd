// What an attempt has changed so far, in a form that can be cut back, and its encoding as a change list.
import type { SpaceKind } from "../allocation.ts";
import { ExtentSet } from "../extents.ts";
import { Overlay } from "../overlay.ts";
import {
  Change,
  type ChangeKind,
  type ChangeWriter,
  ENTRY_BYTES,
  SOURCE_BYTES,
} from "../protocol/changes.ts";
import type { ByteRange, RangeMap } from "../range-map.ts";
import type { Reservation } from "./reservation.ts";
import type { StagedExtent } from "./staging.ts";

/** Each further entry costs every party more work than this many unchanged bytes do. */
const MAX_GAP_SENT = 256;

interface LogEntry {
  readonly kind: ChangeKind;
  readonly object: number;
  readonly address: number;
  readonly length: number;
  /** Of a write, until a later one of the same range has taken its place. */
  bytes: Buffer | undefined;
  /** For `keep`: where the space goes back to. Not set for space that another member has reserved. */
  readonly from: SpaceKind | StagedExtent | undefined;
  /** Of a redirect. */
  readonly source: number;
  /** Its place in the log. */
  readonly index: number;
}

export interface Savepoint {
  readonly entries: number;
  readonly callbacks: number;
}

function weightOf({ kind, bytes }: LogEntry): number {
  return ENTRY_BYTES + (bytes?.length ?? (kind === Change.redirect ? SOURCE_BYTES : 0));
}

/** The entries that change one object. */
class Edits {
  readonly entries: LogEntry[] = [];
  /** The latest write at each address. */
  readonly writes = new Map<number, LogEntry>();
  created = false;
  retired = false;
  hasRedirected = false;
  private overlay?: Overlay;
  private applied = 0;

  /** All that stays written. */
  get written(): Overlay {
    const overlay = (this.overlay ??= new Overlay());
    for (; this.applied < this.entries.length; this.applied++) {
      const { kind, address, length, bytes, source } = this.entries[this.applied];
      if (bytes) overlay.write(address, bytes);
      else if (kind === Change.redirect) overlay.redirect(address, length, source);
      else if (kind === Change.free) overlay.delete(address, length);
    }
    return overlay;
  }

  /** The bytes of `written`, without building a map for a single write. */
  get pieces(): ByteRange[] {
    const relevant = this.entries.filter(({ kind, bytes }) => bytes || kind === Change.free);
    if (relevant.length > 1 || this.hasRedirected) return this.written.bytes.toArray();
    return relevant[0]?.bytes ? [[relevant[0].address, relevant[0].bytes]] : [];
  }

  pop(): void {
    const { kind, address } = this.entries.pop() as LogEntry;
    if (kind === Change.write) this.writes.delete(address);
    if (kind === Change.create) this.created = false;
    if (kind === Change.retire) this.retired = false;
    if (this.applied <= this.entries.length) return;
    this.overlay = undefined;
    this.applied = 0;
  }
}

/** Adds the entries of one kind, with those joined that follow each other in the file. */
function addJoined(out: ChangeWriter, wanted: ChangeKind, entries: readonly LogEntry[]): void {
  let [owner, start, end] = [0, 0, 0];
  for (const { kind, object, address, length } of entries) {
    if (kind !== wanted) continue;
    if (object !== owner || address !== end) {
      if (end > start) out.add(wanted, owner, start, end - start);
      [owner, start] = [object, address];
    }
    end = address + length;
  }
  if (end > start) out.add(wanted, owner, start, end - start);
}

/** Writes the parts of `bytes` that differ from the known ones. */
function writeDifference(
  out: ChangeWriter,
  object: number,
  [address, bytes]: ByteRange,
  known: readonly ByteRange[],
): void {
  let from = 0;
  for (const [start, old] of known) {
    const offset = start - address;
    for (let at = 0; at < old.length; at++) {
      const equalFrom = offset + at;
      while (at < old.length && old[at] === bytes[offset + at]) at++;
      const equalTo = offset + at;
      const isAtEdge = equalFrom === from || equalTo === bytes.length;
      if (equalTo - equalFrom <= (isAtEdge ? 0 : MAX_GAP_SENT)) continue;
      if (equalFrom > from) out.write(object, address + from, bytes.subarray(from, equalFrom));
      from = equalTo;
    }
  }
  if (from < bytes.length) out.write(object, address + from, from === 0 ? bytes : bytes.subarray(from));
}

export class ChangeLog {
  readonly objects = new Map<number, Edits>();
  readonly callbacks: (() => void)[] = [];
  /** The size of its change list, at most. */
  weight = 0;
  private readonly entries: LogEntry[] = [];
  private readonly reservation: Reservation;
  /** No savepoint lies after this many entries. */
  private saved = 0;

  constructor(reservation: Reservation) {
    this.reservation = reservation;
  }

  savepoint(): Savepoint {
    this.saved = this.entries.length;
    return { entries: this.saved, callbacks: this.callbacks.length };
  }

  add(kind: ChangeKind, object: number, address: number, length: number, from?: LogEntry["from"]): void {
    this.push({
      kind,
      object,
      address,
      length,
      bytes: undefined,
      from,
      source: 0,
      index: this.entries.length,
    });
  }

  redirect(object: number, address: number, length: number, source: number): void {
    const index = this.entries.length;
    this.push({
      kind: Change.redirect,
      object,
      address,
      length,
      bytes: undefined,
      from: undefined,
      source,
      index,
    });
  }

  /** An index node is written anew for each record that it gets. Only its last state since a savepoint is kept. */
  write(object: number, address: number, given: Uint8Array): void {
    const { length } = given;
    const former = this.objects.get(object)?.writes.get(address);
    let bytes: Buffer;
    if (former?.bytes?.length === length && former.index >= this.saved) {
      ({ bytes } = former);
      former.bytes = undefined;
      this.weight -= ENTRY_BYTES + length;
    } else bytes = Buffer.allocUnsafe(length);
    bytes.set(given);
    const index = this.entries.length;
    const entry = { kind: Change.write, object, address, length, bytes, from: undefined, source: 0, index };
    this.push(entry)?.writes.set(address, entry);
  }

  /** The objects that it changes, less those that it creates. */
  changedObjects(): number[] {
    const changed: number[] = [];
    for (const [object, { created }] of this.objects) if (!created) changed.push(object);
    return changed;
  }

  rollBack({ entries, callbacks }: Savepoint = { entries: 0, callbacks: 0 }): void {
    while (this.entries.length > entries) {
      const entry = this.entries.pop() as LogEntry;
      const { kind, object, address, length, bytes, from } = entry;
      if (bytes || kind !== Change.write) this.weight -= weightOf(entry);
      if (typeof from === "string") this.reservation.give(address, length, from);
      else from?.release();
      const edits = kind >= Change.create ? this.objects.get(object) : undefined;
      edits?.pop();
      if (edits?.entries.length === 0) this.objects.delete(object);
    }
    this.saved = Math.min(this.saved, entries);
    this.callbacks.length = Math.min(this.callbacks.length, callbacks);
  }

  /** The commit was applied, or may have been, so its space is never ours again. */
  spend(): void {
    for (const { from } of this.entries) {
      if (typeof from !== "object") continue;
      from.spent = true;
      from.release();
    }
    this.entries.length = 0;
  }

  /** `known` gives an object's present bytes, which need not be sent again. */
  encode(out: ChangeWriter, known: (object: number) => RangeMap | undefined): void {
    const fresh = new ExtentSet();
    const others: LogEntry[] = [];
    for (const entry of this.entries) {
      if (entry.kind === Change.claim && entry.object === 0) fresh.add(entry.address, entry.length);
      else if (entry.kind < Change.create) others.push(entry);
    }
    for (const extent of fresh.toArray()) out.add(Change.claim, 0, ...extent);
    addJoined(out, Change.claim, others);
    for (const { kind, object, address, length } of others)
      if (kind !== Change.claim) out.add(kind, object, address, length);
    for (const [object, edits] of this.objects) {
      if (edits.created) out.add(Change.create, object);
      addJoined(out, Change.stored, edits.entries);
      const present = edits.created ? undefined : known(object);
      for (const piece of edits.pieces) {
        const [address, { length }] = piece;
        const old = present
          ?.within(address, length)
          .filter(([start, bytes]) => !fresh.overlaps(start, bytes.length));
        writeDifference(out, object, piece, old ?? []);
      }
      if (edits.hasRedirected)
        for (const redirect of edits.written.redirects.toArray()) out.redirect(object, ...redirect);
      addJoined(out, Change.free, edits.entries);
      if (edits.entries.some(({ kind }) => kind === Change.touch)) out.add(Change.touch, object);
      if (edits.retired) out.add(Change.retire, object);
    }
  }

  /** Gives the edits of its object, if it changes one. */
  private push(entry: LogEntry): Edits | undefined {
    const { kind, object } = entry;
    this.entries.push(entry);
    this.weight += weightOf(entry);
    if (kind < Change.create) return undefined;
    let edits = this.objects.get(object);
    if (!edits) this.objects.set(object, (edits = new Edits()));
    edits.entries.push(entry);
    if (kind === Change.create) edits.created = true;
    if (kind === Change.retire) edits.retired = true;
    if (kind === Change.redirect) edits.hasRedirected = true;
    return edits;
  }
}
