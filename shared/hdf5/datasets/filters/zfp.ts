// ZFP codes a chunk in independent blocks of 4 values along each axis. The stream has no header: the parameters hold that.
import { asBuffer } from "../../types/numbers.ts";
import { product } from "../selection.ts";
import { type Codec, type CodecSettings, expect } from "./codec.ts";
import type { PluginInstance } from "./plugin.ts";
import { isLossyZfp } from "./zfp-header.ts";
import { zfpPlugin } from "./zfp-plugin.ts";

const FULL_HEADER = 7;
const BLOCK_SIDE = 4;
/** By ZFP's numbers for them, from 1. */
const TYPES = ["int32", "int64", "float", "double"];

/** The library, set up for one chunk. */
class Field {
  readonly byteLength: number;
  /** The most that its stream can take. */
  readonly room: number;
  readonly valuesAt: number;
  readonly #library: PluginInstance;
  readonly #field: number;
  readonly #zfp: number;
  readonly #type: number;
  /** The fastest first. */
  readonly #axes: number[];

  constructor(library: PluginInstance, header: readonly number[], chunkBytes: number) {
    const { memory } = (this.#library = library);
    const field = (this.#field = library.call("zfp_field_alloc"));
    const headerStream = library.call("stream_open", memory.putWords(header), 4 * header.length);
    this.#zfp = library.call("zfp_stream_open", headerStream);
    expect(library.call("zfp_read_header", this.#zfp, field, FULL_HEADER) > 0, "its parameters are wrong");
    const axesAt = memory.allocate(16);
    library.call("zfp_field_size", field, axesAt);
    const rank = library.call("zfp_field_dimensionality", field);
    this.#axes = Array.from({ length: rank }, (_, axis) => memory.word(axesAt + 4 * axis));
    this.#type = library.call("zfp_field_type", field);
    this.byteLength = product(this.#axes) * library.call("zfp_type_size", this.#type);
    expect(this.byteLength === chunkBytes, "its parameters describe another chunk");
    // The library's own bound overflows for a large chunk, so it is asked for that of one block.
    const block = library.call(`zfp_field_${rank}d`, 0, this.#type, ...this.#axes.map(() => BLOCK_SIDE));
    this.room = this.#blocks * library.call("zfp_stream_maximum_size", this.#zfp, block);
    this.valuesAt = memory.allocate(chunkBytes);
    library.call("zfp_field_set_pointer", field, this.valuesAt);
  }

  get #blocks(): number {
    return product(this.#axes.map((length) => Math.ceil(length / BLOCK_SIDE)));
  }

  /** Gives the size of the stream that it makes at `to`. */
  compress(to: number): number {
    this.#open(to);
    return this.#library.call("zfp_compress", this.#zfp, this.#field);
  }

  /** The library reads on past the end of a damaged stream, so that gets all the room that a stream can take. */
  decompress(stream: Uint8Array): number {
    const from = this.#library.memory.allocate(Math.max(this.room, stream.length));
    this.#library.memory.bytes.set(stream, from);
    this.#open(from);
    const used = this.#library.call("zfp_decompress", this.#zfp, this.#field);
    expect(used > 0 && used <= stream.length, "it is cut short");
    return from;
  }

  /** Which blocks have other values in `bytes`, in the order of the stream. */
  changedBlocks(bytes: Uint8Array): Uint8Array {
    const changed = new Uint8Array(this.#blocks);
    const [given, held] = [asBuffer(bytes), this.#library.memory.view(this.valuesAt, this.byteLength)];
    const [columns, ...slower] = this.#axes;
    const size = this.byteLength / product(this.#axes);
    for (let row = 0, start = 0; start < this.byteLength; row++, start += columns * size) {
      let [first, stride, rest] = [0, Math.ceil(columns / BLOCK_SIDE), row];
      for (const length of slower) {
        first += stride * Math.floor((rest % length) / BLOCK_SIDE);
        stride *= Math.ceil(length / BLOCK_SIDE);
        rest = Math.floor(rest / length);
      }
      for (let at = 0; at < columns * size; at += 4) {
        if (given.readInt32LE(start + at) !== held.readInt32LE(start + at))
          changed[first + Math.floor(at / size / BLOCK_SIDE)] = 1;
      }
    }
    return changed;
  }

  /** Makes a stream at `to` with the changed blocks of `sources[1]` and the others of `sources[0]`, and gives its size. */
  splice(sources: number[], changed: Uint8Array, to: number): number {
    const library = this.#library;
    const decodeBlock = library.routine(`zfp_decode_block_${TYPES[this.#type - 1]}_${this.#axes.length}`);
    const tell = library.routine<(stream: number) => bigint>("stream_rtell");
    const seek = library.routine<(stream: number, bit: bigint) => void>("stream_rseek");
    const copy = library.routine<(to: number, from: number, bits: bigint) => void>("stream_copy");
    const scratch = library.memory.allocate(8 * BLOCK_SIDE ** this.#axes.length);
    const [output, ...inputs] = [to, ...sources].map((address) => this.#open(address));
    for (const chosen of changed) {
      const start = tell(inputs[chosen]);
      // Only decoding a block shows where it ends.
      for (const input of inputs) {
        library.call("zfp_stream_set_bit_stream", this.#zfp, input);
        decodeBlock(this.#zfp, scratch);
      }
      const end = tell(inputs[chosen]);
      seek(inputs[chosen], start);
      copy(output, inputs[chosen], end - start);
    }
    library.call("stream_flush", output);
    return library.call("stream_size", output);
  }

  #open(address: number): number {
    const stream = this.#library.call("stream_open", address, this.room);
    this.#library.call("zfp_stream_set_bit_stream", this.#zfp, stream);
    return stream;
  }
}

export function createCodec({ parameters, chunkBytes }: CodecSettings): Codec {
  const withField = <T>(work: (field: Field, library: PluginInstance) => T): T =>
    zfpPlugin().use((library) => work(new Field(library, parameters.slice(1), chunkBytes), library));
  return {
    encode: (bytes, before) =>
      withField((field, { memory }) => {
        expect(bytes.length === chunkBytes, "an earlier filter has changed its size");
        // Coding decoded values again would round them again, so the blocks that have not changed keep their bits.
        const oldAt = before && isLossyZfp(parameters) ? field.decompress(before) : undefined;
        const changed = oldAt === undefined ? undefined : field.changedBlocks(bytes);
        memory.bytes.set(bytes, field.valuesAt);
        const newAt = memory.reserve(field.room);
        const size = field.compress(newAt);
        expect(size > 0, "its library failed");
        if (!oldAt || !changed) return memory.take(newAt, size);
        const to = memory.reserve(field.room);
        return memory.take(to, field.splice([oldAt, newAt], changed, to));
      }),
    decode: (bytes, into) =>
      withField((field, { memory }) => {
        field.decompress(bytes);
        return memory.take(field.valuesAt, chunkBytes, into);
      }),
  };
}
