// Whether one host sees at once what another has changed, and whether its own write then undoes that.
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { refreshAttributes, refreshName } from "../../shared/node/past-cache.ts";
import type { Partner } from "./meeting.ts";

/** Each change is one byte, at an odd place. The one to be read is on another page than the two that are written. */
const SIZE = 3 * 2 ** 16 + 100;
const [TO_READ, TO_KEEP, NEIGHBOUR] = [2 ** 17 + 1001, 1001, 1005];
const MARK = Buffer.of(1);
/** A cache may have expired by itself during a longer round, which therefore proves nothing. */
const QUICK_MS = 900;
/** Longer than a tick of the clock by which a server tells that a folder has changed. */
const TICK_MS = 15;
const ROUNDS = { needed: 2, most: 12 };

type Outcome = "fresh" | "stale" | "slow";

function byteAt(fd: number, position: number): number | undefined {
  const byte = Buffer.alloc(1);
  return fs.readSync(fd, byte, 0, 1, position) === 1 ? byte[0] : undefined;
}

/** A step that fails is a finding, as where O_DIRECT needs alignment. Both hosts must still keep in step. */
function holds(step: () => unknown): boolean {
  try {
    return step() !== false;
  } catch {
    return false;
  }
}

/** `first` says which of the two makes the changes. */
async function round(partner: Partner, first: boolean, folder: string, bypass: boolean): Promise<Outcome> {
  const [data, added, replaced, spare] = ["data", "added", "replaced", "spare"].map((name) =>
    join(folder, name),
  );
  const flags = fs.constants.O_RDWR | (bypass ? fs.constants.O_DIRECT : 0);
  const inodeAt = (path: string): bigint | undefined => {
    if (bypass) refreshName(path);
    return fs.statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
  };
  let [fd, cachedAt, oldInode]: [number, number, bigint?] = [-1, 0];
  let quick = false;

  const create = (): void => {
    fs.mkdirSync(folder);
    for (const path of [data, replaced, spare])
      fs.writeFileSync(path, Buffer.alloc(path === data ? SIZE : 1));
    fd = fs.openSync(data, flags);
  };
  const fillCache = (): void => {
    refreshName(folder);
    cachedAt = performance.now();
    fd = fs.openSync(data, flags);
    fs.readSync(fd, Buffer.alloc(SIZE), 0, SIZE, 0);
    fs.fstatSync(fd);
    inodeAt(added);
    oldInode = inodeAt(replaced);
  };
  const change = (): void => {
    for (const position of [TO_READ, TO_KEEP, SIZE]) fs.writeSync(fd, MARK, 0, 1, position);
    fs.writeFileSync(added, "");
    fs.renameSync(spare, replaced);
  };
  const observe = (): boolean => {
    const bytesAreFresh = byteAt(fd, TO_READ) === MARK[0];
    const namesAreFresh = inodeAt(added) !== undefined && inodeAt(replaced) !== oldInode;
    if (bypass) refreshAttributes(fd);
    const sizeIsFresh = fs.fstatSync(fd).size === SIZE + 1 && byteAt(fd, SIZE) === MARK[0];
    fs.writeSync(fd, MARK, 0, 1, NEIGHBOUR);
    quick = performance.now() - cachedAt < QUICK_MS;
    fs.fdatasyncSync(fd);
    return bytesAreFresh && namesAreFresh && sizeIsFresh;
  };
  const verify = (): boolean => [TO_KEEP, NEIGHBOUR].every((position) => byteAt(fd, position) === MARK[0]);

  try {
    for (const [index, step] of [create, fillCache, change, observe, verify].entries()) {
      if (step === change) await sleep(TICK_MS);
      if (!(await partner.on(first === (index % 2 === 0), () => holds(step)))) return "stale";
    }
    return (await partner.on(!first, () => quick)) ? "fresh" : "slow";
  } finally {
    if (fd >= 0) fs.closeSync(fd);
  }
}

/** With `bypass`, both hosts go past their caches in the ways that a coordinator does. */
export async function showsChanges(partner: Partner, bypass: boolean): Promise<boolean> {
  for (const first of [true, false]) {
    for (let [rounds, fresh] = [0, 0]; fresh < ROUNDS.needed; rounds++) {
      if (rounds === ROUNDS.most) return false;
      const outcome = await round(
        partner,
        first,
        join(partner.folder, `cache-${bypass}-${first}-${rounds}`),
        bypass,
      );
      if (outcome === "stale") return false;
      if (outcome === "fresh") fresh++;
    }
  }
  return true;
}
