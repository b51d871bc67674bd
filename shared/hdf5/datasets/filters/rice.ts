// The adaptive Rice coding of CCSDS 121.0-B, which szip uses. Samples come in lines, and lines in blocks. Each block
// starts with the number of the code that suits it. With prediction, a line starts with one sample as it is, and the
// others are mapped from their difference to the one before.
import { expect } from "./codec.ts";

export interface RiceSettings {
  /** In a sample: up to 24. */
  readonly bits: number;
  readonly blockSize: number;
  readonly predicts: boolean;
}

/** A run of blocks of zeros ends with its line, or with its segment of this many blocks. */
const SEGMENT = 64;
/** The run length that stands for the rest of the segment. Those from here on are stored one higher. */
const REST_OF_SEGMENT = 5;
/** The greatest code for a pair that libaec decodes. */
const MAX_PAIR_CODE = 90;

const idBitsOf = (bits: number): number => (bits > 16 ? 5 : bits > 8 ? 4 : 3);
const triangle = (side: number): number => (side * (side + 1)) / 2;

export class RiceDecoder {
  readonly #settings: RiceSettings;
  readonly #input: Uint8Array;
  #at = 0;
  /** Its lowest `#held` bits come next. */
  #word = 0;
  #held = 0;

  constructor(settings: RiceSettings, input: Uint8Array) {
    this.#settings = settings;
    this.#input = input;
  }

  /** Fills at least the first `wanted` samples of `line`, which has whole blocks. */
  read(line: Int32Array, wanted: number): void {
    const { bits, blockSize, predicts } = this.#settings;
    const idBits = idBitsOf(bits);
    for (let at = 0; at < wanted;) {
      const id = this.#take(idBits);
      const hasPairs = id === 0 && this.#take(1) === 1;
      let end = at + blockSize;
      const block = at / blockSize;
      if (predicts && at === 0) line[at++] = this.#take(bits);
      if (hasPairs) {
        while (at < end) {
          const code = this.#unary();
          const sum = Math.floor((Math.sqrt(8 * code + 1) - 1) / 2);
          const second = code - triangle(sum);
          if (at % 2 === 0) line[at++] = sum - second;
          line[at++] = second;
        }
      } else if (id === 0) {
        const code = this.#unary() + 1;
        const rest = Math.min(line.length / blockSize - block, SEGMENT - (block % SEGMENT));
        end =
          (block + (code === REST_OF_SEGMENT ? rest : code > REST_OF_SEGMENT ? code - 1 : code)) * blockSize;
        expect(end <= line.length, "a run of zeros is longer than its line");
        line.fill(0, at, end);
      } else if (id === (1 << idBits) - 1) {
        while (at < end) line[at++] = this.#take(bits);
      } else {
        const split = id - 1;
        for (let index = at; index < end; index++) line[index] = this.#unary() << split;
        if (split > 0) for (; at < end; at++) line[at] |= this.#takeWide(split);
      }
      at = end;
    }
    if (!predicts) return;
    const most = (1 << bits) - 1;
    for (let at = 1, last = line[0]; at < wanted; at++) {
      const mapped = line[at];
      const near = Math.min(last, most - last);
      if (mapped <= 2 * near) last += (mapped >>> 1) ^ -(mapped & 1);
      else last = near === last ? mapped : most - mapped;
      line[at] = last;
    }
  }

  #load(): void {
    expect(this.#at < this.#input.length, "it is cut short");
    this.#word = (this.#word << 8) | this.#input[this.#at++];
    this.#held += 8;
  }

  /** Up to 24 bits. */
  #take(count: number): number {
    while (this.#held < count) this.#load();
    return (this.#word >>> (this.#held -= count)) & ((1 << count) - 1);
  }

  #takeWide(count: number): number {
    return count > 24 ? (this.#take(count - 24) << 24) | this.#take(24) : this.#take(count);
  }

  /** The number of zeros before the next one. */
  #unary(): number {
    for (let zeros = 0; ; this.#load()) {
      const width = 32 - Math.clz32(this.#word & ((1 << this.#held) - 1));
      zeros += this.#held - width;
      this.#held = Math.max(width - 1, 0);
      if (width > 0) return zeros;
    }
  }
}

export class RiceEncoder {
  readonly #settings: RiceSettings;
  readonly #output: Uint8Array;
  #at = 0;
  /** Its lowest `#held` bits are not stored yet. */
  #word = 0;
  #held = 0;
  /** That of the last block, where the search for the next one's starts. */
  #split = 0;

