// Journals as files in a folder. The disk is trusted to write a sector whole or not at all, and to leave alone the
// bytes that were not written. What was not synced may be lost, reordered or torn at a power cut.
//
// 1. A file is written whole under a temporary name, with a new salt and its first batch, and then renamed.
//    So a bad first batch is damage, and a temporary file means nothing.
// 2. An append is one batch, begun only when the one before is written and, if asked, synced.
//    So only the last batch can be torn, and a bad batch before another is damage.
// 3. The bytes of a whole batch are overwritten only with themselves.
// 4. A failed append is cut off again if the disk allows. If not, it is a torn tail or a whole batch.
// 5. Opening cuts off the tail, writes again all that is not known to be synced, and syncs. After a failed sync,
//    Linux shows pages as clean that never reached the disk, and a second sync alone would not write them.
// 6. Zeros are written ahead of synced appends, which then need not sync the file's size. They give way to a full disk.
// 7. A synced append also syncs the file's name, if that has not been done since the rename.
// 8. A damaged file is never changed.
// 9. Where users may remove the folder, nothing is written until a recovery would find the journal again.
// 10. Where another coordinator may take over, the rules of a `Term` hold too.
import { readWhole, totalLength, writeFully } from "../../shared/disk-io.ts";
import type { Term } from "../../shared/dumper/term.ts";
import type { DiskFile, Environment } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { ignore } from "../../shared/wait.ts";
import type { Journal, JournalStore } from "./journal.ts";
import { decodeJournal, encodeBatch, encodeHeader, type Tail } from "./local-format.ts";
import { journalDamaged } from "./records.ts";

/** A journal is read whole, and checkpoints keep it far below this. */
const MAX_BYTES = 2 ** 31 - 1;
const MIN_ZEROS = 16 * 1024;
const MAX_ZEROS = 1024 * 1024;

/** What else a recovery needs in the folder, to be led to the journal. */
export interface Signpost {
  path: string;
  /** Makes the folder this process's own again, with that file in it, or fails. */
  restore(): Promise<void>;
  term?: Pick<Term, "confirm" | "draftOf" | "publish" | "keepsJournal">;
}

interface JournalLocation {
  env: Environment;
  signpost?: Signpost;
  folder: string;
  path: string;
  temporary: string;
}

/** One file that has had the journal's name. */
interface Generation {
  file: DiskFile;
  tail: Tail;
  fileBytes: number;
  synced: boolean;
  nameSynced: boolean;
}

function endOf({ path }: JournalLocation, position: number, parts: readonly Uint8Array[]): number {
  const end = position + totalLength(parts);
  if (end > MAX_BYTES) throw new H5CoordError("LIMIT_EXCEEDED", `The journal ${path} would grow past 2 GiB`);
  return end;
}

/** Rule 1. A failure leaves the former file in place. */
async function writeWhole(
  place: JournalLocation,
  parts: readonly Uint8Array[],
  sync: boolean,
): Promise<DiskFile> {
  const { disk } = place.env;
  const file = await disk.open(place.temporary, "replace");
  try {
    await writeFully(file, parts, 0);
    if (sync) await file.sync();
    await (place.signpost?.term?.publish(place.path) ?? disk.rename(place.temporary, place.path));
    return file;
  } catch (error) {
    await file.close().catch(ignore);
    await disk.remove(place.temporary).catch(ignore);
    throw error;
  }
}

async function writeGeneration(
  place: JournalLocation,
  records: readonly Uint8Array[],
  sync: boolean,
): Promise<Generation> {
  // Never zero, which is what follows the last batch.
  const salt = Number.parseInt(place.env.random.hex(4), 16) || 1;
  const header = encodeHeader(salt);
  const parts = [header, ...encodeBatch({ salt, sequence: 0, position: header.length }, records, false)];
  const end = endOf(place, 0, parts);
  return {
    file: await writeWhole(place, parts, sync),
    tail: { salt, sequence: 1, position: end },
    fileBytes: end,
    synced: sync,
    nameSynced: false,
  };
}

class FileJournal implements Journal {
  readonly confirm?: () => Promise<void>;
  readonly #place: JournalLocation;
  #current: Generation;

  constructor(place: JournalLocation, generation: Generation) {
    const term = place.signpost?.term;
    this.confirm = term && (() => term.confirm());
    this.#place = place;
    this.#current = generation;
  }

  get size(): number {
    return this.#current.tail.position;
  }

  async append(records: readonly Uint8Array[], sync: boolean): Promise<void> {
    await this.#inPlace(sync, () => this.#append(records, sync));
    await this.confirm?.();
  }

  replace(records: readonly Uint8Array[], sync: boolean): Promise<void> {
    return this.#inPlace(sync, () => this.#replace(records, sync));
  }

  async #append(records: readonly Uint8Array[], sync: boolean): Promise<void> {
    const current = this.#current;
    const { file, tail } = current;
    const batch = encodeBatch(tail, records, current.synced);
    const end = endOf(this.#place, tail.position, batch);
    try {
      await writeFully(file, batch, tail.position);
      if (sync) {
        if (end > current.fileBytes) await this.#writeZerosFrom(end);
        await file.sync();
        if (!current.nameSynced) await this.syncName();
      }
    } catch (error) {
      await file
        .truncate(tail.position)
        .then(() => file.sync())
        .catch(ignore);
      throw error;
    }
    current.synced = sync;
    tail.position = end;
    tail.sequence++;
  }

