// Where an `open` comes from. Another process acts on the file for the client, and a path may mean something else to
// that process, which also has a umask, groups and limits of its own.
import type { Account, Environment, Limits, PathView } from "./environment.ts";
import { H5CoordError, hasCode } from "./errors.ts";

export interface Origin {
  /** Absent for a client that has no such folder. */
  view?: PathView;
  account?: Account;
  /** Sent by a client that would start another local coordinator rather than use one with other groups or less room. */
  limits?: Limits;
}

export async function originOf(env: Environment, path: string, canMoveOn: boolean): Promise<Origin> {
  const { disk, processes } = env;
  const limits = canMoveOn ? processes.limits?.() : undefined;
  return { view: await disk.view(path), account: processes.account?.(), limits };
}

export function isSameFolder(one: PathView, other: PathView): boolean {
  return one.folder === other.folder && (one.kernel !== other.kernel || one.device === other.device);
}

/** The error for a client that means something else by the path than the dumper, whose view is `ours`. */
export function mismatch(
  { path, mode }: { path: string; mode: string },
  theirs: PathView,
  ours: PathView | undefined,
): H5CoordError | undefined {
  const found = (what: string): H5CoordError =>
    new H5CoordError(
      "PATH_MISMATCH",
      `${path} is ${what} for its coordinator than for this process, as in two containers with different mounts. ` +
        `Nothing was changed. Mount the folder at the same path for both, or use another coordinator.`,
    );
  if (!ours || !isSameFolder(theirs, ours)) return found("in another folder");
  if (ours.file === undefined || ours.file === theirs.file) return undefined;
  // A file that the client has not seen may just have been made. But the folders of two hosts can have equal inodes
  // by chance, so there it is not replaced.
  const mayBeNew = theirs.file === undefined && (mode !== "w" || theirs.kernel === ours.kernel);
  return mayBeNew ? undefined : found("another file");
}

/** Whether this process can do with files all that the client could. */
function hasSamePowers({ processes }: Environment, account: Account | undefined, limits: Limits): boolean {
  const ids = (of: Account | undefined): string | undefined =>
    of && [of.uid, of.gid, ...[...new Set([of.gid, ...of.groups])].sort((a, b) => a - b)].join();
  const hasRoom = Object.entries(processes.limits?.() ?? {}).every(([name, own]) => own >= limits[name]);
  return hasRoom && ids(processes.account?.()) === ids(account);
}

/**
 * Fails with `PATH_MISMATCH` unless this process finds at the path what the client does. Where it would `takeOver` a
 * file that it does not have yet, it also sends on a client that can move on and has other powers.
 */
export async function assertStandsIn(
  env: Environment,
  request: { path: string; mode: string; origin?: Origin },
  { takeOver }: { takeOver: boolean },
): Promise<void> {
  const { view: theirs, account, limits } = request.origin ?? {};
  if (!theirs) return;
  const ours = await env.disk.view(request.path).catch((error: unknown) => {
    if (!limits || !hasCode(error, "PERMISSION_DENIED")) throw error;
    return undefined;
  });
  const error = mismatch(request, theirs, ours);
  if (error) throw error;
  if (!takeOver || !limits || (hasSamePowers(env, account, limits) && (ours?.writable || !theirs.writable)))
    return;
  throw new H5CoordError(
    "PATH_MISMATCH",
    "The coordinator has other groups, rights or limits than this process",
  );
}
