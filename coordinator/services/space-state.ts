// The journaled state of spaces: the allocators, and the outcomes that clients may ask for again.
import { DEFAULT_ALLOCATOR_SETTINGS } from "../../shared/allocation.ts";
import type { ProcessId } from "../../shared/environment.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import { Allocator } from "../core/allocator.ts";

/** Keeps each entry of a snapshot well inside a frame. */
const PAIRS_PER_ENTRY = 16_384;

export interface SpaceAllocator {
  readonly id: number;
  readonly name: string;
  readonly allocator: Allocator;
}

/** A session that may send a change again. */
export interface Registration {
  readonly id: number;
  readonly process: ProcessId;
  /** The start of the range, by the number of the change. */
  readonly outcomes: Map<number, number>;
}

export interface SpaceChange {
  session: string;
  sequence: number;
  floor: number;
  space: number;
  start: number;
}

export type SpaceChangeRecord = SpaceChange &
  ({ type: "allocate"; size: number; eoa: number } | { type: "free"; size: number } | { type: "delete" });

export type SpaceEntry =
  | SpaceChangeRecord
  | { type: "ids"; last: number }
  | { type: "space"; id: number; name: string; alignment: number; maxAddress: number; eoa: number }
  | { type: "gaps"; space: number; extents: ExtentTuple[] }
  | { type: "register"; id: number; session: string; process: ProcessId }
  | { type: "outcomes"; session: string; outcomes: [sequence: number, start: number][] }
  | { type: "forget"; session: string };

function* pieces<T>(all: T[]): Generator<T[]> {
  for (let at = 0; at < all.length; at += PAIRS_PER_ENTRY) yield all.slice(at, at + PAIRS_PER_ENTRY);
}

export class SpaceState {
  readonly spaces = new Map<number, SpaceAllocator>();
  readonly byName = new Map<string, SpaceAllocator>();
  readonly registrations = new Map<string, Registration>();
  /** Spaces and registrations share one series of ids, and none is used twice. */
  lastId = 0;

  apply(entry: SpaceEntry): void {
    switch (entry.type) {
      case "ids":
        this.lastId = entry.last;
        break;
      case "space": {
        const { id, name, alignment, maxAddress, eoa } = entry;
        // With no block for small requests, ranges follow each other without gaps.
        const settings = { ...DEFAULT_ALLOCATOR_SETTINGS, smallDataBlockSize: 0, alignment, maxAddress };
        const space = { id, name, allocator: new Allocator(settings, [eoa, 0, 0, 0, 0]) };
        this.spaces.set(id, space);
        this.byName.set(name, space);
        this.lastId = Math.max(this.lastId, id);
        break;
      }
      case "gaps":
        for (const extent of entry.extents) this.spaces.get(entry.space)!.allocator.free(...extent);
        break;
      case "register":
        this.registrations.set(entry.session, { id: entry.id, process: entry.process, outcomes: new Map() });
        this.lastId = Math.max(this.lastId, entry.id);
        break;
      case "outcomes":
        for (const pair of entry.outcomes) this.registrations.get(entry.session)!.outcomes.set(...pair);
        break;
      case "forget":
        this.registrations.delete(entry.session);
        break;
      default:
        this.change(entry);
    }
  }

  remember({ session, sequence, floor, start }: SpaceChange): void {
    const { outcomes } = this.registrations.get(session)!;
    for (const earlier of outcomes.keys()) {
      if (earlier >= floor) break;
      outcomes.delete(earlier);
    }
    outcomes.set(sequence, start);
  }

  *snapshot(): Generator<SpaceEntry> {
    yield { type: "ids", last: this.lastId };
    for (const { id, name, allocator } of this.spaces.values()) {
      const { alignment, maxAddress } = allocator.settings;
      yield { type: "space", id, name, alignment, maxAddress, eoa: allocator.eoa };
      for (const extents of pieces(allocator.freeExtents())) yield { type: "gaps", space: id, extents };
    }
    for (const [session, { id, process, outcomes }] of this.registrations) {
      yield { type: "register", id, session, process };
      for (const piece of pieces([...outcomes])) yield { type: "outcomes", session, outcomes: piece };
    }
  }

  private change(entry: SpaceChangeRecord): void {
    const { id, name, allocator } = this.spaces.get(entry.space)!;
    if (entry.type === "allocate") allocator.replay([[entry.start, entry.size]], [entry.eoa, 0, 0, 0, 0]);
    else if (entry.type === "free") allocator.free(entry.start, entry.size);
    else {
      this.spaces.delete(id);
      this.byName.delete(name);
    }
    this.remember(entry);
  }
}
