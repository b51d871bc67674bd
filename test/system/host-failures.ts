// Two users on four hosts write one file, with no variable set, while whole hosts fail. It runs on several file systems.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { ALICE, BOB, ROOT, STRANGER } from "../support/hosts.ts";
import { startJob } from "../support/jobs.ts";
import { runCli } from "../support/serve.ts";
import { expectEachRowOnce, startWriter } from "./host-writers.ts";

const ownerRecord = (path) => JSON.parse(readFileSync(`${path}.coord/owner.json`, "utf8"));

/** The end of each coordinator's log, for a failure's message. */
function logsOf(hosts) {
  const paths = hosts.flatMap(({ disk }) =>
    [ALICE, BOB].map(({ uid }) => join(disk, `tmp/h5coord-${uid}/log`)),
  );
  return paths.filter(existsSync).map((path) => `${path}:\n${readFileSync(path, "utf8").slice(-3000)}`);
}

async function expectStrangerGetsNothing(path, owner, host) {
  const stranger = startJob(host.as(STRANGER));
  for (const mode of ["r", "a"])
    await expect(stranger(`await open("${path}", "${mode}")`)).rejects.toMatchObject({
      code: "PERMISSION_DENIED",
    });
  for (const name of readdirSync(`${path}.coord`)) {
    const code = `try { fs.readFileSync("${path}.coord/${name}") } catch ({ code }) { return code }`;
    expect(await stranger(code)).toMatch(/EACCES|ENOENT/);
  }
  const [, port] = /(?:\*|0\.0\.0\.0):(\d+) /.exec(await owner.run(ROOT, "ss", "-Hltn"));
  await stranger(`process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0"`);
  const connecting = `await connect("wss://${owner.address}:${port}", { token: "${"0".repeat(64)}" })`;
  await expect(stranger(connecting)).rejects.toMatchObject({ code: "UNAUTHORIZED" });
}

/** `slowness` stretches the writers' pauses and the test's patience. Gives the seconds that each step took. */
export async function writeThroughFailures({ folder, hosts }, slowness = 1) {
  const path = join(folder, "run.h5");
  const [writers, killed, seconds] = [[], [], {}];
  const start = (host, user, language) =>
    writers.push(startWriter(host, user, language, path, 0.05 * slowness));
  const living = () => writers.filter((writer) => !killed.includes(writer));
  const ownerHost = () => hosts.find(({ name }) => name === ownerRecord(path).owner.process.host);

  async function until(step, isDone) {
    const began = performance.now();
    while (!isDone()) {
      if (performance.now() - began > 60_000 * slowness)
        throw new Error([`Stuck: ${step}`, ...logsOf(hosts)].join("\n"));
      await sleep(20);
    }
    seconds[step] = Math.round((performance.now() - began) / 100) / 10;
  }

  /** Waits until all writers but those on the absent hosts have more rows than can have been on their way. */
  function allGoOn(step, absent = []) {
    const goals = living()
      .filter(({ host }) => !absent.includes(host))
      .map((writer) => [writer, writer.acknowledged.length + 6]);
    return until(step, () => {
      const ended = living().find(({ hasEnded }) => hasEnded);
      if (ended)
        throw new Error([`${step}: ${ended.name} ended: ${ended.stderr}`, ...logsOf(hosts)].join("\n"));
      return goals.every(([writer, goal]) => writer.acknowledged.length >= goal);
    });
  }

  async function kill(host) {
    killed.push(...living().filter((writer) => writer.host === host));
    await host.kill();
  }

  start(hosts[0], ALICE, "node");
  await allGoOn("the first writer opens");
  start(hosts[1], BOB, "python");
  start(hosts[2], ALICE, "python");
  start(hosts[3], BOB, "node");
  await allGoOn("three more hosts join");
  await expectStrangerGetsNothing(path, ownerHost(), hosts[1]);

  const [paused, cutOff] = [hosts[1], hosts[3]];
  paused.pause();
  await cutOff.cutOff();
  await allGoOn("one guest is paused, and one cut off", [paused, cutOff]);
  paused.resume();
  await cutOff.rejoin();
  await allGoOn("both are back");

  for (const [fail, mend] of [
    ["pause", "resume"],
    ["cutOff", "rejoin"],
  ]) {
    const owner = ownerHost();
    await owner[fail]();
    await allGoOn(`${fail} of the owner`, [owner]);
    expect(ownerHost()).not.toBe(owner);
    await owner[mend]();
    await allGoOn(`${mend} of the former owner`);
  }

  const owner = ownerHost();
  await kill(owner);
  await allGoOn("the owner is killed");
  await kill(hosts.find((host) => host !== owner && host !== ownerHost()));
  await owner.boot();
  start(owner, BOB, "python");
  start(owner, ALICE, "node");
  await allGoOn("a guest is killed, and the former owner boots");

  for (const writer of living()) void writer.finish();
  await until("all close", () => writers.every(({ hasEnded }) => hasEnded));
  for (const writer of living()) expect(await writer.exited, `${writer.name}: ${writer.stderr}`).toBe(0);
  await until("the file is finished", () => !existsSync(`${path}.coord`));
  const rows = await expectEachRowOnce(path, writers, killed);
  expect(await runCli(["check", path])).toMatchObject({ status: 0 });
  return { rows, seconds };
}
