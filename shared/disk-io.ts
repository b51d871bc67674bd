// Whole reads and writes, on files whose own may be short.
import type { Disk, DiskFile, OpenFlag } from "./environment.ts";
import { H5CoordError } from "./errors.ts";
import { StaleFile } from "./stale-file.ts";
import type { Permissions } from "./permissions.ts";

/** The most buffers that one system call takes. */
const IOV_MAX = 1024;

export function totalLength(parts: readonly Uint8Array[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}

async function transfer(
  buffers: readonly Uint8Array[],
  step: (rest: readonly Uint8Array[], done: number) => Promise<number>,
): Promise<number> {
  const rest = buffers.filter((buffer) => buffer.length > 0);
  let done = 0;
  for (let first = 0; first < rest.length;) {
    let count = await step(rest.slice(first, first + IOV_MAX), done);
    if (count === 0) break;
    done += count;
    while (first < rest.length && count >= rest[first].length) count -= rest[first++].length;
    if (count > 0) rest[first] = rest[first].subarray(count);
  }
  return done;
}

/** Gives the count of bytes, which is short only at the end of the file. */
export function readFully(file: DiskFile, buffers: readonly Uint8Array[], position: number): Promise<number> {
  return transfer(buffers, (rest, done) => file.read(rest, position + done));
}

export async function writeFully(
  file: DiskFile,
  buffers: readonly Uint8Array[],
  position: number,
): Promise<void> {
  const written = await transfer(buffers, (rest, done) => file.write(rest, position + done));
  if (written < totalLength(buffers))
    throw new H5CoordError("IO_ERROR", `The disk took no more bytes at ${position + written}`);
}

export async function withFile<T>(
  disk: Disk,
  path: string,
  flag: OpenFlag,
  use: (file: DiskFile) => Promise<T>,
  permissions?: Permissions,
): Promise<T> {
  const file = await disk.open(path, flag, permissions);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

export async function readWhole(file: DiskFile): Promise<Buffer> {
  const bytes = Buffer.alloc((await file.status()).size);
  return bytes.subarray(0, await readFully(file, [bytes], 0));
}

/** Each try that fails has met another replacement of the file. */
const STALE_TRIES = 8;

/** For a path at which others can put anything. Fails with `INVALID_ARGUMENT` for what is no such file. */
export async function readSmallFile(disk: Disk, path: string, maxBytes: number): Promise<Buffer> {
  for (let tries = STALE_TRIES; ; tries--) {
    try {
      return await readOnce(disk, path, maxBytes);
    } catch (error) {
      if (!(error instanceof StaleFile) || tries === 1) throw error;
    }
  }
}

function readOnce(disk: Disk, path: string, maxBytes: number): Promise<Buffer> {
  return withFile(disk, path, "read", async (file) => {
    const { kind, size } = await file.status();
    if (kind !== "file" || size > maxBytes)
      throw new H5CoordError("INVALID_ARGUMENT", `${path} is not a file of at most ${maxBytes} bytes`);
    const bytes = Buffer.alloc(size);
    return bytes.subarray(0, await readFully(file, [bytes], 0));
  });
}

/** For a name that another host may just have made or removed. */
export async function isThereNow(disk: Disk, path: string): Promise<boolean> {
  disk.refresh?.(path);
  return (await disk.status(path)) !== undefined;
}
