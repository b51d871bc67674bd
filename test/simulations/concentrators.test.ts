// Writes that a concentrator carries out late, and the bounds on what it holds. Each scene fails without its safeguard.
import { expect, onTestFinished, test, vi } from "vitest";
import { Relay } from "../../client/concentrator/relay.ts";
import { Window } from "../../client/concentrator/window.ts";
import { Flow } from "../../coordinator/concentrator/flow.ts";
import { SharedFile } from "../../coordinator/concentrator/shared-files.ts";
import { SubfileHandle } from "../../coordinator/concentrator/subfiles.ts";
import { OwnedFile } from "../../coordinator/files/owned-file.ts";
import { Relays } from "../../coordinator/files/relays.ts";
import { HeldFile } from "../../shared/dumper/held-file.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { IO_LIMITS } from "../../shared/limits.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import { superviseConcentrator } from "../../simulations/coordinators.ts";
import { deployGroup } from "../../simulations/failover/group.ts";
import { deploy, open, simulate } from "../../simulations/index.ts";
import { passes, PATH } from "./directed.ts";
import { plant } from "./planted-bugs.ts";

const WIDTH = 20_000;
const FRAMES = { dtype: "int32", shape: [0, WIDTH], maxShape: [null, WIDTH], chunks: [1, WIDTH] };
const frame = (value) => new Int32Array(WIDTH).fill(value);
const framesOf = (file) => file.requireDataset("frames", FRAMES);
const remote = ({ variables }, host = "host-1") => ({
  host,
  variables: { ...variables, H5COORD_REMOTE_FILES: "1" },
});
const named = (world, start) => [...world.processes].filter(({ name }) => name.startsWith(start));

/** The file is used on, so that freed space is filled again. Only then does the late write land. */
async function outlive(process, file, land) {
  const frames = await framesOf(file);
  for (let value = 2; value < 8; value++) {
    await frames.write([0], frame(value));
    await file.flush();
    await frames.append(frame(value));
  }
  await land();
  await process.sleep(5000);
  const { data } = await frames.read();
  await file.close();
  const found = Array.from({ length: 7 }, (_, row) => [
    ...new Set(data.subarray(row * WIDTH, (row + 1) * WIDTH)),
  ]);
  process.world.check(
    found.join(" ") === "7 2 3 4 5 6 7",
    `A late write has hit live data: ${found.join(" ")}`,
  );
}

/** The concentrator's first write stands still just before the disk, and `meanwhile` is called. */
function stallFirstWrite(meanwhile) {
  const stall = {};
  function stalling(write, ...args) {
    if (stall.land) return write(...args);
    this.retain();
    meanwhile();
    return new Promise((resolve) => (stall.land = () => resolve(write(...args))));
  }
  return Object.assign(stall, { remove: plant({ replacements: [[SharedFile, "write", stalling]] }) });
}

/** The first writer closes, so that what it had reserved could come back. */
function lateWrite(deployment, interrupt) {
  return async (world) => {
    const where = remote(deployment(world));
    const stall = stallFirstWrite(() => interrupt(world));
    const second = async (process) => {
      const file = await open(process, PATH, "a");
      await framesOf(file);
      const first = async (other) => {
        const its = await open(other, PATH, "a");
        await (await framesOf(its)).append(frame(1));
        await its.close();
      };
      await world.run("first", first, where);
      await process.sleep(10_000);
      await outlive(process, file, () => stall.land());
    };
    await world.run("second", second, where).finally(stall.remove);
  };
}

const cutFirstWriter = (world) => {
  for (const end of world.network.channels)
    if (end.process.name === "first" || end.peer.process.name === "first") end.reset();
};
const pauseActive = (world) =>
  [...world.network.channels].find((end) => end.process.name === "first").peer.process.freeze("paused", 8000);

/** A writer dies with a write on its way to a subfile's concentrator, which arrives after half a minute. */
async function deadWriter(world) {
  world.concentrators = [superviseConcentrator(world, "io-1")];
  const where = { ...deploy(world, "serve --root"), host: "head" };
  const second = async (process) => {
    const file = await open(process, PATH, "a", { stripes: { count: 1 } });
    await framesOf(file);
    const first = async (other) => {
      const frames = await framesOf(await open(other, PATH, "a"));
      await frames.append(frame(1));
      const [host] = named(world, "concentrator");
      [...world.network.channels]
        .find((end) => end.process === host && end.peer.process === other)
        .stall(30_000);
      void frames.append(frame(-1));
      await other.sleep(500);
      other.kill();
    };
    await world.spawn("first", where, first).ended;
    await process.sleep(2 * IO_LIMITS.subfileLeaseMs + 2000);
    await outlive(process, file, () => process.sleep(30_000));
  };
  await world.run("second", second, where);
}

