// Finishing a file that its writers left open.
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import { isGuardedFile, isUnfinishedFile, needsRecovery } from "../../shared/dumper/stamp.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { subfilingVariables } from "../../shared/storage/striped/settings.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { finderFor } from "./discovery.ts";
import { Membership } from "./membership.ts";
import { findStrayFolder, withStrayFolder } from "./stray-journal.ts";

export interface Recovery {
  /** Whether there was anything to do. */
  recovered: boolean;
  /** Whether it is a plain file now. */
  finished: boolean;
}

async function joinAndLeave(
  env: ClientEnvironment,
  path: string,
  force: boolean,
  coordinator?: string,
): Promise<boolean> {
  const membership = new Membership(env, finderFor(env, path, coordinator), {
    path,
    mode: "r+",
    settings: {},
    subfiling: subfilingVariables(env),
    force,
  });
  try {
    return (await membership.tryJoin()) === undefined || (await membership.leave()).finished;
  } catch (error) {
    // The answer to the close was lost, and the file has been finished since.
    if (!hasCode(error, "CONNECTION_LOST") || (await env.disk.status(ownerFolder(path)))) throw error;
    return true;
  } finally {
    membership.drop();
  }
}

export async function recoverFile(
  env: ClientEnvironment,
  file: string,
  format: FileFormat,
  { force = false, coordinator }: { force?: boolean; coordinator?: string },
): Promise<Recovery> {
  const path = await env.disk.realPath(file);
  if (!(await env.disk.status(ownerFolder(path)))) {
    if (!(await env.disk.status(path))) throw new H5CoordError("NOT_FOUND", `${file} does not exist`);
    const unfinished = await isUnfinishedFile(env, path, format);
    const stray = unfinished && (await findStrayFolder(env, path, format));
    if (stray) {
      // At first without force, which would set aside the journal of a file that this one is a copy of.
      const finished = await withStrayFolder(env, path, stray, () =>
        joinAndLeave(env, path, false, coordinator),
      ).catch((error: unknown) => {
        if (!force || !hasCode(error, "UNREACHABLE", "OWNED_ELSEWHERE", "JOURNAL_DAMAGED")) throw error;
      });
      if (finished || (finished === false && !force)) return { recovered: true, finished };
    }
    if (unfinished && !force) throw needsRecovery(path);
    if (!unfinished && !(await isGuardedFile(env, path, format))) return { recovered: false, finished: true };
  }
  try {
    return { recovered: true, finished: await joinAndLeave(env, path, force, coordinator) };
  } catch (error) {
    if (!force || coordinator !== undefined || !hasCode(error, "UNREACHABLE")) throw error;
    return { recovered: true, finished: await joinAndLeave(env, path, force, "local") };
  }
}
