// A file's dumper: the one client that writes committed metadata to it. It stays for as long as the file is wanted.
import { sleep } from "../environment.ts";
import { H5CoordError, hasCode, toWireError, type WireError } from "../errors.ts";
import type { Adoption, DumpCalls } from "../protocol/dumps.ts";
import type { Requester } from "../protocol/requester.ts";
import { ignore } from "../wait.ts";
import { Claim } from "./claim.ts";
import type { FileFormat } from "./file-format.ts";
import { HeldLease } from "./held-lease.ts";
import { restoreFolder } from "./restore-folder.ts";
import { serveFile } from "./serve-file.ts";
import { watchTerm } from "./succession.ts";
import { Deposed, type Term } from "./term.ts";

const PAUSE_MS = 50;

export interface DumperOptions {
  /** The first is the one that recovery looks for. */
  formats: readonly FileFormat[];
  /** In the coordinator's own process: resolves when it has let go of the file's journal. */
  journalSettled?: () => Promise<void>;
  /** In the coordinator's own process: is given the file's folder, while a lease lasts. */
  onLease?: (folder: LentFolder | undefined) => void;
}

/** What a dumper lends to the journal that lies in its folder. */
export interface LentFolder {
  term(): Term | undefined;
  /** Puts the folder back. Absent until the file is held. */
  restore?: () => Promise<void>;
}

function isDeposed(error: unknown): boolean {
  return hasCode(error, "CONNECTION_LOST", "NOT_ACTIVE", "CLOSED");
}

async function occupy(
  lease: HeldLease,
  { journalSettled, onLease }: Omit<DumperOptions, "formats">,
  onDeposed: () => void,
): Promise<void> {
  const { call, path, folder } = lease;
  const lent: LentFolder = { term: () => folder.term };
  onLease?.(lent);
  const stopWatching = lease.adoption.journalBesideFile ? watchTerm(lease, onDeposed) : ignore;
  const claim = new Claim(lease);
  let error: WireError | undefined;
  try {
    try {
      const held = await claim.take();
      if (held) {
        lent.restore = () => restoreFolder(lease, held.journal);
        await serveFile(lease, held);
      }
    } catch (cause) {
      if (isDeposed(cause) || !(cause instanceof H5CoordError) || cause.code === "INTERNAL") throw cause;
      await folder.term?.confirmAfterFailure();
      error = toWireError(cause);
    } finally {
      await claim.close();
    }
    await call("resign", { path, error });
  } catch (cause) {
    // The journal reads the fence, so the coordinator must let go of it before the term is left.
    if (cause instanceof Deposed) onDeposed();
    throw cause;
  } finally {
    stopWatching();
    lent.restore = undefined;
    await journalSettled?.();
    onLease?.(undefined);
    await folder.leaveTerm().catch(ignore);
    await folder.unlock().catch(ignore);
  }
}

/** Takes over the connection, and closes it. */
export async function dumpFile(
  connection: Requester,
  path: string,
  { formats, journalSettled, onLease }: DumperOptions,
): Promise<void> {
  const call = connection.calls<DumpCalls>();
  // So that the coordinator lets go of the journal before we let go of its folder.
  const settle =
    journalSettled &&
    (async (): Promise<void> => {
      await sleep(connection.env.clock, 0);
      await journalSettled();
    });
  try {
    for (let resume = false; ;) {
      let adoption: Adoption | undefined;
      try {
        adoption = await call("adopt", { path, resume });
        resume = false;
        const lease = new HeldLease(connection, path, formats, adoption);
        await occupy(lease, { journalSettled: settle, onLease }, () => connection.close());
      } catch (error) {
        if (!adoption && hasCode(error, "NOT_FOUND", "FILE_IN_USE")) return;
        if (!isDeposed(error)) throw error;
        if (journalSettled) return;
        resume = true;
        await sleep(connection.env.clock, PAUSE_MS);
      }
    }
  } finally {
    connection.close();
  }
}
