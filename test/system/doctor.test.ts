import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { ALICE, BOB, makeCluster, ROOT, STRANGER } from "../support/hosts.ts";
import { scratchFolder } from "../support/scratch.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";

const RECORD = ".h5coord-hosts.json";

async function doctor(host, user, folder, wait) {
  const { stdout, stderr } = await runCli(["doctor", "--json", `--wait=${wait}`, folder], host.as(user));
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

const together = (hosts, folder) => Promise.all(hosts.map((host) => doctor(host, ALICE, folder, 60)));

/** Starts a run, and returns once it waits for another. */
async function waiting(host, user, folder) {
  const run = startNode([cliPath, "doctor", "--wait=100", folder], host.as(user));
  const greetings = () =>
    readdirSync(folder, { recursive: true }).filter((name) => name.endsWith("greeting"));
  await expect.poll(greetings, { timeout: 60_000 }).toHaveLength(1);
  return run;
}

test("alone, it describes a local disk and leaves nothing", async () => {
  const folder = scratchFolder();
  const { status, stdout } = await runCli(["doctor", "--wait=0"], { cwd: folder });
  expect(status).toBe(0);
  expect(stdout).toContain(`folder       ${folder} on `);
  expect(stdout).toMatch(/flock works, and keeps out all hosts[^]*syncs +succeed\ncache +coherent/);
  expect(readdirSync(folder)).toEqual([]);
});

test("it names what fails, and exits with 1", async () => {
  const [folder, preload] = [scratchFolder(), join(scratchFolder(), "mock-host.so")];
  const source = fileURLToPath(new URL("mock-host.c", import.meta.url));
  execFileSync("cc", ["-std=gnu11", "-shared", "-fPIC", "-o", preload, source, "-ldl"]);
  const env = {
    LD_PRELOAD: preload,
    MOCK_FOLDER: folder,
    MOCK_HOST: "one",
    MOCK_BOOT: "/proc/sys/kernel/random/boot_id",
    MOCK_FLOCK: "none",
    MOCK_FCNTL: "none",
    MOCK_SYNC: "fails",
  };
  const { status, stdout } = await runCli(["doctor", "--wait=0", folder], { env });
  expect(status).toBe(1);
  expect(stdout).toMatch(
    /flock fails: ENOSYS\n +fcntl fails[^]*syncs +fail: [^]*problems +No file can be written/,
  );
  expect(await runCli(["doctor", join(folder, "absent")])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/absent.*NOT_FOUND/),
  });
});

test("two hosts with one cache find that, and record nothing for a local disk", async () => {
  const { folder, hosts } = await makeCluster(2);
  const reports = await together(hosts, folder);
  const found = { flock: true, fcntl: true, coherent: true, connected: true };
  expect(reports).toMatchObject(
    ["node2", "node1"].map((other) => ({ pair: { other, ...found }, problems: [] })),
  );
  expect(readdirSync(folder)).toEqual([]);
});

test.each([1, 600])(
  "two hosts find the faults of mounts that cache for %d s, for all hosts and users",
  async (cacheSeconds) => {
    const { folder, hosts } = await makeCluster(3, { cached: true, cacheSeconds });
    const before = {
      locks: { flock: "unknown", fcntl: "unknown" },
      cache: { is: "unknown" },
      takeOver: false,
      data: { way: "concentrator" },
    };
    expect(await doctor(hosts[2], BOB, folder, 0)).toMatchObject(before);

    const after = { locks: { flock: "host", fcntl: "hosts" }, cache: { is: "bypassed" }, takeOver: true };
    const pair = { flock: false, fcntl: true, coherent: false, bypassed: true, record: join(folder, RECORD) };
    expect(await together(hosts.slice(0, 2), folder)).toMatchObject(
      [0, 1].map(() => ({ ...after, pair, problems: [] })),
    );
    expect(readdirSync(folder)).toEqual([RECORD]);
    expect(await doctor(hosts[2], BOB, folder, 0)).toMatchObject({ ...after, data: { way: "direct" } });

    const record = JSON.parse(readFileSync(join(folder, RECORD), "utf8"));
    writeFileSync(join(folder, RECORD), JSON.stringify({ ...record, folder: "/elsewhere" }));
    const ignoredRecord = expect.stringContaining("it was made in /elsewhere");
    expect(await doctor(hosts[2], BOB, folder, 0)).toMatchObject({ ...before, ignoredRecord });
  },
);

test("it names the two hosts that a firewall parts, and finds the ports that are open", async () => {
  const { folder, hosts } = await makeCluster(2);
  const rules = `add table inet wall; add chain inet wall in { type filter hook input priority 0; };
    add rule inet wall in tcp flags == syn tcp dport != 50000-50010 reject with tcp reset`;
  await hosts[0].run(ROOT, "nft", rules);
  const problems = [expect.stringMatching(/^node2 cannot connect to node1 .*H5COORD_PORTS/)];
  for (const report of await together(hosts, folder))
    expect(report).toMatchObject({ pair: { connected: false }, problems });
  const env = { H5COORD_PORTS: "50000-50010" };
  const runs = hosts.map((host) => runCli(["doctor", "--wait=60", folder], { ...host.as(ALICE), env }));
  for (const run of await Promise.all(runs))
    expect(run).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("each connects to the other: yes"),
    });
});

test("four hosts at once form two pairs", async () => {
  const { folder, hosts } = await makeCluster(4, { cached: true });
  const others = Object.fromEntries(
    (await together(hosts, folder)).map(({ host, pair }) => [host, pair.other]),
  );
  for (const { name } of hosts) expect(others[others[name]]).toBe(name);
});

test("it pairs with no run of its own host or of another user, and cleans up when it is stopped", async () => {
  const { folder, hosts } = await makeCluster(2);
  const first = await waiting(hosts[0], ALICE, folder);
  const reports = await Promise.all([doctor(hosts[0], ALICE, folder, 1), doctor(hosts[1], BOB, folder, 1)]);
  expect(reports.map(({ pair }) => pair)).toEqual([undefined, undefined]);
  hosts[0].signal("SIGINT");
  expect(await first.exited).toMatchObject({ status: 1, stderr: expect.stringContaining("ABORTED") });
  expect(readdirSync(folder)).toEqual([]);
});

test("a run that was killed does not keep later ones apart", async () => {
  const { folder, hosts } = await makeCluster(3);
  await waiting(hosts[2], ALICE, folder);
  await hosts[2].kill();
  // With the smallest id, it is the first that the others try.
  const place = join(folder, `.h5coord-doctor-${ALICE.uid}`);
  execFileSync("sh", ["-c", "mv * 0 && rm -rf 0/taken"], { cwd: place });
  const reports = await together(hosts.slice(0, 2), folder);
  expect(reports.map(({ pair }) => pair.other)).toEqual(["node2", "node1"]);
});

test("it refuses a folder that it cannot write, and a meeting place that another user has made", async () => {
  const { folder, hosts } = await makeCluster(1);
  const refusal = { status: 1, stderr: expect.stringContaining("PERMISSION_DENIED") };
  expect(await runCli(["doctor", folder], hosts[0].as(STRANGER))).toMatchObject(refusal);
  await hosts[0].run(BOB, "mkdir", "-m", "777", join(folder, `.h5coord-doctor-${ALICE.uid}`));
  expect(await runCli(["doctor", folder], hosts[0].as(ALICE))).toMatchObject(refusal);
});
