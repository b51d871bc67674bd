// The stub: the file at a striped set's own path. It is a copy of the logical file up to the end of the
// superblock, and so too short to be an HDF5 file. A note follows where that does not tell enough:
// - when the config is in another folder, so that later opens need no environment variables;
// - when the logical file is not HDF5, so that there is no superblock to know the stub by.
import { newerFormat } from "../../errors.ts";
import { readRange } from "../requests.ts";
import type { Storage } from "../storage.ts";

const SIGNATURE = Buffer.from("\x89HDF\r\n\x1a\n", "latin1");
const FIRST_USER_BLOCK = 512;
const DRIVER_NAME = "Subfilin";
const DRIVER_HEADER_BYTES = 16;
/** Where the driver information has the config folder's length, and its text. */
const DRIVER_PREFIX = { length: 28, text: 36 };
const NOTE_VERSION = 1;
const NOTE_START = `h5coord striped file, version ${NOTE_VERSION}\n`;
/** Room for a superblock, the driver information and a note. */
const WINDOW_BYTES = 8192;

export interface Stub {
  /** The count of leading bytes that are a copy of the logical file's. */
  mirrored: number;
  configFolder?: string;
}

/** What a stub holds of the superblock that starts these bytes. */
function measure(bytes: Buffer): Stub | undefined {
  if (bytes.length < 16 || !bytes.subarray(0, SIGNATURE.length).equals(SIGNATURE)) return undefined;
  const version = bytes[8];
  if (version >= 2) return { mirrored: 16 + 4 * bytes[9] };
  const [offsetSize, lengthSize] = bytes.subarray(13, 15);
  const end = 48 + 4 * version + 5 * offsetSize + lengthSize;
  if (bytes.toString("latin1", end + 8, end + DRIVER_HEADER_BYTES) !== DRIVER_NAME) return { mirrored: end };
  const start = end + DRIVER_HEADER_BYTES;
  const driver = bytes.subarray(start, start + bytes.readUInt32LE(end + 4));
  const prefixBytes = driver.length > DRIVER_PREFIX.text ? driver.readUInt32LE(DRIVER_PREFIX.length) : 0;
  const prefix = driver.toString("utf8", DRIVER_PREFIX.text, DRIVER_PREFIX.text + prefixBytes - 1);
  return { mirrored: start + driver.length, configFolder: prefix || undefined };
}

/** Looks for the superblock at the addresses where HDF5 allows one, from `lowest` up. */
async function findSuperblock(storage: Storage, lowest: number, size: number): Promise<Stub | undefined> {
  for (let address = 0; address < size; address = Math.max(FIRST_USER_BLOCK, address * 2)) {
    const found = address < lowest ? undefined : measure(await readRange(storage, address, WINDOW_BYTES));
    if (found) return { ...found, mirrored: address + found.mirrored };
  }
  return undefined;
}

/** How many of a logical file's leading bytes its stub must hold. */
export async function mirroredLength(logical: Storage): Promise<number> {
  const size = await logical.size();
  const { mirrored = 0 } = (await findSuperblock(logical, 0, size)) ?? {};
  return mirrored <= size ? mirrored : 0;
}

/** What follows the mirrored bytes. */
export function encodeNote({ mirrored, configFolder }: Stub): Buffer {
  return Buffer.from(
    mirrored > 0 && configFolder === undefined ? "" : `${NOTE_START}${configFolder ?? ""}\n`,
  );
}

/** Undefined for an ordinary file, which a stub that h5fuse has filled is too. */
export async function readStub(file: Storage, size: number): Promise<Stub | undefined> {
  const stub = (await findSuperblock(file, size - WINDOW_BYTES, size)) ?? { mirrored: 0 };
  if (stub.mirrored === size) return size > 0 ? stub : undefined;
  if (size - stub.mirrored > WINDOW_BYTES) return undefined;
  const note = (await readRange(file, stub.mirrored, WINDOW_BYTES)).toString();
  const version = Number(/^h5coord striped file, version (\d+)\n/.exec(note)?.[1]);
  if (version > NOTE_VERSION) throw newerFormat("The striped file's stub", version);
  if (!note.startsWith(NOTE_START)) return undefined;
  return { mirrored: stub.mirrored, configFolder: note.slice(NOTE_START.length).split("\n")[0] || undefined };
}
