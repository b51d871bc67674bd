// The values of one view of a dataset, within the limits of a page.
import { createHash } from "node:crypto";
import { type Dataset, type File, slice, type Values } from "../../client/api/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { product } from "../../shared/hdf5/datasets/selection.ts";
import { type Datatype, isBoolean } from "../../shared/hdf5/types/datatype.ts";
import { asBuffer } from "../../shared/hdf5/types/numbers.ts";
import { bytes as inBytes } from "../../shared/status/table.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import {
  excessOf,
  lengthsOf,
  type Part,
  stringify,
  type ValuesHeader,
  type ValuesRequest,
} from "./messages.ts";
import { plainElements, valueTypeOf } from "./types.ts";

const MAX_BYTES = 256 * 2 ** 20;
/** A filtered chunk is decoded whole, so one pixel of each frame costs as much as all frames. */
const MAX_DECODED_BYTES = 2 * 2 ** 30;
const MAX_CHUNKS = 1_000_000;

function tooLarge(message: string): H5CoordError {
  return new H5CoordError("LIMIT_EXCEEDED", message);
}

function assertBytes(path: string, size: number): void {
  if (size > MAX_BYTES)
    throw tooLarge(
      `This view of ${path} has ${inBytes(size)}, and at most ${inBytes(MAX_BYTES)} can be shown.`,
    );
}

function assertAffordable({ path, datatype, chunks, filters }: Dataset, part: Part): void {
  const excess = excessOf(path, valueTypeOf(datatype), part);
  if (excess !== undefined) throw tooLarge(excess);
  assertBytes(path, product(lengthsOf(part)) * datatype.size);
  if (!chunks) return;
  const count = product(
    part.map((entry, axis) => (typeof entry === "number" ? 1 : Math.ceil(entry.first / chunks[axis]))),
  );
  const size = count * product(chunks) * datatype.size;
  if (count > MAX_CHUNKS || (filters.length > 0 && size > MAX_DECODED_BYTES)) {
    throw tooLarge(
      `This view of ${path} cuts across ${count.toLocaleString("en")} chunks with ${inBytes(size)}, which would take too long to read. Choose other axes.`,
    );
  }
}

function encode(type: Datatype, data: Values): { encoding: string; bytes: Uint8Array } {
  if (isBoolean(type)) return { encoding: "Uint8Array", bytes: Uint8Array.from(data as boolean[], Number) };
  if (Array.isArray(data) || !("bigEndian" in type || type.class === "enum")) {
    const lines = plainElements(type, data).map((element) => `${stringify(element)}\n`);
    return { encoding: "lines", bytes: Buffer.from(lines.join("")) };
  }
  // H5Web looks the names of an enumeration up by numbers.
  const numbers =
    type.class === "enum" && type.size > 4 ? Float64Array.from(data as BigInt64Array, Number) : data;
  return { encoding: numbers.constructor.name, bytes: asBuffer(numbers) };
}

export async function readPart(
  file: File,
  { path, part, known }: ValuesRequest,
  wait: WaitOptions,
): Promise<{ header: ValuesHeader; body: Uint8Array }> {
  const dataset = await file.dataset(path, wait);
  const changed = new H5CoordError("SHAPE_MISMATCH", `The shape of ${path} has changed.`);
  if (part.length !== dataset.maxShape.length) throw changed;
  assertAffordable(dataset, part);
  const selection = part.map((entry) => (typeof entry === "number" ? entry : slice(0, entry.first)));
  const { data, shape } = await dataset.read(selection, wait);
  if (String(shape) !== String(lengthsOf(part))) throw changed;
  const { encoding, bytes } = encode(dataset.datatype, data);
  assertBytes(path, bytes.length);

  const kept = known?.length ?? 0;
  const hash = createHash("sha256").update(bytes.subarray(0, kept));
  const continues = kept <= bytes.length && hash.copy().digest("hex") === known?.digest;
  const digest = hash.update(bytes.subarray(kept)).digest("hex");
  return { header: { encoding, digest, continues }, body: continues ? bytes.subarray(kept) : bytes };
}
