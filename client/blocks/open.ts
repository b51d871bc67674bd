// Opening a file of any format.
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { mountOf } from "../../shared/hosts.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { subfilingVariables } from "../../shared/storage/striped/settings.ts";
import { SubfilesElsewhere } from "../../shared/storage/striped/subfile-hosts.ts";
import { DataIo } from "../../shared/transactions/data-io.ts";
import { DataReader, type Writers } from "../../shared/transactions/reader.ts";
import { ignore, onGiveUp } from "../../shared/wait.ts";
import { Relay } from "../concentrator/relay.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";
import { checkOpening } from "./check-options.ts";
import { type CoordinatorChoice, finderFor, namedServe } from "./discovery.ts";
import { Membership } from "./membership.ts";
import { locate } from "./locate.ts";
import { OpenBlocks, type Reader } from "./open-blocks.ts";
import type { FileOptions, OpenMode } from "./open-options.ts";
import { RemoteReader } from "./remote-reader.ts";
import { RoutedStorage } from "./routed-storage.ts";
import { Transactions } from "./transactions.ts";

export type OpenFileOptions = FileOptions & {
  coordinator?: CoordinatorChoice;
  /** Takes the path for one of the coordinator's host. */
  remote?: boolean;
};

/** How far an open has got. */
interface OpenProgress {
  givenUp: boolean;
  membership?: Membership;
}

const STORAGE_METHODS = ["read", "write", "size", "truncate", "sync", "close"] as const;

function wrapped(storage: Storage, { wrapStorage }: FileOptions): Storage {
  const outer = wrapStorage ? wrapStorage(storage) : storage;
  if (STORAGE_METHODS.every((name) => typeof outer?.[name] === "function")) return outer;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `wrapStorage must return a Storage, with ${STORAGE_METHODS.join(", ")}`,
  );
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

/** Puts a handle together on its storage, which is closed if that fails. */
async function assemble(
  membership: Membership,
  storage: RoutedStorage,
  options: FileOptions,
  readerOn: (storage: Storage, writers: Writers) => Promise<Reader>,
  remote?: Route,
): Promise<OpenBlocks> {
  const { path, writable } = membership;
  try {
    await storage.prepare(options.stripes);
    const syncs = (): boolean => writable && membership.durability === "power";
    const transactions = new Transactions(membership, new DataIo(path, wrapped(storage, options), syncs));
    const reader = writable ? undefined : await readerOn(transactions.io.storage, writersOf(transactions));
    return new OpenBlocks(transactions, reader, options.wrapStorage === undefined, remote);
  } catch (error) {
    await storage.close().catch(ignore);
    throw error;
  }
}

function attachHere(membership: Membership, format: FileFormat, options: FileOptions): Promise<OpenBlocks> {
  const { env, path, writable } = membership;
  let found: { data: DataFile; inode: string };
  const openDirect = async (): Promise<Storage> => {
    const data = await openDataFile(env, path, { writable, stripes: options.stripes });
    try {
      const { inode } = await data.anchor.status();
      if (writable && membership.last?.joined.inode !== inode)
        throw new H5CoordError(
          "FILE_CHANGED",
          `${path} is not the file that its coordinator has under that name`,
        );
      found = { data, inode };
      return data.storage;
    } catch (error) {
      await data.storage.close().catch(ignore);
      throw error;
    }
  };
  const routed = new RoutedStorage(membership, { openDirect });
  return assemble(membership, routed, options, async (storage, writers) => {
    const reader = new DataReader({ env, path, ...found, storage, format }, writers);
    routed.isAtRest = () => reader.holdsLock;
    return reader;
  });
}

function attachRemote(
  membership: Membership,
  format: FileFormat,
  options: FileOptions,
  route: Route,
): Promise<OpenBlocks> {
  const { env, path, id: member, last } = membership;
  const relay = new Relay(env, route, { path, inode: last?.joined.inode, member, writes: false });
  const readerOn = async (storage: Storage, writers: Writers): Promise<Reader> => {
    const { inode } = await relay.describe();
    return new RemoteReader({ env, path, relay, storage, inode, format }, writers);
  };
  return assemble(membership, new RoutedStorage(membership, { relay }), options, readerOn, route);
}

async function attach(
  membership: Membership,
  format: FileFormat,
  options: OpenFileOptions,
  remote: Route | undefined,
): Promise<OpenBlocks> {
  if (membership.writable) await membership.join();
  if (remote) return attachRemote(membership, format, options, remote);
  return attachHere(membership, format, options).catch((error: unknown) => {
    const serve = error instanceof SubfilesElsewhere && namedServe(membership.env, options.coordinator);
    if (!serve) throw error;
    return attachRemote(membership, format, options, serve);
  });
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
  const { path, remote } = await locate(env, given, mode, options);
  const finder = finderFor(env, path, options.coordinator);
  const durability = options.durability ?? (options.followDurability ? undefined : "power");
  const { stripes } = options;
  const subfiling = subfilingVariables(env);
  const place = remote ? { remote: true } : { mount: await mountOf(env, path) };
  const terms = {
    path,
    mode,
    format: format.name,
    durability,
    settings,
    stripes,
    subfiling,
    relays: true,
    ...place,
  };
  const membership = (progress.membership = new Membership(env, finder, terms));
  if (progress.givenUp) membership.drop();
  try {
    return await attach(membership, format, options, remote);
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
