// Those for whom a file's state keeps reserved space and receipts: members, engines and concentrators.
import type { Description, ProcessId } from "../../shared/environment.ts";
import type { ExtentSet } from "../../shared/extents.ts";
import type { ChangeEntry } from "../../shared/protocol/changes.ts";

const ENGINE_PREFIX = "engine-";

/** An engine reserves space as a writer does, under an id that no client can have. */
export function engineIdOf(epochId: string): string {
  return ENGINE_PREFIX + epochId;
}

const RELAY_INFIX = "-for-";

/** So does a concentrator, for each member that it writes for. It counts as an engine. */
export function relayIdOf(epochId: string, member: string): string {
  return engineIdOf(epochId) + RELAY_INFIX + member;
}

export function isEngine(id: string): boolean {
  return id.startsWith(ENGINE_PREFIX);
}

/** What the ids of all that write for a member end with. The id is that of the member, or of one of those. */
export function relaySuffixOf(id: string): string {
  return RELAY_INFIX + id.split(RELAY_INFIX).at(-1);
}

/** A handle that may write. */
export interface WriterState {
  readonly name: string;
  readonly process: ProcessId;
  description?: Description;
  evicted?: boolean;
  readonly reserved: ExtentSet;
  /** By the number of the commit that made them. */
  readonly pins: Map<number, Pick<ChangeEntry, "object" | "address" | "length">[]>;
  readonly receipts: Map<number, { seq: number; value?: string }>;
  /** It has seen the answers to all its numbers below this, so none of them may be committed for it now. */
  ack: number;
}