  async #replace(records: readonly Uint8Array[], sync: boolean): Promise<void> {
    const former = this.#current.file;
    this.#current = await writeGeneration(this.#place, records, sync);
    await former.close().catch(ignore);
    try {
      if (sync) await this.syncName();
    } catch (error) {
      // DISK_FULL would say that nothing has changed.
      throw new H5CoordError("IO_ERROR", messageOf(error), { cause: error });
    }
  }

  close(): Promise<void> {
    return this.#current.file.close();
  }

  async destroy(): Promise<void> {
    const { env, path, temporary } = this.#place;
    await this.close();
    await env.disk.remove(temporary);
    await env.disk.remove(path);
  }

  async syncName(): Promise<void> {
    await this.#place.env.disk.syncFolder(this.#place.folder);
    this.#current.nameSynced = true;
  }

  /** Rule 9. To fail for a removal would drop the commits that are now in memory alone. */
  async #inPlace(sync: boolean, write: () => Promise<void>): Promise<void> {
    const { env, path, signpost } = this.#place;
    if (!signpost) return write();
    const isLost = async (): Promise<boolean> =>
      !(await env.disk.status(path)) || !(await env.disk.status(signpost.path));
    if (!(await isLost())) {
      try {
        return await write();
      } catch (error) {
        // On NFS, the file that a successor has replaced can no longer be written.
        await this.confirm?.();
        if (!(await isLost().catch(ignore))) throw error;
      }
    }
    try {
      await signpost.restore();
      await this.#writeAgain(sync);
      await write();
    } catch (error) {
      // A successor that has finished the file has removed the folder too.
      await this.confirm?.();
      throw error;
    }
  }

  /** The open file still has all that was written, also when it has lost its name. */
  async #writeAgain(sync: boolean): Promise<void> {
    const { file: former, tail } = this.#current;
    const bytes = (await readWhole(former)).subarray(0, tail.position);
    const file = await writeWhole(this.#place, [bytes], sync);
    this.#current = { file, tail, fileBytes: tail.position, synced: sync, nameSynced: false };
    await former.close().catch(ignore);
  }

  /** Rule 6. */
  async #writeZerosFrom(end: number): Promise<void> {
    const current = this.#current;
    const zeros = Buffer.alloc(Math.min(Math.max(end, MIN_ZEROS), MAX_ZEROS, MAX_BYTES - end));
    try {
      await writeFully(current.file, [zeros], end);
      current.fileBytes = end + zeros.length;
    } catch (error) {
      if (!hasCode(error, "DISK_FULL")) throw error;
      await current.file.truncate(end);
    }
  }
}

async function closingOnFailure<T>(file: DiskFile, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    await file.close().catch(ignore);
    throw error;
  }
}

/** Rule 5. */
async function recover(
  place: JournalLocation,
  file: DiskFile,
): Promise<{ journal: Journal; records: Uint8Array[] }> {
  if ((await file.status()).size > MAX_BYTES) throw journalDamaged(place.path, "is longer than any journal");
  const bytes = await readWhole(file);
  const { records, tail, syncedBytes } = decodeJournal(bytes, place.path);
  if (place.signpost?.term?.keepsJournal === false) {
    await file.close();
    file = await writeWhole(place, [bytes.subarray(0, tail.position)], true);
  } else {
    await place.env.disk.remove(place.temporary);
    await file.truncate(tail.position);
    await writeFully(file, [bytes.subarray(syncedBytes, tail.position)], syncedBytes);
    await file.sync();
  }
  await closingOnFailure(file, () => place.env.disk.syncFolder(place.folder));
  const generation = { file, tail, fileBytes: tail.position, synced: true, nameSynced: true };
  return { journal: new FileJournal(place, generation), records };
}

/** The journal `name` is the file `<folder>/<name>`. The folder must exist, and no other process may use it but under a later term. */
export function folderJournals(env: Environment, folder: string, signpost?: Signpost): JournalStore {
  const placeOf = (name: string): JournalLocation => {
    const path = `${folder}/${name}`;
    return { env, signpost, folder, path, temporary: signpost?.term?.draftOf(path) ?? `${path}.new` };
  };
  return {
    async create(name, records, sync) {
      const place = placeOf(name);
      const generation = await writeGeneration(place, records, sync);
      const journal = new FileJournal(place, generation);
      if (sync) await closingOnFailure(generation.file, () => journal.syncName());
      return journal;
    },
    async open(name) {
      const place = placeOf(name);
      if (!(await env.disk.status(place.path))) {
        await env.disk.remove(place.temporary);
        return undefined;
      }
      // The name may lead to a successor's copy by now, so the term is confirmed with the file open.
      const file = await env.disk.open(place.path, "write").catch(async (error: unknown) => {
        await signpost?.term?.confirm();
        throw error;
      });
      return closingOnFailure(file, async () => {
        await signpost?.term?.confirm();
        return recover(place, file);
      });
    },
  };
}
