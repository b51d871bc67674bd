import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../shared/errors.ts";
import { recordLock } from "../../shared/node/file-lock.ts";
import { flock } from "../../shared/node/flock.ts";
import { refreshName } from "../../shared/node/past-cache.ts";
import type { Partner } from "./meeting.ts";

const LOCKS = { flock, fcntl: recordLock };
export type LockKind = keyof typeof LOCKS;

export const NO_EFFECT = "it lets in a second holder";
/** A server may hear of an unlock a little after the call has returned. */
const TRIES_AFTER_UNLOCK = 50;
const PAUSE_MS = 100;

/** Says why this kind of lock does not keep two open files of this host apart, if it does not. */
export function lockFault(kind: LockKind, folder: string): string | undefined {
  const [holder, rival] = [0, 1].map(() => openSync(join(folder, kind), "w+"));
  try {
    if (!LOCKS[kind](holder, "exclusive")) return "it refuses a lock that nobody holds";
    return LOCKS[kind](rival, "exclusive") ? NO_EFFECT : undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code ?? messageOf(error);
  } finally {
    [holder, rival].forEach((fd) => closeSync(fd));
  }
}

/** Whether each host's lock keeps the other out, and lets it in afterwards. */
export async function lockReaches(kind: LockKind, partner: Partner): Promise<boolean> {
  const path = join(partner.folder, `shared-${kind}`);
  await partner.on(true, () => closeSync(openSync(path, "wx")));
  refreshName(path);
  const fd = openSync(path, "r+");
  const attempt = (operation: "exclusive" | "unlock"): boolean | "failed" => {
    try {
      return LOCKS[kind](fd, operation);
    } catch {
      return "failed";
    }
  };
  const take = async (): Promise<boolean> => {
    for (let tries = TRIES_AFTER_UNLOCK; tries > 0; tries--) {
      const outcome = attempt("exclusive");
      if (outcome !== false) return outcome === true;
      await sleep(PAUSE_MS);
    }
    return false;
  };
  try {
    for (const first of [true, false]) {
      if (!(await partner.on(first, take))) return false;
      if ((await partner.on(!first, () => attempt("exclusive"))) !== false) return false;
      await partner.on(first, () => attempt("unlock"));
    }
    return true;
  } finally {
    closeSync(fd);
  }
}
