// What an invitation allows, and what others can do by putting things into a file's folder.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { routeToOwner } from "../../client/blocks/discovery.ts";
import { knock, readInvitation, urlOf } from "../../client/blocks/invitation.ts";
import { connect, open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { newCertificate } from "../../coordinator/guests/certificate.ts";
import { checkpointOf, newState, restoreState } from "../../coordinator/files/checkpoint.ts";
import { DEFAULT_ALLOCATOR_SETTINGS } from "../../shared/allocation.ts";
import { permissionFollower } from "../../shared/companions.ts";
import { dumpRequests } from "../../shared/protocol/dumps.ts";
import { invitationPath } from "../../shared/protocol/invitation.ts";
import { scratchFolder } from "../support/scratch.ts";
import { acquire, hello, rawClient } from "./raw-client.ts";

const env = nodeEnvironment();
const member = "0123456789abcdef";
const opening = (path, mode) => ({ type: "open", path, mode, member, format: "hdf5", settings: {} });
const readJson = (path) => JSON.parse(fs.readFileSync(path, "utf8"));
const doorOf = (path) => ({ file: path, ownerId: readJson(`${path}.coord/owner.json`).owner.guests.id });
const subfileIn = (folder) =>
  join(
    folder,
    fs.readdirSync(folder).find((name) => name.endsWith("_1_of_1")),
  );
const knockUntilAnswered = (door) =>
  expect.poll(() => knock(env, door, "loopback"), { timeout: 20_000 }).toBe("answered");

/** Two open files of one coordinator, of which the first has invited guests. */
async function invited(options = {}) {
  const folder = scratchFolder();
  const [path, other] = ["run.h5", "private.h5"].map((name) => join(folder, name));
  const [file, otherFile] = [await open(path, "x", options), await open(other, "x")];
  onTestFinished(() => otherFile.close());
  const door = doorOf(path);
  await knockUntilAnswered(door);
  const invitation = (access) => readJson(invitationPath(path, door.ownerId, access));
  const guest = async (access, { port, certificate, token } = invitation(access)) => {
    const client = await rawClient(urlOf("127.0.0.1", port), { ca: certificate, checkServerIdentity() {} });
    return { ...client, welcome: await client.ask(hello(token)) };
  };
  return { folder, path, other, file, door, invitation, guest };
}

test("an invitation opens one file, and nothing else of its coordinator", async () => {
  const { path, other, file, guest } = await invited();
  const owner = await connect("local", { name: "private client" });
  onTestFinished(() => owner.close());
  await owner.lock("private lock");
  const { ask } = await guest("write");

  // Whichever path it names, it gets its own file.
  expect(await ask(opening(other, "r+"))).toMatchObject({ inode: String(fs.statSync(path).ino) });
  expect(await ask({ ...opening(other, "r"), type: "hdf5.open", member: "f".repeat(16) })).toMatchObject({
    path,
  });
  expect(await ask({ ...opening(`${other}.new`, "x"), member: "e".repeat(16) })).toMatchObject({
    code: "EXISTS",
  });
  expect(fs.existsSync(`${other}.new`)).toBe(false);

  for (const type of [...Object.keys(dumpRequests), "space.allocate", "team.join"])
    expect(await ask({ type, path }), type).toMatchObject({ code: "UNAUTHORIZED" });
  expect(await ask(acquire(1, "private lock"))).toMatchObject({ code: "UNAUTHORIZED" });
  expect(await ask(acquire(1, "private lock", { member, alsoPlain: true }))).toMatchObject({
    outcome: "granted",
  });

  const status = Buffer.from((await ask({ type: "status" })).bytes).toString();
  expect(JSON.parse(status)).toMatchObject({ files: [{ path }], locks: { held: 1 } });
  expect(status).not.toMatch(/private\.h5|private client|"private lock"/);
  await ask({ type: "lock.release", request: 1, member });
  await ask({ type: "close", member });
  await file.close();
});

test("the invitation for readers allows no change and no lock", async () => {
  const { path, file, guest } = await invited();
  const { ask, welcome } = await guest("read");
  expect(welcome.access).toBe("read");
  for (const request of [opening(path, "r+"), opening(path, "w"), { ...opening(path, "r"), force: true }])
    expect(await ask(request)).toMatchObject({ code: "PERMISSION_DENIED" });
  expect(await ask(opening(path, "r"))).toMatchObject({ joined: true });
  for (const type of ["commit", "reserve", "setEoa", "hdf5.createGroup", "lock.acquire"])
    expect(await ask({ type, member }), type).toMatchObject({ code: "READ_ONLY" });
  await file.close();
});

test("a token ends with a chmod and with the open period, and never has a file made", async () => {
  const { path, file, invitation, guest, door } = await invited();
  const modeOf = (access) => fs.statSync(invitationPath(path, door.ownerId, access)).mode & 0o777;
  const first = invitation("write");
  fs.chmodSync(path, 0o666);
  await expect.poll(() => modeOf("write"), { timeout: 20_000 }).toBe(0o644);
  const early = await guest("write", first);
  expect(early.welcome.access).toBe("write");
  fs.chmodSync(path, 0o640);
  await early.closed;
  await expect.poll(() => invitation("write").token, { timeout: 20_000 }).not.toBe(first.token);
  expect((await guest("write", first)).welcome.code).toBe("UNAUTHORIZED");
  expect(["write", "read"].map(modeOf)).toEqual([0o600, 0o640]);
  for (const name of fs.readdirSync(`${path}.coord`))
    expect(fs.readFileSync(`${path}.coord/${name}`, "latin1")).not.toContain("PRIVATE KEY");

  const { ask, closed } = await guest("write");
  await file.close();
  fs.rmSync(path);
  void ask(opening(path, "a"));
  await closed;
  expect([fs.existsSync(path), fs.existsSync(`${path}.coord`)]).toEqual([false, false]);
});

test("a guest is not led to another file by a link at its own file's name", async () => {
  const { path, other, file, guest } = await invited();
  const { ask, closed } = await guest("read");
  fs.renameSync(path, `${path}.moved`);
  fs.symlinkSync(other, path);
  const answer = await Promise.race([ask({ ...opening(path, "r"), type: "hdf5.open" }), closed]);
  expect(answer.type).not.toBe("ok");
  fs.renameSync(`${path}.moved`, path);
  await file.close();
});

test("a guest tells its token to no other certificate than the invitation's", async () => {
  const { file, invitation } = await invited();
  const { port, certificate } = invitation("write");
  const dial = (ca) => env.network.connect(urlOf("127.0.0.1", port), { ca, pinned: true, timeoutMs: 20_000 });
  (await dial(certificate)).close();
  await expect(dial(newCertificate().cert)).rejects.toThrow(/another program answers/);
  await file.close();
});

test("a false invitation counts as none, and a knock has it written anew", async () => {
  const { folder, path, file, door, invitation } = await invited();
  const [place, real] = [invitationPath(path, door.ownerId, "write"), invitation("write")];
  const victim = join(folder, "victim");
  fs.writeFileSync(victim, JSON.stringify(real));
  const withFields = (fields) => () => fs.writeFileSync(place, JSON.stringify({ ...real, ...fields }));
  for (const plant of [
    () => fs.writeFileSync(place, "null"),
    withFields({ addresses: ["a-name.invalid"] }),
    withFields({ port: "1/x" }),
    withFields({ certificate: "" }),
    () => execFileSync("truncate", ["-s", "1T", place]),
    () => execFileSync("mkfifo", [place]),
    () => fs.symlinkSync(victim, place),
  ]) {
    fs.rmSync(place);
    plant();
    expect(await readInvitation(env, door)).toBeUndefined();
  }
  await knockUntilAnswered(door);
  expect([await readInvitation(env, door), fs.lstatSync(place).isFile()]).toEqual([real, true]);
  withFields({ version: 2 })();
  await expect(readInvitation(env, door)).rejects.toMatchObject({ code: "NEWER_FORMAT" });
  await file.close();
  expect(fs.existsSync(`${path}.coord`)).toBe(false);
});

test.each(["", "/lock", "/owner.json", "/owner.json.new", "/file.new", "/host", "/host.0a1b2c3d"])(
  "a link at run.h5.coord%s changes nothing where it leads",
  async (entry) => {
    const [folder, victim] = [scratchFolder(), scratchFolder()];
    const path = join(folder, "run.h5");
    const names = ["lock", "owner.json", "notes"];
    for (const name of names) fs.writeFileSync(join(victim, name), "private", { mode: 0o600 });
    if (entry) fs.mkdirSync(`${path}.coord`);
    fs.symlinkSync(/^(\/host.*)?$/.test(entry) ? victim : join(victim, "notes"), `${path}.coord${entry}`);
    const outcome = await open(path, "a")
      .then((file) => file.close())
      .then(() => "opened")
      .catch((error) => error.code);
    expect(["opened", "PERMISSION_DENIED", "INVALID_ARGUMENT", "JOURNAL_DAMAGED"]).toContain(outcome);
    const facts = (name) => [
      name,
      fs.readFileSync(join(victim, name), "utf8"),
      fs.statSync(join(victim, name)).mode & 0o777,
    ];
    expect(fs.readdirSync(victim).map(facts)).toEqual(
      names.toSorted().map((name) => [name, "private", 0o600]),
    );
  },
);

test("a record does not choose where the token of a named serve goes", async () => {
  const path = join(scratchFolder(), "run.h5");
  const owner = { kind: "serve", name: "forged", urls: ["ws://127.0.0.1:2"] };
  fs.mkdirSync(`${path}.coord`);
  fs.writeFileSync(`${path}.coord/owner.json`, JSON.stringify({ version: 1, owner, life: "0".repeat(32) }));
  vi.stubEnv("H5COORD_URL", "ws://127.0.0.1:1").stubEnv("H5COORD_TOKEN", "secret");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { route } = await routeToOwner(nodeEnvironment(), path);
  expect(route.endpoint()).toMatchObject({ urls: ["ws://127.0.0.1:1"], token: "secret" });
  vi.stubEnv("H5COORD_URL", undefined);
  const unnamed = await routeToOwner(nodeEnvironment(), path);
  expect(unnamed.route.endpoint()).toEqual({ urls: owner.urls, token: undefined });
});

/** A file with a private folder. `modeAfter` changes its mode, and gives that of the folder or of an entry. */
async function followedFile() {
  const path = join(scratchFolder(), "run.h5");
  const [folder, openPeriod] = [`${path}.coord`, "1".repeat(32)];
  fs.writeFileSync(path, "");
  fs.mkdirSync(folder, 0o700);
  const follow = permissionFollower(env.disk, path, (await env.disk.status(path)).inode, openPeriod);
  const modeAfter = async (mode, name = "") => {
    fs.chmodSync(path, mode);
    await follow();
    return fs.statSync(join(folder, name)).mode & 0o777;
  };
  return { path, folder, journal: `journal-${openPeriod}`, modeAfter };
}

test.each(["notes", `journal-${"2".repeat(32)}`])(
  "a private folder with %s that has been given the name run.h5.coord stays private",
  async (name) => {
    const { folder, modeAfter } = await followedFile();
    fs.writeFileSync(`${folder}/${name}`, "private");
    expect(await modeAfter(0o660)).toBe(0o700);
    fs.renameSync(`${folder}/${name}`, `${folder}/lock`);
    expect(await modeAfter(0o660)).toBe(0o770);
    fs.writeFileSync(`${folder}/stray`, "");
    expect(await modeAfter(0o600)).toBe(0o700);
  },
);

test("a private file that has been moved into the folder stays private, while the journal follows", async () => {
  const { folder, journal, modeAfter } = await followedFile();
  fs.writeFileSync(`${folder}/${journal}`, "", { mode: 0o600 });
  expect(await modeAfter(0o660, journal)).toBe(0o660);
  fs.writeFileSync(`${folder}/lock`, "private", { mode: 0o600 });
  expect(await modeAfter(0o666, "lock")).toBe(0o600);
  expect(await modeAfter(0o666, journal)).toBe(0o666);
  expect(await modeAfter(0o600, journal)).toBe(0o600);
});

test("the folder does not follow another file that has been put at the path", async () => {
  const { path, modeAfter } = await followedFile();
  fs.renameSync(path, `${path}.moved`);
  fs.writeFileSync(path, "");
  expect(await modeAfter(0o666)).toBe(0o700);
});

test("a huge record is damaged, and is not read", async () => {
  const path = join(scratchFolder(), "run.h5");
  await (await open(path, "x")).close();
  fs.mkdirSync(`${path}.coord`);
  execFileSync("truncate", ["-s", "1T", `${path}.coord/owner.json`]);
  await expect(open(path, "r+")).rejects.toMatchObject({ code: "JOURNAL_DAMAGED" });
});

test("a guest is not led to another file by a link in a subfile's place", async () => {
  const { folder, path, other, file, guest } = await invited({ stripes: { count: 1 } });
  const { ask } = await guest("read");
  const reading = { ...opening(path, "r"), type: "hdf5.open" };
  expect(await ask(reading)).toMatchObject({ type: "ok" });
  const subfile = subfileIn(folder);
  fs.renameSync(subfile, `${folder}/moved`);
  fs.symlinkSync(other, subfile);
  expect(await ask(reading)).toMatchObject({ code: "PERMISSION_DENIED" });
  fs.renameSync(`${folder}/moved`, subfile);
  await file.close();
});

test("a striped file whose subfiles are more private than its stub takes no guests, and says so", async () => {
  const folder = scratchFolder();
  const path = join(folder, "run.h5");
  await (await open(path, "x", { stripes: { count: 1 } })).close();
  fs.chmodSync(path, 0o660);
  fs.chmodSync(subfileIn(folder), 0o600);
  const file = await open(path, "r+");
  const door = doorOf(path);
  await knockUntilAnswered(door);
  expect(await readInvitation(env, door)).toEqual({
    version: 1,
    regrets: expect.stringMatching(/as open as/),
  });
  await file.createGroup("still works");
  await file.close();
});

test("a checkpoint keeps a file's grants, and the last token of those that have ended", () => {
  const facts = { life: "0".repeat(32), format: "raw", inode: "1", durability: "power" };
  const state = newState({ ...facts, settings: DEFAULT_ALLOCATOR_SETTINGS }, 0, false);
  for (const record of [
    { token: 5, grant: { request: 1 } },
    { token: 9, grant: { request: 2 } },
    { token: 9 },
  ])
    state.apply({ type: "lock", ...record });
  const { grants, lastToken } = restoreState("run.h5", checkpointOf(state));
  expect([[...grants], lastToken]).toEqual([[[5, { request: 1 }]], 9]);
});

test("the lock of a holder that has vanished keeps the file open until its lease ends", async () => {
  const { path, file, guest } = await invited();
  const { ask, socket } = await guest("write");
  await ask(opening(path, "r"));
  await ask(acquire(1, "a", { member, leaseMs: 60_000 }));
  await file.close();
  expect(fs.existsSync(`${path}.coord`)).toBe(true);
  await ask(acquire(2, "b", { member, leaseMs: 500 }));
  await ask({ type: "lock.release", request: 1, member });
  socket.terminate();
  await expect.poll(() => fs.existsSync(`${path}.coord`), { timeout: 20_000 }).toBe(false);
});
