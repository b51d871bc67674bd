import { expect, test } from "vitest";
import { Connection } from "../../client/session/connection.ts";
import { routeTo } from "../../client/session/route.ts";
import { superviseServe } from "../../simulations/coordinators.ts";
import { useLibhdf5 } from "../../simulations/hdf5/libhdf5.ts";
import { open, simulate } from "../../simulations/index.ts";
import { PATH } from "./directed.ts";

const variables = { H5COORD_URL: "ws://head:7455", H5COORD_TOKEN: "simulated-token" };
/** Large enough to go straight to the disk, so that the evicted writer's late writes do too. */
const WIDTH = 4096;
const ROWS = { dtype: "int32", shape: [0, WIDTH], maxShape: [null, WIDTH], chunks: [1, WIDTH] };

async function scene(world) {
  const { random } = world;
  world.files.makeFolders("/data");
  const serve = superviseServe(world, { reachesFiles: true });
  await world.sleep(100);
  const acknowledged = [];
  const append = async (rows, value) => {
    await rows.append(new Int32Array(WIDTH).fill(value));
    acknowledged.push(value);
  };
  let refusal;
  await world.run(
    "colleague",
    async (process) => {
      const file = await open(process, PATH, "a");
      const rows = await file.createDataset("rows", ROWS);
      const runAway = async (own) => {
        const mine = await (await open(own, PATH, "a")).dataset("rows");
        const lanes = [1, 2, 3].map(async (lane) => {
          for (let value = lane * 1000; ; value++) await append(mine, value);
        });
        await Promise.allSettled(lanes);
        refusal = await append(mine, 9999).catch(({ code }) => code);
      };
      const victim = world.spawn("victim", { variables, host: "node", spared: true }, runAway);
      const ended = new Promise((resolve) => victim.onEnd(resolve));
      while (acknowledged.length < 3) await process.sleep(random.scale(1, 20));
      if (random.chance(0.7)) victim.freeze("paused", random.scale(100, 30_000));
      const operator = new Connection(process.env, routeTo(process.env, variables.H5COORD_URL));
      await operator.ready();
      const { files } = await operator.request("evict", { client: `node:${victim.env.processes.self.pid}` });
      operator.close();
      expect(files).toEqual([PATH]);
      if (random.chance(0.5)) serve.process.kill();
      else await file.flush();
      const [length] = await rows.shape();
      for (const value of [1, 2]) await append(rows, value);
      await world.within(120_000, "the evicted writer's end", ended);
      expect((await rows.shape())[0]).toBe(length + 2);
      await file.close();
    },
    { variables },
  );
  expect(refusal).toBe("EVICTED");
  expect(world.files.list("/data")).toEqual(["run.h5"]);
  useLibhdf5(world.files.readFile(PATH), "r", (file) => {
    const values = file.get("rows").value;
    const firsts = values.filter((_, at) => at % WIDTH === 0);
    expect(values.every((value, at) => value === firsts[Math.floor(at / WIDTH)])).toBe(true);
    expect([...firsts]).toEqual(expect.arrayContaining(acknowledged));
    expect(new Set(firsts).size).toBe(firsts.length);
  });
}

test("an evicted writer commits nothing more, whether it was paused or its coordinator restarts", async () => {
  for (let seed = 0; seed < 20; seed++) {
    const { failure } = await simulate({ name: "eviction", run: scene }, { seed, faults: [] });
    expect(failure?.message, `seed ${seed}`).toBeUndefined();
  }
});
