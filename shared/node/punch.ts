// fallocate(2), to punch holes. Node has no call for it.
import { createRequire } from "node:module";
import { promisify } from "node:util";

const KEEP_SIZE = 1;
const PUNCH_HOLE = 2;

type Fallocate = (fd: number, mode: number, position: number, length: number) => Promise<number>;

let systemCall: Fallocate | undefined;

function bind(): Fallocate {
  const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
  const call = koffi.load(null).func("int fallocate(int fd, int mode, int64_t position, int64_t length)");
  return promisify(call.async) as Fallocate;
}

/** Gives whether it could. It runs on another thread, since freeing many blocks takes long. */
export async function punchHole(fd: number, position: number, length: number): Promise<boolean> {
  if (process.platform !== "linux") return false;
  return (await (systemCall ??= bind())(fd, KEEP_SIZE | PUNCH_HOLE, position, length)) === 0;
}
