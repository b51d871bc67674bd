// A plugin's memory, and the functions of the C library that work on it.
import { H5CoordError } from "../../../errors.ts";
import { type Routine, WebAssembly } from "./webassembly.ts";

const PAGE_BYTES = 1 << 16;
const ALIGNMENT = 64;
/** Addresses reach JavaScript as signed 32-bit numbers. */
const MAX_BYTES = 2 ** 31 - PAGE_BYTES;

export class PluginMemory {
  readonly wasm = new WebAssembly.Memory({ initial: 1 });
  #bytes = Buffer.from(this.wasm.buffer);
  /** In address order. A plugin holds only a few at a time. */
  readonly #blocks: { start: number; end: number }[] = [];

  get size(): number {
    return this.#bytes.length;
  }

  /** The block is zeroed, so a decoder that damaged input leads astray cannot show an earlier chunk's values. */
  allocate(size: number): number {
    const room = Math.ceil(Math.max(size, 1) / ALIGNMENT) * ALIGNMENT;
    let start = ALIGNMENT;
    let index = 0;
    while (index < this.#blocks.length && this.#blocks[index].start < start + room) {
      start = this.#blocks[index++].end;
    }
    const end = start + room;
    if (end > MAX_BYTES) {
      throw new H5CoordError(
        "UNSUPPORTED",
        "The chunk is too large for its filter, which has 2 GiB to work in",
      );
    }
    this.#bytes.fill(0, Math.min(start, this.size), Math.min(end, this.size));
    if (end > this.size) {
      this.wasm.grow(Math.ceil((end - this.size) / PAGE_BYTES));
      this.#bytes = Buffer.from(this.wasm.buffer);
    }
    this.#blocks.splice(index, 0, { start, end });
    return start;
  }

  free(address: number): void {
    const index = this.#blocks.findIndex(({ start }) => start === address);
    if (index >= 0) this.#blocks.splice(index, 1);
  }

  /** Valid until the next allocation. */
  view(address: number, size: number): Buffer {
    return this.#bytes.subarray(address, address + size);
  }

  put(bytes: Uint8Array): number {
    const address = this.allocate(bytes.length);
    this.#bytes.set(bytes, address);
    return address;
  }

  putWords(words: readonly number[]): number {
    const address = this.allocate(4 * words.length);
    words.forEach((word, index) => this.setWord(address + 4 * index, word));
    return address;
  }

  /** Copies the start of a block out, and frees the block. */
  take(address: number, size: number): Buffer {
    this.free(address);
    return Buffer.from(this.view(address, size));
  }

  word(address: number): number {
    return this.#bytes.readUInt32LE(address);
  }

  setWord(address: number, word: number): void {
    this.#bytes.writeUInt32LE(word >>> 0, address);
  }

  text(address: number): string {
    return this.#bytes.toString("latin1", address, this.#bytes.indexOf(0, address));
  }

  cLibrary(): Record<string, Routine> {
    const copy: Routine = (to, from, size) => {
      this.#bytes.copyWithin(to, from, from + size);
      return to;
    };
    let errno: number | undefined;
    return {
      malloc: (size) => this.allocate(size >>> 0),
      calloc: (count, size) => this.allocate((count >>> 0) * (size >>> 0)),
      posix_memalign: (result, _alignment, size) => {
        this.setWord(result, this.allocate(size >>> 0));
        return 0;
      },
      free: (address) => {
        this.free(address);
        return 0;
      },
      memcpy: copy,
      memmove: copy,
      memset: (to, byte, size) => {
        Uint8Array.prototype.fill.call(this.#bytes, byte, to, to + size);
        return to;
      },
      memcmp: (a, b, size) => this.view(a, size).compare(this.view(b, size)),
      strcmp: (a, b) => Buffer.from(this.text(a)).compare(Buffer.from(this.text(b))),
      strlen: (address) => this.text(address).length,
      __errno_location: () => (errno ??= this.allocate(4)),
    };
  }
}
