// The driver for one ordinary file.
import { readFully, writeFully } from "../disk-io.ts";
import type { DiskFile, FileStat } from "../environment.ts";
import { H5CoordError } from "../errors.ts";
import { allDone, checkRange } from "./requests.ts";
import type { ReadRequest, Storage, WriteRequest } from "./storage.ts";

/** Longer reads are cut up, so that several threads copy at once. Writes to one inode would queue anyway. */
const MAX_READ_BYTES = 8 * 2 ** 20;
const MAX_CALLS_IN_FLIGHT = 16;

interface RequestPart {
  address: number;
  bytes: Uint8Array;
  /** The index of the request that it is a part of. */
  request: number;
}

/** Pieces that follow each other in the file: one vectored call. */
interface VectoredCall {
  address: number;
  length: number;
  pieces: RequestPart[];
}

function toRuns(pieces: RequestPart[], maxLength: number): VectoredCall[] {
  const runs: VectoredCall[] = [];
  let run: VectoredCall | undefined;
  for (const piece of pieces.sort((a, b) => a.address - b.address)) {
    const { length } = piece.bytes;
    if (run && run.address + run.length === piece.address && run.length + length <= maxLength) {
      run.pieces.push(piece);
      run.length += length;
    } else {
      run = { address: piece.address, length, pieces: [piece] };
      runs.push(run);
    }
  }
  return runs;
}

async function forEachRun(
  runs: VectoredCall[],
  transfer: (run: VectoredCall) => Promise<void>,
): Promise<void> {
  if (runs.length === 1) return transfer(runs[0]);
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < runs.length) await transfer(runs[next++]);
  };
  await allDone(Array.from({ length: Math.min(runs.length, MAX_CALLS_IN_FLIGHT) }, worker));
}

function buffersOf(run: VectoredCall): Uint8Array[] {
  return run.pieces.map((piece) => piece.bytes);
}

export function assertIsFile(path: string, kind: FileStat["kind"]): void {
  if (kind === "file") return;
  const what = kind === "folder" ? "a folder" : "a pipe, socket or device";
  throw new H5CoordError("INVALID_ARGUMENT", `Cannot open ${path}: it is ${what}, not a file`);
}

export class FileStorage implements Storage {
  readonly #file: DiskFile;

  /** Takes the file over: `close` closes it. */
  constructor(file: DiskFile) {
    this.#file = file;
  }

  async read(requests: readonly ReadRequest[]): Promise<number[]> {
    const pieces: RequestPart[] = [];
    const counts = requests.map(({ address, into }, request) => {
      checkRange(address, into.length);
      for (let at = 0; at < into.length; at += MAX_READ_BYTES) {
        const bytes = into.length <= MAX_READ_BYTES ? into : into.subarray(at, at + MAX_READ_BYTES);
        pieces.push({ address: address + at, bytes, request });
      }
      return into.length;
    });
    await forEachRun(toRuns(pieces, MAX_READ_BYTES), async (run) => {
      const end = run.address + (await readFully(this.#file, buffersOf(run), run.address));
      for (const { address, bytes, request } of run.pieces) {
        if (address + bytes.length <= end) continue;
        const found = Math.max(0, end - address);
        bytes.fill(0, found);
        counts[request] = Math.min(counts[request], address + found - requests[request].address);
      }
    });
    return counts;
  }

  async write(requests: readonly WriteRequest[]): Promise<void> {
    const pieces = requests.map(({ address, bytes }, request) => {
      checkRange(address, bytes.length);
      return { address, bytes, request };
    });
    await forEachRun(toRuns(pieces, Infinity), (run) => writeFully(this.#file, buffersOf(run), run.address));
  }

  async size(): Promise<number> {
    return (await this.#file.status()).size;
  }

  async truncate(size: number): Promise<void> {
    checkRange(size);
    await this.#file.truncate(size);
  }

  punch(address: number, size: number): Promise<boolean> {
    return this.#file.punch(address, size);
  }

  sync(): Promise<void> {
    return this.#file.sync();
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}
