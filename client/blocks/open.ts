// Opening a file of any format.
import { dirname } from "node:path";
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { mountOf } from "../../shared/hosts.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import { assertIsFile } from "../../shared/storage/file-storage.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { subfilingVariables } from "../../shared/storage/striped/settings.ts";
import { DataIo } from "../../shared/transactions/data-io.ts";
import { DataReader, type Writers } from "../../shared/transactions/reader.ts";
import { ignore, onGiveUp } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { checkOpening } from "./check-options.ts";
import { type CoordinatorChoice, finderFor } from "./discovery.ts";
import { Membership } from "./membership.ts";
import { OpenBlocks } from "./open-blocks.ts";
import type { FileOptions, OpenMode } from "./open-options.ts";
import { Transactions } from "./transactions.ts";

export type OpenFileOptions = FileOptions & { coordinator?: CoordinatorChoice };

/** How far an open has got. */
interface OpenProgress {
  givenUp: boolean;
  membership?: Membership;
}

const STORAGE_METHODS = ["read", "write", "size", "truncate", "sync", "close"] as const;

function wrapped({ storage }: DataFile, { wrapStorage }: FileOptions): Storage {
  const outer = wrapStorage ? wrapStorage(storage) : storage;
  if (STORAGE_METHODS.every((name) => typeof outer?.[name] === "function")) return outer;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `wrapStorage must return a Storage, with ${STORAGE_METHODS.join(", ")}`,
  );
}

/** Tells the common mistakes before a coordinator is started for them. */
async function checkPlace({ disk }: ClientEnvironment, path: string, mode: OpenMode): Promise<void> {
  const found = await disk.status(path);
  if (found) return assertIsFile(path, found.kind);
  if ((await disk.status(dirname(path)))?.kind !== "folder") {
    throw new H5CoordError("NOT_FOUND", `Cannot open ${path}: the folder ${dirname(path)} does not exist`);
  }
  if (mode === "r" || mode === "r+") throw new H5CoordError("NOT_FOUND", `${path} does not exist`);
}

function writersOf(transactions: Transactions): Writers {
  const { membership } = transactions;
  return {
    isJoined: () => membership.current !== undefined,
    mayLoadJournal: () => membership.mayWrite,
    join: async () => (await membership.tryJoin())?.joined.inode,
    leave: () => membership.leave(),
    view: (operation, options) => transactions.view(operation, options),
    snapshot: () => transactions.snapshot(),
  };
}

async function attach(membership: Membership, format: FileFormat, options: FileOptions): Promise<OpenBlocks> {
  const { env, path, writable } = membership;
  const joined = writable ? (await membership.join()).joined : undefined;
  const data = await openDataFile(env, path, { writable, stripes: options.stripes });
  try {
    const { inode } = await data.anchor.status();
    if (joined && joined.inode !== inode) {
      throw new H5CoordError(
        "FILE_CHANGED",
        `${path} is not the file that its coordinator has under that name`,
      );
    }
    const transactions = new Transactions(
      membership,
      new DataIo(path, wrapped(data, options), () => writable && membership.durability === "power"),
    );
    const file = { env, path, data, storage: transactions.io.storage, inode, format };
    const reader = writable ? undefined : new DataReader(file, writersOf(transactions));
    return new OpenBlocks(transactions, reader, options.wrapStorage === undefined);
  } catch (error) {
    await data.storage.close().catch(ignore);
    throw error;
  }
}

async function connect(
  env: ClientEnvironment,
  given: string,
  mode: OpenMode,
  format: FileFormat,
  options: OpenFileOptions,
  progress: OpenProgress,
): Promise<OpenBlocks> {
  const settings = checkOpening(given, mode, options);
  const path = await env.disk.realPath(given);
  const finder = finderFor(env, path, options.coordinator);
  await checkPlace(env, path, mode);
  const durability = options.durability ?? (options.followDurability ? undefined : "power");
  const { stripes } = options;
  const subfiling = subfilingVariables(env);
  const mount = await mountOf(env, path);
  const terms = { path, mode, format: format.name, durability, settings, stripes, subfiling, mount };
  const membership = (progress.membership = new Membership(env, finder, terms));
  if (progress.givenUp) membership.drop();
  try {
    return await attach(membership, format, options);
  } catch (error) {
    if (membership.current && !hasCode(error, "UNREACHABLE")) await membership.leave().catch(ignore);
    membership.drop();
    throw error;
  }
}

/** What to fail with where an open is given up after the coordinator has had its request. */
export function lateGiveUp(error: unknown, path: string, mode: OpenMode): unknown {
  if ((mode !== "w" && mode !== "x") || !hasCode(error, "TIMEOUT", "ABORTED")) return error;
  const effect = mode === "w" ? "replaced" : "created";
  return new H5CoordError(
    "OUTCOME_UNKNOWN",
    `${messageOf(error)}, and ${path} may be ${effect} all the same`,
    {
      cause: error,
    },
  );
}

export function openFile(
  env: ClientEnvironment,
  path: string,
  mode: OpenMode,
  format: FileFormat,
  options: OpenFileOptions = {},
): Promise<OpenBlocks> {
  return new Promise((resolve, reject) => {
    const progress: OpenProgress = { givenUp: false };
    const stopWaiting = onGiveUp(env.clock, options, `Opening ${path}`, (error) => {
      progress.givenUp = true;
      if (progress.membership?.asked) return reject(lateGiveUp(error, path, mode));
      progress.membership?.drop();
      reject(error);
    });
    connect(env, path, mode, format, options, progress)
      .finally(stopWaiting)
      .then((blocks) => (progress.givenUp ? void blocks.close().catch(ignore) : resolve(blocks)), reject);
  });
}
