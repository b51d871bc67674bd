// Runs long steps of a pipeline on worker threads. A codec cannot give way in the middle of a chunk, and on the main
// thread it would hold up a coordinator's other clients and the renewal of its leases.
import { once } from "node:events";
import type { Worker } from "node:worker_threads";
import { Semaphore } from "async-mutex";
import { type ErrorCode, H5CoordError, messageOf } from "../../../errors.ts";
import { programPath } from "../../../node/programs.ts";
import { POOL_THREADS, setWidth } from "../parallel.ts";
import { type Codec, type CodecSettings, type Filter, FILTER } from "./codec.ts";
import { BITSHUFFLE_ZSTD } from "./set-local.ts";

/** A thread keeps its plugins' memory, so one that has no work ends. */
const IDLE_MS = 5000;
/** A larger chunk can take a codec some tens of milliseconds. A smaller one is not worth the copies. */
const MAX_INLINE_BYTES = { quickest: 32 << 20, quick: 4 << 20, slow: 32 << 10 };
/** Zstandard's time grows steeply from here. */
const MAX_QUICK_LEVEL = 5;
/** BloscLZ and LZ4, by Blosc's own numbers. */
const QUICK_IN_BLOSC = [0, 1];

export interface CodecJob {
  readonly id: number;
  readonly settings: CodecSettings;
  readonly direction: keyof Codec;
  readonly bytes: Uint8Array;
  readonly before?: Uint8Array;
}

export type CodecOutcome = { bytes: Uint8Array } | { failure: string; code?: ErrorCode };

function speedOf({ id, parameters }: Filter, direction: keyof Codec): keyof typeof MAX_INLINE_BYTES {
  const slowToEncode = (isSlow: boolean): "slow" | "quick" =>
    isSlow && direction === "encode" ? "slow" : "quick";
  switch (id) {
    case FILTER.shuffle:
    case FILTER.fletcher32:
    case FILTER.lzf:
    case FILTER.lz4:
      return "quick";
    case FILTER.zstd:
      return slowToEncode((parameters[0] | 0) > MAX_QUICK_LEVEL);
    case FILTER.bitshuffle:
      return parameters[4] === BITSHUFFLE_ZSTD
        ? slowToEncode((parameters[5] | 0) > MAX_QUICK_LEVEL)
        : "quickest";
    case FILTER.blosc:
    case FILTER.blosc2:
      return slowToEncode(!QUICK_IN_BLOSC.includes(parameters[6] ?? 0));
    default:
      return "slow";
  }
}

let threadCount = POOL_THREADS;
let turns = new Semaphore(threadCount);

/** For a command that has the process to itself: how many chunks are filtered at once. */
export function useThreads(count: number): void {
  threadCount = count;
  turns = new Semaphore(count);
  setWidth(count);
}

/** gzip needs none while libuv's pool, which zlib has, is large enough. */
export function needsThread(filter: Filter, direction: keyof Codec, chunkBytes: number): boolean {
  if (filter.id === FILTER.gzip && threadCount <= POOL_THREADS) return false;
  return chunkBytes > MAX_INLINE_BYTES[speedOf(filter, direction)];
}

const idle: { worker: Worker; timer: NodeJS.Timeout }[] = [];

async function takeWorker(): Promise<Worker> {
  const resting = idle.pop();
  if (resting) {
    clearTimeout(resting.timer);
    resting.worker.ref();
    return resting.worker;
  }
  const { Worker } = await import("node:worker_threads");
  // The application's flags and preloads are its own.
  return new Worker(programPath("processes/codec-thread"), { execArgv: [], env: {} });
}

function rest(worker: Worker): void {
  const end = (): void => {
    idle.splice(idle.indexOf(resting), 1);
    void worker.terminate();
  };
  const resting = { worker, timer: setTimeout(end, IDLE_MS).unref() };
  worker.unref();
  idle.push(resting);
}

/** Sending a view would copy all that lies behind it. */
export function copyToSend(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  return new Uint8Array(bytes);
}

async function outcomeOf(job: CodecJob): Promise<CodecOutcome> {
  const [bytes, before] = [copyToSend(job.bytes), job.before && copyToSend(job.before)];
  const worker = await takeWorker();
  worker.postMessage({ ...job, bytes, before }, before ? [bytes.buffer, before.buffer] : [bytes.buffer]);
  const [outcome] = (await once(worker, "message")) as [CodecOutcome];
  rest(worker);
  return outcome;
}

/** Throws what the codec throws. A thread that fails says nothing about the chunk, so that is `INTERNAL`. */
export async function runOnThread(job: CodecJob): Promise<Uint8Array> {
  const outcome = await turns
    .runExclusive(() => outcomeOf(job))
    .catch((cause: unknown) => {
      throw new H5CoordError("INTERNAL", `A filter's thread has failed: ${messageOf(cause)}`, { cause });
    });
  if ("bytes" in outcome)
    return Buffer.from(outcome.bytes.buffer, outcome.bytes.byteOffset, outcome.bytes.length);
  throw outcome.code ? new H5CoordError(outcome.code, outcome.failure) : new Error(outcome.failure);
}
