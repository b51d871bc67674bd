// szip's stored parameters: options, the pixels in a block, the bits in a pixel, and the pixels in a scan line.
import { H5CoordError } from "../../../errors.ts";
import { product } from "../selection.ts";
import type { ChunkForm } from "./chunk-form.ts";

export const SZIP_OPTION = { k13: 1, entropy: 4, littleEndian: 8, bigEndian: 16, neighbour: 32, raw: 128 };
export const SZIP_MAX_BLOCK_SIZE = 32;
export const SZIP_MAX_LINE_BLOCKS = 128;

/** A pixel of 32 or 64 bits is coded byte by byte. */
export function szipPixelSize(bits: number): number {
  return bits > 32 ? 8 : bits > 16 ? 4 : bits > 8 ? 2 : 1;
}

function invalid(reason: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", `szip cannot be used here: ${reason}`);
}

export function szipParameters(given: readonly number[], { datatype, chunks }: ChunkForm): readonly number[] {
  const [options = SZIP_OPTION.neighbour, blockSize = 8] = given;
  const coding = options & (SZIP_OPTION.entropy | SZIP_OPTION.neighbour);
  if (!coding || blockSize === 0 || blockSize % 2 === 1 || blockSize > SZIP_MAX_BLOCK_SIZE) {
    throw invalid(
      `its parameters are 4 (entropy coding) or 32 (nearest neighbour), and an even block size up to 32, not [${given.join(", ")}]`,
    );
  }
  const number = datatype.class === "enum" || datatype.class === "array" ? datatype.base : datatype;
  if ((number.class !== "integer" && number.class !== "float") || ![1, 2, 4, 8].includes(datatype.size)) {
    throw invalid("it takes numbers of 1, 2, 4 or 8 bytes");
  }
  if (product(chunks) < blockSize) throw invalid(`a chunk has fewer elements than a block of ${blockSize}`);
  const row = chunks[chunks.length - 1];
  const line = Math.min(blockSize * SZIP_MAX_LINE_BLOCKS, row < blockSize ? product(chunks) : row);
  const order = number.bigEndian ? SZIP_OPTION.bigEndian : SZIP_OPTION.littleEndian;
  return [coding | order | SZIP_OPTION.k13 | SZIP_OPTION.raw, blockSize, 8 * datatype.size, line];
}
