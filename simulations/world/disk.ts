// One process's calls to the shared file system: when they take effect, and how they fail.
import { posix } from "node:path";
import { CacheBypass } from "../../shared/cache-bypass.ts";
import type {
  Disk,
  DiskFile,
  FileStat,
  FileSystemTraits,
  OpenFlag,
  PathView,
} from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { ignore } from "../../shared/wait.ts";
import { type CallKind, ioError, statusOf } from "./disk-calls.ts";
import { SimFile } from "./file.ts";
import { type FileSystem, Folder, type FolderEntry, missing } from "./file-system.ts";
import { Inode } from "./inode.ts";
import type { SimProcess } from "./process.ts";

/** What an owner looks at all the time. At full weight, those looks would draw the faults away from the work. */
const POLLED = /^read .*\/fence-|^open .*\.coord(\/writers-.*)?$|\/knock-/;
const POLL_WEIGHT = 0.05;

/** The `Disk` of one simulated process. */
export class SimDisk implements Disk {
  /** How many of the next calls fail with `IO_ERROR`, having done nothing. */
  failingCalls = 0;
  /** How many of the next syncs of files fail, and lose some of what they should have written. */
  failingSyncs = 0;
  /** @internal */
  readonly openFiles = new Set<SimFile>();
  private readonly process: SimProcess;
  private readonly files: FileSystem;
  private readonly bypass = new CacheBypass({
    bypassesCache: () => this.files.traits.bypassesCache,
    refreshName: (path) => this.process.host.cache.forgetName(path),
  });
  /** The calls that have begun and not taken effect. */
  private readonly underWay = new Set<() => void>();

  /** @internal */
  constructor(process: SimProcess) {
    this.process = process;
    this.files = process.world.files;
  }

  open(path: string, flag: OpenFlag): Promise<DiskFile> {
    return this.call("open", path, "plain", () => {
      const creates = flag === "create" || flag === "replace";
      if (creates) this.changed(path);
      const entry = creates
        ? (this.files.find(path) ?? this.files.add("create", path, Inode))
        : this.find(path);
      if (!entry) throw missing("open", path);
      if (entry instanceof Folder) {
        throw new H5CoordError(
          "INVALID_ARGUMENT",
          `Cannot open ${path}: it is a folder, not a file (EISDIR)`,
        );
      }
      const isCached = this.files.hasHostCaches && !this.bypass.prepare(path);
      const file = new SimFile(
        this.process,
        entry,
        path,
        flag !== "read",
        isCached ? this.process.host.cache : undefined,
      );
      if (flag === "replace") file.resize(0);
      this.openFiles.add(file);
      return file;
    });
  }

  status(path: string): Promise<FileStat | undefined> {
    return this.call("examine", path, "quiet", () => {
      const entry = this.find(path);
      return entry && statusOf(entry);
    });
  }

  async realPath(path: string): Promise<string> {
    const real = posix.resolve("/", path);
    if (this.files.find(posix.dirname(real)) instanceof Folder) return real;
    throw new H5CoordError(
      "NOT_FOUND",
      `Cannot open ${path}: the folder ${posix.dirname(path)} does not exist`,
    );
  }

  async view(path: string): Promise<PathView | undefined> {
    const [folder, file] = [posix.dirname(path), path].map((name) => this.files.find(name));
    if (!(folder instanceof Folder)) return undefined;
    const inodes = { folder: String(folder.number), file: file && String(file.number) };
    return { kernel: this.process.host.realm, device: "1", ...inodes, writable: true };
  }

  refresh(path: string): void {
    this.changed(path);
  }

  list(folder: string): Promise<string[]> {
    return this.call("list", folder, "quiet", () => this.files.list(folder));
  }

  async fileSystem(): Promise<FileSystemTraits> {
    return this.files.traits;
  }

  makeFolder(path: string): Promise<void> {
    return this.call("make the folder", path, "plain", () => {
      this.changed(path);
      if (!this.files.exists(path)) this.files.add("make the folder", path, Folder);
    });
  }

