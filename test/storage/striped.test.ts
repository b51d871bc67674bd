import fs from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { H5CoordError } from "../../shared/errors.ts";
import { scratchFolder } from "../support/scratch.ts";
import {
  contentsOf,
  create,
  environment,
  hdf5Like,
  interceptedDisk,
  opened,
  pattern,
  snapshot,
  subfilesIn,
} from "./support.ts";

const stripes = { count: 3, size: 100 };
const bytes = hdf5Like(1050);
const inodeOf = (path) => fs.statSync(path, { bigint: true }).ino;

async function newSet(variables) {
  const folder = scratchFolder();
  const path = join(folder, "run.h5");
  await create(path, bytes, stripes, environment(variables));
  return { folder, path };
}

function copyOf(folder) {
  const copy = scratchFolder();
  fs.cpSync(folder, copy, { recursive: true });
  return copy;
}

async function scribble(path, env) {
  await (await opened(path, {}, env)).storage.write([{ address: 20, bytes: pattern(900, 5) }]);
}
const scribbled = Buffer.concat([bytes.subarray(0, 20), pattern(900, 5), bytes.subarray(920)]);

/** Fails every change of the disk from the given one on, as if the process had been killed there. */
function dyingAt(step) {
  const reads = ["status", "read", "list", "realPath", "close"];
  const disk = interceptedDisk((method, _path, call) => {
    if (!reads.includes(method) && step-- <= 0) throw new H5CoordError("IO_ERROR", "killed");
    return call();
  });
  return environment({}, disk);
}

describe("the layout", () => {
  test("is that of HDF5's Subfiling driver", async () => {
    const folder = scratchFolder();
    const path = join(folder, "run.h5");
    await create(path, bytes, { count: 10, size: 100 });
    const stem = `run.h5.subfile_${inodeOf(path)}`;
    const names = ["01", "02", "03", "04", "05", "06", "07", "08", "09", "10"].map(
      (k) => `${stem}_${k}_of_10`,
    );
    const text = (start, end) => bytes.toString("latin1", start, end);
    const keys = `stripe_size=100\naggregator_count=1\nsubfile_count=10\nh5coord_stub=${path}\nh5coord_subfiles=${folder}\nhdf5_file=${basename(path)}\nsubfile_dir=.\n`;
    expect(snapshot(folder)).toEqual({
      "run.h5": text(0, 48),
      [`${stem}.config`]: `${keys}${names.join("\n")}\n`,
      ...Object.fromEntries(names.map((name, i) => [name, text(i * 100, i * 100 + 100)])),
      [names[0]]: text(0, 100) + text(1000, 1050),
    });
  });

  test("has a stub that follows the superblock, also behind a user block", async () => {
    const path = join(scratchFolder(), "run.mat");
    await create(path, Buffer.concat([pattern(16_384), bytes]), stripes);
    await (await opened(path)).storage.write([{ address: 16_384 + 28, bytes: pattern(500, 9) }]);
    expect(fs.readFileSync(path)).toEqual((await contentsOf(path)).subarray(0, 16_384 + 48));
    expect(fs.readFileSync(path).subarray(-20)).toEqual(pattern(20, 9));
  });

  test("makes one call to each subfile, all at once, and syncs those that others wrote", async () => {
    const { folder, path } = await newSet();
    const log = [];
    const disk = interceptedDisk(async (method, file, call) => {
      log.push([method, file]);
      return call().finally(() => log.push(["done"]));
    });
    const { storage } = await opened(path, {}, environment({}, disk));
    for (const [method, call, more] of [
      ["write", () => storage.write([{ address: 300, bytes: pattern(300_000) }]), []],
      ["read", () => storage.read([{ address: 300, into: Buffer.alloc(30_000) }]), []],
      ["sync", () => storage.sync(), [path]],
    ]) {
      log.length = 0;
      await call();
      const calls = subfilesIn(folder)
        .concat(more)
        .map((file) => [method, file]);
      expect(log).toEqual([...calls, ...calls.map(() => ["done"])]);
    }
  });
});

