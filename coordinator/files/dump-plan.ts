// What one dump or write-back is to write, from its beginning to its confirmation.
import { H5CoordError, invariant } from "../../shared/errors.ts";
import { ExtentSet, type ExtentTuple } from "../../shared/extents.ts";
import { Overlay } from "../../shared/overlay.ts";
import { ChangeWriter, encodeExtents } from "../../shared/protocol/changes.ts";
import type { DumpCalls } from "../../shared/protocol/dumps.ts";
import type { ByteRange } from "../../shared/range-map.ts";
import { type Redirect, RedirectMap } from "../../shared/redirect-map.ts";
import type { LoadedFile } from "./loaded-file.ts";
import type { Exposure, Image } from "./snapshots.ts";

const PAGE_BYTES = 2 * 2 ** 20;

/** A redirect among these is an order to copy its bytes from their source. */
type PlannedWrite = ByteRange | Redirect;

function extentOf([address, what]: PlannedWrite): ExtentTuple {
  return [address, typeof what === "number" ? what : what.length];
}

export class DumpPlan {
  readonly kind: "dump" | "writeBack";
  readonly exposure?: Exposure;
  /** For a write-back that is to sync all: the last commit before it. */
  syncsAfter?: number;
  private readonly file: LoadedFile;
  private writes: PlannedWrite[] = [];
  /** Where a write-back parks the dirty bytes that a stock reader must not see yet. */
  private readonly parked = new RedirectMap();
  /** Where the bytes go that snapshots show and the writes would destroy. */
  private readonly saved = new RedirectMap();
  private saves: Redirect[] = [];
  /** How many of the writes and of the saves the dumper has fetched, with no gap. */
  private readonly fetched = { writes: 0, saves: 0 };
  private readonly atRisk = new Map<Image, ExtentSet>();

  /** Freezes all commits so far. Fails with `OUT_OF_SPACE` where the addresses do not suffice. */
  constructor(file: LoadedFile, kind: DumpPlan["kind"]) {
    this.file = file;
    this.kind = kind;
    const { state } = file;
    if (kind === "dump") {
      file.record({ type: "begin", slot: state.nextSlot() });
      this.writes = [...state.frozen.dirty.bytes.toArray(), ...state.frozen.dirty.redirects.toArray()];
    } else {
      file.record({ type: "freeze" });
      this.exposure = file.snapshots.expose();
      this.planWriteBack();
    }
    this.planSaves();
  }

  get needsSaves(): boolean {
    return this.saves.length > 0;
  }

  page(from: number, ofSaves: boolean): DumpCalls["dumpRanges"]["reply"] {
    const list = ofSaves ? "saves" : "writes";
    const writes: readonly PlannedWrite[] = this[list];
    const out = new ChangeWriter();
    let next = from;
    for (; next < writes.length && out.length < PAGE_BYTES; next++) {
      const write = writes[next];
      if (write.length === 2) out.write(0, ...write);
      else out.redirect(0, ...write);
    }
    if (from <= this.fetched[list]) this.fetched[list] = Math.max(this.fetched[list], next);
    return { bytes: out.finish(), next: next < writes.length ? next : undefined };
  }

  confirmSaves(): void {
    this.assertFetched("saves");
    for (const [image, extents] of this.atRisk)
      for (const extent of extents.toArray())
        for (const saved of this.saved.within(...extent)) image.redirect(...saved);
    this.saves = [];
    this.atRisk.clear();
  }

  /** `closing` is for the snapshots of a write-back. */
  confirm(closing?: Uint8Array): void {
    const { file, exposure } = this;
    const { state, snapshots } = file;
    if (this.needsSaves) throw new H5CoordError("PROTOCOL", "The saves have not been confirmed");
    this.assertFetched("writes");
    const images = snapshots.images;
    if (exposure) {
      const { image } = exposure;
      if (closing) image.closing = Overlay.decode(closing);
      const waiting = state.frozen.dirty.redirects
        .toArray()
        .flatMap(([address, length, source]) =>
          state.hidden
            .outside(address, length)
            .map(([at, size]): Redirect => [at, size, source + at - address]),
        );
      for (const redirect of [...waiting, ...this.parked.toArray()]) image.redirect(...redirect);
      images.push(image);
    }
    const held = images.length > 0 ? snapshots.inUse(state.frozen.freed.toArray(), images).toArray() : [];
    // One list, since a record has one bulk part.
    const out = new ChangeWriter().append(encodeExtents(held));
    for (const redirect of this.parked.toArray()) out.redirect(0, ...redirect);
    invariant(this.kind === "writeBack" || state.dumping, "a begun dump is in the state");
    file.record({
      type: this.kind === "dump" ? "dumped" : "writtenBack",
      bytes: out.length > 0 ? out.finish() : undefined,
    });
    if (exposure) snapshots.grant(exposure);
  }

  /** Stock readers would see a part of a dump, and a confirmation drops the only other copy of the bytes. */
  assertFetched(list: "writes" | "saves"): void {
    const [fetched, planned] = [this.fetched[list], this[list].length];
    if (fetched < planned)
      throw new H5CoordError("PROTOCOL", `The dumper has fetched only ${fetched} of its ${planned} ${list}`);
  }

  private planWriteBack(): void {
    const { frozen, hidden } = this.file.state;
    const visible: ByteRange[] = [];
    for (const [address, bytes] of frozen.dirty.bytes.toArray()) {
      const part = ([at, size]: ExtentTuple): ByteRange => [
        at,
        size === bytes.length ? bytes : bytes.subarray(at - address, at - address + size),
      ];
      for (const extent of hidden.within(address, bytes.length)) this.writes.push(part(extent));
      for (const extent of hidden.outside(address, bytes.length)) visible.push(part(extent));
    }
    if (frozen.dirty.redirects.size > 0)
      for (const extent of hidden.toArray())
        for (const redirect of frozen.dirty.redirects.within(...extent)) this.writes.push(redirect);
    let at = this.file.takeScratch(visible.reduce((sum, [, { length }]) => sum + length, 0));
    for (const [address, bytes] of visible) {
      this.parked.set(address, bytes.length, at);
      this.writes.push([at, bytes]);
      at += bytes.length;
    }
  }

  private planSaves(): void {
    const all = new ExtentSet();
    for (const image of this.file.snapshots.images) {
      const extents = new ExtentSet();
      for (const write of this.writes) {
        const extent = extentOf(write);
        if (extent[0] >= image.end || extents.contains(...extent)) continue;
        for (const part of image.atRisk(...extent)) extents.include(...part);
      }
      this.atRisk.set(image, extents);
      for (const extent of extents.toArray()) all.include(...extent);
    }
    let at = this.file.takeScratch(all.total);
    for (const [address, length] of all.toArray()) {
      this.saved.set(address, length, at);
      this.saves.push([at, length, address]);
      at += length;
    }
  }
}