  writers(path: string): Promise<string[] | undefined> {
    return this.call("examine", path, "quiet", () => {
      const entry = this.files.find(path);
      const open = [...this.process.world.processes].flatMap(({ disk }) => [...disk.openFiles]);
      const names = open.filter((file) => file.writes(entry)).map(({ holder }) => holder);
      return this.files.traits.local ? names : undefined;
    });
  }

  rename(from: string, to: string): Promise<void> {
    return this.call(`rename ${from} to`, to, "slow", () => {
      this.changed(from, to);
      this.files.rename(from, to);
    });
  }

  remove(path: string): Promise<void> {
    return this.call("remove", path, "slow", () => {
      this.changed(path);
      const entry = this.files.find(path);
      if (entry instanceof Folder)
        throw new H5CoordError("INVALID_ARGUMENT", `Cannot remove the folder ${path}`);
      if (entry) this.files.remove(path, entry);
    });
  }

  removeFolder(path: string): Promise<void> {
    return this.call("remove the folder", path, "plain", () => {
      this.changed(path);
      const entry = this.files.find(path);
      if (entry instanceof Folder && entry.entries.size === 0) this.files.remove(path, entry);
    });
  }

  syncFolder(path: string): Promise<void> {
    return this.call("sync the folder", path, "slow", () => this.files.syncFolder(path));
  }

  /** @internal A call takes effect when it begins or when it ends, so that a fault can come on either side. */
  call<T>(action: string, path: string, kind: CallKind, effect: () => T, weight = 1): Promise<T> {
    const { process } = this;
    const { world } = process;
    if (!process.alive) return new Promise(ignore);
    const faultIsDue = world.faults.step(
      process,
      undefined,
      POLLED.test(`${action} ${path}`) ? POLL_WEIGHT : weight,
    );
    return new Promise((resolve, reject) => {
      let settle: (() => void) | undefined;
      const land = (): void => {
        this.underWay.delete(land);
        settle ??= this.perform(action, path, kind, effect, resolve, reject);
      };
      const finish = (): void => {
        land();
        settle!();
      };
      if (kind !== "slow" && !faultIsDue && world.random.chance(world.pace.instantDiskCalls)) return finish();
      if (kind !== "slow" && world.random.chance(0.5)) land();
      else this.underWay.add(land);
      process.after(world.delay(kind === "slow" ? world.pace.syncMs : world.pace.diskMs, process), finish);
    });
  }

  /** @internal */
  landAll(): void {
    for (const land of this.underWay) land();
  }

  /** @internal The process has ended: its calls happen or not, and its files close. */
  release(): void {
    for (const land of this.underWay) if (this.process.world.random.chance(0.5)) land();
    for (const file of this.openFiles) file.release();
  }

  private find(path: string): FolderEntry | undefined {
    const actual = this.files.find(path);
    if (!this.files.hasHostCaches) return actual;
    this.bypass.prepare(path);
    return this.process.host.cache.find(path, actual, this.process.world.now);
  }

  /** A host knows of its own changes. */
  private changed(...paths: string[]): void {
    for (const path of paths) this.process.host.cache.forgetName(path);
  }

  private perform<T>(
    action: string,
    path: string,
    kind: CallKind,
    effect: () => T,
    resolve: (value: T) => void,
    reject: (error: unknown) => void,
  ): () => void {
    const { process } = this;
    try {
      if (kind !== "quiet" && this.failingCalls > 0) {
        this.failingCalls--;
        process.trace("fault", `I/O error: ${action} ${path}`);
        throw ioError(action, path);
      }
      const value = effect();
      if (process.world.detailed) process.trace("disk", `${action} ${path}${describe(value)}`);
      return () => resolve(value);
    } catch (error) {
      if (process.world.detailed) process.trace("disk", (error as Error).message);
      return () => reject(error);
    }
  }
}

function describe(result: unknown): string {
  return result === undefined || result instanceof SimFile ? "" : ` → ${JSON.stringify(result)}`;
}
