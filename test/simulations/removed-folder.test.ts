// The folder of an open file is removed at any moment: in an append, a dump, or the journal's replacement.
import { expect, test } from "vitest";
import { deploy, open, simulate } from "../../simulations/index.ts";
import { PATH } from "./directed.ts";

const FOLDER = `${PATH}.coord`;
const rowsOf = (file) => file.requireDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });

function removeFolder({ files }) {
  for (const path of [...files.list(FOLDER).map((name) => `${FOLDER}/${name}`), FOLDER])
    files.remove(path, files.find(path));
}

async function run(world) {
  deploy(world, "local");
  const written = [];
  await new Promise((appended) =>
    world.spawn("writer", {}, async (process) => {
      const file = await open(process, PATH, "a");
      const rows = await rowsOf(file);
      let isRemoved = false;
      void world.sleep(60 * world.random.fraction()).then(() => (removeFolder(world), (isRemoved = true)));
      for (let isLast = false; !isLast;) {
        isLast = isRemoved;
        await rows.append([written.length]);
        written.push(written.length);
        if (!isLast && world.random.chance(0.5)) await file.flush();
      }
      appended();
      await process.ended;
    }),
  );
  world.cutPower();
  await world.run("reader", async (process) => {
    const file = await open(process, PATH, "a");
    expect([...(await (await rowsOf(file)).read()).data]).toEqual(written);
    await file.close();
  });
}

test("once a later commit is acknowledged, a power cut loses none", { timeout: 600_000 }, async () => {
  for (let seed = 0; seed < 100; seed++) {
    const { failure } = await simulate({ name: "removed folder", run }, { seed, faults: [] });
    expect(failure?.message, `seed ${seed}`).toBeUndefined();
  }
});
