// Owners, groups and access control lists, as several users meet them.
import { spawnSync } from "node:child_process";
import { chmodSync, chownSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { after, freshHome, killCoordinators, startJob } from "../support/jobs.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startServe } from "../support/serve.ts";
import { hdf5Old, runPython } from "../support/tools.ts";

const PROJECT = 61_000;
const ALICE = { uid: 61_001, gid: 61_001, groups: [PROJECT] };
const BOB = { uid: 61_002, gid: 61_002, groups: [PROJECT] };
/** In no group but Alice's own. */
const CAROL = { uid: 61_003, gid: ALICE.gid, groups: [] };
const SERVICE = { uid: 61_004, gid: PROJECT, groups: [] };

const as = ({ uid, gid, groups }) => [
  "setpriv",
  `--reuid=${uid}`,
  `--regid=${gid}`,
  `--groups=${[gid, ...groups].join()}`,
];
const may = (user, right, path) => spawnSync("env", [...as(user), "test", `-${right}`, path]).status === 0;
const entriesOf = (path) => readdirSync(`${path}.coord`).map((name) => join(`${path}.coord`, name));

function facts(path) {
  const { uid, gid, mode } = statSync(path);
  return [uid, gid, (mode & 0o777).toString(8)];
}

function folderWith(mode, gid = 0, uid = 0) {
  const folder = scratchFolder();
  chownSync(folder, uid, gid);
  chmodSync(folder, mode);
  return folder;
}

function homeOf({ uid, gid }) {
  const env = freshHome();
  chownSync(env.H5COORD_HOME, uid, gid);
  return env;
}

async function fileOf(folder, uid, gid, mode) {
  const path = join(folder, "run.h5");
  await (await open(path, "x")).close();
  chownSync(path, uid, gid);
  chmodSync(path, mode);
  return path;
}

/** Gives the owner and one more user all rights, and nobody else any. */
function setAcl(path, kind, { uid }, rights) {
  const code = `import os, struct, sys
rights = ${rights}
entries = [(1, rights, -1), (2, rights, ${uid}), (4, 0, -1), (16, rights, -1), (32, 0, -1)]
value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
os.setxattr(sys.argv[1], "system.posix_acl_${kind}", value)`;
  return runPython(hdf5Old, code, path);
}

/** Leaves the group "journaled" in the journal, or in the file if a dump was quick. */
async function crash(user, path) {
  const env = homeOf(user);
  const job = startJob({ env, prefix: [...as(user), ...after("umask 077")] });
  await job(`globalThis.file = await open("${path}", "r+"); await file.createGroup("journaled");
    process.kill(Number(fs.readFileSync(process.env.H5COORD_HOME + "/pid", "utf8")), "SIGSTOP");`);
  await job.kill();
  killCoordinators(env.H5COORD_HOME);
}

async function assertRecovers(user, path) {
  const result = await runCli(["recover", path], {
    env: homeOf(user),
    prefix: as(user),
  });
  expect(result).toMatchObject({ status: 0, stderr: "" });
  expect(Object.keys((await readTree(path)).members)).toEqual(["journaled"]);
}

test('mode "w" keeps the owner, the group and the list', async () => {
  const path = await fileOf(folderWith(0o755), ALICE.uid, PROJECT, 0o640);
  await (await open(path, "w")).close();
  expect(facts(path)).toEqual([ALICE.uid, PROJECT, "640"]);
  await setAcl(path, "access", CAROL, 6);
  await (await open(path, "w")).close();
  expect([may(CAROL, "w", path), may(BOB, "r", path)]).toEqual([true, false]);
});

test('mode "w" by another user keeps the group, and the former owner\'s rights', async () => {
  const path = await fileOf(folderWith(0o777), CAROL.uid, PROJECT, 0o660);
  await startJob({ env: homeOf(BOB), prefix: as(BOB) })(`await (await open("${path}", "w")).close()`);
  expect([facts(path), may(CAROL, "w", path)]).toEqual([[BOB.uid, PROJECT, "660"], true]);
});

test.each([
  ["a plain folder", 0o777],
  ["a sticky folder", 0o1777],
])("a member of the file's group recovers it in %s, and others cannot read the journal", async (_, mode) => {
  const path = await fileOf(folderWith(mode), ALICE.uid, PROJECT, 0o660);
  await crash(ALICE, path);
  expect(entriesOf(path).filter((entry) => may(CAROL, "r", entry))).toEqual([]);
  await assertRecovers(BOB, path);
  const job = startJob({ env: homeOf(BOB), prefix: as(BOB) });
  await job(`await (await open("${path}", "r+")).close()`);
});

test("the owner recovers what a member of a group that is not the owner's left", async () => {
  const path = await fileOf(folderWith(0o777), CAROL.uid, PROJECT, 0o660);
  await crash(BOB, path);
  await assertRecovers(CAROL, path);
});

test("a user whom only the file's list names recovers it", async () => {
  const path = await fileOf(folderWith(0o777), ALICE.uid, PROJECT, 0o600);
  await setAcl(path, "access", CAROL, 6);
  await crash(ALICE, path);
  expect(entriesOf(path).filter((entry) => may(BOB, "r", entry))).toEqual([]);
  await assertRecovers(CAROL, path);
});

test("a user whom only the file's list names joins its writer", async () => {
  const path = await fileOf(folderWith(0o777), ALICE.uid, PROJECT, 0o600);
  await setAcl(path, "access", CAROL, 6);
  const [alice, carol] = [ALICE, CAROL].map((user) => startJob({ env: homeOf(user), prefix: as(user) }));
  await alice(`globalThis.file = await open("${path}", "r+")`);
  await carol(
    `const file = await open("${path}", "r+"); await file.createGroup("carol"); await file.close()`,
  );
  expect(entriesOf(path).filter((entry) => may(BOB, "r", entry))).toEqual([]);
  await alice(`await file.close()`);
  expect(Object.keys((await readTree(path)).members)).toEqual(["carol"]);
});

test("a folder's default list goes to a new file, but not to the journal of a file without it", async () => {
  const folder = folderWith(0o755);
  const old = await fileOf(folder, 0, PROJECT, 0o660);
  await setAcl(folder, "default", CAROL, 7);
  const fresh = join(folder, "new.h5");
  await startJob({ env: freshHome(), prefix: after("umask 077") })(
    `globalThis.files = [await open("${fresh}", "x"), await open("${old}", "r+")]`,
  );
  expect(new Set([fresh, ...entriesOf(fresh)].map((path) => may(CAROL, "w", path)))).toEqual(new Set([true]));
  expect(new Set(entriesOf(old).map((path) => may(CAROL, "r", path)))).toEqual(new Set([false]));
});

test("a client's groups count, not those of the coordinator's starter", async () => {
  const env = homeOf(ALICE);
  await startJob({ env, prefix: as({ ...ALICE, groups: [] }) })(`globalThis.client = await connect("local")`);
  const path = join(folderWith(0o770, PROJECT), "run.h5");
  const job = startJob({ env, prefix: [...as({ ...ALICE, gid: PROJECT }), ...after("umask 027")] });
  await job(`await (await open("${path}", "x")).close()`);
  expect(facts(path)).toEqual([ALICE.uid, PROJECT, "640"]);
});

test("serve --root gives a new file to its client, or to a set-group-id folder's group", async () => {
  const root = folderWith(0o777);
  const { env } = await startServe({ args: ["--root", root] });
  const job = startJob({ env, prefix: [...as(ALICE), ...after("umask 077")] });
  await job(`await (await open("${root}/own.h5", "x")).close()`);
  chownSync(root, 0, PROJECT);
  chmodSync(root, 0o2777);
  await job(`await (await open("${root}/shared.h5", "x")).close()`);
  expect([facts(`${root}/own.h5`), facts(`${root}/shared.h5`)]).toEqual([
    [ALICE.uid, ALICE.gid, "600"],
    [ALICE.uid, PROJECT, "600"],
  ]);
});

test.each([
  ["077", false],
  ["007", true],
])("serve under its own account lets in a client with umask %s, and its group: %s", async (umask, shared) => {
  const [root, state] = [folderWith(0o770, PROJECT), folderWith(0o700, PROJECT, SERVICE.uid)];
  const { env } = await startServe({
    args: ["--root", root],
    state,
    prefix: as(SERVICE),
  });
  const path = join(root, "run.h5");
  const job = startJob({ env, prefix: [...as(ALICE), ...after(`umask ${umask}`)] });
  await job(`const file = await open("${path}", "x"); await file.createGroup("a"); await file.close()`);
  expect([may(ALICE, "w", path), may(BOB, "r", path), may(BOB, "w", path)]).toEqual([true, shared, shared]);
});

test("serve under its own account lets in a client that is root in a user namespace", async () => {
  const [root, state] = [folderWith(0o770, PROJECT), folderWith(0o700, PROJECT, SERVICE.uid)];
  const options = { args: ["--root", root], state, prefix: as(SERVICE) };
  const { env } = await startServe(options);
  const path = join(root, "run.h5");
  const job = startJob({ env, prefix: [...as(ALICE), "unshare", "--map-root-user", ...after("umask 007")] });
  await job(`const file = await open("${path}", "x"); await file.createGroup("a"); await file.close()`);
  expect(facts(path)).toEqual([SERVICE.uid, PROJECT, "660"]);
});
