import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { slice } from "../../client/api/datasets/index.ts";
import { MemoryStorage, open } from "../../client/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { SeededRandom } from "../../simulations/world/random.ts";
import { memoryFile } from "../support/memory-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { specimen } from "./damage.ts";
import { seedsFrom, STYLES } from "./support.ts";

const CASES = 50;
/** How many of them also go through a real coordinator. A longer search takes all. */
const CASES_ON_DISK = process.env.H5COORD_SEEDS ? CASES : 10;
const SPECIMENS = ["ours", ...STYLES, "default", "newer-types", "virtual"];
/** Far above what a sound specimen takes. Passing them stands for unbounded time or memory. */
const MAX_READS = 50_000;
const MAX_BYTES = 2 ** 30;

/** Changes one field of a block, most often to a value at some limit or to the address of another block. */
function mutate(random, block, blocks) {
  const used = block.findLastIndex((byte) => byte !== 0) + 8;
  const at = random.int(0, Math.min(block.length, used, random.pick([32, 160, Infinity])) - 1);
  const fill = (value, width) => block.fill(value, at, Math.min(block.length, at + width));
  random.pick([
    () => (block[at] ^= 1 << random.int(0, 7)),
    () => (block[at] += random.pick([1, -1])),
    () => (block[at] = random.int(0, 255)),
    () => fill(0, random.pick([1, 2, 4, 8])),
    () => fill(0xff, random.pick([1, 2, 4, 8])),
    () => {
      const addresses = blocks.map(({ address }) => Buffer.from(Uint32Array.of(address).buffer));
      const found = addresses.map((address) => block.indexOf(address)).filter((index) => index > 0);
      random.pick(addresses).copy(block, random.pick(found) ?? at);
    },
  ])();
}

class Run {
  untyped = [];
  reads = 0;
  bytes = 0;

  spend(bytes) {
    if (++this.reads > MAX_READS || (this.bytes += bytes) > MAX_BYTES) {
      throw new Error(`No end after ${this.reads} reads of ${this.bytes} bytes`);
    }
  }

  async attempt(step) {
    try {
      return await step();
    } catch (error) {
      // The coordinator refuses these with INVALID_EXTENT; the blocks in memory assert instead.
      const outside = /^(write|free) past the end/.test(error.message);
      const typed = error instanceof H5CoordError && error.code !== "INTERNAL";
      if (!typed && !outside) this.untyped.push(error.stack);
      return undefined;
    }
  }

  async check(bytes) {
    const storage = new MemoryStorage(bytes);
    const read = (requests) => {
      for (const { into } of requests) this.spend(into.length);
      return storage.read(requests);
    };
    return this.attempt(() => checkFile({ read, size: () => storage.size() }, "/damaged.h5"));
  }

  /** Counts what the file's transactions read and allocate. */
  meter(blocks) {
    const [attempt, grow] = [blocks.attempt.bind(blocks), blocks.grow.bind(blocks)];
    blocks.grow = (size) => (this.spend(8 * size), grow(size));
    const metered = (tx) => {
      const claim = tx.claim.bind(tx);
      tx.claim = (object, address, length, verb) => {
        this.spend(verb === "free" ? 0 : length);
        claim(object, address, length, verb);
      };
      return tx;
    };
    blocks.attempt = (operation, ...rest) => attempt((tx) => operation(metered(tx)), ...rest);
  }

  async useDataset(dataset) {
    const shape = await dataset.shape();
    const corner = shape.map((length) => slice(0, Math.min(length, 8)));
    const values = await this.attempt(() => dataset.read(corner));
    if (values) await this.attempt(() => dataset.write(corner, values.data));
    await this.attempt(() =>
      dataset.resize(
        shape.map((length, axis) => (axis === 0 ? 1 : length)),
        { shrink: true },
      ),
    );
    await this.attempt(() => dataset.append(new Int16Array(8)));
  }