  /** `samples` is how many will be written. */
  constructor(settings: RiceSettings, samples: number) {
    const { bits, blockSize } = (this.#settings = settings);
    this.#output = new Uint8Array(Math.ceil((samples * bits + (samples / blockSize) * 8) / 8) + 1);
  }

  /** The line has whole blocks, and is overwritten. */
  write(line: Int32Array): void {
    const { bits, blockSize, predicts } = this.#settings;
    const reference = line[0];
    if (predicts) this.#predict(line);
    const start = (id: number, idBits: number, block: number): void => {
      this.#put(id, idBits);
      if (predicts && block === 0) this.#put(reference, bits);
    };
    const blocks = line.length / blockSize;
    for (let block = 0; block < blocks;) {
      const segmentEnd = Math.min(blocks, block - (block % SEGMENT) + SEGMENT);
      let at = block * blockSize;
      while (at < segmentEnd * blockSize && line[at] === 0) at++;
      const run = Math.floor(at / blockSize) - block;
      if (run === 0) {
        this.#writeBlock(line, block++, start);
        continue;
      }
      start(0, idBitsOf(bits) + 1, block);
      block += run;
      this.#unary(run < REST_OF_SEGMENT ? run - 1 : block === segmentEnd ? REST_OF_SEGMENT - 1 : run);
    }
  }

  finish(): Uint8Array {
    this.#put(0, -this.#held & 7);
    return this.#output.subarray(0, this.#at);
  }

  #predict(line: Int32Array): void {
    const most = (1 << this.#settings.bits) - 1;
    let last = line[0];
    line[0] = 0;
    for (let at = 1; at < line.length; at++) {
      const step = line[at] - last;
      const near = Math.min(last, most - last);
      last = line[at];
      line[at] = Math.abs(step) <= near ? (step << 1) ^ (step >> 31) : near + Math.abs(step);
    }
  }

  #writeBlock(
    line: Int32Array,
    block: number,
    start: (id: number, idBits: number, block: number) => void,
  ): void {
    const { bits, blockSize, predicts } = this.#settings;
    const idBits = idBitsOf(bits);
    const from = block * blockSize;
    const end = from + blockSize;
    const first = predicts && block === 0 ? 1 : from;
    const splitBits = this.#chooseSplit(line, first, end);
    const plainBits = (end - first) * bits;
    let pairBits = this.#split > 0 ? Infinity : 1;
    for (let at = from; at < end && pairBits < splitBits; at += 2) {
      const code = triangle(line[at] + line[at + 1]) + line[at + 1];
      pairBits += code > MAX_PAIR_CODE ? Infinity : code + 1;
    }
    if (plainBits <= Math.min(splitBits, pairBits)) {
      start((1 << idBits) - 1, idBits, block);
      for (let at = first; at < end; at++) this.#put(line[at], bits);
    } else if (pairBits < splitBits) {
      start(1, idBits + 1, block);
      for (let at = from; at < end; at += 2) this.#unary(triangle(line[at] + line[at + 1]) + line[at + 1]);
    } else {
      const split = this.#split;
      start(split + 1, idBits, block);
      for (let at = first; at < end; at++) this.#unary(line[at] >>> split);
      if (split > 0) for (let at = first; at < end; at++) this.#put(line[at] & ((1 << split) - 1), split);
    }
  }

  /** Finds how many low bits of each sample are best stored as they are, and gives the size with that. It has one minimum. */
  #chooseSplit(line: Int32Array, from: number, end: number): number {
    const { bits } = this.#settings;
    const widest = Math.min(bits, (1 << idBitsOf(bits)) - 3);
    let best = splitSize(line, from, end, this.#split);
    for (let step = -1; step <= 1; step += 2) {
      for (let split = this.#split + step; split >= 0 && split <= widest; split += step) {
        const size = splitSize(line, from, end, split);
        if (size >= best) break;
        best = size;
        this.#split = split;
      }
    }
    return best;
  }

  /** Up to 24 bits. */
  #put(value: number, count: number): void {
    this.#word = (this.#word << count) | value;
    for (this.#held += count; this.#held >= 8;) this.#output[this.#at++] = this.#word >>> (this.#held -= 8);
  }

  #unary(zeros: number): void {
    for (; zeros >= 24; zeros -= 24) this.#put(0, 24);
    this.#put(1, zeros + 1);
  }
}

function splitSize(line: Int32Array, from: number, end: number, split: number): number {
  let size = (end - from) * (split + 1);
  for (let at = from; at < end; at++) size += line[at] >>> split;
  return size;
}
