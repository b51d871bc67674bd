// A file passes from host to host, with no set-up. The times are virtual.
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { recoverFile } from "../../client/blocks/recover.ts";
import { Fence } from "../../shared/dumper/fence.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { BLOWS, deployOnHosts, FILE_SYSTEMS } from "../../simulations/hosts/succession.ts";
import { open } from "../../simulations/index.ts";
import { SimDisk } from "../../simulations/world/disk.ts";
import { ioError } from "../../simulations/world/disk-calls.ts";
import { outcomeOf, passes, PATH } from "./directed.ts";

const FOLDER = `${PATH}.coord`;
const ROWS = { dtype: "int32", shape: [0], maxShape: [null] };
const FRAMES = { dtype: "uint8", shape: [0, 20_000], maxShape: [null, 20_000], chunks: [1, 20_000] };

/** A task that has the file open, and runs what it is given. */
function startTask(world, host) {
  return new Promise((started) =>
    world.spawn(`task on ${host}`, { host }, async (process) => {
      const file = await open(process, PATH, "a");
      const rows = await file.requireDataset("rows", ROWS);
      const run = (call) => process.sleep(0).then(call);
      started({
        process,
        append: (value) => run(() => rows.append([value])),
        read: () => run(async () => Array.from((await rows.read()).data)),
        reserve: () =>
          run(async () => (await file.requireDataset("frames", FRAMES)).append(new Uint8Array(20_000))),
        flush: () => run(() => file.flush()),
        close: () => run(() => file.close()),
      });
      await process.ended;
    }),
  );
}

/** The first is on the owner's host. Each has appended its number. */
async function startTasks(world, fileSystem, count) {
  deployOnHosts(world, fileSystem);
  const tasks = [];
  for (let number = 1; number <= count; number++) {
    tasks.push(await startTask(world, `host-${number}`));
    await tasks.at(-1).append(number);
  }
  return tasks;
}

const ownerOf = (world) => JSON.parse(world.files.readFile(`${FOLDER}/owner.json`).toString()).host.name;

const journalOf = ({ files }) =>
  files.find(`${FOLDER}/${files.list(FOLDER).find((name) => name.startsWith("journal-"))}`);

async function timed(world, work) {
  const began = world.now;
  await work;
  return world.now - began;
}

/** Calls `strike` when the host's coordinator makes the first disk call from now on that fits. */
function atDiskCall(host, pattern, strike) {
  const call = Reflect.get(SimDisk.prototype, "call");
  const spy = vi.spyOn(SimDisk.prototype, "call").mockImplementation(function (action, what, ...rest) {
    const { process } = this;
    if (process.name === "coordinator" && process.host.name === host && pattern.test(`${action} ${what}`)) {
      spy.mockRestore();
      strike(process);
    }
    return call.call(this, action, what, ...rest);
  });
  onTestFinished(() => spy.mockRestore());
}

