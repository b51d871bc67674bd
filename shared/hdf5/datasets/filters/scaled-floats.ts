// Scale-offset stores a float as a whole number of decimal steps from an origin. libhdf5 takes the chunk's least value for
// that, and so rounds all the values again whenever the least one changes. Here a chunk keeps the steps that it has.

/** Past this many steps from the value that was given, the chunk is stored whole. Rounding takes half a step. */
const MAX_ERROR = 0.75;
/** Likewise if a move of the origin could shift the values by this many steps. */
const MAX_DRIFT = 1 / 64;
/** A double counts steps exactly up to here. */
const MAX_WIDTH = 52;
const WORD = 2 ** 32;

/** The greatest distance of a width is left for the fill value. */
function widthFor(distance: number): number {
  return (distance + 1).toString(2).length;
}

/** Its buffers are aligned, and hold little-endian floats of 4 or 8 bytes. */
export class ScaledFloats {
  readonly #size: number;
  readonly #scale: number;
  /** As a share of a value. */
  readonly #lastBit: number;
  readonly #fill: number | undefined;

  constructor(size: number, decimals: number, fill?: Buffer) {
    this.#size = size;
    this.#lastBit = size === 8 ? 2 ** -52 : 2 ** -23;
    this.#scale = this.#rounded(10 ** decimals);
    this.#fill = fill && this.#read(fill);
  }

  reduce(elements: Buffer, least: Buffer, leastBefore?: Buffer): number {
    const values = this.#floats(elements);
    const fullWidth = 8 * this.#size;
    const { origin, width } = this.#place(values, leastBefore && this.#read(leastBefore));
    const distances = width < Math.min(fullWidth, MAX_WIDTH) && this.#distances(values, origin, width);
    // Readers ignore the origin of a chunk that is stored whole, but the next write goes by it.
    if (!distances) leastBefore?.copy(least);
    else if (this.#size === 4) least.writeFloatLE(origin);
    else least.writeDoubleLE(origin);
    if (!distances) return fullWidth;
    elements.set(new Uint8Array(distances.buffer));
    return width;
  }

  restore(elements: Buffer, least: Buffer, width: number): void {
    const values = this.#floats(elements);
    const words = new Uint32Array(values.buffer, values.byteOffset, elements.length / 4);
    const origin = this.#read(least);
    const [lowMark, highMark] = [2 ** Math.min(width, 32) - 1, 2 ** Math.max(width - 32, 0) - 1];
    const fill = this.#fill;
    const isDouble = this.#size === 8;
    for (let at = 0; at < values.length; at++) {
      const low = words[isDouble ? 2 * at : at];
      const high = isDouble ? words[2 * at + 1] : 0;
      const isFill = fill !== undefined && low === lowMark && high === highMark;
      values[at] = isFill ? fill : this.#valueAt(high * WORD + low, origin);
    }
  }

  /** The width is infinite where the values cannot be counted in steps. */
  #place(values: Float32Array | Float64Array, before: number | undefined): { origin: number; width: number } {
    let [least, greatest] = [Infinity, -Infinity];
    for (const value of values) {
      if (Object.is(value, this.#fill)) continue;
      least = Math.min(least, value);
      greatest = Math.max(greatest, value);
    }
    if (least === Infinity && greatest === -Infinity) return { origin: before ?? 0, width: 1 };
    const steps = (value: number, from: number): number => Math.round((value - from) * this.#scale);
    if (!Number.isSafeInteger(steps(greatest, least))) return { origin: 0, width: Infinity };
    const width = widthFor(steps(greatest, least));
    if (before === undefined || !Number.isSafeInteger(steps(greatest, before)))
      return { origin: least, width };
    const [low, high] = [steps(least, before), steps(greatest, before)];
    if (low >= 0 && widthFor(high) <= width + 1) return { origin: before, width: widthFor(high) };
    // The origin is a float itself, so each move costs a last bit. With all the room put below, it seldom has to move.
    const wider = widthFor(high - low);
    if (2 ** wider * this.#lastBit > MAX_DRIFT) return { origin: before, width: Infinity };
    const move = low < 0 ? high - (2 ** wider - 2) : low;
    return { origin: this.#rounded(before + move / this.#scale), width: wider };
  }

  /** Undefined if a value would be changed by more than the filter's rounding. */
  #distances(values: Float32Array | Float64Array, origin: number, width: number): Uint32Array | undefined {
    const isDouble = this.#size === 8;
    const words = new Uint32Array(values.byteLength / 4);
    const fillMark = 2 ** width - 1;
    for (let at = 0; at < values.length; at++) {
      const value = values[at];
      let distance = fillMark;
      if (!Object.is(value, this.#fill)) {
        distance = Math.min(Math.max(Math.round((value - origin) * this.#scale), 0), fillMark - 1);
        let error = this.#valueAt(distance, origin) - value;
        // Where steps are nearly as fine as the floats, the neighbour may be the one that gave this value.
        const other = distance - Math.sign(error);
        const otherError = this.#valueAt(other, origin) - value;
        if (other >= 0 && other < fillMark && Math.abs(otherError) < Math.abs(error)) {
          distance = other;
          error = otherError;
        }
        if (!(Math.abs(error) <= MAX_ERROR / this.#scale + this.#lastBit * Math.abs(value))) return undefined;
      }
      words[isDouble ? 2 * at : at] = distance;
      if (isDouble) words[2 * at + 1] = distance / WORD;
    }
    return words;
  }

  /** With libhdf5's roundings. */
  #valueAt(distance: number, origin: number): number {
    return this.#rounded(this.#rounded(this.#rounded(distance) / this.#scale) + origin);
  }

  #rounded(value: number): number {
    return this.#size === 4 ? Math.fround(value) : value;
  }

  #read(bytes: Buffer): number {
    return this.#size === 4 ? bytes.readFloatLE() : bytes.readDoubleLE();
  }

  #floats({ buffer, byteOffset, length }: Buffer): Float32Array | Float64Array {
    return this.#size === 4
      ? new Float32Array(buffer, byteOffset, length / 4)
      : new Float64Array(buffer, byteOffset, length / 8);
  }
}
