import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { compactFile } from "../../cli/file-commands/compact/compact.ts";
import { open } from "../../client/index.ts";
import { readXattrs, xattrCalls } from "../../shared/node/acl.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { cliPath } from "../support/serve.ts";
import { expectRefusal, makeFile, output, saved, workspace } from "./support.ts";

let wasteful;

/** A folder whose a.h5 has /x behind 80 kB of unused space. */
async function folderWithWaste() {
  const at = workspace();
  if (!wasteful) {
    await makeFile(at("a.h5"), {
      junk: { data: new Float64Array(1e4) },
      x: { data: new Int16Array(3e4).fill(7) },
    });
    await output("rm", at("a.h5:/junk"));
    wasteful = fs.readFileSync(at("a.h5"));
  }
  saved(at("a.h5"), wasteful);
  return at;
}

function expectUntouched(at) {
  expect(fs.readFileSync(at("a.h5")).equals(wasteful)).toBe(true);
  expect(fs.readdirSync(at()).filter((name) => name.endsWith(".partial"))).toEqual([]);
}

/** An environment that calls `before` ahead of each change to the disk, with words such as "sync new". */
function watching(before) {
  const env = systemEnvironment();
  const watch = (object, names, what = "") =>
    new Proxy(object, {
      get: (target, name) => {
        const member = typeof target[name] === "function" ? target[name].bind(target) : target[name];
        if (!names.includes(name)) return member;
        return async (...args) => (await before(`${name as string}${what}`), member(...args));
      },
    });
  const open = async (path, ...rest) =>
    watch(
      await env.disk.open(path, ...rest),
      ["write", "truncate", "sync"],
      path.endsWith(".partial") ? " new" : " old",
    );
  return { ...env, disk: watch({ ...env.disk, open }, ["rename", "syncFolder"]) };
}

/** Runs `meanwhile` once the new file is written, and before it is put in place. */
function compactWhile(at, meanwhile) {
  let isDue = true;
  return compactFile(
    watching((step) => step === "sync new" && isDue && ((isDue = false), meanwhile())),
    at("a.h5"),
  );
}

