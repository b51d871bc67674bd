// Snapshots as their holders read them: the bytes of a plain, closed file, as of one commit.
import type { FileFormat } from "../dumper/file-format.ts";
import type { Cancel, Environment } from "../environment.ts";
import { H5CoordError, hasCode } from "../errors.ts";
import { type ExtentTuple, inGroups } from "../extents.ts";
import { LIMITS } from "../limits.ts";
import { Overlay } from "../overlay.ts";
import { Change, decodeChanges, sourceOf, writtenBytes } from "../protocol/changes.ts";
import type { FileCalls } from "../protocol/files.ts";
import { RedirectMap } from "../redirect-map.ts";
import { StorageLayer } from "../storage/layer.ts";
import type { ReadRequest, Storage, WriteRequest } from "../storage/storage.ts";
import { ignore } from "../wait.ts";
import { type AskDirty, extentOf, fromSources, paste, readThrough } from "./object-reads.ts";

const RENEWALS_PER_LEASE = 6;

/** It cannot be written. Closing it ends it. */
export interface Snapshot extends Storage {
  /** The last commit that it shows. Undefined for a file at rest. */
  readonly seq: number | undefined;
  /** For one who has read the ranges from the file: a change list of what to replace. It fails once it has ended. */
  corrections(ranges: ExtentTuple[]): Promise<Uint8Array>;
}

/** Sends a request in a member's name. */
export type AskSnapshot = <Type extends "snapshot" | "readSnapshot" | "endSnapshot">(
  type: Type,
  fields: Omit<FileCalls[Type]["request"], "member">,
) => Promise<FileCalls[Type]["reply"]>;

/** A file with what is dirty laid over it, whose writes only go to an overlay. */
class Draft extends StorageLayer {
  readonly written = new Overlay();
  private readonly askDirty?: AskDirty;

  constructor(storage: Storage, askDirty?: AskDirty) {
    super(storage);
    this.askDirty = askDirty;
  }

  override async read(requests: readonly ReadRequest[]): Promise<number[]> {
    await readThrough(this.inner, requests, { askDirty: this.askDirty, own: this.written });
    return requests.map(({ into }) => into.length);
  }

  override async write(requests: readonly WriteRequest[]): Promise<void> {
    for (const { address, bytes } of requests) this.written.write(address, bytes);
  }
}

/** The writes that would make a plain file of an open one that is in use up to `used`, and that file's length. */
export async function closingWrites(
  format: FileFormat,
  storage: Storage,
  used: number,
  askDirty?: AskDirty,
): Promise<{ writes: Overlay; end: number }> {
  const draft = new Draft(storage, askDirty);
  const { writes = [], end = used } = (await format.guard?.remove(draft, used)) ?? {};
  await draft.write(writes);
  await format.end?.write(draft, end);
  return { writes: draft.written, end };
}

abstract class ReadOnlyImage implements Snapshot {
  abstract readonly seq: number | undefined;
  protected readonly storage: Storage;
  private readonly end: number;
  private closing?: Promise<void>;

  constructor(storage: Storage, end: number) {
    this.storage = storage;
    this.end = end;
  }

  async read(requests: readonly ReadRequest[]): Promise<number[]> {
    const counts = requests.map(({ address, into }) =>
      Math.max(0, Math.min(into.length, this.end - address)),
    );
    const inside = requests.map(({ address, into }, at) => {
      into.fill(0, counts[at]);
      return { address, into: into.subarray(0, counts[at]) };
    });
    this.assertOpen();
    await this.fill(inside);
    this.assertOpen();
    return counts;
  }

  async size(): Promise<number> {
    return this.end;
  }

  async write(): Promise<void> {
    throw new H5CoordError("READ_ONLY", "A snapshot cannot be changed");
  }

  truncate(): Promise<void> {
    return this.write();
  }

  async sync(): Promise<void> {}

  close(): Promise<void> {
    return (this.closing ??= this.release());
  }

