// The driver information that HDF5's Subfiling driver keeps in a striped file's superblock.
import type { Stripes } from "../../storage/storage.ts";
import { corrupt } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";

export const SUBFILING_DRIVER = "Subfilin";

const WHAT = "the Subfiling driver's information";
const SUBFILING_MAGIC = 0xfed01331;
const CONCENTRATOR_MAGIC = 0xfed21331;
const VERSION = 1;
const DEFAULT_THREADS = 4;

export function encodeSubfilingInfo({ size, count }: Stripes, sizes: Sizes): Buffer {
  const writer = new Writer(sizes).u32(SUBFILING_MAGIC).u32(VERSION).u32(1).u64(size).u64(count).u64(0);
  writer.signature("IOC").zeros(6);
  return writer.u32(CONCENTRATOR_MAGIC).u32(VERSION).u32(DEFAULT_THREADS).u64(size).u64(count).finish();
}

export function decodeSubfilingInfo(bytes: Buffer, sizes: Sizes): Stripes {
  const reader = new Reader(bytes, sizes, WHAT);
  if (reader.u32() !== SUBFILING_MAGIC) throw corrupt(WHAT, "has a wrong magic number");
  reader.skip(8);
  return { size: reader.u64(), count: reader.u64() };
}
