// The subfiles that `serve --subfiles` keeps on its own disk. No other process writes them, so this one can keep late
// writes out, and clients simply send again what was not answered:
//
// 1. An open is answered after the writes that have begun, and a session's new connection ends its old one.
// 2. A dumper's open ends the handle of the dumper before it.
// 3. A handle ends when it has not been used for a while. So a write that its sender has given up, or whose sender is
//    dead, is refused by the time that its space is used again.
import { dirname } from "node:path";
import type { DiskFile, Environment } from "../../shared/environment.ts";
import { IO_LIMITS } from "../../shared/limits.ts";
import { forFolder, mapRights } from "../../shared/permissions.ts";
import type { IoCalls } from "../../shared/protocol/io.ts";
import { FileStorage } from "../../shared/storage/file-storage.ts";
import type { Storage, WriteRequest } from "../../shared/storage/storage.ts";
import { type Handle, handleEnded, openForReading } from "./handle.ts";
import { type SharedFile, SharedFiles } from "./shared-files.ts";

type SharedSubfile = SharedFile<{ storage: FileStorage }>;
type OpenRequest = IoCalls["io.openSubfile"]["request"];

export class SubfileHandle implements Handle {
  private readonly env: Environment;
  private readonly shared: SharedSubfile;
  private readonly request: OpenRequest;
  private usedAt: number;
  private closed = false;

  constructor(env: Environment, shared: SharedSubfile, request: OpenRequest) {
    this.env = env;
    this.shared = shared;
    this.request = request;
    this.usedAt = env.clock.now();
  }

  async use<T>(work: (storage: Storage) => Promise<T>): Promise<T> {
    this.renew();
    return this.shared.use(({ storage }) => work(storage));
  }

  write(requests: readonly WriteRequest[]): Promise<void> {
    return this.change(async (storage) => storage.write(requests));
  }

  /** Always synced, since this host may lose its power while the file's others go on. */
  async change<T>(work: (storage: FileStorage) => Promise<T>): Promise<T> {
    this.renew();
    if (this.request.flag === "read") throw openForReading(this.request.subfile);
    return this.shared.change(true, ({ storage }) => work(storage));
  }

  close(): void {
    if (!this.closed) this.shared.release();
    this.closed = true;
  }

  /** By the clock and not by ticks, since a pause of this process makes a write just as late. */
  private renew(): void {
    const now = this.env.clock.now();
    if (this.closed || now - this.usedAt > IO_LIMITS.subfileLeaseMs) throw handleEnded();
    this.usedAt = now;
  }
}

export class Subfiles {
  private readonly env: Environment;
  private readonly folder: string;
  private readonly through: (file: DiskFile) => DiskFile;
  private readonly shared = new SharedFiles<{ storage: FileStorage }>();
  private readonly dumpers = new WeakMap<SharedSubfile, SubfileHandle>();

  constructor(env: Environment, folder: string, through: (file: DiskFile) => DiskFile) {
    this.env = env;
    this.folder = folder;
    this.through = through;
  }

  async open(request: OpenRequest): Promise<SubfileHandle> {
    const path = `${this.folder}/${request.subfile}`;
    if (request.flag === "replace") await this.create(path);
    const storage = new FileStorage(this.through(await this.env.disk.open(path, "write")));
    const shared = this.shared.share(path, path, { storage });
    const handle = new SubfileHandle(this.env, shared, request);
    if (request.dumper) {
      this.dumpers.get(shared)?.close();
      this.dumpers.set(shared, handle);
    }
    await shared.settled();
    return handle;
  }

  async remove(subfile: string): Promise<void> {
    const path = `${this.folder}/${subfile}`;
    await this.env.disk.remove(path);
    await this.env.disk.removeFolder(dirname(path));
  }

  /** A set's folder has a new name, so there is nothing to empty, and a request that comes late does no harm. */
  private async create(path: string): Promise<void> {
    const { disk } = this.env;
    const folder = dirname(path);
    const fresh = await disk.permissions?.ofNew(folder);
    await disk.makeFolder(folder, fresh && forFolder(mapRights(fresh, () => 0)));
    const file = await disk.open(path, "create");
    await file.sync().finally(() => file.close());
    await disk.syncFolder(folder);
    await disk.syncFolder(this.folder);
  }
}
