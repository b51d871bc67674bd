// Where a local coordinator keeps its journals. Locks and teams end with their processes, so its temporary folder
// will do. Spaces must outlast a reboot that clears it, or their ranges would be given out again.
import { createHash } from "node:crypto";
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Log } from "../coordinator/core/service.ts";
import type { JournalStore } from "../coordinator/journal/journal.ts";
import { folderJournals } from "../coordinator/journal/local.ts";
import type { DiskFile, Environment } from "../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../shared/errors.ts";
import { inHome } from "../shared/node/local-home.ts";
import { PRIVATE_FOLDER } from "../shared/node/own-folder.ts";
import { userStateHome } from "../shared/node/serve-state.ts";
import { ignore } from "../shared/wait.ts";

const SPACES = "spaces";

export function localJournals(env: Environment, home: string, log: Log): JournalStore {
  const { disk } = env;
  // Hosts may share the state folder.
  const key = createHash("sha256").update(`${env.processes.self.host}\0${home}`).digest("hex").slice(0, 16);
  const folder = join(userStateHome(), "h5coord-spaces", key);
  const [temporary, lasting] = [folderJournals(env, inHome(home, "journals")), folderJournals(env, folder)];
  let lock: DiskFile | undefined;

  /** Jobs that each have their own /tmp run two coordinators under one key. */
  async function lockFolder(): Promise<void> {
    lock ??= await disk.open(join(folder, "lock"), "create");
    if (lock.tryLock("exclusive")) return;
    throw new H5CoordError(
      "FILE_IN_USE",
      `A coordinator that has another folder at ${home} is using ${folder}. Give each its own H5COORD_HOME.`,
    );
  }

  async function makeFolder(): Promise<boolean> {
    try {
      mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
      for (const parent of [dirname(folder), userStateHome()]) await disk.syncFolder(parent);
      await lockFolder();
      return true;
    } catch (error) {
      if (hasCode(error, "FILE_IN_USE")) throw error;
      log.warn({ reason: messageOf(error) }, `spaces will last only as long as ${home}`);
      return false;
    }
  }

  return {
    async create(name, records, sync) {
      if (name !== SPACES || !(await makeFolder())) return temporary.create(name, records, sync);
      if (await disk.status(join(folder, name)))
        throw new H5CoordError("NOT_ACTIVE", `Another coordinator has just made ${folder}`);
      return lasting.create(name, records, sync);
    },
    async open(name) {
      const found = await temporary.open(name);
      if (found || name !== SPACES || !(await disk.status(folder).catch(ignore))) return found;
      await lockFolder();
      return lasting.open(name);
    },
  };
}
