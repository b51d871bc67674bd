// h5py and h5coord take turns at deleting and adding, so that each hands out space after the other has freed some.
import { readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { repairUnclosed } from "../../cli/file-commands/unclosed.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { SeededRandom } from "../../simulations/world/random.ts";
import { scratchFile } from "../blocks/support.ts";
import { output } from "../commands/support.ts";
import { seedsFrom } from "../structures/support.ts";
import { judges, runPython, runTool } from "../support/tools.ts";

const SCRIPT = fileURLToPath(new URL("free-space.py", import.meta.url));
const ROUNDS = 2;
const COUNTS = {
  plain: [5, 900, 4096, 30_000],
  chunked: [9000],
  gzip: [20_000],
  text: [3, 700],
  group: [2, 40],
};

const paged = (size, persist) => `fs_strategy="page", fs_page_size=${size}, fs_persist=${persist}`;
const PERSISTENT = 'fs_strategy="fsm", fs_persist=True';
// HDF5 2 can loop for ever when it closes a file with small pages and persistent free space, one of its own too.
const STYLES = [
  { style: 'libver="earliest"' },
  { style: 'libver="latest", userblock_size=512' },
  { style: PERSISTENT, isShared: true },
  { style: paged(512, "False"), page: 512 },
  { style: paged(16384, "True"), page: 16384, isShared: true },
  { style: `${paged(65536, "True")}, libver="latest", userblock_size=65536`, page: 65536, isShared: true },
];

function numbers(name) {
  const [count, seed] = name.split("-").slice(1).map(Number);
  return Int32Array.from({ length: count }, (_, index) => index * 7919 + seed);
}

async function add(file, name) {
  const kind = name.split("-")[0];
  const texts = Array.from(numbers(name), (_, index) => `${name} ${index}`);
  if (kind === "text") return file.createDataset(name, { data: texts });
  if (kind === "plain") return file.createDataset(name, { data: numbers(name) });
  const layout = { chunks: [700], maxShape: [null], compression: kind === "gzip" ? "gzip" : undefined };
  if (kind !== "group") return file.createDataset(name, { data: numbers(name), ...layout });
  const group = await file.createGroup(name);
  for (const text of texts)
    await Promise.all([group.attrs.set(text, numbers(name)), group.link(text, { soft: `/${name}` })]);
}

class Turns {
  path = scratchFile();
  names = [];
  made = 0;

  constructor(judge, seed) {
    this.judge = judge;
    this.random = new SeededRandom(seed);
  }

  plan(changes) {
    const { names, random } = this;
    const deleted = names.filter(() => changes > 0 && random.chance(0.4));
    const added = Array.from({ length: changes }, () => {
      const kind = random.pick(Object.keys(COUNTS));
      return `${kind}-${random.pick(COUNTS[kind])}-${++this.made}`;
    });
    this.names = [...names.filter((name) => !deleted.includes(name)), ...added];
    return [names, deleted, added];
  }

  /** Gives how much free space libhdf5 found. */
  async theirs(mode, options = "", changes = 8, path = this.path) {
    const turn = JSON.stringify(this.plan(changes));
    return Number(await runTool(this.judge.python, [SCRIPT, path, mode, options, turn], { timeout: 60_000 }));
  }

  async ours(beforeClose) {
    const [, deleted, added] = this.plan(8);
    const file = await open(this.path, "r+", { durability: "process" });
    for (const name of added) await add(file, name);
    for (const name of deleted) await file.delete(name);
    await beforeClose?.(file);
    await file.close();
  }

  async check(path = this.path) {
    const result = await checkFile(new MemoryStorage(readFileSync(path)), path);
    expect([result.faults, result.notes, result.end]).toEqual([[], [], statSync(path).size]);
    return { ...result, freeBytes: result.free.reduce((sum, { size }) => sum + size, 0) };
  }
}

/** The blocks that do not lie as libhdf5's page buffer needs. It stores a local heap's two parts as one block. */
function misplaced({ extents, end }, bytes, page) {
  expect(end % page).toBe(0);
  return extents.filter(({ address, size }, index) => {
    const before = extents[index - 1];
    if (
      before?.address + before?.size === address &&
      bytes.toString("latin1", before.address, before.address + 4) === "HEAP"
    )
      return false;
    if (size < page) return (address % page) + size > page;
    return address % page !== 0 || extents[index + 1]?.address < Math.ceil((address + size) / page) * page;
  });
}

describe.each(judges)("$name", (judge) => {
  describe.each(seedsFrom(1))("seed %i", (seed) => {
    test.each(STYLES)("taking turns at a file with $style", async ({ style, page, isShared }) => {
      const turns = new Turns(judge, seed);
      await turns.theirs("w", style);
      for (let round = 0; round < ROUNDS; round++) {
        await turns.ours();
        await turns.ours();
        const left = await turns.check();
        expect(left.freeBytes).toBeGreaterThan(0);
        if (page) expect(misplaced(left, readFileSync(turns.path), page)).toEqual([]);
        const found = await turns.theirs("r+", page && round % 2 === 0 ? `page_buf_size=${4 * page}` : "");
        const after = await turns.check();
        // Either libhdf5 has all our free space, or none of it, and our record has outlived its edit.
        if (isShared) expect(found).toBeGreaterThanOrEqual(left.freeBytes);
        else expect([found, after.free]).toEqual([0, left.free]);
      }
      await turns.ours();
      await turns.theirs("r", page ? `page_buf_size=${page}` : "", 0);
    });
  });

  test("libhdf5 edits the backup of a paged file that is open", async () => {
    const turns = new Turns(judge, 1);
    const copy = `${turns.path}.copy`;
    await turns.theirs("w", paged(16384, "True"));
    await turns.ours();
    await turns.ours(() => output("backup", turns.path, copy));
    expect(misplaced(await turns.check(copy), readFileSync(copy), 16384)).toEqual([]);
    await turns.theirs("r+", "page_buf_size=65536", 8, copy);
    await turns.check(copy);
  });

  test("the managers of a writer that was killed are dropped, since they list space that it has used", async () => {
    const turns = new Turns(judge, 1);
    await turns.theirs("w", PERSISTENT);
    await turns.ours();
    await turns.theirs("r+");
    const program = `
import h5py, numpy as np, os, sys
f = h5py.File(sys.argv[1], "r+")
f["plain-900-0"] = (np.arange(900) * 7919).astype("i4")
f.flush()
os._exit(0)`;
    await runPython(judge, program, turns.path);
    turns.names.push("plain-900-0");
    await repairUnclosed(nodeEnvironment(), turns.path, true);
    expect((await turns.check()).free).toEqual([]);
    await turns.ours();
    await turns.theirs("r+");
    await turns.check();
  });
});
