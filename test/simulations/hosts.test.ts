// Several hosts on file systems that they cannot share safely.
import { expect, test } from "vitest";
import { recoverFile } from "../../client/blocks/recover.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { deploy, open } from "../../simulations/index.ts";
import { outcomeOf, passes, PATH } from "./directed.ts";

const HOST_LOCKS = { name: "Lustre", local: false, coherent: true, sharesLocks: false };
const CLUSTER = { name: "GPFS", local: false, coherent: true, sharesLocks: true };
const LOCAL = { name: "ext4", local: true, coherent: true, sharesLocks: true };
const NFS = { name: "NFS", local: false, coherent: false, sharesLocks: false };
const RECORD = `${PATH}.coord/owner.json`;

const rowsOf = (file) => file.requireDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });

async function append(process, value, mode = "a") {
  const file = await open(process, PATH, mode);
  await (await rowsOf(file)).append([value]);
  await file.close();
}

const appendOn = (world, host, value, where) =>
  world.run("writer", (process) => outcomeOf(append(process, value)), { ...where, host });

const readOn = (world, host, where) =>
  world.run(
    "reader",
    async (process) => {
      const file = await open(process, PATH, "r");
      const { data } = await (await file.get("rows")).read();
      await file.close();
      return Array.from(data);
    },
    { ...where, host },
  );

/** Leaves the row 1 in the journal of a file whose processes on host-1 have all been killed. */
async function crash(world, traits, kind = "local") {
  world.files.traits = traits;
  const where = deploy(world, kind);
  await new Promise((appended) =>
    world.spawn("crashed", where, async (process) => {
      await (await rowsOf(await open(process, PATH, "a"))).append([1]);
      appended();
      await process.ended;
    }),
  );
  for (const process of world.processes) if (process.host.name === "host-1") process.kill();
  return where;
}

/** As the first release left it. */
function forgetHost(world) {
  const { host: _, ...record } = JSON.parse(world.files.readFile(RECORD).toString());
  world.files.writeFile(RECORD, Buffer.from(JSON.stringify(record)));
}

const forceOn = (world, host, where) =>
  world.run("operator", ({ env }) => recoverFile(env, PATH, hdf5Format, { force: true }), { ...where, host });

test("where locks are local to a host, a second host leaves a live journal alone, and has the file after its close", () =>
  passes(async (world) => {
    world.files.traits = HOST_LOCKS;
    deploy(world, "local");
    await world.run("first", async (process) => {
      const file = await open(process, PATH, "a");
      const rows = await rowsOf(file);
      await rows.append([1]);
      for (const mode of ["a", "w"]) {
        const second = (other) => outcomeOf(append(other, 9, mode));
        expect(await world.run("second", second, { host: "host-2" })).toBe("OWNED_ELSEWHERE");
      }
      await rows.append([2]);
      await file.close();
    });
    expect(await appendOn(world, "host-2", 3)).toBe("done");
    expect(await readOn(world, "host-3")).toEqual([1, 2, 3]);
    expect(world.files.list("/data")).toEqual(["run.h5"]);
  }));

test("there, a crashed file is recovered by its own host, also after a reboot, and by another only with force", async () => {
  for (const recover of [
    (world) => appendOn(world, "host-1", 2),
    (world) => (world.cutPower(), appendOn(world, "host-1", 2)),
    (world) => forceOn(world, "host-2").then(() => appendOn(world, "host-2", 2)),
  ]) {
    await passes(async (world) => {
      await crash(world, HOST_LOCKS);
      expect(await appendOn(world, "host-2", 9)).toBe("OWNED_ELSEWHERE");
      expect(await recover(world)).toBe("done");
      await world.sleep(130_000);
      expect(await readOn(world, "host-3")).toEqual([1, 2]);
      expect(world.files.list("/data")).toEqual(["run.h5"]);
    });
  }
});

test("a host that has the owner's name, and was up when that took the file, is another host", () =>
  passes(async (world) => {
    await crash(world, HOST_LOCKS);
    world.host("host-1").realm = "another-boot";
    expect(await appendOn(world, "host-1", 9)).toBe("OWNED_ELSEWHERE");
  }));

test.each([
  ["a local disk", LOCAL, false, "done"],
  ["a local disk, after an owner that held a flock alone", LOCAL, true, "done"],
  ["a cluster's file system", CLUSTER, false, "done"],
  ["a cluster's file system, after an owner that held a flock alone", CLUSTER, true, "OWNED_ELSEWHERE"],
])("whether a free lock lets another host succeed on %s", (_, traits, flockAlone, outcome) =>
  passes(async (world) => {
    await crash(world, traits);
    if (flockAlone) forgetHost(world);
    expect(await appendOn(world, "host-2", 2)).toBe(outcome);
    if (outcome !== "done") await forceOn(world, "host-2");
    expect(await readOn(world, "host-2")).toEqual(outcome === "done" ? [1, 2] : [1]);
  }),
);

test.each([
  ["serve", "UNSUPPORTED", [1, 2]],
  ["serve --root", "done", [1, 9, 2]],
])(
  "through %s, a second host's writer needs a concentrator where hosts are not coherent",
  (kind, outcome, rows) =>
    passes(async (world) => {
      world.files.traits = NFS;
      const where = deploy(world, kind);
      // A coordinator that reaches the file is its dumper, and so the first host.
      const host = kind === "serve" ? "host-1" : "head";
      await world.run(
        "first",
        async (process) => {
          const file = await open(process, PATH, "a");
          await (await rowsOf(file)).append([1]);
          expect(await appendOn(world, "host-2", 9, where)).toBe(outcome);
          expect(await appendOn(world, host, 2, where)).toBe("done");
          await file.close();
        },
        { ...where, host },
      );
      expect(await readOn(world, host, where)).toEqual(rows);
    }),
);
