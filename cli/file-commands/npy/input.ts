// Reads the arrays of a .npy file or stream, some rows at a time. An input may hold several, one after the other.
import { H5CoordError } from "../../../shared/errors.ts";
import { product } from "../../../shared/hdf5/datasets/selection.ts";
import { readRange } from "../../../shared/storage/requests.ts";
import type { Storage } from "../../../shared/storage/storage.ts";
import { dataLength, type NpyHeader, readHeader, type Take } from "./header.ts";

const PIECE_BYTES = 2 ** 20;
const COLUMNS_PER_READ = 4096;

/** An array that is all there. */
export interface NpyArray extends NpyHeader {
  storage: Storage;
  /** Where its values start in the storage. */
  start: number;
}

function assertWhole(header: NpyHeader, found: number, source: string): void {
  if (found >= dataLength(header)) return;
  const problem = `its header promises ${dataLength(header)} bytes of values, and ${found} follow`;
  throw new H5CoordError("INVALID_ARGUMENT", `${source} is cut short: ${problem}`);
}

function nameOf(source: string, arraysBefore: number): string {
  return arraysBefore === 0 ? source : `${source} (after array ${arraysBefore})`;
}

/** Finds all the arrays, so that damage at the end shows before the first is used. */
export async function arraysOfFile(storage: Storage, source: string): Promise<NpyArray[]> {
  const size = await storage.size();
  const arrays: NpyArray[] = [];
  let position = 0;
  const take: Take = async (length) => {
    const bytes = await readRange(storage, position, length);
    position += bytes.length;
    return bytes;
  };
  for (;;) {
    const header = await readHeader(take, nameOf(source, arrays.length));
    if (!header) return arrays;
    assertWhole(header, size - position, nameOf(source, arrays.length));
    arrays.push({ ...header, storage, start: position });
    position += dataLength(header);
  }
}

/** Gives each array once it has arrived whole. */
export async function* arraysOfStream(
  take: Take,
  source: string,
  storageFor: (header: NpyHeader) => Promise<Storage>,
): AsyncGenerator<NpyArray> {
  for (let count = 0; ; count++) {
    const header = await readHeader(take, nameOf(source, count));
    if (!header) return;
    const length = dataLength(header);
    const storage = await storageFor(header);
    for (let address = 0; address < length; address += PIECE_BYTES) {
      const wanted = Math.min(PIECE_BYTES, length - address);
      const bytes = await take(wanted);
      if (bytes.length < wanted) assertWhole(header, address + bytes.length, nameOf(source, count));
      await storage.write([{ address, bytes }]);
    }
    yield { ...header, storage, start: 0 };
  }
}

/** Reads `count` elements from each of the positions, one run after the other. */
async function readRuns(array: NpyArray, positions: number[], count: number): Promise<Uint8Array> {
  const { size } = array.type;
  const bytes = new Uint8Array(positions.length * count * size);
  const found = await array.storage.read(
    positions.map((position, i) => ({
      address: array.start + position * size,
      into: bytes.subarray(i * count * size, (i + 1) * count * size),
    })),
  );
  if (found.every((length) => length === count * size)) return bytes;
  throw new H5CoordError("FILE_CHANGED", "The .npy file was cut short while it was being read");
}

/** The place in a row in C order of what is at `column` in Fortran order. */
function placeInRow(rowShape: readonly number[], column: number): number {
  let place = 0;
  for (const extent of rowShape) {
    place = place * extent + (column % extent);
    column = Math.floor(column / extent);
  }
  return place;
}

/** The elements of `count` rows, in C order. */
export async function readRows(array: NpyArray, first: number, count: number): Promise<Uint8Array> {
  const [rows, ...rowShape] = array.shape;
  const width = product(rowShape);
  if (!array.fortranOrder || width === 1) return readRuns(array, [first * width], count * width);

  const { size } = array.type;
  const result = new Uint8Array(count * width * size);
  for (let start = 0; start < width; start += COLUMNS_PER_READ) {
    const columns = Array.from({ length: Math.min(COLUMNS_PER_READ, width - start) }, (_, i) => start + i);
    const positions = columns.map((column) => column * rows + first);
    const bytes = await readRuns(array, positions, count);
    let from = 0;
    for (const column of columns) {
      for (let to = placeInRow(rowShape, column) * size; to < result.length; to += width * size) {
        for (let byte = 0; byte < size; byte++) result[to + byte] = bytes[from++];
      }
    }
  }
  return result;
}
