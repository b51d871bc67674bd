// The snapshots of one epoch. Each is the file as one write-back left it, with what was parked then.
//
// 1. The dumper saves what a snapshot shows to fresh space, and confirms that, before it writes over it.
// 2. Space that a snapshot shows is held when it is freed, and so are the sources of its redirects.
// 3. Only the held space is in the journal. The next epoch gives it back, and knows no snapshot.
import type { Processes, ProcessId } from "../../shared/environment.ts";
import { H5CoordError, snapshotEnded } from "../../shared/errors.ts";
import { alignUp, ExtentSet, type ExtentTuple } from "../../shared/extents.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Overlay } from "../../shared/overlay.ts";
import { Change, ChangeWriter, encodeExtents } from "../../shared/protocol/changes.ts";
import type { FileCalls } from "../../shared/protocol/files.ts";
import { gapsAround } from "../../shared/range-map.ts";
import type { Redirect } from "../../shared/redirect-map.ts";
import type { Peer, Reply } from "../core/service.ts";
import type { StateRecord } from "./records.ts";
import type { FileState } from "./state.ts";

const PAGE_BYTES = 4096;
/** With each this many redirects, an image has twice as much saved at a time. That bounds its memory. */
const REDIRECTS_PER_DOUBLING = 2 ** 15;

/** The file's bytes as of one commit. Snapshots that were asked for together share it. */
export class Image {
  readonly seq: number;
  readonly end: number;
  readonly overlay = new Overlay();
  /** The writes that would make it a plain file. They lie over all else. */
  closing = new Overlay();
  private readonly live: ExtentSet;
  private readonly sources = new ExtentSet();

  constructor({ seq, live, facts }: Pick<FileState, "seq" | "live" | "facts">) {
    this.seq = seq;
    this.live = new ExtentSet(live.toArray());
    const [address, size] = live.before(Infinity) ?? [0, 0];
    this.end = alignUp(address + size, facts.settings.pageSize ?? 1);
  }

  redirect(...[address, length, source]: Redirect): void {
    this.overlay.redirect(address, length, source);
    this.sources.include(source, length);
  }

  /** What has to be saved before the range is written. */
  atRisk(address: number, length: number): ExtentTuple[] {
    const shown = this.shownInPlace(address, length);
    if (shown.length === 0) return shown;
    const page = PAGE_BYTES * 2 ** Math.floor(this.overlay.redirects.count / REDIRECTS_PER_DOUBLING);
    const start = address - (address % page);
    return this.shownInPlace(start, alignUp(address + length, page) - start);
  }

  /** The parts of the range that it reads, for whatever address. */
  uses(address: number, length: number): ExtentTuple[] {
    return this.shownInPlace(address, length).concat(this.sources.within(address, length));
  }

  /** The parts of the range that it uses, or did until they were saved. */
  everUsed(address: number, length: number): ExtentTuple[] {
    return this.live.within(address, length).concat(this.sources.within(address, length));
  }

  /** A change list whose entries do not overlap within one range. */
  describe(ranges: readonly ExtentTuple[]): Uint8Array {
    const over = Overlay.of(ranges, [this.overlay, this.closing]);
    const out = new ChangeWriter();
    for (const range of ranges) {
      for (const hole of this.live.outside(...range))
        for (const zeros of gapsAround(over.bytes.within(...hole), ...hole))
          out.add(Change.free, 0, ...zeros);
    }
    return over.encode(out);
  }

  private shownInPlace(address: number, length: number): ExtentTuple[] {
    return this.live.within(address, length).flatMap((part) => this.overlay.redirects.outside(...part));
  }
}

interface Snapshot {
  readonly member: string;
  readonly process: ProcessId;
  silentMs: number;
  image?: Image;
  /** Until it has its image. */
  reply?: Reply<FileCalls["snapshot"]["reply"]>;
}

/** An image in the making, and the snapshots that were asked for before it began. */
export interface Exposure {
  readonly image: Image;
  readonly ids: readonly string[];
}

/** What they need of their loaded file. */
interface SnapshotFile {
  readonly state: FileState;
  record(record: StateRecord): void;
  answerWhenDurable<T>(reply: Reply<T>, value: T): void;
}

export class Snapshots {
  private readonly file: SnapshotFile;
  private readonly byId = new Map<string, Snapshot>();
  private readonly wanted = new Set<string>();

  constructor(file: SnapshotFile) {
    this.file = file;
  }

  get count(): number {
    return this.byId.size;
  }

  get areWanted(): boolean {
    return this.wanted.size > 0;
  }

