// What earlier releases left behind is still read. Each folder in stored/ is one set of formats; see make.ts there.
import { chmodSync, cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { crc32 } from "node:zlib";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { recoverFile } from "../../client/blocks/recover.ts";
import { connect, open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { decodeRecord, encodeRecord, FILE_JOURNAL_VERSION } from "../../coordinator/files/records.ts";
import { restoreState } from "../../coordinator/files/checkpoint.ts";
import { decodeJournal, encodeBatch, encodeHeader } from "../../coordinator/journal/local-format.ts";
import { serve } from "../../processes/server.ts";
import { withFile } from "../../shared/disk-io.ts";
import { OWNER_RECORD_VERSION } from "../../shared/dumper/owner-record.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { FileStorage } from "../../shared/storage/file-storage.ts";
import { readStub } from "../../shared/storage/striped/stub.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

const OWNER_FOLDER = "data/crashed.h5.coord";
const stored = fileURLToPath(new URL("stored", import.meta.url));
const sets = readdirSync(stored)
  .map(Number)
  .filter(Number.isInteger)
  .sort((a, b) => a - b);

/** A copy is told by its inode, which by chance may be the original's. */
function copyOf(set) {
  const folder = scratchFolder();
  cpSync(`${stored}/${set}`, folder, { recursive: true });
  const { folderInode } = JSON.parse(readFileSync(`${folder}/${OWNER_FOLDER}/owner.json`, "utf8"));
  return String(statSync(`${folder}/${OWNER_FOLDER}`).ino) === folderInode ? copyOf(set) : folder;
}

async function serveCopy(set, edit = () => {}) {
  const folder = copyOf(set);
  edit(folder);
  chmodSync(`${folder}/state`, 0o700);
  const server = await serve({ port: 0, state: `${folder}/state`, root: `${folder}/data` });
  onTestFinished(() => server.close());
  const client = await connect(server.url, { token: server.token });
  onTestFinished(() => client.close());
  return { folder, client };
}

function newestOwnerFolder() {
  const folder = `${stored}/${sets.at(-1)}/${OWNER_FOLDER}`;
  const owner = JSON.parse(readFileSync(`${folder}/owner.json`, "utf8"));
  const journal = readFileSync(`${folder}/journal-${owner.life}`);
  return { owner, journal, records: decodeJournal(journal, "journal").records };
}

describe.each(sets)("the stored set %i", (set) => {
  test("gives its file the commits that only the journal has", async () => {
    const { folder, client } = await serveCopy(set);
    const path = `${folder}/data/crashed.h5`;
    expect((await readTree(path)).members).toMatchObject({ rows: { value: [1, 2] }, gone: { shape: [10] } });
    const file = await open(path, "r+", { coordinator: client });
    expect(await (await file.dataset("rows")).append([6])).toBe(5);
    await file.close();
    const { members } = await readTree(path);
    expect(Object.keys(members)).toEqual(["entry", "rows"]);
    expect(members.rows.value).toEqual([1, 2, 3, 4, 5, 6]);
    expect(members.entry.members.ramp).toMatchObject({
      attrs: { units: "µm" },
      value: [...Array(5000).keys()],
    });
  });

  test("keeps its lock and its space, and its journal of teams is read", async () => {
    const { folder, client } = await serveCopy(set);
    expect(await client.tryLock("held")).toBeNull();
    const heldToken = Number(readFileSync(`${folder}/held-token.json`, "utf8"));
    expect((await client.tryLock("passed")).token).toBeGreaterThan(heldToken);
    const space = await client.space("ids");
    expect([await space.allocate(50), await space.allocate(1)]).toEqual([100, 175]);
    // Whether the team is still there depends on whether its member can be proven dead.
    expect((await client.status()).teams.journalBytes).toBeGreaterThan(0);
  });
});

test("the newest set has the formats that are written today", () => {
  const { owner, journal, records } = newestOwnerFolder();
  expect(owner.version).toBe(OWNER_RECORD_VERSION);
  expect(journal.subarray(0, 12)).toEqual(encodeHeader(1).subarray(0, 12));
  expect(decodeRecord(records[0])).toMatchObject({ version: FILE_JOURNAL_VERSION });
});

function rewrite(path, change) {
  const bytes = readFileSync(path);
  writeFileSync(path, change(bytes) ?? bytes);
}

/** Gives the first record of a journal a later version, and follows it with one that this release cannot decode. */
function withNewerRecords(bytes) {
  const first = decodeRecord(decodeJournal(bytes, "journal").records[0]);
  const header = encodeHeader(1);
  const records = [encodeRecord({ ...first, version: first.version + 1 }), Buffer.from("?")];
  return Buffer.concat([
    header,
    ...encodeBatch({ salt: 1, sequence: 0, position: header.length }, records, true),
  ]);
}

describe("what a newer release left", () => {
  const journal = `${OWNER_FOLDER}/journal-${newestOwnerFolder().owner.life}`;
  // Opening a journal that this release can read cuts off the zeros that were written ahead.
  const withoutPadding = (bytes) => bytes.subarray(0, bytes.findLastIndex(Boolean) + 1);
  const contents = (folder) =>
    readdirSync(`${folder}/data`, { recursive: true, encoding: "utf8" })
      .map((name) => `${folder}/data/${name}`)
      // The right to read the journal is taken before its version is known.
      .filter((path) => statSync(path).isFile() && !/\/(term|fence)-/.test(path))
      .map((path) => [path, crc32(withoutPadding(readFileSync(path)))]);

  test.each([
    [
      "owner record",
      `${OWNER_FOLDER}/owner.json`,
      (bytes) => JSON.stringify({ ...JSON.parse(bytes), version: 99 }),
    ],
    ["stamp", "data/crashed.h5", (bytes) => void bytes.writeUInt8(2, bytes.lastIndexOf("h5coord") + 7)],
    ["journal's records", journal, withNewerRecords],
    [
      "journal's header",
      journal,
      (bytes) => {
        bytes[8]++;
        bytes.writeUInt32LE(crc32(bytes.subarray(0, 16)), 16);
      },
    ],
  ])("is refused and never given up, if it shows in the %s", async (_, name, change) => {
    const { folder, client } = await serveCopy(sets.at(-1), (copy) => rewrite(`${copy}/${name}`, change));
    const path = `${folder}/data/crashed.h5`;
    const before = contents(folder);
    const refusal = { code: "NEWER_FORMAT", message: expect.stringContaining("Upgrade h5coord") };
    for (const mode of ["r", "a", "w"])
      await expect(open(path, mode, { coordinator: client })).rejects.toMatchObject(refusal);
    const forced = recoverFile(nodeEnvironment(), path, hdf5Format, { force: true, coordinator: client });
    await expect(forced).rejects.toMatchObject(refusal);
    expect(contents(folder)).toEqual(before);
  });

  test("keeps the coordinator from starting, if it is the journal of locks", async () => {
    const starting = serveCopy(sets.at(-1), (copy) =>
      rewrite(`${copy}/state/journals/locks`, withNewerRecords),
    );
    await expect(starting).rejects.toMatchObject({ code: "NEWER_FORMAT" });
  });
});

test("a stub's note of version 1 is read, and a later one is not taken for an ordinary file", async () => {
  const path = `${scratchFolder()}/stub`;
  const read = (text) => {
    writeFileSync(path, text);
    return withFile(nodeEnvironment().disk, path, "read", (file) =>
      readStub(new FileStorage(file), text.length),
    );
  };
  expect(await read("h5coord striped file, version 1\n/configs\n")).toEqual({
    mirrored: 0,
    configFolder: "/configs",
  });
  await expect(read("h5coord striped file, version 2\n\n")).rejects.toMatchObject({ code: "NEWER_FORMAT" });
});

test("records that are damaged behind good checksums replay, or give a typed error", () => {
  const { records } = newestOwnerFolder();
  const edit = fc.tuple(fc.nat(records.length - 1), fc.nat(), fc.option(fc.nat(255), { freq: 10 }));
  let refused = 0;
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
    const damaged = records.map((record) => Buffer.from(record));
    for (const [index, where, byte] of edits) {
      const at = where % Math.max(damaged[index].length, 1);
      if (byte === null) damaged[index] = damaged[index].subarray(0, at);
      else damaged[index][at] = byte;
    }
    try {
      restoreState("a.h5", damaged);
    } catch (error) {
      expect(["JOURNAL_DAMAGED", "NEWER_FORMAT"]).toContain(error.code);
      refused++;
    }
  });
  fc.assert(property, { seed: 4, numRuns: 2000 });
  expect(refused).toBeGreaterThan(500);
});
