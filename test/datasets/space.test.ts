// What deleting and rewriting do to the size of a real file.
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

const KIB = 1024;
const SIZE = 256 * KIB;
const ROUNDS = 16;

/** Bytes of which gzip saves a share that differs from round to round. */
function noise(round) {
  let state = round + 1;
  const bits = 5 + (round % 4);
  return Uint8Array.from({ length: SIZE }, () => (state = (Math.imul(state, 1664525) + 12345) | 0) >>> -bits);
}

const lines = (round) => Array.from({ length: 64 }, (_, line) => `${round}:${line} `.padEnd(4 * KIB, "."));

async function newFile() {
  const path = join(scratchFolder(), "space.h5");
  return { path, file: await open(path, "x", { durability: "process" }) };
}

const overwriting = (options) => async (file, data) =>
  (await file.requireDataset("x", { dtype: "uint8", shape: [data.length], ...options })).write(null, data);

async function replacing(file, data) {
  if (await file.has("x")) await file.delete("x");
  await file.createDataset("x", { data });
}

async function refilling(file, data) {
  const layout = { dtype: "uint8", shape: [0], maxShape: [null], chunks: [24 * KIB], compression: "gzip" };
  const dataset = await file.requireDataset("x", layout);
  await dataset.resize([0]);
  for (let at = 0; at < SIZE; at += 12 * KIB) await dataset.append(data.subarray(at, at + 12 * KIB));
}

// The last number is how often a round stores its values: an appended gzip chunk is first open, then compressed.
test.each([
  ["overwriting chunks", overwriting({ chunks: [64 * KIB] }), noise, 1],
  ["overwriting compressed chunks", overwriting({ chunks: [64 * KIB], compression: "gzip" }), noise, 1],
  ["overwriting strings", overwriting({ dtype: "string" }), lines, 1],
  ["deleting and creating", replacing, noise, 1],
  ["shrinking and appending", refilling, noise, 2],
])("the space that %s frees is used again", async (_, change, valuesFor, copies) => {
  const { path, file } = await newFile();
  for (let round = 0; round < ROUNDS; round++) {
    await change(file, valuesFor(round));
    // Freed space becomes free with the next dump.
    await file.flush();
  }
  expect(statSync(path).size).toBeLessThan((2 + 2 * copies) * SIZE);
  await file.close();
  await checkedPath(path);
  expect((await readTree(path)).members.x.value.join() === valuesFor(ROUNDS - 1).join()).toBe(true);
});

test("a client that only rewrites does not reserve ever more ahead", async () => {
  const reservation = new Reservation({ alignment: 1, threshold: 1 }, async () => ({ address: SIZE }));
  for (let round = 0; round < 1000; round++) await reservation.take(32 * KIB, "raw");
  expect(reservation.order()).toEqual([{ kind: "raw", total: 64 * KIB, least: 32 * KIB }]);
});

test.each([
  ["deleted", (file) => file.delete("large")],
  ["shrunk", async (file) => (await file.dataset("large")).resize([0], { shrink: true })],
])("the last close trims the space of a dataset that was %s", async (_, release) => {
  const { path, file } = await newFile();
  const other = await open(path, "r+", { durability: "process" });
  await file.createDataset("kept", { data: [1, 2, 3] });
  const large = await file.createDataset("large", { dtype: "uint8", shape: [0], maxShape: [null] });
  await large.append([0]);
  for (let round = 0; round < 16; round++) await large.append(noise(round));
  await release(other);
  await other.close();
  expect(statSync(path).size).toBeGreaterThan(16 * SIZE);
  await file.close();
  expect(statSync(path).size).toBeLessThan(SIZE);
  await checkedPath(path);
  expect((await readTree(path)).members.kept.value).toEqual([1, 2, 3]);
});
