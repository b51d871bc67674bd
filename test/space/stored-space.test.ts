// Stored free space that is damaged or out of date, and space that must not be stored.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { repairUnclosed } from "../../cli/file-commands/unclosed.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { newState } from "../../coordinator/files/checkpoint.ts";
import { closingSpace, stillHolds } from "../../coordinator/files/closing-space.ts";
import { DEFAULT_ALLOCATOR_SETTINGS } from "../../shared/allocation.ts";
import { opening } from "../../shared/dumper/edits.ts";
import { HeldFile } from "../../shared/dumper/held-file.ts";
import { encodeStamp } from "../../shared/dumper/stamp.ts";
import { alignUp } from "../../shared/extents.ts";
import { piecesIn } from "../../shared/free-space.ts";
import { storeChecksum } from "../../shared/hdf5/bytes/checksum.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { decodeChanges } from "../../shared/protocol/changes.ts";
import { openDataFile } from "../../shared/storage/data-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { spacedFile } from "../../simulations/hdf5/spaced-file.ts";
import { scratchFile } from "../blocks/support.ts";
import { check } from "../structures/support.ts";
import { withLibhdf5 } from "../support/libhdf5.ts";

const LIFE = "ab".repeat(16);
const WRITE_FLAG_AT = 11;
const factsWith = (pageSize) => ({ life: LIFE, settings: { ...DEFAULT_ALLOCATOR_SETTINGS, pageSize } });

async function fileWithHole(style) {
  const path = scratchFile();
  if (style) writeFileSync(path, spacedFile(style));
  const file = await open(path, "a", { durability: "process" });
  for (const name of "abc") await file.createDataset(name, { data: new Uint8Array(20_000).fill(1) });
  await file.delete("b");
  await file.close();
  // Now the managers are libhdf5's own work. It drops that of large sections unless it has used it.
  const add = (edited) => void edited.create_dataset({ name: "d", data: new Uint8Array(8192) });
  if (style) writeFileSync(path, (await withLibhdf5(path, "a", add)).bytes);
  return path;
}

/** How much a coordinator would find free. */
async function inherited(bytes, wasClosed = true) {
  const space = { eoa: bytes.length, maxAddress: 2 ** 40, wasClosed };
  const begun = await opening(hdf5Format, new MemoryStorage(bytes), "/run.h5", space);
  return newState(factsWith(begun.pageSize), begun.eoa, true, begun.bytes).untouched.total;
}

describe.each([
  ["our record", undefined],
  ["libhdf5's managers", { persists: true }],
  ["libhdf5's managers of pages", { persists: true, pageSize: 8192 }],
])("%s", (_, style) => {
  test("is ignored when any byte is damaged, and gives only typed errors when the checksum hides that", async () => {
    const bytes = readFileSync(await fileWithHole(style));
    expect(await inherited(bytes)).toBeGreaterThan(8000);
    const { extents } = await check(bytes);
    const lists = extents.filter(({ owner }) => owner === "the list of free space");
    expect(lists.length).toBeGreaterThan(0);
    const extension = extents.filter(({ owner, address }) => owner === "the superblock" && address > 0);
    for (const { address, size, owner } of [...lists, ...extension]) {
      for (let at = address; at < address + size; at++) {
        const damaged = Buffer.from(bytes);
        damaged[at] ^= [0x01, 0x10, 0x80, 0xff][at % 4];
        if (owner !== "the superblock") expect(await inherited(damaged), `byte ${at}`).toBe(0);
        storeChecksum(damaged.subarray(address, address + size));
        const code = await Promise.all([inherited(damaged), check(damaged)]).then(
          () => "none",
          (error) => error.code,
        );
        expect(["none", "CORRUPT", "UNSUPPORTED", "OUT_OF_SPACE"], `byte ${at}`).toContain(code);
      }
    }
  });

  test("is ignored in a file whose journal is given up, and in a copy of an open file", async () => {
    const path = await fileWithHole(style);
    expect(await inherited(readFileSync(path), false)).toBe(0);
    const file = await open(path, "r+", { durability: "process" });
    copyFileSync(path, `${path}.copy`);
    await file.close();
    expect(await inherited(readFileSync(`${path}.copy`))).toBe(0);
    expect(await inherited(readFileSync(path))).toBeGreaterThan(8000);
  });

  test("is ignored once a file that libhdf5 has not closed is repaired", async () => {
    const path = await fileWithHole(style);
    const bytes = readFileSync(path);
    bytes[WRITE_FLAG_AT] = 1;
    storeChecksum(bytes.subarray(0, 48));
    writeFileSync(path, bytes);
    expect(await repairUnclosed(nodeEnvironment(), path, true)).toBe(true);
    expect(await inherited(readFileSync(path))).toBe(0);
  });
});

test("check finds a record that lists space which is in use", async () => {
  const bytes = readFileSync(await fileWithHole());
  const { extents, free } = await check(bytes);
  const { address, size } = extents.find(({ owner }) => owner === "the list of free space");
  const record = bytes.subarray(address, address + size);
  const hole = free.find((piece) => piece.size > 8000);
  const field = record.indexOf(
    Buffer.from(BigUint64Array.of(BigInt(hole.address), BigInt(hole.size)).buffer),
  );
  record.writeUInt32LE(extents.find((each) => each.owner === "/c" && each.size === 20_000).address, field);
  record.writeUInt32LE(20_000, field + 8);
  storeChecksum(record);
  expect((await check(bytes)).faults).toEqual([expect.stringContaining("the free space")]);
});

test("what a vanished client has reserved is not offered as free, even if it came after the offer", () => {
  const state = newState(factsWith(undefined), 1000, true);
  const reserve = (member) => {
    state.apply({ type: "join", member, name: member, process: {} });
    const extent = [state.allocator.allocate(5000, "raw"), 5000];
    state.reserve(member, [extent]);
    return extent;
  };
  const [left, vanished] = [reserve("left"), reserve("vanished")];
  state.apply({ type: "leave", member: "left" });
  const offer = closingSpace(state);
  expect(offer.end).toBe(vanished[0] + vanished[1]);
  expect(piecesIn(decodeChanges(offer.bytes))).toEqual([[1000, left[0] + left[1] - 1000, undefined]]);
  expect(stillHolds(offer, state)).toBe(true);
  reserve("late");
  expect(stillHolds(offer, state)).toBe(false);
});

test("a successor repeats no write and no hole once libhdf5 could have used the free space", async () => {
  const path = await fileWithHole({ persists: true });
  const closed = readFileSync(path);
  const stamp = { address: alignUp(closed.length, 32), number: 1 };
  writeFileSync(path, Buffer.concat([Buffer.concat([closed], stamp.address), encodeStamp(LIFE, 1)]));
  const env = nodeEnvironment();
  const data = await openDataFile(env, path, { writable: true });
  const journal = { life: LIFE, inode: (await data.anchor.status()).inode, stamp };
  const last = { writes: [{ address: 600, bytes: Buffer.from("stale") }], copies: [] };
  await new HeldFile(env, path, data, hdf5Format, journal).trim(closed.length, last, [[1000, 20_000]]);
  await data.storage.close();
  expect(readFileSync(path).equals(closed)).toBe(true);
});
