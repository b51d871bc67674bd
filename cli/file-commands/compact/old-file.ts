// The file that `compact` replaces, as the operating system knows it: its names, its owner, and who has it open.
import fs from "node:fs";
import { type Environment, sleep } from "../../../shared/environment.ts";
import { H5CoordError } from "../../../shared/errors.ts";
import { readXattrs, xattrCalls } from "../../../shared/node/acl.ts";
import { diskError } from "../../../shared/node/disk.ts";

/** Users' own extended attributes, access lists and SELinux's label. Others describe the old file's bytes. */
const KEPT_XATTRS = /^(user\.|system\.|security\.selinux$)/;
const LATE_WRITER_POLL_MS = 50;
const LATE_WRITER_POLLS = 40;

function onDisk<T>(action: string, path: string, call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw diskError(error, action, path);
  }
}

export class OldFile {
  readonly #env: Environment;
  readonly #path: string;
  readonly #fd: number;
  readonly #first: fs.BigIntStats;

  /** The caller holds its lock. */
  constructor(env: Environment, realPath: string) {
    this.#env = env;
    this.#path = realPath;
    this.#fd = onDisk("open", realPath, () => fs.openSync(realPath, "r"));
    this.#first = fs.fstatSync(this.#fd, { bigint: true });
  }

  /** Fails unless a new file can take its place with nobody left behind on the old one. */
  async assertUnchanged(): Promise<void> {
    const path = this.#path;
    const writers = (await this.#env.disk.writers(path)) ?? [];
    if (writers.length > 0) {
      throw new H5CoordError(
        "FILE_IN_USE",
        `${path} is open for writing in ${writers.join(", ")}, and compact does not work beside writers. ` +
          "Close it there, and try again.",
      );
    }
    this.#env.disk.refresh?.(path);
    const now = onDisk("open", path, () => fs.statSync(path, { bigint: true }));
    if (now.nlink > 1) {
      throw new H5CoordError(
        "UNSUPPORTED",
        `${path} has ${now.nlink} hard links, and its other names would stay with the old file. ` +
          "Remove those, or make them symbolic links.",
      );
    }
    if ((["ino", "size", "mtimeNs", "ctimeNs"] as const).some((field) => now[field] !== this.#first[field]))
      throw new H5CoordError("FILE_CHANGED", `Another program has changed ${path}, so it was not compacted.`);
  }

  /** Gives the new file, which has this one's permissions as far as that went, all the rest. Fails where it cannot. */
  handOnIdentity(temporary: string): void {
    const [path, { uid, gid, mode }] = [this.#path, this.#first];
    const cannotKeep = (what: string, way: string): H5CoordError =>
      new H5CoordError("PERMISSION_DENIED", `Compacting ${path} would change its ${what}. ${way}.`);
    const handOn = (fd: number): void => {
      const made = fs.fstatSync(fd, { bigint: true });
      if (made.uid !== uid) throw cannotKeep("owner", "Run the command as that user, or as root");
      if (made.gid !== gid) throw cannotKeep("group", "Run the command as a member of that, or as root");
      if (made.mode !== mode) fs.fchmodSync(fd, Number(mode) & 0o7777);
      const present = readXattrs(temporary, KEPT_XATTRS);
      for (const [name, value] of readXattrs(path, KEPT_XATTRS)) {
        if (!present.get(name)?.equals(value) && xattrCalls().set(fd, name, value, value.length, 0) !== 0)
          throw cannotKeep(`extended attribute ${name}`, '"h5coord cp" makes a compact copy without that');
      }
    };
    onDisk("set the permissions of", temporary, () => {
      const fd = fs.openSync(temporary, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW);
      try {
        handOn(fd);
      } finally {
        fs.closeSync(fd);
      }
    });
  }

  /**
   * libhdf5 opens a file first and locks it then. One that has opened the old file just before the rename must still
   * find it locked, or it would write to a file that has no name.
   */
  async outlastLateWriters(): Promise<void> {
    const { clock, disk } = this.#env;
    for (let polls = 0; polls < LATE_WRITER_POLLS; polls++) {
      await sleep(clock, LATE_WRITER_POLL_MS);
      if (process.platform !== "linux" || !(await disk.writers(`/proc/self/fd/${this.#fd}`))?.length) return;
    }
    this.#env.warn(
      `A program that ignores locks has opened ${this.#path} for writing just as it was replaced. ` +
        "What it writes does not reach the new file: start it again.",
    );
  }

  close(): void {
    fs.closeSync(this.#fd);
  }
}
