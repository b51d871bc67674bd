// The one file system that all hosts share: its names, and which of them a power cut would keep.
import { posix } from "node:path";
import type { FileSystemTraits } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { Inode } from "./inode.ts";
import type { SeededRandom } from "./random.ts";

export class Folder {
  readonly number: number;
  entries = new Map<string, FolderEntry>();
  readonly durable = new Map<string, FolderEntry>();

  constructor(number: number) {
    this.number = number;
  }
}

export type FolderEntry = Inode | Folder;

type Edit = [folder: Folder, name: string, entry: FolderEntry | undefined];

/** One atomic change of names. The changes of one folder reach the disk in order; those of two need not. */
interface NameChange {
  edits: Edit[];
  folders: Folder[];
}

function setEntry(entries: Map<string, FolderEntry>, name: string, entry: FolderEntry | undefined): void {
  if (entry) entries.set(name, entry);
  else entries.delete(name);
}

export function missing(action: string, path: string): H5CoordError {
  return new H5CoordError("NOT_FOUND", `Cannot ${action} ${path}: no such file or directory (ENOENT)`);
}

/** The simulated file system. Its public methods take no time and suffer no faults: they are for checks. */
export class FileSystem {
  /** While true, whatever needs a new sector or a new name fails with `DISK_FULL`. */
  full = false;
  /** Whether `flock` holds on one host only, while record locks reach all, as on GPFS. */
  hasLocalFlock = false;
  /** Whether each host has a `HostCache`. Without, all see the same, whatever the traits say. */
  hasHostCaches = false;
  /** What it says of itself. Without `sharesLocks`, each host has locks of its own. */
  traits: FileSystemTraits = {
    name: "the simulated file system",
    local: false,
    coherent: true,
    bypassesCache: false,
    sharesLocks: true,
  };
  /** Each is called when a process has taken a data file's exclusive `flock`, before it writes. */
  readonly dumpObservers: ((path: string) => void)[] = [];
  private readonly root = new Folder(1);
  private readonly parsed = new Map<string, string[]>();
  private nextNumber = 2;
  private unsynced: NameChange[] = [];

  /** Whether a file or folder is at the path. */
  exists(path: string): boolean {
    return this.find(path) !== undefined;
  }

  /** The names in a folder. */
  list(path: string): string[] {
    return [...this.folder("list", path).entries.keys()].sort();
  }

  /** A copy of what processes would read now. */
  readFile(path: string): Buffer {
    const inode = this.find(path);
    if (!(inode instanceof Inode)) throw missing("read", path);
    const bytes = Buffer.allocUnsafeSlow(inode.size);
    inode.read(bytes, 0);
    return bytes;
  }

  /** Creates or overwrites a file, durably. */
  writeFile(path: string, bytes: Uint8Array): void {
    const inode = (this.find(path) ?? this.add("create", path, Inode)) as Inode;
    inode.truncate(0);
    inode.write([bytes], 0, bytes.length);
    inode.sync(inode.changes);
    this.syncFolder(posix.dirname(path));
  }

  /** Makes a folder and its parents, durably. */
  makeFolders(path: string): void {
    if (this.exists(path)) return;
    const parent = posix.dirname(path);
    this.makeFolders(parent);
    this.change([[this.folder("make", parent), posix.basename(path), new Folder(this.nextNumber++)]]);
    this.syncFolder(parent);
  }

  /** @internal */
  find(path: string): FolderEntry | undefined {
    let entry: FolderEntry | undefined = this.root;
    let names = this.parsed.get(path);
    if (!names)
      this.parsed.set(path, (names = path.split("/").filter((name) => name !== "" && name !== ".")));
    for (const name of names) entry = entry instanceof Folder ? entry.entries.get(name) : undefined;
    return entry;
  }

  /** @internal */
  assertRoom(action: string, path: string): void {
    if (this.full)
      throw new H5CoordError("DISK_FULL", `Cannot ${action} ${path}: no space left on device (ENOSPC)`);
  }

  /** @internal */
  add<Kind extends FolderEntry>(action: string, path: string, Kind: new (number: number) => Kind): Kind {
    const parent = this.folder(action, posix.dirname(path));
    this.assertRoom(action, path);
    const entry = new Kind(this.nextNumber++);
    this.change([[parent, posix.basename(path), entry]]);
    return entry;
  }

  /** @internal */
  remove(path: string, entry: FolderEntry): void {
    const parent = this.folder("remove", posix.dirname(path));
    this.change([[parent, posix.basename(path), undefined]], entry instanceof Folder ? [entry] : []);
  }

  /** @internal */
  rename(from: string, to: string): void {
    const entry = this.find(from);
    if (!entry) throw missing("rename", from);
    const old = this.find(to);
    if (old instanceof Folder && (entry instanceof Inode || old.entries.size > 0)) {
      throw new H5CoordError("IO_ERROR", `Cannot rename ${from} to ${to}: a folder is in the way`);
    }
    this.change([
      [this.folder("rename", posix.dirname(from)), posix.basename(from), undefined],
      [this.folder("rename to", posix.dirname(to)), posix.basename(to), entry],
    ]);
  }

  /** @internal */
  syncFolder(path: string): void {
    const reached = new Set([this.folder("sync the folder", path)]);
    const synced = new Set<NameChange>();
    for (const change of this.unsynced.toReversed()) {
      if (!change.folders.some((folder) => reached.has(folder))) continue;
      synced.add(change);
      for (const folder of change.folders) reached.add(folder);
    }
    for (const change of this.unsynced) if (synced.has(change)) this.persist(change);
    this.unsynced = this.unsynced.filter((change) => !synced.has(change));
  }

  /** @internal */
  losePower(random: SeededRandom): void {
    const odds = random.pick([0, 0.7, 0.9, 1]);
    const stopped = new Set<Folder>();
    for (const change of this.unsynced) {
      if (!change.folders.some((folder) => stopped.has(folder)) && random.chance(odds)) this.persist(change);
      else for (const folder of change.folders) stopped.add(folder);
    }
    this.unsynced = [];
    const restore = (entry: FolderEntry): void => {
      if (entry instanceof Inode) return entry.losePower(random);
      entry.entries = new Map(entry.durable);
      entry.entries.forEach(restore);
    };
    restore(this.root);
  }

  private folder(action: string, path: string): Folder {
    const folder = this.find(path);
    if (!(folder instanceof Folder)) throw missing(action, path);
    return folder;
  }

  private change(edits: Edit[], alsoIn: Folder[] = []): void {
    for (const [folder, name, entry] of edits) setEntry(folder.entries, name, entry);
    this.unsynced.push({ edits, folders: [...edits.map(([folder]) => folder), ...alsoIn] });
  }

  private persist({ edits }: NameChange): void {
    for (const [folder, name, entry] of edits) setEntry(folder.durable, name, entry);
  }
}
