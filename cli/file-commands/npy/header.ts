// The header of a .npy file, in the format's versions 1 to 3.
import { H5CoordError } from "../../../shared/errors.ts";
import { product } from "../../../shared/hdf5/datasets/selection.ts";
import { formatDescr, isShape, type NpyType, parseDescr } from "./npy-type.ts";
import { parseLiteral, tupleLiteral } from "./python-literal.ts";

const MAGIC = Buffer.from("\x93NUMPY", "latin1");
const ALIGNMENT = 64;
const MAX_HEADER_BYTES = 2 ** 20;

export interface NpyHeader {
  type: NpyType;
  shape: number[];
  fortranOrder: boolean;
}

/** Gives the next bytes of an input, fewer only at its end. */
export type Take = (length: number) => Promise<Buffer>;

/** Whether an input begins as a .npy or a .npz file does. */
export function isNumPyStart(start: Buffer): boolean {
  return start[0] === MAGIC[0] || start.toString("latin1", 0, 4) === "PK\x03\x04";
}

export function dataLength({ type, shape }: NpyHeader): number {
  return type.size * product(shape);
}

function parseFields(text: string, source: string): NpyHeader {
  const fields = parseLiteral(text);
  if (!(fields instanceof Map)) throw new SyntaxError("it is not a dictionary");
  const [shape, fortranOrder] = [fields.get("shape"), fields.get("fortran_order")];
  if (!isShape(shape) || typeof fortranOrder !== "boolean")
    throw new SyntaxError("it needs shape and fortran_order");
  const header = { type: parseDescr(fields.get("descr"), source), shape, fortranOrder };
  if (!Number.isSafeInteger(dataLength(header))) throw new SyntaxError("its shape is impossibly large");
  return header;
}

/** Undefined at the end of the input. */
export async function readHeader(take: Take, source: string): Promise<NpyHeader | undefined> {
  const start = await take(MAGIC.length + 2);
  if (start.length === 0) return undefined;
  if (!start.subarray(0, MAGIC.length).equals(MAGIC)) {
    const way =
      start.toString("latin1", 0, 2) === "PK"
        ? "Unpack a .npz with unzip first, and save a workbook as CSV"
        : "Write it with numpy.save";
    throw new H5CoordError("INVALID_ARGUMENT", `${source} is not in the .npy format. ${way}.`);
  }
  const version = start.at(MAGIC.length) ?? 1;
  if (version < 1 || version > 3) {
    throw new H5CoordError(
      "UNSUPPORTED",
      `${source} has version ${version} of the .npy format; 1 to 3 are read`,
    );
  }
  const takeAll = async (length: number): Promise<Buffer> => {
    if (length > MAX_HEADER_BYTES) throw new SyntaxError(`it is longer than ${MAX_HEADER_BYTES} bytes`);
    const bytes = await take(length);
    if (bytes.length < length) throw new SyntaxError("it ends too early");
    return bytes;
  };
  try {
    const length = await takeAll(version === 1 ? 2 : 4);
    const text = await takeAll(length.readUIntLE(0, length.length));
    return parseFields(text.toString(version === 3 ? "utf8" : "latin1"), source);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new H5CoordError("INVALID_ARGUMENT", `The .npy header of ${source} is damaged: ${error.message}`);
  }
}

/** For values in C order, in the oldest version of the format that can hold it. */
export function encodeHeader(type: NpyType, shape: readonly number[]): Buffer {
  if (type.kind === "array") return encodeHeader(type.base, [...shape, ...type.shape]);
  const text = `{'descr': ${formatDescr(type)}, 'fortran_order': False, 'shape': ${tupleLiteral(shape)}, }`;
  const length = Buffer.byteLength(text);
  const version = length > text.length ? 3 : length + ALIGNMENT > 0xffff ? 2 : 1;
  const lengthBytes = version === 1 ? 2 : 4;
  const start = MAGIC.length + 2 + lengthBytes;
  const header = Buffer.alloc(Math.ceil((start + length + 1) / ALIGNMENT) * ALIGNMENT, " ");
  header.set([...MAGIC, version, 0]);
  header.writeUIntLE(header.length - start, start - lengthBytes, lengthBytes);
  header.write(text, start);
  header.write("\n", header.length - 1);
  return header;
}
