// The arrays in the input of `append`: a file or a stream, in the .npy format or as text.
import { createReadStream } from "node:fs";
import { diskError, nodeDisk } from "../../shared/node/disk.ts";
import { FileStorage } from "../../shared/storage/file-storage.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { readRange } from "../../shared/storage/requests.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { dataLength, isNumPyStart, type NpyHeader, type Take } from "./npy/header.ts";
import { arraysOfFile, arraysOfStream, type NpyArray } from "./npy/input.ts";
import { parseTable } from "./table.ts";

/** A longer array from a stream waits in a file. */
const MAX_BYTES_IN_MEMORY = 32 * 2 ** 20;
const PIECE_BYTES = 2 ** 20;

export const STANDARD_INPUT = "standard input";

export interface InputArray extends NpyArray {
  /** Text has lines and columns, whatever the dataset's axes are. */
  isText?: boolean;
}

/** Room for one array at a time. */
class Spool {
  readonly #path: string;
  #storage: Storage | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  async reserve(length: number): Promise<Storage> {
    await this.close();
    if (length <= MAX_BYTES_IN_MEMORY) return (this.#storage = new MemoryStorage());
    this.#storage = new FileStorage(await nodeDisk.open(this.#path, "replace"));
    // With no name, it goes with the process however that ends.
    await nodeDisk.remove(this.#path);
    return this.#storage;
  }

  async close(): Promise<void> {
    await this.#storage?.close();
  }
}

async function* chunksOf(path: string | undefined): AsyncGenerator<Buffer> {
  try {
    yield* path === undefined ? process.stdin : createReadStream(path);
  } catch (error) {
    throw diskError(error, "read", path ?? STANDARD_INPUT);
  }
}

function taker(first: Buffer, chunks: AsyncIterator<Buffer>): Take {
  let rest = first;
  return async (length) => {
    const parts: Buffer[] = [];
    for (let wanted = length; wanted > 0;) {
      if (rest.length === 0) {
        const next = await chunks.next();
        if (next.done) break;
        rest = next.value;
      }
      const part = rest.subarray(0, wanted);
      parts.push(part);
      rest = rest.subarray(part.length);
      wanted -= part.length;
    }
    return Buffer.concat(parts);
  };
}

async function spoolAll(take: Take, spool: Spool): Promise<Storage> {
  let bytes = await take(MAX_BYTES_IN_MEMORY + 1);
  const storage = await spool.reserve(bytes.length);
  for (let address = 0; bytes.length > 0; address += bytes.length, bytes = await take(PIECE_BYTES)) {
    await storage.write([{ address, bytes }]);
  }
  return storage;
}

/** Gives each array once it has arrived whole. It can be read until the next is asked for. */
export async function* arraysOf(path: string | undefined, spoolPath: string): AsyncGenerator<InputArray> {
  const source = path ?? STANDARD_INPUT;
  const [textSpool, valueSpool] = [new Spool(spoolPath), new Spool(spoolPath)];
  const storageFor = (header: NpyHeader): Promise<Storage> => valueSpool.reserve(dataLength(header));
  const chunks = chunksOf(path);
  let input: Storage | undefined;
  try {
    if (path !== undefined && (await nodeDisk.status(path))?.kind !== "other") {
      input = new FileStorage(await nodeDisk.open(path, "read"));
      if (isNumPyStart(await readRange(input, 0, 4))) return yield* await arraysOfFile(input, source);
    } else {
      const first = await chunks.next();
      if (first.done) return;
      const take = taker(first.value, chunks);
      if (isNumPyStart(first.value)) return yield* arraysOfStream(take, source, storageFor);
      input = await spoolAll(take, textSpool);
    }
    const table = await parseTable(input, source, storageFor);
    if (table) yield { ...table, start: 0, isText: true };
  } finally {
    await Promise.all([input?.close(), textSpool.close(), valueSpool.close(), chunks.return(undefined)]);
  }
}
