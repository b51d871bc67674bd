// The values of one view of a dataset.
import { createHash } from "node:crypto";
import { type File, slice, type Values } from "../../client/api/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { type Datatype, isBoolean } from "../../shared/hdf5/types/datatype.ts";
import { asBuffer } from "../../shared/hdf5/types/numbers.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { assertAffordable, assertBytes } from "./cost.ts";
import { isNumeric, lengthsOf, stringify, type ValuesHeader, type ValuesRequest } from "./messages.ts";
import { plainElements, valueTypeOf } from "./types.ts";

function encode(type: Datatype, data: Values): { encoding: string; bytes: Uint8Array } {
  if (isBoolean(type)) return { encoding: "Uint8Array", bytes: Uint8Array.from(data as boolean[], Number) };
  if (Array.isArray(data) || !isNumeric(valueTypeOf(type))) {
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
  assertAffordable(dataset, await dataset.shape(wait), part);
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
