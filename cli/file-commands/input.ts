// The input of `append`: a file or a stream, in the .npy format or as text.
import { createReadStream, fstatSync } from "node:fs";
import { diskError, nodeDisk } from "../../shared/node/disk.ts";
import { FileStorage } from "../../shared/storage/file-storage.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { readRange } from "../../shared/storage/requests.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { dataLength, isNumPyStart, type NpyHeader, type Take } from "./npy/header.ts";
import { arraysOfFile, arraysOfStream, type NpyArray } from "./npy/input.ts";
import { type Line, linesOf, type TextInput, textOfStream } from "./table/lines.ts";

/** A longer array from a stream waits in a file. */
const MAX_BYTES_IN_MEMORY = 32 * 2 ** 20;
const PIECE_BYTES = 2 ** 16;

export const STANDARD_INPUT = "standard input";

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

async function* chunksOfStorage(storage: Storage, size: number): AsyncGenerator<Buffer> {
  for (let address = 0; address < size; address += PIECE_BYTES)
    yield await readRange(storage, address, Math.min(PIECE_BYTES, size - address));
}

/** What is added to the file later is left out, so that every pass reads the same lines. */
async function textOfStorage(storage: Storage, source: string, encoding?: string): Promise<TextInput> {
  const size = await storage.size();
  const read = (): AsyncIterable<Line[]> => linesOf(chunksOfStorage(storage, size), source, encoding);
  return { source, isStream: false, size, peek: read, drain: read };
}

async function* startingWith(first: Buffer, rest: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  yield first;
  yield* rest;
}

/** Gives the one text, or each array once it has arrived whole. It can be read until the next is asked for. */
export async function* partsOf(
  path: string | undefined,
  spoolPath: string,
  encoding?: string,
): AsyncGenerator<NpyArray | TextInput> {
  const source = path ?? STANDARD_INPUT;
  const spool = new Spool(spoolPath);
  const chunks = chunksOf(path);
  let file: Storage | undefined;
  try {
    if (path !== undefined && (await nodeDisk.status(path))?.kind !== "other") {
      file = new FileStorage(await nodeDisk.open(path, "read"));
      if (isNumPyStart(await readRange(file, 0, 4))) yield* await arraysOfFile(file, source);
      else yield await textOfStorage(file, source, encoding);
      return;
    }
    const first = await chunks.next();
    if (first.done) return;
    if (isNumPyStart(first.value)) {
      const storageFor = (header: NpyHeader): Promise<Storage> => spool.reserve(dataLength(header));
      return yield* arraysOfStream(taker(first.value, chunks), source, storageFor);
    }
    const all = startingWith(first.value, chunks);
    const redirected = path === undefined ? fstatSync(0) : undefined;
    if (!redirected?.isFile()) return yield textOfStream(linesOf(all, source, encoding), source);
    // The shell may have read some of this file, so what is left is copied, to be read more than once.
    const copy = await spool.reserve(redirected.size);
    let address = 0;
    for await (const bytes of all) {
      await copy.write([{ address, bytes }]);
      address += bytes.length;
    }
    yield await textOfStorage(copy, source, encoding);
  } finally {
    await Promise.all([file?.close(), spool.close(), chunks.return(undefined)]);
  }
}
