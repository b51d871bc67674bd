// The hosts that other tests use are as far apart, and fail as badly, as those tests assume.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ALICE, BOB, makeCluster, STRANGER } from "../support/hosts.ts";
import { startJob } from "../support/jobs.ts";
import { hdf5New } from "../support/tools.ts";

const LISTEN = `const server = (await import("node:net")).createServer((socket) => socket.on("error", () => {}).end("hello"));
  await new Promise((resolve) => server.listen(7000, resolve));`;
const greets = (
  host,
  milliseconds,
) => `const socket = (await import("node:net")).connect(7000, "${host.address}");
  return new Promise((resolve) => {
    socket.on("data", () => resolve(true)).on("error", ({ code }) => resolve(code));
    setTimeout(resolve, ${milliseconds}, false);
  }).finally(() => socket.destroy());`;

test("hosts share nothing but one folder, in which users have their own rights", async () => {
  const { folder, hosts } = await makeCluster(2);
  const facts =
    "hostname; cat /proc/sys/kernel/random/boot_id; readlink /proc/self/ns/pid; stat -c %i /tmp ~";
  const [one, two] = await Promise.all(hosts.map((host) => host.run(ALICE, "sh", "-c", facts)));
  expect(new Set(`${one}${two}`.trim().split("\n")).size).toBe(10);
  const path = join(folder, "run.h5");
  const create = "import h5coord, sys\nwith h5coord.File(sys.argv[1], 'w') as f: f['rows'] = [4, 5]";
  await hosts[0].run(ALICE, hdf5New.python, "-c", create, path);
  await expect.poll(() => existsSync(`${path}.coord`), { timeout: 30_000 }).toBe(false);
  expect(await hosts[1].run(BOB, "h5coord", "cat", `${path}:/rows`)).toBe("4\n5\n");
  await expect(hosts[1].run(STRANGER, "cat", path)).rejects.toThrow(/Permission denied/);
});

test("a host that is paused, cut off or killed is silent", async () => {
  const [one, two] = (await makeCluster(2)).hosts;
  const [server, client] = [startJob(one.as(ALICE)), startJob(two.as(BOB))];
  await server(LISTEN);
  for (const [fail, mend] of [
    ["pause", "resume"],
    ["cutOff", "rejoin"],
  ]) {
    await one[fail]();
    expect(await client(greets(one, 300))).toBe(false);
    await one[mend]();
    expect(await client(greets(one, 30_000))).toBe(true);
    expect(await server("return 1")).toBe(1);
  }
  const bootId = () => one.run(ALICE, "cat", "/proc/sys/kernel/random/boot_id");
  const before = await bootId();
  await one.kill();
  expect(await client(greets(one, 300))).toBe(false);
  await one.boot();
  expect(await client(greets(one, 30_000))).toBe("ECONNREFUSED");
  expect(await bootId()).not.toBe(before);
});
