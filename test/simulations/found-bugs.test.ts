// The faults behind the bugs that random seeds have found, made to happen on purpose.
import { expect, onTestFinished, test, vi } from "vitest";
import { H5CoordError } from "../../shared/errors.ts";
import { StorageTrace } from "../../shared/storage/trace.ts";
import { superviseServe } from "../../simulations/coordinators.ts";
import { useLibhdf5 } from "../../simulations/hdf5/libhdf5.ts";
import { connect, deploy, open } from "../../simulations/index.ts";
import { PythonChannel } from "../../simulations/python/channel.ts";
import { importDataset } from "../../simulations/python/import.ts";
import { PythonSession } from "../../simulations/python/session.ts";
import { SimDisk } from "../../simulations/world/disk.ts";
import { SimFile } from "../../simulations/world/file.ts";
import { Inode, SECTOR } from "../../simulations/world/inode.ts";
import { outcomeOf, passes, PATH } from "./directed.ts";

function unlessDiskFails(error) {
  if (!(error instanceof H5CoordError) || !["IO_ERROR", "OUTCOME_UNKNOWN"].includes(error.code)) throw error;
}

test.each([1, 2])(
  "whichever disk call fails, %i in a row, all is answered and no folder stays",
  async (inARow) => {
    const call = Reflect.get(SimDisk.prototype, "call");
    let countdown = Infinity;
    const spy = vi.spyOn(SimDisk.prototype, "call").mockImplementation(function (...args) {
      if (this.process.name === "serve" && countdown-- === 0) this.failingCalls = inARow;
      return call.apply(this, args);
    });
    onTestFinished(() => spy.mockRestore());
    const write = (process) =>
      open(process, PATH, "a")
        .then((file) => file.attrs.set(process.name, 1))
        .catch(unlessDiskFails);
    let step = 0;
    for (let struck = true; struck; step++) {
      await passes(async (world) => {
        const where = { ...deploy(world, "serve --root"), host: "head", endsWhenIdle: true };
        await world.sleep(100);
        countdown = step;
        await world.within(60_000, `the writer's exit at step ${step}`, world.run("writer", write, where));
        struck = countdown < 0;
        countdown = Infinity;
        world.faults.stop();
        await world.run("closer", async (process) => (await open(process, PATH, "a")).close(), where);
        await world.sleep(5000);
        expect(world.files.list("/data"), `step ${step}`).toEqual(["run.h5"]);
      });
      spy.mockClear();
    }
    expect(step).toBeGreaterThan(20);
  },
);

test.each(["r", "a"])("an open in mode %s waits for an owner that is starting again", (mode) =>
  passes(async (world) => {
    world.files.makeFolders("/data");
    const serve = superviseServe(world, { reachesFiles: true });
    await world.sleep(100);
    const variables = { H5COORD_URL: "ws://head:7455", H5COORD_TOKEN: "simulated-token" };
    const write = async (process) => (await open(process, PATH, "a")).attrs.set("answer", 42);
    await world.run("writer", write, { variables });
    serve.process.kill();
    const read = async (process) => (await open(process, PATH, mode)).attrs.get("answer");
    expect(await world.run("reader", read, { variables })).toBe(42);
  }),
);

test("a writer that wakes in an open period with a stricter durability syncs its raw data", () =>
  passes(async (world) => {
    const where = deploy(world, "serve --root");
    await world.sleep(100);
    const trace = new StorageTrace(() => world.now);
    const write = async (process) => {
      const file = await open(process, PATH, "a", { durability: "process", wrapStorage: trace.wrap });
      const strict = world.sleep(750_000).then(() => {
        world.check(!world.files.exists(`${PATH}.coord`), "the first open period has ended");
        const hold = async (other) => {
          await open(other, PATH, "a");
          await other.sleep(100_000);
        };
        world.spawn("strict", where, hold);
      });
      process.freeze("paused", 760_000);
      await strict;
      await process.sleep(20_000);
      await file.createDataset("large", { data: new Float64Array(10_000) });
      await file.close();
    };
    await world.run("lax", write, where);
    expect(trace.totals.sync.calls).toBeGreaterThan(0);
  }));