  abstract corrections(ranges: ExtentTuple[]): Promise<Uint8Array>;
  protected abstract fill(requests: readonly ReadRequest[]): Promise<void>;
  protected abstract release(): Promise<void>;

  protected assertOpen(): void {
    if (this.closing) throw new H5CoordError("CLOSED", "The snapshot has been closed. Take a new one.");
  }
}

/** The file cannot change, since its shared flock is held until `unlock`. */
export class RestingSnapshot extends ReadOnlyImage {
  readonly seq = undefined;
  private readonly closingWrites: Overlay;
  protected readonly release: () => Promise<void>;

  constructor(storage: Storage, end: number, closing: Overlay, unlock: () => void) {
    super(storage, end);
    this.closingWrites = closing;
    this.release = async () => unlock();
  }

  async corrections(ranges: ExtentTuple[]): Promise<Uint8Array> {
    this.assertOpen();
    return Overlay.of(ranges, [this.closingWrites]).encode();
  }

  protected async fill(requests: readonly ReadRequest[]): Promise<void> {
    await this.storage.read(requests);
    for (const request of requests) paste(request, this.closingWrites.bytes.within(...extentOf(request)));
  }
}

class LiveSnapshot extends ReadOnlyImage {
  readonly seq: number;
  private readonly env: Environment;
  private readonly id: string;
  private readonly ask: AskSnapshot;
  private stopRenewing: Cancel = ignore;

  constructor(
    env: Environment,
    storage: Storage,
    ask: AskSnapshot,
    id: string,
    { seq, end }: FileCalls["snapshot"]["reply"],
  ) {
    super(storage, end);
    this.env = env;
    this.seq = seq;
    this.id = id;
    this.ask = ask;
    this.renewLater();
  }

  async corrections(ranges: ExtentTuple[]): Promise<Uint8Array> {
    return (await this.ask("readSnapshot", { snapshot: this.id, ranges })).bytes;
  }

  /**
   * The coordinator is asked after the file has been read. It knows of a redirect before the dumper writes over the
   * bytes, and of the snapshot's end before its space is used again.
   */
  protected async fill(requests: readonly ReadRequest[]): Promise<void> {
    await this.storage.read(requests);
    const redirects = new RedirectMap();
    const patches = new Overlay();
    let isAsked = false;
    for (const ranges of inGroups(requests.map(extentOf), LIMITS.snapshotReadBytes, LIMITS.rangesPerRead)) {
      const list = await this.corrections(ranges);
      isAsked = true;
      for (const entry of decodeChanges(list)) {
        const { kind, address, length } = entry;
        if (kind === Change.redirect) redirects.set(address, length, sourceOf(list, entry));
        else
          patches.write(address, kind === Change.write ? writtenBytes(list, entry) : new Uint8Array(length));
      }
    }
    for (const request of requests) paste(request, patches.bytes.within(...extentOf(request)));
    if (isAsked && redirects.size === 0) return;
    await this.storage.read(requests.flatMap((request) => fromSources(request, redirects)));
    await this.renew();
  }

  protected async release(): Promise<void> {
    this.stopRenewing();
    // Whatever becomes of the request, the lease runs out.
    await this.ask("endSnapshot", { snapshot: this.id }).catch(ignore);
  }

  private renew(): Promise<unknown> {
    return this.corrections([]);
  }

  private renewLater(): void {
    const renew = (): void => {
      this.renewLater();
      this.renew().catch(
        (error: unknown) => hasCode(error, "SNAPSHOT_ENDED", "CLOSED") && this.stopRenewing(),
      );
    };
    this.stopRenewing = this.env.clock.after(LIMITS.snapshotLeaseMs / RENEWALS_PER_LEASE, renew, true);
  }
}

/** Of a file that has a coordinator. `storage` stays the caller's. */
export async function takeSnapshot(env: Environment, storage: Storage, ask: AskSnapshot): Promise<Snapshot> {
  const id = env.random.hex(16);
  return new LiveSnapshot(env, storage, ask, id, await ask("snapshot", { snapshot: id }));
}
