// Runs chunks through a dataset's filters, whose code is loaded when it is first needed.
import { H5CoordError, hasCode, messageOf } from "../../../errors.ts";
import { type Codec, type CodecSettings, type Filter, FILTER } from "./codec.ts";
import * as fletcher32 from "./fletcher32.ts";
import * as gzip from "./gzip.ts";
import * as shuffle from "./shuffle.ts";

type CodecModule = { createCodec: (settings: CodecSettings) => Codec };

const REGISTRY = new Map<number, () => Promise<CodecModule> | CodecModule>([
  [FILTER.gzip, () => gzip],
  [FILTER.shuffle, () => shuffle],
  [FILTER.fletcher32, () => fletcher32],
  [FILTER.nbit, () => import("./nbit.ts")],
  [FILTER.scaleoffset, () => import("./scale-offset.ts")],
  [FILTER.lzf, () => import("./lzf.ts")],
  [FILTER.blosc, () => import("./blosc.ts")],
  [FILTER.lz4, () => import("./lz4.ts")],
  [FILTER.zstd, () => import("./zstd.ts")],
]);

/** A filter mask that skips every filter. */
export const UNFILTERED = 0xffffffff;

export class Pipeline {
  readonly filters: readonly Filter[];
  readonly chunkBytes: number;
  /** Which filters `encode` skips. libhdf5 gives shuffle no parameters for variable-length types, and skips it. */
  readonly filterMask: number;
  readonly #threads: boolean;
  readonly #codecs: Codec[] = [];

  constructor(filters: readonly Filter[], chunkBytes: number, threads: boolean) {
    this.filters = filters;
    this.chunkBytes = chunkBytes;
    this.#threads = threads;
    this.filterMask = filters.reduce(
      (mask, { id, parameters }, index) =>
        mask + (id === FILTER.shuffle && parameters.length === 0 ? 2 ** index : 0),
      0,
    );
  }

  /** No filter grows a chunk this much, so a larger size is damage, and is not worth the memory. */
  get maxStoredBytes(): number {
    return Math.min(4 * this.chunkBytes + 2 ** 20, 2 ** 32 - 1);
  }

  /** The result is `bytes` itself where there are no filters. */
  async encode(bytes: Uint8Array): Promise<Uint8Array> {
    for (let index = 0; index < this.filters.length; index++) {
      if (!((this.filterMask >>> index) & 1)) bytes = await this.#run(index, "encode", bytes);
    }
    return bytes;
  }

  /** The result is `into` where the last step could write it there. */
  async decode(bytes: Uint8Array, filterMask: number, into?: Uint8Array): Promise<Uint8Array> {
    for (let index = this.filters.length - 1; index >= 0; index--) {
      if (!((filterMask >>> index) & 1))
        bytes = await this.#run(index, "decode", bytes, index === 0 ? into : undefined);
    }
    if (bytes.length === this.chunkBytes) return bytes;
    // libhdf5 ignores bytes past the chunk's end, and some of its own filters leave them.
    if (bytes.length > this.chunkBytes) return bytes.subarray(0, this.chunkBytes);
    throw new H5CoordError("CORRUPT", `A chunk holds ${bytes.length} bytes where ${this.chunkBytes} are due`);
  }

  async #run(
    index: number,
    direction: keyof Codec,
    bytes: Uint8Array,
    into?: Uint8Array,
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
    const module = this.#codecs[index] ? undefined : await load();
    const { chunkBytes } = this;
    // Filters earlier in the pipeline may have made the chunk somewhat larger.
    const limit = chunkBytes + Math.ceil(chunkBytes / 8) + 1024;
    try {
      if (module)
        this.#codecs[index] ??= module.createCodec({ parameters, chunkBytes, limit, threads: this.#threads });
      return await this.#codecs[index][direction](bytes, into);
    } catch (error) {
      if (hasCode(error, "UNSUPPORTED")) throw error;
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
