// The file that `view` serves: it tells when anything may have changed, and keeps links inside the file's folder.
import { createHash } from "node:crypto";
import { dirname, join, sep } from "node:path";
import type { File } from "../../client/api/index.ts";
import { openHdf5 } from "../../client/api/open.ts";
import type { ClientEnvironment } from "../../client/session/environment.ts";
import { withFile } from "../../shared/disk-io.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { ownerRecordPath } from "../../shared/protocol/owner.ts";
import { assertIsFile, FileStorage } from "../../shared/storage/file-storage.ts";
import { findSet, ownName } from "../../shared/storage/striped/find-set.ts";
import { subfilePaths } from "../../shared/storage/striped/set-files.ts";
import { readStub } from "../../shared/storage/striped/stub.ts";
import { ignore } from "../../shared/wait.ts";
import { locationOf } from "../file-commands/files.ts";
import type { FileState } from "./messages.ts";

/** A change time goes in steps of up to this, so a younger one may hide a second change. */
const CLOCK_STEP_MS = 2000;
/** Beyond so many linked files, looking at each costs more than reading again. */
const MAX_WATCHED_FILES = 256;
const PATIENCE_MS = 5000;
const MISSING = "missing";

/** None for a plain file. A renamed set may have each subfile under either name. */
function subfilesOf(env: ClientEnvironment, path: string): Promise<string[]> {
  return withFile(env.disk, path, "read", async (file) => {
    const { kind, size, inode } = await file.status();
    assertIsFile(path, kind);
    const storage = new FileStorage(file);
    const contents = await readStub(storage, size);
    if (!contents) return [];
    const stub = { ...contents, path, inode, storage };
    const set = await findSet(env, stub);
    return [...subfilePaths(set), ...subfilePaths(set, ownName(stub))];
  });
}

export class ViewedFile {
  /** The real path. */
  readonly path: string;
  readonly isRemote: boolean;
  private readonly env: ClientEnvironment;
  /** The files that links and virtual datasets have led into. */
  private readonly others = new Set<string>();
  private opening: Promise<File> | undefined;
  private lastReadable: string | undefined;

  private constructor(env: ClientEnvironment, path: string, isRemote: boolean) {
    this.env = env;
    this.path = path;
    this.isRemote = isRemote;
  }

  static async open(env: ClientEnvironment, name: string): Promise<ViewedFile> {
    const { path, remote } = await locationOf(name);
    const viewed = new ViewedFile(env, path, remote !== undefined);
    await viewed.use(async () => {});
    return viewed;
  }

  /** Opens the file again where it, or one that it links to, has been replaced. */
  async use<T>(work: (file: File) => Promise<T>, isRetry = false): Promise<T> {
    const confinement = { admit: (other: string) => this.admit(other) };
    const opening = (this.opening ??= openHdf5(this.env, this.path, "r", {}, confinement));
    const file = await opening.catch((error: unknown) => {
      if (this.opening === opening) this.opening = undefined;
      throw error;
    });
    try {
      return await work(file);
    } catch (error) {
      if (isRetry || !hasCode(error, "FILE_CHANGED", "CLOSED")) throw error;
      if (this.opening === opening) void this.close();
      return this.use(work, true);
    }
  }

  /** It takes no lock while nothing changes, since that would make h5py's `open` for writing fail now and then. */
  async state(): Promise<FileState> {
    const { path, others, isRemote } = this;
    const now = String(Date.now());
    const isOpenForWriting = isRemote || (await this.isOwned(path));
    const own = isRemote ? now : await this.stampOf(path);
    if (own === MISSING) throw new H5CoordError("NOT_FOUND", `${path} has been moved or deleted.`);
    const parts = [own];
    if (isOpenForWriting || own !== this.lastReadable) {
      const wait = { timeoutMs: PATIENCE_MS };
      const { life, seq } = await this.use(
        async ({ binding }) => (await binding.ask("times", {}, wait)).mark,
      );
      this.lastReadable = own;
      if (isOpenForWriting) parts.push(life, String(seq));
    }
    if (isRemote || others.size > MAX_WATCHED_FILES) parts.push(now);
    else {
      // The folder changes when a linked file appears, and when a striped file is opened or closed.
      for (const folder of new Set([path, ...others].map(dirname))) parts.push(await this.stampOf(folder));
      for (const other of others) parts.push((await this.isOwned(other)) ? now : await this.stampOf(other));
    }
    return { path, version: createHash("sha256").update(parts.join(" ")).digest("hex"), isOpenForWriting };
  }

  async close(): Promise<void> {
    const { opening } = this;
    this.opening = undefined;
    await opening?.then((file) => file.close({ timeoutMs: PATIENCE_MS })).catch(ignore);
  }

  async isOwned(path = this.path): Promise<boolean> {
    this.env.disk.refresh?.(ownerRecordPath(path));
    // A reader who may not look into the folder reads the file as it is on the disk.
    return (await this.env.disk.status(ownerRecordPath(path)).catch(ignore)) !== undefined;
  }

  private async stampOf(path: string): Promise<string> {
    const found = await this.env.disk.status(path);
    if (!found) return MISSING;
    const { inode, size, changedAt } = found;
    return [inode, size, changedAt, Date.now() - changedAt < CLOCK_STEP_MS].join();
  }

  private async admit(other: string): Promise<void> {
    const folder = join(dirname(this.path), sep);
    const assertInside = (path: string): void => {
      if (path.startsWith(folder)) return;
      throw new H5CoordError(
        "PERMISSION_DENIED",
        `This leads to ${path}, which is outside ${folder}. Run "h5coord view" on that file to see it.`,
      );
    };
    assertInside(other);
    if (other === this.path || this.isRemote) return;
    for (const subfile of await subfilesOf(this.env, other))
      assertInside(await this.env.disk.realPath(subfile));
    this.others.add(other);
  }
}