describe("settings", () => {
  test("need not be given, and must not contradict", async () => {
    const { folder, path } = await newSet();
    expect((await opened(path)).stripes).toEqual(stripes);
    expect((await opened(path, { stripes: { count: 3 } })).stripes).toEqual(stripes);
    await create(join(folder, "plain.h5"), bytes);
    for (const [file, asked] of [
      [path, { count: 4 }],
      [path, { size: 101 }],
      [join(folder, "plain.h5"), stripes],
    ]) {
      await expect(opened(file, { stripes: asked })).rejects.toMatchObject({ code: "SETTINGS_CONFLICT" });
    }
  });

  test.each([{ count: 0 }, { size: 1.5 }, { count: "4" }, { count: 1e6 }, { cuont: 2 }, 4, null])(
    "%j is refused, and nothing is made",
    async (asked) => {
      const folder = scratchFolder();
      await expect(create(join(folder, "a.h5"), bytes, asked)).rejects.toMatchObject({
        code: "INVALID_ARGUMENT",
      });
      expect(snapshot(folder)).toEqual({});
    },
  );

  test("the size variable overrides the option, for new sets only", async () => {
    const variables = { H5FD_SUBFILING_STRIPE_SIZE: "64" };
    const env = environment(variables);
    expect((await opened((await newSet(variables)).path, { stripes }, env)).stripes.size).toBe(64);
    expect((await opened((await newSet()).path, { stripes }, env)).stripes.size).toBe(100);
    await expect(newSet({ H5FD_SUBFILING_STRIPE_SIZE: "big" })).rejects.toThrow(/STRIPE_SIZE must be.*"big"/);
  });

  test("the folder variables place the files, and later opens need neither", async () => {
    const [subfiles, configs] = [scratchFolder(), scratchFolder()];
    const { folder, path } = await newSet({
      H5FD_SUBFILING_SUBFILE_PREFIX: subfiles,
      H5FD_SUBFILING_CONFIG_FILE_PREFIX: `${configs}/`,
    });
    expect([folder, subfiles, configs].map((at) => fs.readdirSync(at).length)).toEqual([1, 3, 1]);
    expect(await contentsOf(path)).toEqual(bytes);
    await expect(newSet({ H5FD_SUBFILING_SUBFILE_PREFIX: join(folder, "no") })).rejects.toThrow(
      /PREFIX names/,
    );
  });
});

describe("damage", () => {
  test("a missing subfile or config is an error that names it", async () => {
    const { folder, path } = await newSet();
    const second = subfilesIn(folder)[1];
    fs.rmSync(second);
    await expect(opened(path)).rejects.toThrow(`The subfile ${second} is missing`);
    const config = `${path}.subfile_${inodeOf(path)}.config`;
    fs.writeFileSync(config, "stripe_size=0\nsubfile_count=3\n");
    await expect(opened(path)).rejects.toMatchObject({
      code: "CORRUPT",
      message: expect.stringContaining(config),
    });
    fs.rmSync(config);
    await expect(opened(path)).rejects.toThrow(/stub of a striped file/);
  });

  test("a short subfile shortens reads, and fails the check of a closed set", async () => {
    const { folder, path } = await newSet();
    const { storage, assertComplete } = await opened(path);
    await assertComplete(1050);
    await expect(assertComplete(1051)).rejects.toThrow(/2_of_3 is too short: it has 350 of 351/);
    fs.truncateSync(subfilesIn(folder)[2], 130);
    expect(await storage.read([{ address: 10, into: Buffer.alloc(1000) }])).toEqual([520]);
    await expect(assertComplete()).rejects.toThrow(/3_of_3 is too short: it has 130 of 300/);
  });

  test("a config that was saved on Windows still serves", async () => {
    const { path } = await newSet();
    const config = `${path}.subfile_${inodeOf(path)}.config`;
    fs.writeFileSync(config, `\uFEFF${fs.readFileSync(config, "utf8").replaceAll("\n", "\r\n")}`);
    expect(await contentsOf(path)).toEqual(bytes);
  });

  test("a stub that was fused in place is an ordinary file", async () => {
    const { path } = await newSet();
    fs.writeFileSync(path, scribbled);
    expect([(await opened(path)).stripes, await contentsOf(path)]).toEqual([undefined, scribbled]);
  });
});

