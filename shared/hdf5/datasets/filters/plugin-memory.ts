// A plugin's memory, and the functions of the C library that work on it.
import { H5CoordError } from "../../../errors.ts";
import { expect } from "./codec.ts";
import { KERNELS } from "./kernels-binary.ts";
import { type Routine, type WasmModule, WebAssembly } from "./webassembly.ts";

const PAGE_BYTES = 1 << 16;
const ALIGNMENT = 64;
/** Addresses reach JavaScript as signed 32-bit numbers. */
const MAX_BYTES = 2 ** 31 - PAGE_BYTES;

/** The exports of kernels.wat. */
type Kernels = Record<"memmove" | "memset" | "transposeBytes" | "transposeBits", Routine>;

let kernels: WasmModule | undefined;

export class PluginMemory {
  readonly wasm = new WebAssembly.Memory({ initial: 1 });
  readonly kernels = new WebAssembly.Instance(
    (kernels ??= new WebAssembly.Module(Buffer.from(KERNELS, "base64"))),
    { env: { memory: this.wasm } },
  ).exports as Kernels;
  /** No block may end past this address. It bounds what a damaged size can make a decoder allocate. */
  budget = Infinity;
  #bytes = Buffer.from(this.wasm.buffer);
  /** In address order. A plugin holds only a few at a time. */
  readonly #blocks: { start: number; end: number }[] = [];

  /** Valid until the next allocation. */
  get bytes(): Buffer {
    return this.#bytes;
  }

  get size(): number {
    return this.#bytes.length;
  }

  /** The block is zeroed, so a decoder that damaged input leads astray cannot show an earlier chunk's values. */
  allocate(size: number): number {
    const used = this.size;
    const start = this.reserve(size);
    this.#bytes.fill(0, Math.min(start, used), Math.min(start + size + (-size & (ALIGNMENT - 1)), used));
    return start;
  }

  /** The block holds whatever was there before. */
  reserve(size: number): number {
    const room = Math.ceil(Math.max(size, 1) / ALIGNMENT) * ALIGNMENT;
    let start = ALIGNMENT;
    let index = 0;
    while (index < this.#blocks.length && this.#blocks[index].start < start + room) {
      start = this.#blocks[index++].end;
    }
    const end = start + room;
    expect(end <= this.budget, "it asks for far more memory than a chunk needs");
    if (end > MAX_BYTES) {
      throw new H5CoordError(
        "UNSUPPORTED",
        "The chunk is too large for its filter, which has 2 GiB to work in",
      );
    }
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

  /** Gives a function that frees all later blocks, and puts back the bytes that lie from `start` on. */
  checkpoint(start: number): () => void {
    const blocks = [...this.#blocks];
    const saved = Buffer.from(this.#bytes.subarray(start, blocks[blocks.length - 1].end));
    return () => {
      this.#blocks.splice(0, Infinity, ...blocks);
      this.#bytes.set(saved, start);
    };
  }

  /** Valid until the next allocation. */
  view(address: number, size: number): Buffer {
    return this.#bytes.subarray(address, address + size);
  }

  put(bytes: Uint8Array): number {
    const address = this.reserve(bytes.length);
    this.#bytes.set(bytes, address);
    this.#bytes.fill(0, address + bytes.length, address + bytes.length + (-bytes.length & (ALIGNMENT - 1)));
    return address;
  }

  putWords(words: readonly number[]): number {
    const address = this.allocate(4 * words.length);
    words.forEach((word, index) => this.setWord(address + 4 * index, word));
    return address;
  }

  /** Copies bytes out: to `into`, where that has just the right length. */
  take(address: number, size: number, into?: Uint8Array): Uint8Array {
    expect(address + size <= this.size, "its result lies outside its memory");
    const output = into?.length === size ? into : Buffer.allocUnsafeSlow(size);
    output.set(this.view(address, size));
    return output;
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

  #putText(address: number, room: number, text: string): number {
    if (room > 0) this.#bytes.write(`${text.slice(0, room - 1)}\0`, address, "latin1");
    return text.length;
  }

  /** As C's `printf`, for strings and integers. */
  #format(format: number, valuesAt: number): string {
    return this.text(format).replace(/%[hlz]*([dsu])/g, (_, kind) => {
      const value = this.word((valuesAt += 4) - 4);
      return kind === "s" ? this.text(value) : String(value);
    });
  }

  cLibrary(): Record<string, Routine> {
    const { memmove, memset } = this.kernels;
    const errno = this.allocate(4);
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
      realloc: (address, size) => {
        const block = this.#blocks.find(({ start }) => start === address);
        const moved = this.allocate(size >>> 0);
        if (block) memmove(moved, address, Math.min(size >>> 0, block.end - address));
        this.free(address);
        return moved;
      },
      memcpy: memmove,
      memmove,
      memset,
      memcmp: (a, b, size) => this.view(a, size).compare(this.view(b, size)),
      strcmp: (a, b) => Buffer.from(this.text(a)).compare(Buffer.from(this.text(b))),
      strlen: (address) => this.text(address).length,
      strcpy: (to, from) => memmove(to, from, this.text(from).length + 1),
      strdup: (address) => this.put(Buffer.from(`${this.text(address)}\0`, "latin1")),
      snprintf: (to, room, format, valuesAt) => this.#putText(to, room, this.#format(format, valuesAt)),
      siprintf: (to, format, valuesAt) => this.#putText(to, Infinity, this.#format(format, valuesAt)),
      __errno_location: () => errno,
    };
  }
}
