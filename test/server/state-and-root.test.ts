import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect, open } from "../../client/index.ts";
import { openRoot } from "../../coordinator/server/root.ts";
import { serve } from "../../processes/server.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import { savedToken } from "../../shared/node/serve-state.ts";
import { scratchFolder } from "../support/scratch.ts";

const refusal = (code, text) => ({ code, message: expect.stringContaining(text) });
const start = (options) => serve({ port: 0, logLevel: "silent", ...options });

test("tokens are made once, kept private, and still work after a restart", async () => {
  const state = join(scratchFolder(), "new/state");
  const first = await start({ state });
  await first.close();
  await first.closed;
  await using second = await start({ state, port: Number(new URL(first.url).port) });
  expect(second).toMatchObject({ url: first.url, token: first.token, readToken: first.readToken });
  expect(readFileSync(join(state, "token"), "utf8")).toBe(`${first.token}\n`);
  expect(readFileSync(join(state, "read-token"), "utf8")).toBe(`${first.readToken}\n`);
  expect(["", "token", "read-token"].map((name) => statSync(join(state, name)).mode & 0o777)).toEqual([
    0o700, 0o600, 0o600,
  ]);
});

test("a token that is given is not stored, and one that was saved by an editor is trimmed", async () => {
  const state = scratchFolder();
  await (await start({ state, token: "given-secret" })).close();
  expect(readdirSync(state)).not.toContain("token");
  writeFileSync(join(state, "token"), "\ufeffmy own\r\n", { mode: 0o644 });
  await expect(start({ state })).rejects.toMatchObject(refusal("PERMISSION_DENIED", "chmod 600"));
  chmodSync(join(state, "token"), 0o600);
  await using server = await start({ state });
  expect(server.token).toBe("my own");
});

test("the saved token goes only to the URLs of its own server", async () => {
  const state = scratchFolder();
  await using server = await start({ state });
  expect(savedToken([server.url], state)).toBe(server.token);
  expect(savedToken([`${server.url.replace("127.0.0.1", "localhost")}/`], state)).toBe(server.token);
  expect(savedToken([server.url, "ws://127.0.0.1:1"], state)).toBeUndefined();
  chmodSync(state, 0o777);
  expect(savedToken([server.url], state)).toBeUndefined();
});

test("a state folder or port that is in use is refused, and a failed start holds nothing", async () => {
  const [state, other] = [scratchFolder(), scratchFolder()];
  await using server = await start({ state });
  await expect(start({ state })).rejects.toMatchObject(refusal("FILE_IN_USE", "--state"));
  await expect(start({ state: other, port: Number(new URL(server.url).port) })).rejects.toThrow(
    "Choose another --port",
  );
  await expect(start({ state: other, root: join(other, "missing") })).rejects.toMatchObject({
    code: "NOT_FOUND",
  });
  await expect(start({ state: other, advertise: "head:7455" })).rejects.toThrow("--advertise");
  await using advertised = await start({ state: other, advertise: "wss://head:7455" });
  expect(advertised.url).toBe("wss://head:7455");
});

test("a state that is newer or damaged is refused and left alone", async () => {
  const state = scratchFolder();
  for (const [text, code, why] of [
    ['{"version":2}', "NEWER_FORMAT", "newer release"],
    ["{", "JOURNAL_DAMAGED", "damaged"],
  ]) {
    writeFileSync(join(state, "state.json"), text);
    await expect(start({ state })).rejects.toMatchObject(refusal(code, why));
    expect(readFileSync(join(state, "state.json"), "utf8")).toBe(text);
  }
});

function rootAndOutside() {
  const folder = scratchFolder();
  // A sibling whose name starts like the root's.
  const [root, outside] = [join(folder, "data"), join(folder, "data-private")];
  for (const path of [root, outside]) mkdirSync(path);
  symlinkSync(outside, join(root, "link"));
  symlinkSync(join(outside, "new.h5"), join(root, "dangling.h5"));
  return { root, outside };
}

test("the disk under --root refuses every way out", async () => {
  const { root, outside } = rootAndOutside();
  const { disk } = await openRoot(nodeDisk, root, join(root, "state"));
  writeFileSync(join(root, "..inside"), "");
  for (const path of [
    "../data-private/a",
    "link/a",
    "link/missing/a",
    "dangling.h5",
    "link/../a",
    "state",
  ].map((name) => `${root}/${name}`)) {
    const calls = [
      disk.open(path, "create"),
      disk.status(path),
      disk.makeFolder(path),
      disk.remove(path),
      disk.rename(join(root, "..inside"), path),
    ];
    for (const { reason } of await Promise.allSettled(calls))
      expect(reason).toMatchObject({ code: "PERMISSION_DENIED" });
  }
  expect(readdirSync(outside)).toEqual([]);
  expect(await disk.status(join(root, "..inside"))).toMatchObject({ kind: "file" });
  expect(await disk.status(join(root, "missing/a"))).toBeUndefined();
});

test("with --root, files inside are served, and others are refused with nothing made", async () => {
  const { root, outside } = rootAndOutside();
  await using server = await start({ root, state: join(root, "state") });
  const coordinator = await connect(server.url, { token: server.token });
  onTestFinished(() => coordinator.close());
  symlinkSync(outside, join(root, "redirected.h5.coord"));
  for (const name of ["../data-private/a.h5", "link/a.h5", "dangling.h5", "state/a.h5", "redirected.h5"]) {
    await expect(open(`${root}/${name}`, "a", { coordinator }), name).rejects.toMatchObject({
      code: "PERMISSION_DENIED",
    });
  }
  expect(readdirSync(outside)).toEqual([]);
  const file = await open(join(root, "inside.h5"), "a", { coordinator });
  await file.createGroup("g");
  expect(await file.close()).toEqual({ flushed: true });
});
