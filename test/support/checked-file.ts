import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";

async function checked(bytes, path) {
  const { faults, extents } = await checkFile(new MemoryStorage(bytes), path);
  expect(faults).toEqual([]);
  return { bytes, extents, usedBytes: extents.reduce((sum, { size }) => sum + size, 0) };
}

/** The bytes of a file in memory, once `check` has found no fault in them, and the space that it accounts for. */
export async function checkedFile(blocks) {
  return checked(await blocks.finish(), blocks.path);
}

/** The same for a closed file on disk. */
export function checkedPath(path) {
  return checked(readFileSync(path), path);
}