  async useObject(object) {
    await this.attempt(() => object.attrs.all());
    await this.attempt(() => object.attrs.set("attribute 5", "new"));
    if (object.kind === "dataset") await this.attempt(() => this.useDataset(object));
    if (object.kind !== "group") return;
    await this.attempt(async () => {
      for await (const { path } of object.walk()) expect(path).toMatch(/^\//);
    });
    await this.attempt(() => object.createGroup("member 99"));
    await this.attempt(() => object.delete("member 8"));
    await this.attempt(() => object.link("outside", { file: "other.h5", path: "/" }));
  }

  /** Copies, reads, edits and deletes the objects, going on past each refusal. */
  async use(file, paths) {
    const other = await memoryFile();
    this.meter(other.blocks);
    for (const path of paths) {
      const object = await this.attempt(() => file.get(path));
      if (object) await this.attempt(() => other.file.copy(object, `copy${path}`));
      if (object) await this.useObject(object);
      await this.attempt(() => file.delete(path));
    }
  }

  async useInMemory(bytes, paths) {
    const opened = await this.attempt(() => memoryFile(bytes, { strict: false }));
    if (!opened) return;
    this.meter(opened.blocks);
    await this.use(opened.file, paths);
  }

  /** What a damaged file makes the client free and overwrite must not upset the coordinator either. */
  async useOnDisk(bytes, paths) {
    const folder = scratchFolder();
    writeFileSync(`${folder}/damaged.h5`, bytes);
    const file = await this.attempt(() => open(`${folder}/damaged.h5`, "r+", { durability: "process" }));
    if (file) await this.use(file, paths);
    if (file) expect(await file.close()).toEqual({ flushed: true });
    expect(readdirSync(folder)).toEqual(["damaged.h5"]);
  }
}

// Copies warn of the references that they drop.
vi.spyOn(console, "warn").mockImplementation(() => {});

const coordinatorPid = () => readFileSync(`${process.env.H5COORD_HOME}/pid`, "utf8");

describe.each(SPECIMENS)("a damaged file of the style %s", (style) => {
  test.each(seedsFrom(SPECIMENS.indexOf(style)))(
    "gives only typed errors, after bounded work (seed %i)",
    async (seed) => {
      const { blocks, damaged } = await specimen(style);
      const random = new SeededRandom(seed);
      const paths = [...new Set(blocks.map(({ owner }) => owner))].filter((owner) => owner.startsWith("/"));
      // Headers hold the most kinds of fields, and no other kind of block is to crowd out the rest.
      const weigh = ({ signature }) =>
        signature === "OHDR" || signature.startsWith("\x01\0")
          ? 1
          : 1 / blocks.filter((other) => other.signature === signature).length;
      const keeper = await open(`${scratchFolder()}/keeps the coordinator.h5`, "w", {
        durability: "process",
      });
      const pid = coordinatorPid();
      let faulty = 0;
      for (let index = 0; index < CASES; index++) {
        const block = random.weighted(blocks, weigh);
        const change = (target) => {
          for (let left = random.pick([1, 1, 2, 5]); left > 0; left--) mutate(random, target, blocks);
        };
        const whole = damaged(block, change, random.chance(0.9));
        const bytes = random.chance(0.03) ? whole.subarray(0, block.address + 1) : whole;
        const run = new Run();
        if ((await run.check(bytes))?.faults.length) faulty++;
        const targets = paths.includes(block.owner) ? [block.owner] : paths.toSorted().toReversed();
        await run.useInMemory(bytes, targets);
        if (index < CASES_ON_DISK && run.untyped.length === 0) await run.useOnDisk(bytes, targets);
        expect.soft(run.untyped[0], `case ${index}, ${block.owner} at ${block.address}`).toBeUndefined();
      }
      await keeper.close();
      expect(coordinatorPid()).toBe(pid);
      expect(faulty).toBeGreaterThan(CASES / 10);
    },
  );
});
