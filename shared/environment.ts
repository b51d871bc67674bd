// All that h5coord takes from the outside world. It is passed in, so that the simulator runs the code that ships.
import type { Permissions } from "./permissions.ts";
import type { SubfileHosts } from "./storage/striped/subfile-hosts.ts";

export type Cancel = () => void;

export interface Clock {
  /** Monotonic milliseconds, comparable within one process only. */
  now(): number;
  /** Milliseconds since 1970. */
  wall(): number;
  /** A `background` timer does not keep the process alive. */
  after(ms: number, callback: () => void, background?: boolean): Cancel;
  /** Runs after the input that is ready now has been handled. */
  soon(callback: () => void): void;
}

export interface Random {
  /** `bytes` random bytes, in hexadecimal. */
  hex(bytes: number): string;
  /** From 0 up to, but not including, 1. */
  fraction(): number;
}

/** An ordered stream of binary frames. Set both callbacks in the turn that hands you the channel. */
export interface Channel {
  onFrame: (frame: Uint8Array) => void;
  /** Called once, also after our own `close`. */
  onClose: (reason: string) => void;
  /** Does nothing once closed. The frame must not change afterwards. */
  send(frame: Uint8Array): void;
  /** Sends one frame of two parts, and copies neither. A client's sockets have it. */
  sendUncopied?(head: Uint8Array, bulk: Uint8Array): void;
  /** Bytes that the other side has not taken yet. */
  buffered(): number;
  /** Whether the open channel keeps the process alive. */
  keepAlive(on: boolean): void;
  /** Ends the channel without waiting for the other side. What was sent may still arrive. */
  close(): void;
}

export interface Network {
  /** Fails with `UNREACHABLE`. `ca` is a PEM certificate to trust, and one that is `pinned` need not name the host. */
  connect(url: string, options: { ca?: string; pinned?: boolean; timeoutMs: number }): Promise<Channel>;
  /** Equal for processes that have the same loopback interface. Absent on a network that has no guests. */
  id?(): string;
}

export interface FileStat {
  kind: "file" | "folder" | "other";
  size: number;
  /** In decimal, since it has 64 bits. */
  inode: string;
  /** When the inode was made, in the same unit. Where the system cannot say, it is 0 or the change time. */
  bornAt: number;
  /** The inode's change time, in milliseconds since 1970. */
  changedAt: number;
  /** When its bytes last changed, likewise. A copy may keep that of its original. */
  modifiedAt: number;
}

/** Failures are `H5CoordError`s that name the path. Reads and writes may be short. */
export interface DiskFile {
  /** Fills the buffers in order from `position`. Gives the count of bytes, 0 at the end of the file. */
  read(buffers: readonly Uint8Array[], position: number, background?: boolean): Promise<number>;
  /** In the `background`, even a small transfer leaves the event loop free. */
  write(buffers: readonly Uint8Array[], position: number, background?: boolean): Promise<number>;
  status(): Promise<FileStat>;
  /** Where the open file is now, and who may use it. Undefined where the system cannot say. */
  describe?(): Promise<{ realPath: string; permissions: Permissions } | undefined>;
  truncate(size: number): Promise<void>;
  /** Makes the range zeros that take no room, and keeps the length. Gives false where the file system cannot. */
  punch(position: number, length: number): Promise<boolean>;
  sync(): Promise<void>;
  /**
   * `flock(2)` and a record lock, without waiting. As on Linux, a failed change of mode drops the lock that was held.
   * On a file system that has no locks, a file that is open for reading gets its shared one all the same.
   */
  tryLock(mode: "shared" | "exclusive"): boolean;
  unlock(): void;
  /** Names the other processes that hold a lock on the file, as far as the system tells. */
  lockHolders(): Promise<string[]>;
  close(): Promise<void>;
}

/** What a file system is known to give, as it is mounted on this host. */
export interface FileSystemTraits {
  name: string;
  /** Whether this host's kernel has it to itself. */
  local: boolean;
  /** Whether hosts see each other's writes, and never undo them by writing nearby. */
  coherent: boolean;
  /**
   * Whether that holds only past the hosts' caches, which a `Disk` then goes past by itself: with `O_DIRECT`, and by
   * asking the server for names and sizes. Whoever else writes such a file must do so too, on every host.
   */
  bypassesCache: boolean;
  /** Whether a lock that is taken here holds on every host. */
  sharesLocks: boolean;
}

