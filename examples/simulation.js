// A workload of your own under the simulator: two programs move money between accounts through every kind of fault.
//   h5coord simulate examples/simulation.js --seeds 200
import assert from "node:assert/strict";
import { H5CoordError } from "h5coord";
import { deploy, open } from "h5coord/simulations";

const PATH = "/data/bank.h5";
const TRANSFERS = 5;

/** Each teller counts its transfers in the file, so that it can be killed and started again at any moment. */
async function tell(process) {
  await withFile(await open(process, PATH, "a"), async (file) => {
    for (let made = 0; made < TRANSFERS;) {
      made = await file.transaction(async (tx) => {
        const { from = 100, to = 0, [process.name]: before = 0 } = await tx.attrs.all();
        if (before === TRANSFERS) return before;
        await tx.attrs.set("from", from - 1);
        await tx.attrs.set("to", to + 1);
        await tx.attrs.set(process.name, before + 1);
        return before + 1;
      });
    }
  });
}

function withFile(file, use) {
  return use(file).finally(() => file.close());
}

/** Faults such as a full disk reach the program as errors. This one waits, and starts over. */
async function persist(process, work) {
  for (;;) {
    try {
      return await work(process);
    } catch (error) {
      if (!(error instanceof H5CoordError) || !PASSING.includes(error.code)) throw error;
      await process.sleep(1000);
    }
  }
}

const PASSING = ["DISK_FULL", "IO_ERROR", "UNREACHABLE", "OUTCOME_UNKNOWN"];

export default {
  name: "bank",
  async run(world) {
    const { variables } = deploy(world);
    const tellers = ["teller-1", "teller-2"].map(
      (name) => world.supervise(name, { variables }, (process) => persist(process, tell)).done,
    );
    world.faults.start({ count: 4, steps: 500 });
    await world.within(600_000, "the transfers", Promise.all(tellers));
    world.faults.stop();

    const audit = async (process) => withFile(await open(process, PATH, "r+"), (file) => file.attrs.all());
    const { from, to } = await world.run("auditor", (process) => persist(process, audit), { variables });
    assert.deepEqual([from, to], [100 - 2 * TRANSFERS, 2 * TRANSFERS]);
  },
};