function failRecordWrites() {
  const rename = Reflect.get(SimDisk.prototype, "rename");
  const spy = vi.spyOn(SimDisk.prototype, "rename").mockImplementation(function (from, to) {
    return to.endsWith("owner.json") ? Promise.reject(ioError("rename", to)) : rename.call(this, from, to);
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

/** As a file system does with those of a host that it has not heard for long. */
function takeLocks({ files }, host) {
  for (const path of [PATH, ...files.list(FOLDER).map((name) => `${FOLDER}/${name}`)]) {
    const { locks, recordLocks } = files.find(path);
    for (const held of [locks, recordLocks])
      for (const holder of held.keys()) if (holder.host === host) held.delete(holder);
  }
}

const startStockReader = (world) =>
  new Promise((isIn) =>
    world.spawn("stock reader", { spared: true }, async (process) => {
      (await process.env.disk.open(PATH, "read")).tryLock("shared");
      isIn(process);
      await process.ended;
    }),
  );

const readOn = (world, host) =>
  world.run(
    "reader",
    async (process) =>
      Array.from((await (await (await open(process, PATH, "r")).dataset("rows")).read()).data),
    { host },
  );

async function expectFinished(world, rows) {
  expect(world.files.list("/data")).toEqual(["run.h5"]);
  const reader = await startTask(world, "host-9");
  expect((await reader.read()).toSorted((a, b) => a - b)).toEqual(rows);
}

describe.each(Object.keys(FILE_SYSTEMS))("on %s", (fileSystem) => {
  test.each(["terminate", "kill"])(
    "after %s of the owner's job the others go on, and the last leaves a finished file",
    (blow) =>
      passes(async (world) => {
        const [first, ...others] = await startTasks(world, fileSystem, 4);
        await first.reserve();
        BLOWS[blow](world, "host-1");
        const appends = Promise.all(others.map((task, index) => task.append(10 + index)));
        expect(await timed(world, appends)).toBeLessThan(2000);
        for (const task of others) await task.close();
        await expectFinished(world, [1, 2, 3, 4, 10, 11, 12]);
      }),
  );

  test("a paused owner is replaced, holds up dumps, and acknowledges nothing when it wakes", () =>
    passes(async (world) => {
      const [first, second, third] = await startTasks(world, fileSystem, 3);
      const underWay = first.append(4);
      BLOWS.pause(world, "host-1", 40_000);
      expect(await timed(world, Promise.all([second.append(5), third.append(6)]))).toBeLessThan(15_000);
      const before = world.files.readFile(PATH);
      expect(await outcomeOf(second.flush())).toBe("DUMP_BLOCKED");
      expect(world.files.readFile(PATH).subarray(0, before.length)).toEqual(before);
      await underWay;
      expect(await first.read()).toHaveLength(6);
      expect(ownerOf(world)).not.toBe("host-1");
      await second.flush();
      for (const task of [third, second, first]) await task.close();
      await expectFinished(world, [1, 2, 3, 4, 5, 6]);
    }));

  test("an owner that is cut off is replaced, and its own task goes on when the network is back", () =>
    passes(async (world) => {
      const [first, second, third] = await startTasks(world, fileSystem, 3);
      BLOWS.cutOff(world, "host-1", 40_000);
      expect(await timed(world, Promise.all([second.append(4), third.append(5)]))).toBeLessThan(15_000);
      const successor = ownerOf(world);
      await second.flush();
      await first.append(6);
      expect(ownerOf(world)).toBe(successor);
      for (const task of [first, second, third]) await task.close();
      await expectFinished(world, [1, 2, 3, 4, 5, 6]);
    }));
});

test.each([
  ["a changed file", 0],
  ["a disk that refuses it", 1],
])("an owner that wakes after the last close does not report %s, and its task goes on", (_, failingCalls) =>
  passes(async (world) => {
    const [first, second] = await startTasks(world, "lustre", 2);
    await first.flush();
    const reader = await startStockReader(world);
    await first.append(3);
    // The reader keeps the dump waiting until the flush has arrived.
    const flushing = outcomeOf(first.flush());
    await world.sleep(100);
    reader.kill();
    const owner = await new Promise((isReading) => atDiskCall("host-1", /^read .*run\.h5 at/, isReading));
    BLOWS.pause(world, "host-1", 60_000);
    takeLocks(world, "host-1");
    await second.append(4);
    await second.close();
    expect(world.files.list("/data")).toEqual(["run.h5"]);
    // So that it looks at the data file first.
    const read = Reflect.get(Fence.prototype, "read");
    const look = vi.spyOn(Fence.prototype, "read").mockImplementation(async function (term) {
      await owner.sleep(50);
      return read.call(this, term);
    });
    onTestFinished(() => look.mockRestore());
    owner.disk.failingCalls = failingCalls;
    expect(await flushing).toBe("done");
    look.mockRestore();
    await first.append(5);
    await first.close();
    await expectFinished(world, [1, 2, 3, 4, 5]);
  }),
);

test("a guest that is cut off leaves the file to an owner that hears others", () =>
  passes(async (world) => {
    const [, second] = await startTasks(world, "gpfs", 3);
    BLOWS.cutOff(world, "host-2", 30_000);
    await second.append(4);
    expect(ownerOf(world)).toBe("host-1");
  }));

test("so does a newcomer behind a firewall, to one that hears nobody", () =>
  passes(async (world) => {
    await startTasks(world, "gpfs", 1);
    BLOWS.cutOff(world, "host-2", 100_000);
    const opening = (process) => outcomeOf(open(process, PATH, "a"));
    expect(await world.run("newcomer", opening, { host: "host-2" })).toBe("UNREACHABLE");
    expect(ownerOf(world)).toBe("host-1");
  }));

test("while a vanished host keeps its locks, the file passes on again without a wait", () =>
  passes(async (world) => {
    const [, second, third] = await startTasks(world, "nfs", 3);
    BLOWS.pause(world, "host-1", 1e9);
    await Promise.all([second.append(4), third.append(5)]);
    const successor = ownerOf(world);
    BLOWS.terminate(world, successor);
    const left = successor === "host-2" ? third : second;
    expect(await timed(world, left.append(6))).toBeLessThan(2000);
    BLOWS.kill(world, "host-1");
    await left.close();
    await expectFinished(world, [1, 2, 3, 4, 5, 6]);
  }));

test("the last close finishes the file after a guest's host has vanished without a word", () =>
  passes(async (world) => {
    const [first, second] = await startTasks(world, "nfs", 2);
    await second.reserve();
    BLOWS.cutOff(world, "host-2", 1e9);
    BLOWS.kill(world, "host-2");
    expect(await timed(world, first.close())).toBeLessThan(4000);
    await expectFinished(world, [1, 2]);
  }));

test("and leaves it open for a guest that is only paused, which learns the outcome of its commit", () =>
  passes(async (world) => {
    const [first, second] = await startTasks(world, "nfs", 2);
    const underWay = second.append(3);
    await world.sleep(2);
    BLOWS.pause(world, "host-2", 30_000);
    expect(await timed(world, first.close())).toBeLessThan(1000);
    BLOWS.kill(world, "host-1");
    await underWay;
    await second.close();
    await expectFinished(world, [1, 2, 3]);
  }));

test("a recovery on another host finishes a file whose hosts have all been killed", () =>
  passes(async (world) => {
    await startTasks(world, "fuse", 2);
    for (const host of ["host-2", "host-1"]) BLOWS.kill(world, host);
    const recover = ({ env }) => recoverFile(env, PATH, hdf5Format, {});
    expect(await world.run("colleague", recover, { host: "host-3" })).toMatchObject({ finished: true });
    await expectFinished(world, [1, 2]);
  }));

test("the host that exports the disk goes on in a copy of another host's journal", () =>
  passes(async (world) => {
    const [, second] = await startTasks(world, "lustre", 2);
    const original = journalOf(world);
    // To the exporting host, an owner that has only lost its locks looks the same.
    BLOWS.kill(world, "host-1");
    world.files.traits = { ...world.files.traits, local: true };
    await second.append(3);
    expect(journalOf(world) === original).toBe(false);
    await second.close();
    await expectFinished(world, [1, 2, 3]);
  }));

test("so does the host that the record still names, after a successor that could not change it", () =>
  passes(async (world) => {
    const [, second] = await startTasks(world, "lustre", 2);
    const spy = failRecordWrites();
    BLOWS.kill(world, "host-1");
    await second.append(3);
    expect(ownerOf(world)).toBe("host-1");
    const truncate = vi.spyOn(journalOf(world), "truncate");
    BLOWS.kill(world, "host-2");
    spy.mockRestore();
    const third = await startTask(world, "host-1");
    expect(truncate).not.toHaveBeenCalled();
    expect(await third.read()).toEqual([1, 2, 3]);
  }));

test("where locks are not known to reach other hosts, a guest is told the way out", () =>
  passes(async (world) => {
    deployOnHosts(world, "lustre");
    world.files.traits = { ...world.files.traits, sharesLocks: false };
    await startTask(world, "host-1");
    const guest = await startTask(world, "host-2");
    await guest.append(1);
    BLOWS.kill(world, "host-1");
    await expect(guest.append(2)).rejects.toThrow(/recover --force.*doctor/);
    expect(ownerOf(world)).toBe("host-1");
  }));

test("a last job that is ended with SIGTERM leaves a finished file", () =>
  passes(async (world) => {
    const [first] = await startTasks(world, "lustre", 1);
    for (const process of world.processes) if (process !== first.process) process.terminate();
    await world.sleep(300);
    first.process.kill();
    await world.sleep(2000);
    await expectFinished(world, [1]);
  }));

describe.each(["pause", "cutOff"])("a reader whose owner suffers a %s", (blow) => {
  const strike = async (world, ms) => {
    const [first] = await startTasks(world, "gpfs", 1);
    await first.flush();
    // A stock reader keeps the next row out of the file.
    await startStockReader(world);
    await first.append(2);
    BLOWS[blow](world, "host-1", ms);
  };

  test("waits for it, and sees every commit", () =>
    passes(async (world) => {
      await strike(world, 15_000);
      expect(await readOn(world, "host-2")).toEqual([1, 2]);
    }));

  test("fails if that lasts, and takes nothing over", () =>
    passes(async (world) => {
      await strike(world, 100_000);
      const opening = (process) => outcomeOf(open(process, PATH, "r"));
      expect(await world.run("reader", opening, { host: "host-2" })).toBe("UNREACHABLE");
      expect(ownerOf(world)).toBe("host-1");
    }));
});

test("an invitation that could once not be written keeps no guest out", () =>
  passes(async (world) => {
    await startTasks(world, "gpfs", 1);
    atDiskCall("host-1", /^open .*invitation-/, ({ disk }) => (disk.failingCalls = 1));
    await (await startTask(world, "host-2")).append(2);
    expect(ownerOf(world)).toBe("host-1");
  }));

test("a successor that is replaced before it opens the journal leaves the next one's journal alone", () =>
  passes(async (world) => {
    const [first, second] = await startTasks(world, "lustre", 2);
    BLOWS.pause(world, "host-2", 1000);
    let stopped;
    // On its predecessor's host, it would go on in the journal itself.
    const coordinators = [...world.processes].filter(({ name }) => name === "coordinator");
    coordinators.find(({ host }) => host.name === "host-1").kill();
    atDiskCall("host-1", /^examine .*journal-/, (process) => (stopped = process).freeze("paused"));
    await second.append(3);
    expect(ownerOf(world)).toBe("host-2");
    const truncate = vi.spyOn(journalOf(world), "truncate");
    stopped.wake();
    await first.append(4);
    expect(truncate).not.toHaveBeenCalled();
    for (const task of [first, second]) await task.close();
    await expectFinished(world, [1, 2, 3, 4]);
  }));

test("a successor that is stopped before the record names it holds up no writer behind a reader", () =>
  passes(async (world) => {
    await startTasks(world, "lustre", 2);
    atDiskCall("host-2", /^open .*owner\.json\..*new$/, () => BLOWS.pause(world, "host-2", 1e9));
    BLOWS.kill(world, "host-1");
    await world.sleep(3000);
    const reading = readOn(world, "host-1");
    await world.sleep(1000);
    expect(await timed(world, startTask(world, "host-1"))).toBeLessThan(15_000);
    expect(await reading).toEqual([1, 2]);
  }));

test("a successor that could not change the record does so while a stock reader holds up its dump", () =>
  passes(async (world) => {
    const [first, second] = await startTasks(world, "lustre", 2);
    await first.flush();
    await startStockReader(world);
    const spy = failRecordWrites();
    BLOWS.kill(world, "host-1");
    await second.append(3);
    expect(await outcomeOf(second.flush())).toBe("DUMP_BLOCKED");
    expect(ownerOf(world)).toBe("host-1");
    spy.mockRestore();
    expect(await (await startTask(world, "host-3")).read()).toEqual([1, 2, 3]);
    expect(ownerOf(world)).toBe("host-2");
  }));

test("the coordinator that the record still names takes the file back from a successor that is stopped", () =>
  passes(async (world) => {
    const [first, second] = await startTasks(world, "lustre", 2);
    const spy = failRecordWrites();
    BLOWS.pause(world, "host-1", 20_000);
    await second.append(3);
    await world.sleep(20_000);
    BLOWS.pause(world, "host-2", 1e9);
    spy.mockRestore();
    await first.append(4);
    expect(await first.read()).toEqual([1, 2, 3, 4]);
  }));