describe("copies and moves", () => {
  test("reading a copy changes nothing; writing gives it its own names and spares the original", async () => {
    const { folder } = await newSet();
    const before = snapshot(folder);
    const copy = copyOf(folder);
    const path = join(copy, "run.h5");
    expect(await contentsOf(path)).toEqual(bytes);
    expect(snapshot(copy)).toEqual(before);
    await Promise.all([scribble(path), scribble(path), contentsOf(path), scribble(path)]);
    expect(await contentsOf(path)).toEqual(scribbled);
    expect(snapshot(folder)).toEqual(before);
    const stem = `run.h5.subfile_${inodeOf(path)}`;
    expect(fs.readdirSync(copy).filter((name) => !name.startsWith(stem))).toEqual(["run.h5"]);
    expect(snapshot(copy)[`${stem}.config`]).toContain(
      `h5coord_stub=${path}\nh5coord_subfiles=${copy}\nhdf5_file=${basename(path)}\nsubfile_dir=.\n${stem}_1_of_3\n`,
    );
  });

  test("a copy that lacks its subfiles never falls back on the original's", async () => {
    const variables = { H5FD_SUBFILING_SUBFILE_PREFIX: scratchFolder() };
    for (const { folder, path } of [await newSet(), await newSet(variables)]) {
      const copy = copyOf(folder);
      for (const subfile of subfilesIn(copy)) fs.rmSync(subfile);
      fs.copyFileSync(path, join(folder, "twin.h5"));
      fs.linkSync(path, join(folder, "link.h5"));
      for (const other of [join(copy, "run.h5"), join(folder, "twin.h5"), join(folder, "link.h5")]) {
        await expect(opened(other, {}, environment(variables))).rejects.toMatchObject({ code: "NOT_FOUND" });
        await create(other, pattern(10), undefined, environment(variables));
      }
      expect(await contentsOf(path)).toEqual(bytes);
    }
  });

  test("a copy of a set in two folders is found through the variable, and from then on without it", async () => {
    const subfiles = scratchFolder();
    const original = await newSet({ H5FD_SUBFILING_SUBFILE_PREFIX: subfiles });
    const path = join(copyOf(original.folder), "run.h5");
    await scribble(path, environment({ H5FD_SUBFILING_SUBFILE_PREFIX: copyOf(subfiles) }));
    expect([await contentsOf(path), await contentsOf(original.path)]).toEqual([scribbled, bytes]);
  });

  test("a copy that shares the original's config folder gets a config of its own", async () => {
    const configs = scratchFolder();
    const original = await newSet({ H5FD_SUBFILING_CONFIG_FILE_PREFIX: configs });
    const before = snapshot(configs);
    const path = join(copyOf(original.folder), "run.h5");
    await scribble(path);
    expect([await contentsOf(path), await contentsOf(original.path)]).toEqual([scribbled, bytes]);
    expect(snapshot(configs)).toEqual(before);
  });

  test("a moved folder opens, and so does a renamed stub whose old name is used again", async () => {
    const moved = join(scratchFolder(), "moved");
    fs.renameSync((await newSet()).folder, moved);
    const [path, renamed] = [join(moved, "run.h5"), join(moved, "vecchio 旧.h5")];
    expect(await contentsOf(path)).toEqual(bytes);
    fs.renameSync(path, renamed);
    await create(path, hdf5Like(500, 3), stripes);
    await scribble(renamed);
    expect([await contentsOf(renamed), await contentsOf(path)]).toEqual([scribbled, hdf5Like(500, 3)]);
  });

  test("a copy tells its set from one that a deleted stub left behind, or says that it cannot", async () => {
    const { folder, path } = await newSet();
    fs.renameSync(path, join(scratchFolder(), "gone"));
    await create(path, scribbled, stripes);
    expect(await contentsOf(join(copyOf(folder), "run.h5"))).toEqual(scribbled);
    await create(path, bytes, stripes);
    await expect(opened(join(copyOf(folder), "run.h5"))).rejects.toThrow(/Several striped sets/);
  });

  test("a copy opens wherever its renaming was interrupted", async () => {
    const { folder } = await newSet();
    let step = 0;
    for (let done = false; !done; step++) {
      const path = join(copyOf(folder), "run.h5");
      done = await opened(path, {}, dyingAt(step)).then(Boolean, () => false);
      expect(await contentsOf(path)).toEqual(bytes);
      await scribble(path);
      expect(await contentsOf(path)).toEqual(scribbled);
    }
    expect(step).toBeGreaterThan(10);
  });
});

describe.each([
  ["a plain file", undefined],
  ["a set", { count: 2, size: 64 }],
])("replacing with %s", (_name, next) => {
  test("makes a new inode, keeps the permissions and removes the old subfiles", async () => {
    const { folder, path } = await newSet();
    fs.chmodSync(path, 0o640);
    const old = inodeOf(path);
    await create(path, scribbled, next);
    expect(inodeOf(path)).not.toBe(old);
    const modes = fs.readdirSync(folder).map((name) => fs.statSync(join(folder, name)).mode & 0o777);
    expect(modes).toEqual(Array(next ? 4 : 1).fill(0o640));
  });

  test("leaves the old contents or the new, wherever it is interrupted", async () => {
    const seen = new Set();
    for (let step = 0, done = false; !done; step++) {
      const { path } = await newSet();
      done = await create(path, scribbled, next, dyingAt(step)).then(
        () => true,
        () => false,
      );
      seen.add((await contentsOf(path)).toString("hex"));
    }
    expect([...seen]).toEqual([bytes.toString("hex"), scribbled.toString("hex")]);
  });

  test("leaves nothing new when the disk is full", async () => {
    const { folder, path } = await newSet();
    const before = snapshot(folder);
    const full = interceptedDisk((method, _path, call) => {
      if (method === "write") throw new H5CoordError("DISK_FULL", "full");
      return call();
    });
    await expect(create(path, scribbled, next, environment({}, full))).rejects.toMatchObject({
      code: "DISK_FULL",
    });
    expect(snapshot(folder)).toEqual(before);
  });
});