  get images(): Image[] {
    return [...new Set(Array.from(this.byId.values(), ({ image }) => image))].filter(
      (image) => image !== undefined,
    );
  }

  /** A request that is sent again takes the first one's place. */
  request(
    member: { id: string; peer: Peer },
    id: string,
    reply: Reply<FileCalls["snapshot"]["reply"]>,
  ): void {
    if (this.file.state.facts.format !== "hdf5")
      throw new H5CoordError("UNSUPPORTED", "Only HDF5 files have snapshots");
    this.end(member.id, id);
    if (this.byId.has(id)) throw new H5CoordError("PROTOCOL", "Another member's snapshot has that id");
    if (this.byId.size >= LIMITS.snapshots)
      throw new H5CoordError("LIMIT_EXCEEDED", `A file may have ${LIMITS.snapshots} snapshots at a time`);
    this.byId.set(id, { member: member.id, process: member.peer.process, silentMs: 0, reply });
    this.wanted.add(id);
  }

  /** For a write-back that has just frozen all commits. */
  expose(): Exposure | undefined {
    return this.areWanted ? { image: new Image(this.file.state), ids: [...this.wanted] } : undefined;
  }

  /** That write-back is in the journal. */
  grant({ image, ids }: Exposure): void {
    for (const id of ids) {
      const snapshot = this.byId.get(id);
      if (!snapshot?.reply || !this.wanted.delete(id)) continue;
      this.file.answerWhenDurable(snapshot.reply, { seq: image.seq, end: image.end });
      Object.assign(snapshot, { image, reply: undefined });
    }
    this.releaseAfter(image);
  }

  failWanted(error: H5CoordError): void {
    for (const id of this.wanted) this.forget(id, error);
  }

  read(member: string, id: string, ranges: readonly ExtentTuple[]): Uint8Array {
    const snapshot = this.byId.get(id);
    if (!snapshot?.image || snapshot.member !== member) throw snapshotEnded();
    if (ranges.reduce((sum, [, length]) => sum + length, 0) > LIMITS.snapshotReadBytes)
      throw new H5CoordError("LIMIT_EXCEEDED", `One request may cover ${LIMITS.snapshotReadBytes} bytes`);
    snapshot.silentMs = 0;
    return snapshot.image.describe(ranges);
  }

  end(member: string, id: string): void {
    const snapshot = this.byId.get(id);
    if (snapshot?.member !== member) return;
    this.forget(id);
    if (snapshot.image) this.releaseAfter(snapshot.image);
  }

  endWhere(hasEnded: (snapshot: Snapshot) => boolean): void {
    const ended = [...this.byId].filter(([, snapshot]) => hasEnded(snapshot));
    for (const [id] of ended) this.forget(id);
    for (const [, { image }] of ended) if (image) this.releaseAfter(image);
  }

  /** A holder that has lost its connection keeps its snapshots, unless it is proven dead. */
  tick(elapsedMs: number, isConnected: (member: string) => boolean, processes: Processes): void {
    for (const snapshot of this.byId.values()) if (snapshot.image) snapshot.silentMs += elapsedMs;
    this.endWhere(
      (snapshot) =>
        snapshot.silentMs > LIMITS.snapshotLeaseMs ||
        (!isConnected(snapshot.member) && (!snapshot.image || processes.isDead(snapshot.process))),
    );
  }

  /** The parts of the extents that must not be handed out again yet. */
  inUse(extents: readonly ExtentTuple[], images = this.images): ExtentSet {
    const used = new ExtentSet();
    let open = extents;
    for (const image of images) {
      for (const extent of open) for (const part of image.uses(...extent)) used.include(...part);
      open = open.flatMap((extent) => used.outside(...extent));
    }
    return used;
  }

  releaseUnused(held = this.file.state.held.toArray()): void {
    const used = this.inUse(held);
    const unused = held.flatMap((extent) => used.outside(...extent));
    if (unused.length > 0) this.file.record({ type: "release", bytes: encodeExtents(unused) });
  }

  /** Looks only at what was held for the image, so that its end does not cost all held space times all images. */
  private releaseAfter(image: Image): void {
    if (this.images.includes(image)) return;
    const held = new ExtentSet();
    for (const extent of this.file.state.held.toArray())
      for (const part of image.everUsed(...extent)) held.include(...part);
    this.releaseUnused(held.toArray());
  }

  private forget(id: string, error = snapshotEnded()): void {
    this.byId.get(id)?.reply?.fail(error);
    this.byId.delete(id);
    this.wanted.delete(id);
  }
}