describe("compact", () => {
  test("goes through a symbolic link, and keeps the owner, the mode and extended attributes", async () => {
    const at = await folderWithWaste();
    fs.symlinkSync("a.h5", at("link.h5"));
    if (process.getuid() === 0) fs.chownSync(at("a.h5"), 1234, 5678);
    fs.chmodSync(at("a.h5"), 0o2750);
    xattrCalls().setAt(at("a.h5"), "user.origin", Buffer.from("lab"), 3, 0);
    const identity = () => {
      const { uid, gid, mode } = fs.statSync(at("a.h5"));
      return { uid, gid, mode, xattrs: readXattrs(at("a.h5"), /^user/) };
    };
    const before = identity();
    expect(await output("compact", at("link.h5"))).toMatch(
      /^Compacted .*link.h5 from 1\d\d\.\d KiB to 5\d\.\d KiB\n$/,
    );
    expect(identity()).toEqual(before);
    expect(fs.readlinkSync(at("link.h5"))).toBe("a.h5");
    expect(await output("cat", at("a.h5:/x[-1]"))).toBe("7\n");
    const { ino } = fs.statSync(at("a.h5"));
    expect(await output("compact", at("a.h5"))).toMatch(/is left as it is/);
    expect([fs.statSync(at("a.h5")).ino, fs.readdirSync(at())]).toEqual([ino, ["a.h5", "link.h5"]]);
  });

  test("keeps a striped file striped", async () => {
    const at = await folderWithWaste();
    await output("stripe", at("a.h5"), "--count", "2", "--size", "1000");
    expect(await output("compact", at("a.h5"))).toMatch(/^Compacted/);
    expect(fs.readdirSync(at())).toHaveLength(4);
    expect(await output("check", at("a.h5"))).toMatch(/is sound/);
    expect(await output("cat", at("a.h5:/x[-1]"))).toBe("7\n");
  });

  test("never writes the old file, and syncs the new one before the rename and the folder after it", async () => {
    const at = await folderWithWaste();
    const steps = [];
    await compactFile(
      watching((step) => steps.push(step)),
      at("a.h5"),
    );
    expect(steps.join()).toMatch(/^(write new,)+truncate new,(sync new,)+rename,syncFolder$/);
    for (let failing = 0; failing < steps.length - 1; failing++) {
      saved(at("a.h5"), wasteful);
      let count = 0;
      const env = watching(() => count++ === failing && Promise.reject(new Error("The disk is full")));
      await expect(compactFile(env, at("a.h5"))).rejects.toThrow("The disk is full");
      expectUntouched(at);
    }
  });

  test("leaves the old file when it is killed, and the next run removes the rest", async () => {
    const at = await folderWithWaste();
    const killAtRename = `import fs from "node:fs";
      import { syncBuiltinESMExports } from "node:module";
      fs.rename = fs.renameSync = fs.promises.rename = () => process.kill(process.pid, "SIGKILL");
      syncBuiltinESMExports();`;
    const args = ["--import", `data:text/javascript,${encodeURIComponent(killAtRename)}`, cliPath];
    expect(await once(spawn(process.execPath, [...args, "compact", at("a.h5")]), "exit")).toEqual([
      null,
      "SIGKILL",
    ]);
    expect(fs.readFileSync(at("a.h5")).equals(wasteful)).toBe(true);
    expect(fs.readdirSync(at())).toHaveLength(2);
    await output("compact", at("a.h5"));
    expect(fs.readdirSync(at())).toEqual(["a.h5"]);
  });

  test("refuses a file with a second name, a damaged one, and a path", async () => {
    const at = await folderWithWaste();
    fs.linkSync(at("a.h5"), at("b.h5"));
    await expectRefusal(["compact", at("a.h5")], "UNSUPPORTED", /2 hard links/);
    await expectRefusal(["compact", at("a.h5:/x")], "INVALID_ARGUMENT", /whole file/);
    expectUntouched(at);
    const damaged = Buffer.from(wasteful);
    damaged[damaged.indexOf("OHDR") + 10] ^= 1;
    await expectRefusal(["compact", saved(at("c.h5"), damaged)], "CORRUPT", /"h5coord check" lists/);
  });

  test("keeps out a writer that comes meanwhile, and gives way to programs that ignore the lock", async () => {
    const at = await folderWithWaste();
    await compactWhile(at, () =>
      expect(open(at("a.h5"), "r+")).rejects.toMatchObject({ code: "FILE_IN_USE" }),
    );
    expect(fs.statSync(at("a.h5")).size).toBeLessThan(wasteful.length);

    saved(at("a.h5"), wasteful);
    let fd;
    await expect(compactWhile(at, () => (fd = fs.openSync(at("a.h5"), "r+")))).rejects.toThrow(
      /open for writing/,
    );
    fs.closeSync(fd);
    await expect(compactWhile(at, () => fs.utimesSync(at("a.h5"), 1, 1))).rejects.toThrow(/has changed/);
    await expect(compactWhile(at, () => fs.linkSync(at("a.h5"), at("b.h5")))).rejects.toThrow(/hard links/);
    expectUntouched(at);
  });

  test("holds the old file's lock against a writer that opened it just before the rename", async () => {
    const at = await folderWithWaste();
    const { disk, clock } = systemEnvironment();
    let late;
    const env = watching(async (step) => step === "rename" && (late = await disk.open(at("a.h5"), "write")));
    const warnings = [];
    const tries = [];
    const hurried = {
      __proto__: clock,
      after: (_, go) => (tries.push(late.tryLock("exclusive")), clock.after(0, go)),
    };
    await compactFile({ ...env, clock: hurried, warn: (text) => warnings.push(text) }, at("a.h5"));
    await late.close();
    expect(tries).toEqual(Array(40).fill(false));
    expect(warnings).toEqual([expect.stringMatching(/does not reach the new file/)]);
  });
});
