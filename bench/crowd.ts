// Many connected clients, of which some burst at once: on one file, one dataset, one group, one lock and one space.
//   npm run bench -- crowd [--clients 1000] [--bursting 200] [--rounds 10]
import assert from "node:assert/strict";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { connect } from "h5coord";
import { inProcesses, wholeNumber, withSite } from "./service/site.ts";
import { PYTHON, runTool } from "./support.ts";

const PART = new URL("service/crowd-part.js", import.meta.url);
const PROCESSES = 4;
const MAX_MEGABYTES = 300;
const READ = `import h5py, json, sys
with h5py.File(sys.argv[1]) as f:
    print(json.dumps({"rows": f["rows"][:].tolist(), "results": {k: v[:].tolist() for k, v in f["results"].items()}}))`;

interface Round {
  id: number;
  round: number;
  row: number;
  number: number;
  fence: number;
}

async function verify(path: string, done: Round[]): Promise<void> {
  const numbers = done.map(({ number }) => number).sort((a, b) => a - b);
  assert.deepEqual(numbers, [...done.keys()]);
  assert.equal(new Set(done.map(({ fence }) => fence)).size, done.length);
  const { rows, results } = JSON.parse(await runTool(PYTHON, "-c", READ, path)) as Record<string, unknown>;
  const expected: number[][] = [];
  for (const { id, round, row } of done) expected[row] = [id, round];
  assert.equal(expected.length, done.length);
  assert.deepEqual(rows, expected);
  assert.deepEqual(results, Object.fromEntries(expected.map((pair) => [pair.join("-"), pair])));
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      clients: { type: "string", default: "1000" },
      bursting: { type: "string", default: "200" },
      rounds: { type: "string", default: "10" },
    },
  });
  const clients = wholeNumber("clients", values.clients);
  const bursting = Math.min(clients, wholeNumber("bursting", values.bursting));
  const rounds = wholeNumber("rounds", values.rounds);
  await withSite(async (site) => {
    const { url, token } = site;
    const path = join(site.data, "crowd.h5");
    const jobs = Array.from({ length: PROCESSES }, (_, part) => {
      const ids = Array.from({ length: clients }, (_unused, id) => id).filter(
        (id) => id % PROCESSES === part,
      );
      return { url, token, path, ids, bursting, rounds };
    });
    const { results, seconds } = await inProcesses<Round[]>(PART, jobs, async () => {
      await using client = await connect(url, { token });
      assert.equal(
        (await client.status()).clients.filter(({ name }) => name.startsWith("client-")).length,
        clients,
      );
      console.log(`${clients} clients are connected, and the coordinator has ${site.megabytes().now} MB`);
    });
    const { peak } = site.megabytes();
    const done = results.flat();
    assert.equal(done.length, bursting * rounds);
    await verify(path, done);
    console.log(
      `${bursting} of them each made ${rounds} appends, datasets, allocations and locks in ${seconds.toFixed(1)} s. The coordinator's peak: ${peak} MB`,
    );
    assert.ok(peak < MAX_MEGABYTES, `The coordinator passed ${MAX_MEGABYTES} MB`);
  });
}
