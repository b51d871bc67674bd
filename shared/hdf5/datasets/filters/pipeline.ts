// Runs chunks through a dataset's filters.
import { H5CoordError, hasCode, messageOf } from "../../../errors.ts";
import { type Codec, type Filter, FILTER } from "./codec.ts";
import { needsThread, runOnThread } from "./codec-threads.ts";
import { REGISTRY } from "./registry.ts";
import { SCALING } from "./scale-offset-parameters.ts";
import { isSkipped } from "./set-local.ts";
import { hasZfpHeader, isLossyZfp } from "./zfp-header.ts";

/** Those that round values. */
const LOSSY: readonly number[] = [FILTER.scaleoffset, FILTER.zfp];

/** For each decoded chunk that is still in use, what its lossy filter had stored. */
const storedBefore = new WeakMap<Uint8Array, Uint8Array>();

function roundsValues({ id, parameters }: Filter): boolean {
  if (id === FILTER.zfp) return hasZfpHeader(parameters) && isLossyZfp(parameters);
  return id === FILTER.scaleoffset && (parameters[0] !== SCALING.integer || parameters[1] !== 0);
}

export function maskOfSkipped(filters: readonly Filter[], chunkBytes: number): number {
  let mask = 0;
  let size: number | undefined = chunkBytes;
  for (const [index, filter] of filters.entries()) {
    if (isSkipped(filter, size)) mask += 2 ** index;
    else if (filter.id === FILTER.fletcher32) size &&= size + 4;
    else if (filter.id !== FILTER.shuffle) size = undefined;
  }
  return mask;
}

/** A filter mask that skips every filter. */
export const UNFILTERED = 0xffffffff;

export class Pipeline {
  readonly filters: readonly Filter[];
  readonly chunkBytes: number;
  /** Which filters `encode` skips. */
  readonly filterMask: number;
  readonly threads: boolean;
  readonly #codecs: Codec[] = [];

  /** `encode` leaves out the first `skipped` filters. */
  constructor(filters: readonly Filter[], chunkBytes: number, threads: boolean, skipped = 0) {
    this.filters = filters;
    this.chunkBytes = chunkBytes;
    this.threads = threads;
    this.filterMask = 2 ** skipped - 1 + 2 ** skipped * maskOfSkipped(filters.slice(skipped), chunkBytes);
  }

  /** One that reads the same chunks, and stores new ones past any filter that would round their values. */
  static lossless(filters: readonly Filter[], chunkBytes: number, threads: boolean): Pipeline {
    return new Pipeline(filters, chunkBytes, threads, filters.findLastIndex(roundsValues) + 1);
  }

  /** No filter grows a chunk this much, so a larger size is damage, and is not worth the memory. */
  get maxStoredBytes(): number {
    return Math.min(4 * this.chunkBytes + 2 ** 20, 2 ** 32 - 1);
  }

  /**
   * The result is `bytes` itself where there are no filters. `decoded` is what `decode` gave for this chunk, if the
   * new values were not written into that: a lossy filter then does not round the unchanged ones again.
   */
  encode(bytes: Uint8Array, decoded = bytes): Promise<Uint8Array> {
    return this.#encode(bytes, this.filterMask, storedBefore.get(decoded));
  }

  /**
   * ZFP rounds a value together with its neighbours, and again whenever one of those is written. libhdf5 avoids that by
   * keeping a chunk in its cache while it fills. Here such a chunk skips the filter meanwhile: see `encodeExactly`.
   */
  canStayExact(storedMask: number | undefined): boolean {
    const [first, ...others] = this.filters;
    const isAlone = first?.id === FILTER.zfp && others.every(({ id }) => id === FILTER.fletcher32);
    return (
      isAlone && (this.filterMask & 1) === 0 && isLossyZfp(first.parameters) && ((storedMask ?? 1) & 1) === 1
    );
  }

  async encodeExactly(chunk: Uint8Array): Promise<{ bytes: Uint8Array; filterMask: number }> {
    const [exact, rounded] = [await this.#encode(chunk, 1), await this.encode(chunk)];
    // libhdf5 keeps a chunk's mask when it rewrites the chunk at the same size, as it would at such a rate.
    return exact.length === rounded.length
      ? { bytes: rounded, filterMask: 0 }
      : { bytes: exact, filterMask: 1 };
  }

  async #encode(bytes: Uint8Array, filterMask: number, before?: Uint8Array): Promise<Uint8Array> {
    for (let index = 0; index < this.filters.length; index++) {
      if (!((filterMask >>> index) & 1))
        bytes = await this.#run(index, "encode", bytes, index === 0 ? before : undefined);
    }
    return bytes;
  }

  /** The result is `into` where the last step could write it there. */
  async decode(bytes: Uint8Array, filterMask: number, into?: Uint8Array): Promise<Uint8Array> {
    let rounded: Uint8Array | undefined;
    for (let index = this.filters.length - 1; index >= 0; index--) {
      if ((filterMask >>> index) & 1) continue;
      if (index === 0 && !into && LOSSY.includes(this.filters[0].id)) rounded = bytes;
      bytes = await this.#run(index, "decode", bytes, index === 0 ? into : undefined);
    }
    if (bytes.length < this.chunkBytes)
      throw new H5CoordError(
        "CORRUPT",
        `A chunk holds ${bytes.length} bytes where ${this.chunkBytes} are due`,
      );
    // libhdf5 ignores bytes past the chunk's end, and some of its own filters leave them.
    const chunk = bytes.length > this.chunkBytes ? bytes.subarray(0, this.chunkBytes) : bytes;
    if (rounded) storedBefore.set(chunk, rounded);
    return chunk;
  }

  async #run(
    index: number,
    direction: keyof Codec,
    bytes: Uint8Array,
    second?: Uint8Array,
  ): Promise<Uint8Array> {
    const { id, name, parameters } = this.filters[index];
    const load = REGISTRY.get(id);
    if (!load) {
      throw new H5CoordError(
        "UNSUPPORTED",
        `The values need the filter ${name ? `${name} (${id})` : id}, which h5coord does not have. ` +
          "readChunk, writeChunk and copy work on the stored bytes.",
      );
    }
    const { chunkBytes, threads } = this;
    const isOnThread = threads && needsThread(this.filters[index], direction, chunkBytes);
    const module = isOnThread || this.#codecs[index] ? undefined : await load();
    // Filters earlier in the pipeline may have made the chunk somewhat larger.
    const limit = chunkBytes + Math.ceil(chunkBytes / 8) + 1024;
    const settings = { parameters, chunkBytes, limit, threads: threads && !isOnThread };
    try {
      if (isOnThread) {
        const before = direction === "encode" ? second : undefined;
        return await runOnThread({ id, settings, direction, bytes, before });
      }
      if (module) this.#codecs[index] ??= module.createCodec(settings);
      return await this.#codecs[index][direction](bytes, second);
    } catch (error) {
      if (hasCode(error, "UNSUPPORTED", "INTERNAL")) throw error;
      throw new H5CoordError(
        "CORRUPT",
        `The ${name} filter cannot ${direction} a chunk: ${messageOf(error)}`,
        {
          cause: error,
        },
      );
    }
  }
}
