// What standby coordinators cost, how soon commits resume after a kill, and how large etcd's database grows.
//   npm run bench -- etcd [cost] [failover] [size] [--count 1000] [--kills 10] [--seconds 600]
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { type Client, connect, type Dataset, open } from "h5coord";
import { EtcdCluster } from "../test/cluster/etcd-cluster.ts";
import { activeOf, ServeProcess, TOKEN } from "../test/cluster/serve-process.ts";

const CLI = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const IN_FLIGHT = 64;
const ROW_LENGTH = 512;
const SIZE_COMMITS_PER_SECOND = 50;
/** A shorter run ends before the database has reached its steady size. */
const SETTLED_SECONDS = 120;
const MIB = 2 ** 20;

interface Site {
  servers: ServeProcess[];
  client: Client;
  data: string;
}

/** One `serve` with its own journal, or a group of two on etcd. */
async function withSite<T>(etcd: EtcdCluster | undefined, use: (site: Site) => Promise<T>): Promise<T> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "h5coord-bench-")));
  const data = join(folder, "data");
  mkdirSync(data);
  const flags = etcd ? ["--etcd", etcd.urls.join(), "--etcd-prefix", folder] : [];
  const servers = (etcd ? ["a", "b"] : ["a"]).map(
    (name) => new ServeProcess([CLI, "serve", "--root", data, "--state", join(folder, name), ...flags]),
  );
  try {
    await Promise.all(servers.map((server) => server.start()));
    await using client = await connect(
      servers.map(({ url }) => url),
      { token: TOKEN },
    );
    return await use({ servers, client, data });
  } finally {
    await Promise.all(servers.map((server) => server.end()));
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Gives `use` a function that appends one row, and then checks that each is where `append` said. */
async function withRows<T>(
  { client, data }: Site,
  rowLength: number,
  use: (append: () => Promise<void>) => Promise<T>,
): Promise<T> {
  const path = join(data, "rows.h5");
  const expected: number[] = [];
  let next = 0;
  const file = await open(path, "w", { coordinator: client });
  const rows: Dataset = await file.createDataset("rows", {
    dtype: "int32",
    shape: [0, rowLength],
    maxShape: [null, rowLength],
  });
  const result = await use(async () => {
    const value = next++;
    expected[await rows.append(new Int32Array(rowLength).fill(value))] = value;
  });
  await file.close();
  await using stored = await open(path, "r");
  const { data: firsts } = await (await stored.dataset("rows")).read([null, 0]);
  assert.equal(expected.length, next);
  assert.deepEqual(firsts, Int32Array.from(expected));
  return result;
}

async function perSecond(count: number, inFlight: number, call: () => Promise<unknown>): Promise<number> {
  let left = count;
  const began = performance.now();
  const worker = async (): Promise<void> => {
    while (left-- > 0) await call();
  };
  await Promise.all(Array.from({ length: inFlight }, worker));
  return (1000 * count) / (performance.now() - began);
}

async function cost(etcd: EtcdCluster, count: number): Promise<void> {
  const workloads: Record<string, (site: Site) => Promise<number>> = {
    "append, one at a time": (site) => withRows(site, 4, (append) => perSecond(count, 1, append)),
    [`append, ${IN_FLIGHT} in flight`]: (site) =>
      withRows(site, 4, (append) => perSecond(20 * count, IN_FLIGHT, append)),
    "lock and release": ({ client }) => {
      let last = 0;
      return perSecond(count, 1, () =>
        client.withLock("lock", ({ token }) => {
          assert.ok(token > last);
          last = token;
        }),
      );
    },
  };
  const table: Record<string, object> = {};
  for (const [name, workload] of Object.entries(workloads)) {
    const [local, inEtcd] = [await withSite(undefined, workload), await withSite(etcd, workload)];
    table[name] = {
      "local journal /s": Math.round(local),
      "etcd /s": Math.round(inEtcd),
      "etcd / local": Number((inEtcd / local).toFixed(2)),
    };
  }
  console.table(table);
}

async function failover(site: Site, kills: number): Promise<void> {
  const times: number[] = [];
  await withRows(site, 4, async (append) => {
    while (times.length < kills) {
      await append();
      const active = await activeOf(site.servers);
      // The wait depends on when the lease was last renewed.
      await sleep(1000 * Math.random());
      const began = performance.now();
      await active.end();
      await append();
      times.push(Math.round(performance.now() - began));
      await active.start();
    }
  });
  times.sort((a, b) => a - b);
  console.log(
    `From a kill to the next commit, ${kills} kills: median ${times[kills >> 1]} ms, longest ${times.at(-1)} ms`,
  );
}

function size(site: Site, etcd: EtcdCluster, seconds: number): Promise<void> {
  return withRows(site, ROW_LENGTH, async (append) => {
    const began = performance.now();
    const sizes: number[] = [];
    let commits = 0;
    for (let tenth = 1; tenth <= 10; tenth++) {
      for (; commits < (SIZE_COMMITS_PER_SECOND * seconds * tenth) / 10; commits++) {
        await sleep(Math.max(0, began + (1000 * commits) / SIZE_COMMITS_PER_SECOND - performance.now()));
        await append();
      }
      const written = ((commits * 4 * ROW_LENGTH) / MIB).toFixed(1);
      sizes.push(await etcd.databaseBytes());
      const database = (sizes[tenth - 1] / MIB).toFixed(1);
      const spent = Math.round((performance.now() - began) / 1000);
      console.log(`${spent} s: ${commits} commits of ${written} MiB in all, etcd's database ${database} MiB`);
    }
    // Without compaction it would be 2.
    const growth = sizes[9] / sizes[4];
    console.log(`The database at the end, over that at half time: ${growth.toFixed(2)}`);
    assert.ok(seconds < SETTLED_SECONDS || growth < 1.5, "etcd's database goes on growing");
  });
}

export async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      count: { type: "string", default: "1000" },
      kills: { type: "string", default: "10" },
      seconds: { type: "string", default: "600" },
    },
  });
  const parts: Record<string, (etcd: EtcdCluster) => Promise<void>> = {
    cost: (etcd) => cost(etcd, Number(values.count)),
    failover: (etcd) => withSite(etcd, (site) => failover(site, Number(values.kills))),
    size: (etcd) => withSite(etcd, (site) => size(site, etcd, Number(values.seconds))),
  };
  for (const name of positionals.length > 0 ? positionals : Object.keys(parts)) {
    if (!Object.hasOwn(parts, name))
      throw new Error(`The parts are ${Object.keys(parts).join(", ")}, not ${name}`);
    const etcd = await EtcdCluster.start();
    await parts[name](etcd).finally(() => etcd.stop());
  }
}