const serve = (world) => deploy(world, "serve --root");
const group = (world) => deployGroup(world, true);
const UNTRACKED = [
  [Relays, "add", () => {}],
  [Relays, "has", () => true],
  [Relays, "dismiss", () => {}],
];

test.each([
  ["a lost connection", lateWrite(serve, cutFirstWriter), [[Reservation, "abandon", () => {}]]],
  ["a lost connection and a close", lateWrite(serve, cutFirstWriter), UNTRACKED],
  ["a change of owner", lateWrite(group, pauseActive), UNTRACKED],
  ["its writer's death, at a subfile", deadWriter, [[SubfileHandle, "renew", () => {}]]],
])("a write that lands after %s touches no live data", async (_, run, replacements) => {
  await passes(run);
  onTestFinished(plant({ replacements }));
  const { failure } = await simulate({ name: "directed", run }, { seed: 0, faults: [] });
  expect(failure?.message).toMatch(/A late write has hit live data/);
});

test("a file that is served again after its seal still waits for late writes to its subfiles", () =>
  passes(async (world) => {
    world.concentrators = [superviseConcentrator(world, "io-1")];
    const where = { ...serve(world), host: "head" };
    const readies = [];
    let interrupt;
    const sealed = new Promise((resolve) => (interrupt = resolve));
    // The first close ends just after its seal, and a stock reader comes in.
    async function cutShort(trim, ...args) {
      if (readies.length > 1) return trim(...args);
      this.exclude = () => false;
      this.share();
      interrupt();
      throw new H5CoordError("IO_ERROR", "The close is cut short");
    }
    function noting(ready, ...args) {
      ready(...args);
      readies.push(this.epoch.scattered);
    }
    onTestFinished(
      plant({
        replacements: [
          [OwnedFile, "ready", noting],
          [HeldFile, "trim", cutShort],
        ],
      }),
    );
    world.spawn("writer", where, async (process) => {
      await (await open(process, PATH, "a", { stripes: { count: 1 } })).close().catch(() => {});
    });
    await sealed;
    await world.sleep(3000);
    expect(readies).toEqual([true, true]);
  }));

test("a remote snapshot of a file at rest has nothing of a writer who comes while it is taken", async () => {
  const size = Reflect.get(Relay.prototype, "size");
  const spy = vi.spyOn(Relay.prototype, "size");
  onTestFinished(() => spy.mockRestore());
  const append = async (process) => {
    const file = await open(process, PATH, "a");
    await (await framesOf(file)).append(frame(1));
    return file;
  };
  let step = 0;
  for (let struck = true; struck; step++) {
    await passes(async (world) => {
      const where = deploy(world, "serve --root");
      await world.run("first writer", async (process) => (await append(process)).close(), where);
      const { length } = world.files.readFile(PATH);
      let countdown = step;
      const read = async (process) => {
        const file = await open(process, PATH, "r");
        spy.mockImplementation(async function () {
          if (countdown-- === 0) await world.run("second writer", append, where);
          return size.call(this);
        });
        return (await file.binding.file.blocks.snapshot()).size();
      };
      expect(await world.run("reader", read, remote(where)), `step ${step}`).toBe(length);
      spy.mockReset();
      struck = countdown < 0;
    });
  }
  expect(step).toBeGreaterThan(1);
});

test("a crowd of writers shares one budget at the concentrator", async () => {
  let peak = 0;
  function noting(original, ...args) {
    const carrying = original(...args);
    peak = Math.max(peak, this.pendingBytes);
    return carrying;
  }
  onTestFinished(plant({ replacements: [[Flow, "carry", noting]] }));
  const run = async (world) => {
    const where = remote(serve(world));
    const write = async (process) => {
      const file = await open(process, PATH, "a", { durability: "process" });
      await file.createDataset(process.name, {
        data: new Uint8Array(IO_LIMITS.mostWindowBytes).fill(1),
        dtype: "uint8",
      });
      await file.close();
    };
    await Promise.all(Array.from({ length: 8 }, (_, index) => world.run(`writer-${index}`, write, where)));
  };
  await passes(run);
  expect(peak).toBeGreaterThan(IO_LIMITS.pieceBytes);
  expect(peak).toBeLessThanOrEqual(1.5 * IO_LIMITS.budgetBytes);

  onTestFinished(plant({ replacements: [[Window, "take", async () => {}]] }));
  await passes(run);
  expect(peak).toBeGreaterThan(1.5 * IO_LIMITS.budgetBytes);
});
