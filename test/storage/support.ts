import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { nodeDisk } from "../../shared/node/disk.ts";
import { createDataFile, openDataFile } from "../../shared/storage/data-file.ts";

export function environment(variables = {}, disk = nodeDisk) {
  const random = { hex: (bytes) => randomBytes(bytes).toString("hex"), fraction: Math.random };
  return { disk, random, variable: (name) => variables[name] };
}

/** Bytes that are never zero and do not repeat with any stripe size. */
export function pattern(length, seed = 1) {
  let state = seed;
  return Buffer.from(Array.from({ length }, () => 1 + ((state = (state * 48271) % 2147483647) % 255)));
}

/** Starts like an HDF5 file with a superblock of 48 bytes. */
export function hdf5Like(length, seed = 1) {
  const bytes = pattern(length, seed);
  bytes.write("\x89HDF\r\n\x1a\n\x02\x08\x08\x00", "latin1");
  return bytes;
}

export function create(path, bytes, stripes, env = environment()) {
  return createDataFile(env, path, { contents: () => bytes, stripes, temporary: `${path}.new`, sync: true });
}

export async function opened(path, options = {}, env = environment()) {
  const file = await openDataFile(env, path, { writable: true, ...options });
  onTestFinished(() => file.storage.close());
  return file;
}

export async function everything(storage) {
  const into = Buffer.alloc(await storage.size(), 0xee);
  await storage.read([{ address: 0, into }]);
  return into;
}

export async function contentsOf(path, env = environment()) {
  return everything((await opened(path, { writable: false }, env)).storage);
}

/** The name and bytes of each file in the folder. */
export function snapshot(folder) {
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  return Object.fromEntries(files.map(({ name }) => [name, readFileSync(join(folder, name), "latin1")]));
}

export function subfilesIn(folder) {
  const names = readdirSync(folder).filter((name) => /_of_\d+$/.test(name));
  return names.sort().map((name) => join(folder, name));
}

/** A real disk on which `intercept(method, path, call, args)` stands between the caller and each call. */
export function interceptedDisk(intercept) {
  const wrap = (target, path) =>
    new Proxy(target, {
      get(_, method) {
        if (typeof target[method] !== "function") return target[method];
        return async (...args) => {
          const call = (...changed) => target[method](...(changed.length > 0 ? changed : args));
          const result = await intercept(method, path ?? args[0], call, args);
          return method === "open" ? wrap(result, args[0]) : result;
        };
      },
    });
  return wrap(nodeDisk);
}
