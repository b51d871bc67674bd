// npm run chaos: kill -9 and SIGSTOP on real writers, coordinators and dumpers, with h5py as the judge.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { messageOf } from "../../shared/errors.ts";
import { DEPLOYMENT_KINDS } from "../deployment.ts";
import { numberFrom } from "../../cli/number-option.ts";
import { SeededRandom } from "../world/random.ts";
import { CLUSTERS_FOLDER } from "./cluster.ts";
import { judgeVersion } from "./judge.ts";
import { OneHost } from "./one-host.ts";
import { assertCanWrite } from "./python.ts";
import { killsOf, Round } from "./round.ts";
import { SeveralHosts } from "./several-hosts.ts";
import type { Tally } from "./site.ts";

interface Options {
  kills: number;
  writers: number;
  seed: number;
  python: string;
  writerPython?: string;
  folder?: string;
  hosts?: number;
}

const MAX_KILLS_PER_FILE = 40;

async function main({ kills, writers, seed, python, hosts, ...options }: Options): Promise<void> {
  const parent = options.folder ?? (hosts ? CLUSTERS_FOLDER : tmpdir());
  // The hosts' processes start in another folder.
  const writerPython = options.writerPython?.includes("/")
    ? resolve(options.writerPython)
    : options.writerPython;
  console.log(`The judge is ${await judgeVersion(python)}.`);
  if (writerPython !== undefined) await assertCanWrite(writerPython);
  const interrupted = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"])
    process.on(name, () => interrupted.abort(new Error("Interrupted")));
  const random = new SeededRandom(seed);
  const tally: Tally = {
    kills: { writer: 0, coordinator: 0, dumper: 0 },
    pythonKills: 0,
    pauses: 0,
    hosts: { killed: 0, cutOff: 0, jobsEnded: 0 },
    acknowledged: 0,
    changes: 0,
    backups: { finished: 0, killed: 0, givenUp: 0 },
  };
  const killsPerFile = Math.min(MAX_KILLS_PER_FILE, Math.ceil(kills / (hosts ? 1 : DEPLOYMENT_KINDS.length)));
  let files = 0;
  while (killsOf(tally) < kills) {
    const kind = DEPLOYMENT_KINDS[files++ % DEPLOYMENT_KINDS.length];
    const folder = realpathSync(mkdtempSync(join(parent, "h5coord-chaos-")));
    const site = hosts ? new SeveralHosts(hosts, folder) : new OneHost(kind, folder);
    const plan = {
      site,
      folder,
      kills: killsPerFile,
      writers,
      python,
      writerPython,
      random,
      signal: interrupted.signal,
    };
    await new Round(plan, tally).run().catch((error: unknown) => {
      throw new Error(
        `${messageOf(error)}\nThe files and logs of this round (${site.name}) are in ${folder}`,
      );
    });
    rmSync(folder, { recursive: true, maxRetries: 3 });
    console.log(
      `file ${files} (${site.name}) is sound; ${killsOf(tally)} kills and ${tally.backups.finished} backups so far`,
    );
  }
  const { writer, coordinator, dumper } = tally.kills;
  const { finished, killed, givenUp } = tally.backups;
  if (hosts) {
    const { killed: lost, cutOff, jobsEnded } = tally.hosts;
    console.log(
      `A host was killed ${lost} times, cut off ${cutOff} times, and had its jobs ended ${jobsEnded} times.`,
    );
  }
  console.log(
    `${killsOf(tally)} kills (${writer - tally.pythonKills} of Node writers, ${tally.pythonKills} of Python writers, ` +
      `${coordinator} of coordinators, ${dumper} of dumpers) and ` +
      `${tally.pauses} pauses. ${files} files hold ${tally.changes} changes, with all ${tally.acknowledged} ` +
      `acknowledged ones. ${finished} backups finished, ${killed} were killed and ${givenUp} gave up. ` +
      "Nothing was lost, doubled, torn or stuck.",
  );
}

await new Command("chaos")
  .description(
    "Kills and pauses real writers, coordinators and dumpers. h5py judges the files and their backups.",
  )
  .option("--kills <count>", "go on until this many processes were killed", numberFrom(1), 100)
  .option("--writers <count>", "how many write at once", numberFrom(1), 3)
  .option("--seed <n>", "picks the victims; real timing still differs from run to run", numberFrom(0), 0)
  .option("--python <program>", "a Python with h5py", ".tools/hdf5-2/bin/python3")
  .option(
    "--writer-python <program>",
    "a Python with numpy, msgpack and websockets, to run half of the writers",
  )
  .option("--folder <path>", "where the files go, to try another file system")
  .option(
    "--hosts <count>",
    "as root: write from this many hosts, made of namespaces, and harm those too",
    numberFrom(2),
  )
  .action(main)
  .parseAsync()
  .catch((error: unknown) => {
    console.error(`chaos: ${messageOf(error)}`);
    process.exitCode = 1;
  });