/** `create` opens or makes the file; `replace` also empties it. */
export type OpenFlag = "read" | "write" | "create" | "replace";

/** What one process finds at a path. Its numbers are in decimal. */
export interface PathView {
  /** Equal for the processes of one boot of one host, which agree on device numbers. */
  kernel: string;
  device: string;
  /** The inodes of the path's folder, and of its file if there is one. */
  folder: string;
  file?: string;
  /** Whether the process may make files in the folder. */
  writable: boolean;
}

/** What decides the owner, group and mode of a process's new files. */
export interface Account {
  uid: number;
  gid: number;
  groups: number[];
  umask: number;
}

/** Hard resource limits by name. One that is absent is unlimited. */
export type Limits = Record<string, number>;

export interface Disk {
  /** A file that it makes gets the `permissions`, as far as the system allows. */
  open(path: string, flag: OpenFlag, permissions?: Permissions): Promise<DiskFile>;
  /** Follows symbolic links. Undefined when nothing is there. */
  status(path: string): Promise<FileStat | undefined>;
  /** The absolute path after symbolic links, dangling ones too. The last part need not exist. */
  realPath(path: string): Promise<string>;
  /** Afterwards the path leads to what other hosts have put there, even where this host's cache is not bypassed. */
  refresh?(path: string): void;
  /** Undefined where the path has no folder. */
  view(path: string): Promise<PathView | undefined>;
  list(folder: string): Promise<string[]>;
  fileSystem(folder: string): Promise<FileSystemTraits>;
  /** Names the processes that have the file open for writing, this one too. Undefined where nothing can say. */
  writers(realPath: string): Promise<string[] | undefined>;
  /** Makes one folder, unless it is there. */
  makeFolder(path: string, permissions?: Permissions): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Removes a file, unless it is gone. */
  remove(path: string): Promise<void>;
  /** Removes a folder, unless it is gone, not empty or not ours to remove. */
  removeFolder(path: string): Promise<void>;
  /** Makes the folder's entries survive a power cut. */
  syncFolder(path: string): Promise<void>;
  /** Absent on a disk that has none. */
  readonly permissions?: DiskPermissions;
}

export interface DiskPermissions {
  /** Undefined when nothing is there, or a file with another `inode`. */
  of(path: string, inode?: string): Promise<Permissions | undefined>;
  /** Those of a file that `creator`, by default this process, would make there. */
  ofNew(path: string, creator?: Account): Promise<Permissions>;
  /** As far as the system allows. What some of its `readers` cannot read now gets no new reader. */
  set(path: string, permissions: Permissions, readers?: Permissions): Promise<void>;
  /** Whether the folder beside that file belongs to somebody who can neither write nor replace the file. */
  isStrangers(folder: string, file: string): Promise<boolean>;
}

export interface ProcessId {
  /** The host's name, for people. */
  host: string;
  /** Equal for processes that see each other's pids. Its first word names the boot, and the rest the namespaces. */
  realm: string;
  pid: number;
  /** Tells the process from a later one with its pid. */
  started: string;
}

/** What tells an operator whose process it is. The process says so itself, and nothing relies on it. */
export interface Description {
  user: string;
  /** The program and its script, without the arguments, which may hold secrets. */
  command: string;
  /** As `squeue` shows it. */
  job?: string;
}

export interface Processes {
  readonly self: ProcessId;
  /** When this host started, in milliseconds since 1970. */
  readonly bootedAt: number;
  /** True only with proof that the process can never write again. */
  isDead(process: ProcessId): boolean;
  /** Those of this process now. Absent on a system that has none. */
  account?(): Account;
  limits?(): Limits;
  /** For the status. */
  describe?(): Description;
}

export interface Environment {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly disk: Disk;
  readonly processes: Processes;
  /** Present where the process has been given concentrators for the subfiles of striped files. */
  readonly subfileHosts?: SubfileHosts;
  /** In a coordinator that takes guests: the disk through which the subfiles of that stub are opened. */
  readonly subfileDisk?: (stub: { path: string; inode: string }) => Disk;
  /** The value of an environment variable. */
  variable(name: string): string | undefined;
  /** Tells the user of something that is no failure. */
  warn(message: string): void;
}

export function sleep(clock: Clock, ms: number, background = false): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve, background));
}
