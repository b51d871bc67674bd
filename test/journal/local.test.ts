import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { folderJournals } from "../../coordinator/journal/local.ts";
import { Term } from "../../shared/dumper/term.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { scratchFolder } from "../support/scratch.ts";
import { bytes, journalContract, readBack } from "./contract.ts";

const env = nodeEnvironment();

describe("on a real disk", () =>
  journalContract(() => {
    const folder = scratchFolder();
    return () => folderJournals(env, folder);
  }));

/** A disk on which `write` decides the fate of each write. */
function storeWithWrites(folder, write) {
  const open = async (path, flag) => {
    const file = await env.disk.open(path, flag);
    const real = file.write.bind(file);
    return Object.assign(file, {
      write: (buffers, position) => write(real, Buffer.concat(buffers), position, path),
    });
  };
  return folderJournals({ ...env, disk: { ...env.disk, open } }, folder);
}

test("a nearly full disk takes appends without their zeros, refuses a snapshot harmlessly, and opens", async () => {
  const folder = scratchFolder();
  const store = storeWithWrites(folder, async (write, data, position, path) => {
    const others = readdirSync(folder).filter((name) => `${folder}/${name}` !== path);
    const room = 1000 - others.reduce((sum, name) => sum + statSync(`${folder}/${name}`).size, 0) - position;
    if (room <= 0) throw new H5CoordError("DISK_FULL", "full");
    return write([data.subarray(0, room)], position);
  });
  const journal = await store.create("j", bytes("a"), true);
  await journal.append(bytes("b"), true);
  expect(statSync(`${folder}/j`).size).toBe(journal.size);
  await expect(journal.replace(bytes("x".repeat(900)), true)).rejects.toMatchObject({ code: "DISK_FULL" });
  expect(readdirSync(folder)).toEqual(["j"]);
  await journal.append(bytes("c"), true);
  await expect(journal.append(bytes("x".repeat(900)), true)).rejects.toMatchObject({ code: "DISK_FULL" });
  await journal.close();
  expect(statSync(`${folder}/j`).size).toBe(journal.size);
  expect(await readBack(store)).toEqual(["a", "b", "c"]);
});

test("destroying removes what a killed checkpoint left", async () => {
  const folder = scratchFolder();
  const journal = await folderJournals(env, folder).create("j", [], true);
  writeFileSync(`${folder}/j.new`, "half a snapshot");
  await journal.destroy();
  expect(readdirSync(folder)).toEqual([]);
});

test("damage in the middle is reported with its place, and the file is left alone", async () => {
  const folder = scratchFolder();
  const store = folderJournals(env, folder);
  const journal = await store.create("j", bytes("first"), true);
  const position = journal.size;
  for (const text of ["second", "third"]) await journal.append(bytes(text), true);
  await journal.close();
  const damaged = Buffer.from(readFileSync(`${folder}/j`, "latin1").replace("second", "sekond"), "latin1");
  writeFileSync(`${folder}/j`, damaged);
  await expect(store.open("j")).rejects.toMatchObject({
    code: "JOURNAL_DAMAGED",
    message: expect.stringContaining(`${folder}/j is damaged at byte ${position}`),
  });
  expect(damaged.equals(readFileSync(`${folder}/j`))).toBe(true);
});

test.each([
  ["a successor", true, "CONNECTION_LOST"],
  ["a user", false, "FILE_CHANGED"],
])("a folder that %s has removed, and that cannot be put back, fails the append", async (_, isOver, code) => {
  const folder = scratchFolder();
  const term = await Term.prepare(env.disk, folder, "0".repeat(32), "create");
  await term.beginFirst();
  const restore = () => Promise.reject(new H5CoordError("FILE_CHANGED", "removed"));
  const store = folderJournals(env, folder, { path: `${folder}/owner.json`, restore, term });
  const journal = await store.create("j", bytes("a"), true);
  if (isOver) await term.endAll();
  rmSync(folder, { recursive: true });
  await expect(journal.append(bytes("b"), true)).rejects.toMatchObject({ code });
  await journal.close();
  await term.close();
});
