// What an attempt has changed so far, in a form that can be cut back, and its encoding as a change list.
import type { SpaceKind } from "../../shared/allocation.ts";
import { ExtentSet } from "../../shared/extents.ts";
import { Change, type ChangeKind, type ChangeWriter, ENTRY_BYTES } from "../../shared/protocol/changes.ts";
import type { Receipt } from "../../shared/protocol/files.ts";
import { type Piece, RangeMap } from "../../shared/range-map.ts";
import type { Pool } from "./pool.ts";
import type { StagedExtent } from "./staging.ts";

/** Each further entry costs every party more work than this many unchanged bytes do. */
const LONGEST_GAP_SENT = 256;

export interface Step {
  readonly kind: ChangeKind;
  readonly object: number;
  readonly address: number;
  readonly length: number;
  readonly bytes?: Uint8Array;
  /** For `keep`: where the space goes back to. Neither is set for a guest's. */
  readonly from?: SpaceKind | StagedExtent;
}

export interface Savepoint {
  readonly steps: number;
  readonly guests: number;
  readonly callbacks: number;
}

/** The steps that change one object. */
class Edits {
  readonly steps: Step[] = [];
  created = false;
  retired = false;
  private overlay?: RangeMap;
  private applied = 0;

  /** All that stays written. */
  get written(): RangeMap {
    const overlay = (this.overlay ??= new RangeMap());
    for (; this.applied < this.steps.length; this.applied++) {
      const { kind, address, length, bytes } = this.steps[this.applied];
      if (bytes) overlay.set(address, bytes);
      else if (kind === Change.free) overlay.delete(address, length);
    }
    return overlay;
  }

  /** As `written`, without building a map for a single write. */
  get pieces(): Piece[] {
    const relevant = this.steps.filter(({ kind }) => kind === Change.write || kind === Change.free);
    if (relevant.length > 1) return this.written.toArray();
    return relevant[0]?.bytes ? [[relevant[0].address, relevant[0].bytes]] : [];
  }

  pop(): void {
    const kind = this.steps.pop()?.kind;
    if (kind === Change.create) this.created = false;
    if (kind === Change.retire) this.retired = false;
    if (this.applied <= this.steps.length) return;
    this.overlay = undefined;
    this.applied = 0;
  }
}

/** Writes the parts of `bytes` that differ from the known ones. */
function writeDifference(
  out: ChangeWriter,
  object: number,
  [address, bytes]: Piece,
  known: readonly Piece[],
): void {
  let from = 0;
  for (const [start, old] of known) {
    const offset = start - address;
    for (let at = 0; at < old.length; at++) {
      const equalFrom = offset + at;
      while (at < old.length && old[at] === bytes[offset + at]) at++;
      const equalTo = offset + at;
      const isAtEdge = equalFrom === from || equalTo === bytes.length;
      if (equalTo - equalFrom <= (isAtEdge ? 0 : LONGEST_GAP_SENT)) continue;
      if (equalFrom > from) out.write(object, address + from, bytes.subarray(from, equalFrom));
      from = equalTo;
    }
  }
  if (from < bytes.length) out.write(object, address + from, from === 0 ? bytes : bytes.subarray(from));
}

export class ChangeLog {
  readonly objects = new Map<number, Edits>();
  readonly guests: Receipt[] = [];
  readonly callbacks: (() => void)[] = [];
  /** The size of its change list, at most. */
  weight = 0;
  private readonly steps: Step[] = [];
  private readonly pool: Pool;

  constructor(pool: Pool) {
    this.pool = pool;
  }

  get savepoint(): Savepoint {
    return { steps: this.steps.length, guests: this.guests.length, callbacks: this.callbacks.length };
  }

  add(step: Step): void {
    this.steps.push(step);
    this.weight += ENTRY_BYTES + (step.bytes?.length ?? 0);
    if (step.kind < Change.create) return;
    let edits = this.objects.get(step.object);
    if (!edits) this.objects.set(step.object, (edits = new Edits()));
    edits.steps.push(step);
    if (step.kind === Change.create) edits.created = true;
    if (step.kind === Change.retire) edits.retired = true;
  }

  rollBack({ steps, guests, callbacks }: Savepoint = { steps: 0, guests: 0, callbacks: 0 }): void {
    while (this.steps.length > steps) {
      const { kind, object, address, length, bytes, from } = this.steps.pop() as Step;
      this.weight -= ENTRY_BYTES + (bytes?.length ?? 0);
      if (typeof from === "string") this.pool.give(address, length, from);
      else from?.release();
      const edits = kind >= Change.create ? this.objects.get(object) : undefined;
      edits?.pop();
      if (edits?.steps.length === 0) this.objects.delete(object);
    }
    this.guests.length = Math.min(this.guests.length, guests);
    this.callbacks.length = Math.min(this.callbacks.length, callbacks);
  }

  /** The commit was applied, or may have been, so its space is never ours again. */
  spend(): void {
    for (const { from } of this.steps) {
      if (typeof from !== "object") continue;
      from.spent = true;
      from.release();
    }
    this.steps.length = 0;
  }

  /** `known` gives an object's present bytes, which need not be sent again. */
  encode(out: ChangeWriter, known: (object: number) => RangeMap | undefined): void {
    const fresh = new ExtentSet();
    for (const { kind, object, address, length } of this.steps) {
      if (kind === Change.keep && object === 0) fresh.add(address, length);
      else if (kind === Change.keep) out.add(kind, object, address, length);
    }
    for (const extent of fresh.toArray()) out.add(Change.keep, 0, ...extent);
    for (const { kind, object, address, length } of this.steps) {
      if (kind !== Change.keep && kind < Change.create) out.add(kind, object, address, length);
    }
    for (const [object, edits] of this.objects) {
      const add = (wanted: ChangeKind): void => {
        for (const { kind, address, length } of edits.steps)
          if (kind === wanted) out.add(kind, object, address, length);
      };
      if (edits.created) out.add(Change.create, object);
      add(Change.stored);
      const present = edits.created ? undefined : known(object);
      for (const piece of edits.pieces) {
        const [address, { length }] = piece;
        const old = present
          ?.within(address, length)
          .filter(([start, bytes]) => !fresh.overlaps(start, bytes.length));
        writeDifference(out, object, piece, old ?? []);
      }
      add(Change.free);
      if (edits.steps.some(({ kind }) => kind === Change.touch)) out.add(Change.touch, object);
      if (edits.retired) out.add(Change.retire, object);
    }
  }
}
