// flock(2), the lock that libhdf5 takes. Node has no call for it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { getSystemErrorName } from "node:util";

const LOCK_NB = 4;
const OPERATIONS = { shared: 1 | LOCK_NB, exclusive: 2 | LOCK_NB, unlock: 8 };

/** Gives 0, or the errno. Bound at first use, since koffi takes longer to load than the library. */
let systemCall: ((fd: number, operation: number) => number) | undefined;

function bind(): (fd: number, operation: number) => number {
  const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
  const call = koffi.load(null).func("int flock(int fd, int operation)");
  return (fd, operation) => (call(fd, operation) === 0 ? 0 : koffi.errno());
}

/** Never waits: false when another holder is in the way. Other failures are thrown as `node:fs` would. */
export function flock(fd: number, operation: keyof typeof OPERATIONS): boolean {
  systemCall ??= bind();
  const errno = systemCall(fd, OPERATIONS[operation]);
  if (errno === 0) return true;
  const code = getSystemErrorName(-errno);
  if (code === "EAGAIN") return false;
  throw Object.assign(new Error(`${code}: the file system refuses flock(2), which h5coord needs`), { code });
}

/** Empty where there is no /proc, or the process has ended. */
export function readProc(name: string): string {
  try {
    return readFileSync(`/proc/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** The other processes of this host that hold a flock on the inode, as "pid 12 (python3)". */
export function flockHolders(device: bigint, inode: bigint): string[] {
  const major = ((device >> 8n) & 0xfffn).toString(16).padStart(2, "0");
  const minor = ((device & 0xffn) | ((device >> 12n) & 0xfff00n)).toString(16).padStart(2, "0");
  const locks = [...readProc("locks").matchAll(/^\d+: FLOCK +\w+ +\w+ +(\d+) (\w+:\w+):(\d+) /gm)].filter(
    (lock) => lock[3] === String(inode),
  );
  // Btrfs and overlayfs show another device here than in stat(2).
  const onDevice = locks.filter((lock) => lock[2] === `${major}:${minor}`);
  const pids = new Set((onDevice.length > 0 ? onDevice : locks).map((lock) => Number(lock[1])));
  pids.delete(process.pid);
  return [...pids].map(describeProcess);
}

export function describeProcess(pid: number): string {
  const name = readProc(`${pid}/comm`).trim();
  return name ? `pid ${pid} (${name})` : `pid ${pid}`;
}
