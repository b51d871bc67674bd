// A term is one coordinator's right to the journal and the record in a file's folder. It can be taken from an owner
// that is stopped with all its locks. No clock and no lock decides who has it:
//
// 1. The name of an empty file, the token, holds the latest term's number. Only one coordinator can rename it.
// 2. That one marks all earlier terms as over in the fence, and only then reads the journal.
// 3. An owner reads the fence after it has written to the journal, and only then answers. So either its successor
//    has the write, or nobody is told of it.
// 4. An owner gives a file a name by writing a draft, reading the fence, and renaming the draft. Its successor removes
//    its drafts after the mark. So no late rename succeeds.
// 5. A successor goes on in a copy of the journal, unless no predecessor can be left. Late writes reach only the original,
//    since an owner reads the fence between opening the journal and changing it.
// 6. Whoever removes the folder or begins another open period first ends all terms, in the same way.
// 7. An owner reads the fence before it reports a failure, since what it has found may be its successor's work.
import { withFile } from "../disk-io.ts";
import type { Disk } from "../environment.ts";
import { H5CoordError, hasCode } from "../errors.ts";
import { ignore } from "../wait.ts";
import { Fence } from "./fence.ts";

/** The names of tokens, fences and drafts. */
export const TERM_ENTRIES = /^(term|fence)-[0-9a-f]{32}|\.new$/;

/** The fence has a byte for each term, so a stray name must not make it huge. */
const MAX_DIGITS = 7;

export function fencePath(folder: string, openPeriod: string): string {
  return `${folder}/fence-${openPeriod}`;
}

/** Makes members open the file again, as a lost connection does. */
export class Deposed extends H5CoordError {
  constructor(folder: string) {
    super("CONNECTION_LOST", `Another coordinator has taken over ${folder}`);
  }
}

export class Term {
  readonly openPeriod: string;
  /** 0 until it has begun. */
  number = 0;
  /** Whether no earlier owner had the fence open when it began. */
  isAlone = false;
  /** Whether not even a host that has lost its locks can still write to the journal. */
  keepsJournal = false;
  fence: Fence;
  private readonly disk: Disk;
  private readonly folder: string;

  constructor(disk: Disk, folder: string, openPeriod: string, fence: Fence) {
    this.disk = disk;
    this.folder = folder;
    this.openPeriod = openPeriod;
    this.fence = fence;
  }

  /** One that has not begun. Only the holder of the folder's lock may `create` the fence. */
  static async prepare(
    disk: Disk,
    folder: string,
    openPeriod: string,
    flag: "create" | "write",
  ): Promise<Term> {
    return new Term(
      disk,
      folder,
      openPeriod,
      new Fence(await disk.open(fencePath(folder, openPeriod), flag)),
    );
  }

  /** The latest term's number. Undefined where there is no token, as after a power cut or the first release. */
  async latest(): Promise<number | undefined> {
    const numbers = (await this.numbered(`^term-${this.openPeriod}-(\\d+)$`)).map(({ number }) => number);
    return numbers.length > 0 ? Math.max(...numbers) : undefined;
  }

  /** The first of an open period, which nobody else knows yet. */
  async beginFirst(): Promise<void> {
    this.isAlone = this.keepsJournal = true;
    this.fence.file.tryLock("shared");
    await this.fence.fill();
    await this.makeToken((this.number = 1));
  }

  /** Rules 1, 2 and 4. Gives false if another was quicker. Without a `latest`, it needs the folder's lock. */
  async succeed(latest: number | undefined, hasFolder: boolean): Promise<boolean> {
    const { disk, fence } = this;
    if (!fence.file.tryLock("shared")) return false;
    // A power cut may have kept the marks and lost the rename. And a listing may miss a token that is being renamed.
    const unmarked = await fence.firstUnmarked();
    const number = latest === undefined ? unmarked + 3 : Math.max(latest + 1, unmarked);
    try {
      await (latest === undefined
        ? this.makeToken(number)
        : disk.rename(this.token(latest), this.token(number)));
    } catch (error) {
      if (hasCode(error, "NOT_FOUND")) return false;
      throw error;
    }
    this.number = number;
    await fence.endTermsBelow(number);
    // An owner that has put a removed folder back reads another fence.
    if (!(await this.hasItsName())) return false;
    // The folder's removal may have been cut short.
    if (hasFolder) await fence.setEnded(false);
    for (const left of await this.numbered(`${this.openPeriod}-(\\d+)(\\.new)?$`))
      if (left.number < number) await disk.remove(`${this.folder}/${left.name}`);
    return true;
  }

  /** Rule 3. Fails unless the term was still this owner's when it was called. */
  async confirm(): Promise<void> {
    if ((await this.fence.read(this.number)).isOver) throw new Deposed(this.folder);
  }

  /** Rule 7. A fence that cannot be read leaves the failure as it is. */
  async confirmAfterFailure(): Promise<void> {
    await this.confirm().catch((error: unknown) => {
      if (error instanceof Deposed) throw error;
    });
  }

  draftOf(path: string): string {
    return `${path}.${this.openPeriod}-${this.number}.new`;
  }

  /** Rule 4. */
  async publish(path: string): Promise<void> {
    await this.confirm();
    try {
      await this.disk.rename(this.draftOf(path), path);
    } catch (error) {
      await this.confirm();
      throw error;
    }
  }

  /** With the folder's lock, after the folder was removed. */
  async restore(): Promise<void> {
    if (await this.hasItsName()) return;
    const fence = new Fence(await this.disk.open(fencePath(this.folder, this.openPeriod), "create"));
    let spare = fence;
    try {
      fence.file.tryLock("shared");
      await fence.endTermsBelow(this.number);
      await this.makeToken(this.number);
      // A successor may have marked the former fence while that had its name.
      await this.confirm();
      [spare, this.fence] = [this.fence, fence];
    } finally {
      await spare.file.close();
    }
  }

  /** Rule 6, with the folder's lock. */
  async endAll(): Promise<void> {
    await this.fence.setEnded(true);
    for (const { name } of await this.numbered(`${this.openPeriod}-(\\d+)\\.new$`))
      await this.disk.remove(`${this.folder}/${name}`);
  }

  /** Once the journal is closed. */
  async close(): Promise<void> {
    // A stopped predecessor's lock would make the next owner wait for an answer from us.
    if (this.number > 0 && !this.isAlone) await this.fence.endTermsBelow(this.number + 1).catch(ignore);
    await this.fence.file.close();
  }

  private token(number: number): string {
    return `${this.folder}/term-${this.openPeriod}-${number}`;
  }

  private makeToken(number: number): Promise<void> {
    return withFile(this.disk, this.token(number), "create", async () => {});
  }

  private async hasItsName(): Promise<boolean> {
    const named = await this.disk.status(fencePath(this.folder, this.openPeriod));
    return named?.inode === (await this.fence.file.status()).inode;
  }

  /** The folder's entries that fit the pattern, whose first group is a term's number. */
  private async numbered(pattern: string): Promise<{ name: string; number: number }[]> {
    const expression = new RegExp(pattern);
    return (await this.disk.list(this.folder)).flatMap((name) => {
      const found = expression.exec(name);
      return found && found[1].length <= MAX_DIGITS ? [{ name, number: Number(found[1]) }] : [];
    });
  }
}
