import { chmodSync, chownSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { examineFileSystem, factsFrom } from "../../shared/node/file-system.ts";
import { findHostTest, HOST_TEST_NAME } from "../../shared/node/host-test.ts";
import { findMount } from "../../shared/node/mounts.ts";
import { refreshName } from "../../shared/node/past-cache.ts";
import { scratchFolder } from "../support/scratch.ts";

const MAGIC = {
  NFS: 0x6969,
  Lustre: 0x0bd00bd0,
  GPFS: 0x47504653,
  GFS2: 0x01161970,
  SMB: 0xfe534d42,
  FUSE: 0x65735546,
};
const mounted = (options, point = "/") => ({
  point,
  type: "fuse.x",
  source: "x",
  options: options.split(","),
});

test.each([
  ["NFS", "vers=4.2,local_lock=none", "hosts", "hosts", "bypassed", true],
  ["NFS", "vers=3,local_lock=flock", "host", "hosts", "bypassed", true],
  ["NFS", "vers=3,local_lock=posix", "hosts", "host", "bypassed", true],
  ["NFS", "vers=3,nolock,local_lock=all", "host", "host", "bypassed", false],
  ["NFS", undefined, "unknown", "unknown", "bypassed", false],
  ["Lustre", "rw,flock,lazystatfs", "hosts", "hosts", "coherent", true],
  ["Lustre", "rw,localflock", "host", "host", "coherent", false],
  ["Lustre", "rw,noflock", "none", "none", "coherent", false],
  ["GPFS", "rw", "host", "hosts", "coherent", true],
  ["GFS2", "rw,localflocks", "host", "host", "coherent", false],
  ["GFS2", undefined, "unknown", "unknown", "coherent", false],
  ["SMB", "rw,nobrl", "host", "host", "unknown", false],
  ["FUSE", "rw", "unknown", "unknown", "unknown", false],
])("%s with %s", (name, options, flock, fcntl, is, sharesLocks) => {
  const facts = factsFrom(MAGIC[name], options && mounted(options));
  expect(facts).toMatchObject({ name, locks: { flock, fcntl }, cache: { is }, sharesLocks, local: false });
});

test("a path's mount is the innermost and latest, whatever its name has in it", () => {
  const info = [
    "1 0 8:1 / / rw - ext4 /dev/sda1 rw",
    "2 1 0:40 / /my\\040data rw shared:5 - autofs systemd-1 rw,fd=5",
    "3 2 0:41 / /my\\040data rw shared:6 master:1 - nfs4 server:/x rw,local_lock=none",
    "",
  ].join("\n");
  const nfs = { point: "/my data", type: "nfs4", source: "server:/x", options: ["rw", "local_lock=none"] };
  expect(findMount(info, "/my data/run", "0:41")).toEqual(nfs);
  expect(findMount(info, "/my data", "0:99")).toEqual(nfs);
  expect(findMount(info, "/my database", "0:99").type).toBe("ext4");
  expect(examineFileSystem("/proc")).toMatchObject({ mount: { type: "proc" }, sharesLocks: false });
});

function recorded(changes = {}) {
  const folder = scratchFolder();
  const below = join(folder, "run");
  mkdirSync(below);
  const hosts = ["one", "two"].map((name) => ({
    name,
    type: "fuse.x",
    options: ["rw", "user_id=1", "allow_other"],
  }));
  const findings = { flock: false, fcntl: true, coherent: false, bypassed: true };
  const record = { version: 1, folder, testedAt: "2030-01-02T03:04:05Z", hosts, ...findings, ...changes };
  writeFileSync(join(folder, HOST_TEST_NAME), JSON.stringify(record));
  const facts = (magic = MAGIC.FUSE, mount = mounted("allow_other,rw,user_id=2", folder)) =>
    factsFrom(magic, mount, findHostTest(below, mount));
  return { folder, below, facts };
}

test("a test of two hosts counts for the folders below its own, on the same mount", () => {
  const { below, facts } = recorded();
  const locks = { flock: "host", fcntl: "hosts", why: "one and two found so on 2030-01-02." };
  expect(facts()).toMatchObject({ locks, sharesLocks: true, coherent: false, bypassesCache: true });
  expect(facts(MAGIC.FUSE, mounted("allow_other", below))).toMatchObject({
    sharesLocks: false,
    hostTest: undefined,
  });
  expect(facts(MAGIC.FUSE, mounted("allow_other,max_read=1")).hostTest.ignored).toMatch(/another way/);
});

test("a failed test goes before the documents, and a lucky one does not make NFS coherent", () => {
  const failed = recorded({ fcntl: false, bypassed: false }).facts(MAGIC.GPFS);
  expect(failed).toMatchObject({ sharesLocks: false, coherent: false, bypassesCache: false });
  expect(recorded({ coherent: true }).facts(MAGIC.NFS)).toMatchObject({
    coherent: false,
    bypassesCache: true,
  });
});

test.each([
  [{ version: 2 }, /newer release/],
  [{ fcntl: "yes" }, /damaged/],
  [{ hosts: [null, null] }, /damaged/],
  [{ folder: "/elsewhere" }, /made in \/elsewhere/],
])("a record with %j proves nothing", (changes, why) => {
  expect(recorded(changes).facts()).toMatchObject({
    sharesLocks: false,
    hostTest: { ignored: expect.stringMatching(why) },
  });
});

test.runIf(process.geteuid() === 0)("nor does a stranger's, in a folder such as /scratch", () => {
  const { folder, facts } = recorded();
  chownSync(join(folder, HOST_TEST_NAME), 4321, 4321);
  expect(facts().sharesLocks).toBe(true);
  chmodSync(folder, 0o1777);
  expect(facts().hostTest.ignored).toMatch(/another user/);
});

test("asking for a name makes none", () => {
  const folder = scratchFolder();
  refreshName(join(folder, "missing"));
  expect(readdirSync(folder)).toEqual([]);
});
