// A file's whole state as journal records, and back.
import { H5CoordError, hasCode, invariant, messageOf, newerFormat } from "../../shared/errors.ts";
import { alignUp, type ExtentSet, type ExtentTuple } from "../../shared/extents.ts";
import type { Overlay } from "../../shared/overlay.ts";
import { Change, ChangeWriter, decodeChanges } from "../../shared/protocol/changes.ts";
import { STAMP_BYTES } from "../../shared/protocol/owner.ts";
import {
  decodeRecord,
  encodeRecord,
  FILE_JOURNAL_VERSION,
  type FileFacts,
  type FileRecord,
  type PartName,
  type StateRecord,
} from "./records.ts";
import { FileState } from "./state.ts";

const PART_BYTES = 8 * 2 ** 20;

type Part = Extract<StateRecord, { type: "part" }>;

/** All of the file up to `eoa` counts as live. The writes in the change list `opening` are its first commit. */
export function newState(facts: FileFacts, eoa: number, stamped: boolean, opening?: Uint8Array): FileState {
  const address = alignUp(eoa, STAMP_BYTES);
  const counters = { seq: 0, dumped: 0, forgotten: 0, dumpNumber: 0 };
  const state = new FileState(
    {
      ...facts,
      ...counters,
      type: "file",
      version: FILE_JOURNAL_VERSION,
      frontier: [stamped ? address + STAMP_BYTES : eoa, 0, 0, 0, 0],
      ready: false,
      stamp: stamped ? { address, number: 0 } : undefined,
    },
    stamped ? [[eoa, address - eoa]] : [],
  );
  state.live.add(0, eoa);
  if (stamped) state.stamps.add(address, STAMP_BYTES);
  if (opening?.length) state.open(opening);
  return state;
}

function extentSets(state: FileState): Partial<Record<PartName, ExtentSet>> {
  const { live, stamps, pinnedFreed, held, hidden, active, frozen } = state;
  return { live, stamps, pinnedFreed, held, hidden, freed: active.freed, frozenFreed: frozen.freed };
}

function overlays({ active, frozen }: FileState): Partial<Record<PartName, Overlay>> {
  return { dirty: active.dirty, frozenDirty: frozen.dirty };
}

export function checkpointOf(state: FileState): Uint8Array[] {
  const {
    facts,
    allocator,
    ready,
    opening,
    seq,
    dumped,
    forgotten,
    dumpNumber,
    stamp,
    dumping,
    end,
    lastEdit,
  } = state;
  const progress = { ready, opening, seq, dumped, forgotten, dumpNumber, stamp, dumping };
  const records = [
    encodeRecord({
      type: "file",
      version: FILE_JOURNAL_VERSION,
      ...facts,
      frontier: allocator.frontier,
      ...progress,
      ...(state.lastToken !== undefined && { lastToken: state.lastToken }),
    }),
  ];
  function addParts<T>(
    part: Omit<Part, "type" | "bytes">,
    items: Iterable<T>,
    add: (out: ChangeWriter, item: T) => void,
  ): void {
    let out = new ChangeWriter();
    const flush = (): void => {
      if (out.length > 0) records.push(encodeRecord({ type: "part", ...part, bytes: out.finish() }));
      out = new ChangeWriter();
    };
    for (const item of items) {
      add(out, item);
      if (out.length >= PART_BYTES) flush();
    }
    flush();
  }
  const addExtent = (out: ChangeWriter, extent: ExtentTuple): void =>
    void out.add(Change.claim, 0, ...extent);

  addParts({ of: "free" }, allocator.freeExtents(), addExtent);
  for (const [of, set] of Object.entries(extentSets(state)))
    addParts({ of: of as PartName }, set.toArray(), addExtent);
  for (const [of, { bytes, redirects }] of Object.entries(overlays(state))) {
    addParts({ of: of as PartName }, bytes.toArray(), (out, piece) => out.write(0, ...piece));
    addParts({ of: of as PartName }, redirects.toArray(), (out, redirect) => out.redirect(0, ...redirect));
  }
  addParts({ of: "retired" }, state.retired, (out, [object, at]) => out.add(Change.retire, object, at));
  for (const [token, grant] of state.grants) records.push(encodeRecord({ type: "lock", token, grant }));
  for (const [
    member,
    { name, process, description, evicted, reserved, pins, receipts, ack },
  ] of state.writers) {
    records.push(encodeRecord({ type: "join", member, name, process, ack }));
    if (description) records.push(encodeRecord({ type: "describe", member, description }));
    if (evicted) records.push(encodeRecord({ type: "evict", member }));
    addParts({ of: "reserved", member }, reserved.toArray(), addExtent);
    for (const [pin, ranges] of pins) {
      addParts({ of: "pins", member, pin }, ranges, (out, { object, address, length }) =>
        out.add(Change.pin, object, address, length),
      );
    }
    for (const [number, receipt] of receipts)
      records.push(encodeRecord({ type: "receipt", member, number, ...receipt }));
  }
  if (end !== undefined) records.push(encodeRecord({ type: "seal", bytes: lastEdit, end }));
  return records;
}

function restorePart(state: FileState, { of, member = "", pin = 0, bytes }: Part): void {
  const entries = decodeChanges(bytes);
  if (of === "pins") {
    const { pins } = state.writer(member);
    pins.set(pin, [...(pins.get(pin) ?? []), ...entries]);
    return;
  }
  const set = of === "reserved" ? state.writer(member).reserved : extentSets(state)[of];
  const overlay = overlays(state)[of];
  for (const entry of entries) {
    if (set) set.add(entry.address, entry.length);
    else if (overlay) overlay.take(bytes, entry);
    else if (of === "retired") state.retired.set(entry.object, entry.address);
  }
}

function replay(first: FileRecord, records: readonly StateRecord[]): FileState {
  const free = records.flatMap((record) =>
    record.type === "part" && record.of === "free" ? decodeChanges(record.bytes) : [],
  );
  const state = new FileState(
    first,
    free.map(({ address, length }): ExtentTuple => [address, length]),
  );
  for (const record of records) {
    if (record.type === "part") restorePart(state, record);
    else state.apply(record);
  }
  const { allocator, writers } = state;
  const sets = [
    ...Object.values(extentSets(state)).filter((set) => set !== state.hidden),
    ...Array.from(writers.values(), (writer) => writer.reserved),
  ];
  invariant(
    sets.reduce((sum, set) => sum + set.total, allocator.freeBytes) === allocator.eoa,
    "all space is accounted for",
  );
  return state;
}

export function restoreState(path: string, encoded: readonly Uint8Array[]): FileState {
  try {
    const [first] = encoded.slice(0, 1).map(decodeRecord);
    if (first?.type !== "file") throw new Error("it does not begin with a file");
    if (first.version > FILE_JOURNAL_VERSION) throw newerFormat(`The journal of ${path}`, first.version);
    if (!(first.version >= 1)) throw new Error("it has no version");
    return replay(first, encoded.slice(1).map(decodeRecord) as StateRecord[]);
  } catch (error) {
    if (hasCode(error, "NEWER_FORMAT")) throw error;
    throw new H5CoordError(
      "JOURNAL_DAMAGED",
      `The journal of ${path} cannot be replayed: ${messageOf(error)}`,
    );
  }
}
