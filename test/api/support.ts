import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { memoryFile } from "../support/memory-file.ts";

export const fixturePath = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));

export const fixtureBytes = (name) => readFileSync(fixturePath(`${name}.h5`));

export const openFixture = (name, options = {}) =>
  memoryFile(fixtureBytes(name), { path: `/${name}.h5`, ...options });

/** What h5py reads in a fixture. */
export const expectedReading = (name) =>
  readFileSync(fixturePath(`${name}.jsonl`), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

export const fails = (promise, code, message = "") =>
  expect(promise.then(() => "no error")).rejects.toMatchObject({
    name: "H5CoordError",
    code,
    message: expect.stringContaining(message),
  });

/** Passes a file through `check`, and gives how many of its bytes are in use. */
export async function checkedBytes(bytes, path) {
  const { faults, extents } = await checkFile(new MemoryStorage(bytes), path);
  expect(faults, path).toEqual([]);
  return extents.reduce((sum, { size }) => sum + size, 0);
}

/** The finished file, once `check` has passed it. With `tight`, every allocated byte must be in use. */
export async function checked(blocks, { tight = true } = {}) {
  const bytes = await blocks.finish();
  const used = await checkedBytes(bytes, blocks.path);
  if (tight) expect(used, "bytes in use").toBe(blocks.allocatedBytes);
  return bytes;
}
