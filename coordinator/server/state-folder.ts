// The folder in which `serve` keeps what must outlive it: its name, tokens, URLs and journals.
import { existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Disk, DiskFile, Environment } from "../../shared/environment.ts";
import { H5CoordError, newerFormat } from "../../shared/errors.ts";
import { diskError } from "../../shared/node/disk.ts";
import { ensureOwnFolder, PRIVATE_FOLDER, writePrivateFile } from "../../shared/node/own-folder.ts";
import { type ServeState, STATE_FILE, STATE_VERSION, TOKEN_FILE } from "../../shared/node/serve-state.ts";
import { cleanToken } from "./tokens.ts";

const READ_TOKEN_FILE = "read-token";
const JOURNALS = "journals";
const OTHERS_BITS = 0o077;

function parseState(text: string): Partial<ServeState> | null {
  try {
    return JSON.parse(text) as Partial<ServeState> | null;
  } catch {
    return null;
  }
}

function readState(path: string): ServeState | undefined {
  if (!existsSync(path)) return undefined;
  const { version = 0, name, urls } = parseState(readFileSync(path, "utf8")) ?? {};
  if (version === STATE_VERSION && typeof name === "string" && Array.isArray(urls))
    return { version, name, urls };
  if (version > STATE_VERSION) throw newerFormat(path, version);
  const advice = "Restore it, or choose another folder with --state";
  throw new H5CoordError("JOURNAL_DAMAGED", `${path} is damaged, or is not h5coord's. ${advice}.`);
}

export class StateFolder {
  readonly path: string;
  private readonly disk: Disk;
  private readonly lock: DiskFile;
  private state: ServeState;

  private constructor(disk: Disk, path: string, lock: DiskFile, state: ServeState) {
    this.disk = disk;
    this.path = path;
    this.lock = lock;
    this.state = state;
  }

  /** Makes the folder if need be, and holds its lock until `close`. */
  static async open({ disk, random }: Environment, folder: string): Promise<StateFolder> {
    ensureOwnFolder(resolve(folder), "--state");
    const path = await disk.realPath(folder);
    const lock = await disk.open(join(path, "lock"), "create");
    try {
      if (!lock.tryLock("exclusive")) {
        const holder = (await lock.lockHolders()).join(", ") || "another coordinator";
        throw new H5CoordError(
          "FILE_IN_USE",
          `The state folder ${path} is in use by ${holder}. Stop it, or choose another with --state.`,
        );
      }
      const found = readState(join(path, STATE_FILE));
      const state = new StateFolder(
        disk,
        path,
        lock,
        found ?? { version: STATE_VERSION, name: random.hex(16), urls: [] },
      );
      mkdirSync(state.journals, { recursive: true, mode: PRIVATE_FOLDER });
      if (!found) {
        state.saveUrls([]);
        for (const parent of [path, dirname(path)]) await disk.syncFolder(parent);
      }
      return state;
    } catch (error) {
      await lock.close();
      throw diskError(error, "use the state folder", path);
    }
  }

  /** The name under which it owns files. */
  get name(): string {
    return this.state.name;
  }

  get journals(): string {
    return join(this.path, JOURNALS);
  }

  get tokenFile(): string {
    return join(this.path, TOKEN_FILE);
  }

  savedToken(): string | undefined {
    const path = this.tokenFile;
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return undefined;
    if (stats.mode & OTHERS_BITS) {
      throw new H5CoordError(
        "PERMISSION_DENIED",
        `Other users can read ${path}. Run chmod 600 on it, or remove it to get a new token.`,
      );
    }
    return cleanToken(readFileSync(path, "utf8"), path);
  }

  saveToken(token: string): void {
    this.write(TOKEN_FILE, token);
  }

  saveReadToken(token: string): void {
    this.write(READ_TOKEN_FILE, token);
  }

  /** The clients of this user send the saved token to these URLs only. */
  saveUrls(urls: readonly string[]): void {
    this.state = { ...this.state, urls: [...new Set(urls)] };
    this.write(STATE_FILE, JSON.stringify(this.state));
  }

  /** Makes what was saved survive a power cut. */
  sync(): Promise<void> {
    return this.disk.syncFolder(this.path);
  }

  close(): Promise<void> {
    return this.lock.close();
  }

  /** Leaves alone what has not changed, so that a restart needs no room on the disk. */
  private write(name: string, line: string): void {
    const path = join(this.path, name);
    if (existsSync(path) && readFileSync(path, "utf8").trim() === line) return;
    writePrivateFile(path, `${line}\n`, { sync: true });
  }
}