test("a flush fails where the folder was taken away before the dumper died", () =>
  passes(async (world) => {
    const where = deploy(world, "serve");
    await world.sleep(100);
    const write = async (process) => {
      const file = await open(process, PATH, "a");
      await file.attrs.set("answer", 42);
      world.files.rename(`${PATH}.coord`, "/data/elsewhere");
      for (const other of world.processes) if (other.name === "dumper") other.kill();
      return outcomeOf(file.flush());
    };
    expect(await world.run("writer", write, where)).toBe("FILE_CHANGED");
  }));

/** Runs `scene` twice for each disk call of the named process, which is blocked for 8 s before or as it makes that call. */
async function blockingEachCall(name, scene) {
  const call = Reflect.get(SimDisk.prototype, "call");
  let countdown;
  let before;
  const spy = vi.spyOn(SimDisk.prototype, "call").mockImplementation(function (...args) {
    if (this.process.name !== name || countdown-- !== 0) return call.apply(this, args);
    this.process.freeze("blocked", 8000);
    return before ? this.process.sleep(1).then(() => call.apply(this, args)) : call.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  for (before of [false, true]) {
    let step = 0;
    do {
      countdown = step++;
      await passes(scene);
      spy.mockClear();
    } while (countdown < 0);
    expect(step).toBeGreaterThan(20);
  }
}

const setAnswer = async (process) => {
  const file = await open(process, PATH, "a");
  await file.attrs.set("answer", 42);
  await file.close();
};

test("wherever the first dumper stops, its successor leaves a file that opens", () =>
  blockingEachCall("dumper", async (world) => {
    const { variables, hosts } = deploy(world, "serve");
    await world.sleep(100);
    await Promise.all(hosts.map((host) => world.run(host, setAnswer, { variables, host })));
    await world.sleep(30_000);
    await world.run("last", setAnswer, { variables });
  }));

test("wherever a dumper stops and wakes, its successor's file is not taken for edited", () =>
  blockingEachCall("dumper", async (world) => {
    const { variables } = deploy(world, "serve");
    await world.sleep(100);
    const write = async (process) => {
      const file = await open(process, PATH, "a");
      for (let answer = 0; answer < 3; answer++) {
        await file.attrs.set("answer", answer);
        await file.flush();
      }
      await file.close();
    };
    await world.run("writer", write, { variables });
  }));

test("wherever a finishing coordinator stops, a reader is not told that another program writes", () =>
  blockingEachCall("serve", async (world) => {
    const { variables } = deploy(world, "serve --root");
    const read = async (process) => {
      await process.sleep(5000);
      if (world.files.exists(PATH)) await (await open(process, PATH, "r")).keys();
    };
    await world.sleep(100);
    const write = (process) => setAnswer(process).catch(unlessUnreachable);
    await Promise.all([world.run("writer", write, { variables }), world.run("reader", read, { variables })]);
  }));

function unlessUnreachable(error) {
  if (error.code !== "UNREACHABLE") throw error;
}

test("a power cut that keeps only the superblock never leaves it pointing at a guard that is lost", async () => {
  const fill = (file) => file.create_attribute("wide", new Int32Array(400));
  const made = useLibhdf5(Buffer.alloc(0), "w", fill, { libver: ["v108", "latest"] }).bytes;
  const synced = [made];
  await passes(async (world) => {
    const { variables } = deploy(world, "local");
    world.files.writeFile(PATH, made);
    const sync = Reflect.get(SimFile.prototype, "sync");
    const spy = vi.spyOn(SimFile.prototype, "sync").mockImplementation(function () {
      synced.push(world.files.readFile(PATH));
      return sync.call(this);
    });
    onTestFinished(() => spy.mockRestore());
    await world.run("writer", async (process) => (await open(process, PATH, "a")).close(), { variables });
  });
  const refusals = synced.slice(1).map((next, at) => {
    const torn = Buffer.concat([next.subarray(0, SECTOR), synced[at].subarray(SECTOR)]);
    const { refusal } = useLibhdf5(torn, "r", (file) => file.keys());
    return refusal?.includes("truncated file") ? "no end" : refusal;
  });
  expect(new Set(refusals)).toEqual(new Set([undefined, "no end"]));
});

test("wherever the last close is cut short, a stock reader who then comes keeps no writer out", async () => {
  const call = Reflect.get(SimDisk.prototype, "call");
  let countdown = Infinity;
  const spy = vi.spyOn(SimDisk.prototype, "call").mockImplementation(function (...args) {
    if (this.process.name === "coordinator" && countdown-- === 0)
      for (const process of [writer, this.process]) process.kill();
    return call.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  const found = new Set();
  let writer;
  for (let step = 0, struck = true; struck; step++) {
    await passes(async (world) => {
      const { variables } = deploy(world, "local");
      const look = (mode) => useLibhdf5(world.files.readFile(PATH), mode, () => {}).refusal === undefined;
      const close = async (process) => {
        writer = process;
        const file = await open(process, PATH, "a");
        await file.createDataset("gone", { data: new Int32Array(3000) });
        await file.createDataset("kept", { data: new Int32Array(3000).fill(7) });
        await file.flush();
        await file.delete("gone");
        await file.flush();
        countdown = step;
        await file.close();
      };
      await new Promise((resolve) => world.spawn("writer", { variables }, close).onEnd(resolve));
      struck = countdown < 0;
      countdown = Infinity;
      found.add(!look("r") ? "refused" : look("a") ? "plain" : "guarded");
      if (!look("r")) return;
      await world.run("stock reader", async (process) => {
        const held = await process.env.disk.open(PATH, "read");
        expect(held.tryLock("shared")).toBe(true);
        await world.within(
          5000,
          `the next writer at step ${step}`,
          world.run("next", setAnswer, { variables }),
        );
      });
      await world.sleep(5000);
      expect(world.files.list("/data")).toEqual(["run.h5"]);
      const { refusal } = useLibhdf5(world.files.readFile(PATH), "a", (file) => {
        expect([file.keys(), file.attrs.answer.value, file.get("kept").value[2999]]).toEqual([
          ["kept"],
          42,
          7,
        ]);
      });
      expect(refusal).toBeUndefined();
    });
    spy.mockClear();
  }
  expect(found).toEqual(new Set(["guarded", "refused", "plain"]));
});

test("whichever sync of a last close fails, the finished file outlasts a power cut", async () => {
  const sync = Reflect.get(Inode.prototype, "sync");
  let [data, countdown] = [undefined, Infinity];
  const spy = vi.spyOn(Inode.prototype, "sync").mockImplementation(function (changes, keeps) {
    if (this !== data || countdown-- !== 0) return sync.call(this, changes, keeps);
    this.failures++;
    return sync.call(this, changes, () => false);
  });
  onTestFinished(() => spy.mockRestore());
  let step = 0;
  for (let struck = true; struck; step++) {
    await passes(async (world) => {
      deploy(world, "local");
      await world.run("writer", async (process) => {
        const file = await open(process, PATH, "a");
        await file.flush();
        [data, countdown] = [world.files.find(PATH), step];
        await file.close().catch(unlessDiskFails);
      });
      await world.sleep(5000);
      struck = countdown < 0;
      expect(world.files.list("/data")).toEqual(["run.h5"]);
      const finished = world.files.readFile(PATH);
      world.cutPower();
      expect(world.files.readFile(PATH), `step ${step}`).toEqual(finished);
    });
  }
  expect(step).toBeGreaterThan(2);
});

test("an allocation that was sent is in doubt, also where the next coordinator cannot start", async () => {
  const call = Reflect.get(SimDisk.prototype, "call");
  let isBroken = false;
  const spy = vi.spyOn(SimDisk.prototype, "call").mockImplementation(function (...args) {
    if (isBroken && this.process.name === "coordinator") this.failingCalls = 1;
    return call.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  await passes(async (world) => {
    const allocate = async (process) => {
      await using client = await connect(process, "local");
      const space = await client.space("ids");
      await space.allocate(1);
      const outcome = outcomeOf(space.allocate(1));
      await world.sleep(0.001);
      isBroken = true;
      for (const each of world.processes) if (each.name === "coordinator") each.kill();
      expect(await outcome).toBe("OUTCOME_UNKNOWN");
      isBroken = false;
    };
    await world.run("client", allocate, deploy(world, "local"));
  });
});

/** For an idle file, whose next write is the journal's. It takes two seconds, and the committer does not try again. */
function failNextJournalWrite(world, committer) {
  const spy = vi.spyOn(SimFile.prototype, "write").mockImplementationOnce(async () => {
    await world.sleep(2000);
    committer.kill();
    throw new H5CoordError("IO_ERROR", "The disk has failed");
  });
  onTestFinished(() => spy.mockRestore());
}

test("a copy from Python is not refused for a name whose commit the journal then loses", () =>
  passes(async (world) => {
    const where = deploy(world, "serve --root");
    await world.sleep(100);
    const copy = async (process) => {
      const channel = new PythonChannel(process.env, PATH, "a", "power");
      await channel.connected();
      const create = async (other) => {
        const file = await open(other, PATH, "a");
        await file.createGroup("first");
        await other.sleep(5000);
        failNextJournalWrite(world, other);
        await file.createGroup("item");
      };
      void world.run("creator", create, where).catch(() => {});
      await process.sleep(6000);
      return outcomeOf(importDataset(new PythonSession(channel, true), "item", Int32Array.of(7)));
    };
    expect(await world.run("copier", copy, where)).toBe("IO_ERROR");
  }));

test("a write is not refused for an extent whose freeing the journal then loses", () =>
  passes(async (world) => {
    const where = deploy(world, "serve --root");
    await world.sleep(100);
    const openBlocks = async (process) => (await connect(process)).openBlocks("/data/blocks.bin", "a");
    const write = async (process) => {
      const file = await openBlocks(process);
      const address = await file.transaction((tx) => tx.allocate(100));
      const free = async (other) => {
        const file = await openBlocks(other);
        await other.sleep(5000);
        failNextJournalWrite(world, other);
        await file.transaction((tx) => tx.free(address, 100));
      };
      void world.run("freer", free, where).catch(() => {});
      await process.sleep(6000);
      return outcomeOf(file.transaction((tx) => tx.writeMetadata(address, new Uint8Array(100))));
    };
    expect(await world.run("writer", write, where)).toBe("IO_ERROR");
  }));

test("an open that cannot sync its stamp leaves none that a power cut could bring back", async () => {
  const sync = Reflect.get(Inode.prototype, "sync");
  let failing;
  const spy = vi.spyOn(Inode.prototype, "sync").mockImplementation(function (...args) {
    // The stamp reaches the disk, although the sync fails.
    if (this === failing) [failing, this.failures] = [undefined, this.failures + 1];
    return sync.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  await passes(async (world) => {
    deploy(world, "local");
    const write = async (process) => outcomeOf(open(process, PATH, "a").then((file) => file.close()));
    await world.run("maker", write);
    // Each power cut keeps another part of what is not synced.
    for (let round = 0; round < 40; round++) {
      failing = world.files.find(PATH);
      expect(await world.run("writer", write)).toBe("IO_ERROR");
      world.cutPower();
      expect(await world.run("writer", write)).toBe("done");
    }
  });
});
