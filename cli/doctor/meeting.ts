// How two runs of `h5coord doctor` find each other and keep in step, through the tested folder alone.
//
// Each run has a folder in one that only its user can open, so nobody else can make it record a false result. A run
// is paired by whoever makes `taken` in its folder: mkdir is one step on every file system, whatever its locks do.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { H5CoordError } from "../../shared/errors.ts";
import { PRIVATE_FOLDER } from "../../shared/node/own-folder.ts";
import { refreshAttributes, refreshName } from "../../shared/node/past-cache.ts";

const VERSION = 1;
const MESSAGES = ["first", "second"];
const SEARCH_MS = 100;
const POLL_MS = 5;
/** Longer than a busy host takes for one step. */
const ANSWER_MS = 30_000;

interface Greeting {
  version: number;
  boot: string;
}

/** False if the call fails with one of the codes. */
function succeeds(codes: string[], call: () => unknown): boolean {
  try {
    call();
    return true;
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? "")) return false;
    throw error;
  }
}

// Messages are lines at the end of a file. NFS 3 can miss a new name, if its folder's time has not moved, but no new size.
function send(path: string, value: unknown): void {
  fs.appendFileSync(path, `${JSON.stringify({ value })}\n`);
}

function peek<T>(path: string, index: number): { value: T } | undefined {
  refreshName(path);
  let text = "";
  succeeds(["ENOENT", "ESTALE"], () => (text = fs.readFileSync(path, "utf8")));
  const line = text.split("\n").slice(0, -1).at(index);
  return line === undefined ? undefined : (JSON.parse(line) as { value: T });
}

export class Partner {
  /** True for just one of the two. */
  readonly isFirst: boolean;
  /** The first one's folder, which both use. */
  readonly folder: string;
  readonly #signal: AbortSignal;
  #step = 0;

  constructor(isFirst: boolean, folder: string, signal: AbortSignal) {
    this.isFirst = isFirst;
    this.folder = folder;
    this.#signal = signal;
  }

  /** Waits until the other has come as far, and gives what it said. */
  async exchange<T>(value?: T): Promise<T> {
    send(this.#messagesOf(this.isFirst), value);
    return this.#receive();
  }

  /** Runs the step on one of the two, and gives both its result. */
  async on<T>(first: boolean, step: () => T | Promise<T>): Promise<T> {
    if (first !== this.isFirst) return this.exchange<T>();
    const result = await step();
    await this.exchange(result);
    return result;
  }

  /** The first removes the folder afterwards, so it waits until the second has read all. */
  async part(): Promise<void> {
    if (this.isFirst) await this.#receive();
    else send(this.#messagesOf(false), "parted");
  }

  #messagesOf(first: boolean): string {
    return join(this.folder, MESSAGES[first ? 0 : 1]);
  }

  async #receive<T>(): Promise<T> {
    const [path, index] = [this.#messagesOf(!this.isFirst), this.#step++];
    for (const deadline = performance.now() + ANSWER_MS; performance.now() < deadline;) {
      const answer = peek<T>(path, index);
      if (answer) return answer.value;
      await sleep(POLL_MS, undefined, { signal: this.#signal });
    }
    throw new H5CoordError(
      "TIMEOUT",
      `The other host has not answered through the folder for ${ANSWER_MS / 1000} s, so nothing is recorded. ` +
        "Either its doctor has ended, or the file system shows changes that late.",
    );
  }
}

export class Meeting {
  /** This run's own, for its test files too. */
  readonly folder: string;
  readonly #place: string;
  readonly #id = randomUUID();
  /** The times that the other runs' folders had at first. */
  readonly #firstSeen = new Map<string, number | undefined>();

  constructor(tested: string) {
    this.#place = join(tested, `.h5coord-doctor-${process.geteuid?.()}`);
    this.folder = join(this.#place, this.#id);
    // Another run removes the place when it leaves it empty.
    for (let tries = 3; ; tries--) {
      succeeds(["EEXIST"], () => fs.mkdirSync(this.#place, PRIVATE_FOLDER));
      refreshName(this.#place);
      if (succeeds(tries > 0 ? ["ENOENT", "ESTALE"] : [], () => fs.mkdirSync(this.folder, PRIVATE_FOLDER)))
        break;
    }
  }

  /** Undefined if no run on another host has come in time. */
  async findPartner(boot: string, waitMs: number, signal: AbortSignal): Promise<Partner | undefined> {
    // The server may know this user under another number, which the run's own folder shows.
    const place = fs.lstatSync(this.#place);
    if (!place.isDirectory() || place.uid !== fs.statSync(this.folder).uid)
      throw new H5CoordError(
        "PERMISSION_DENIED",
        `${this.#place} is not a folder of yours. Have it removed.`,
      );
    for (const name of MESSAGES) fs.writeFileSync(join(this.folder, name), "");
    send(join(this.folder, "greeting"), { version: VERSION, boot } satisfies Greeting);
    const taken = join(this.folder, "taken");
    for (const deadline = performance.now() + waitMs; ; await sleep(SEARCH_MS, undefined, { signal })) {
      // While this run has taken itself, no other can take it.
      if (!succeeds(["EEXIST"], () => fs.mkdirSync(taken))) return new Partner(true, this.folder, signal);
      const other = this.#waitingRuns(boot).find((folder) =>
        succeeds(["EEXIST", "ENOENT", "ESTALE"], () => fs.mkdirSync(join(folder, "taken"))),
      );
      if (other) return new Partner(false, other, signal);
      if (performance.now() >= deadline) return undefined;
      fs.rmdirSync(taken);
    }
  }

  leave(): void {
    // NFS keeps an entry for a removed file until the other host has closed it.
    succeeds(["ENOTEMPTY", "EBUSY"], () =>
      fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 }),
    );
    succeeds(["ENOTEMPTY", "EEXIST", "ENOENT", "ESTALE", "EPERM", "ENOTDIR"], () =>
      fs.rmdirSync(this.#place),
    );
  }

  /** Only those with smaller ids, so that two runs do not keep each other out. */
  #waitingRuns(boot: string): string[] {
    // The others list the place anew when its time has moved.
    fs.utimesSync(this.#place, new Date(), new Date());
    refreshAttributes(this.#place);
    const folders = fs
      .readdirSync(this.#place)
      .flatMap((id) => (id < this.#id ? [join(this.#place, id)] : []));
    return folders.filter((folder) => {
      const greeting = peek<Greeting>(join(folder, "greeting"), 0)?.value;
      return greeting?.version === VERSION && greeting.boot !== boot && this.#isAlive(folder);
    });
  }

  /** A run that was killed leaves its folder. One that waits keeps changing it. */
  #isAlive(folder: string): boolean {
    refreshAttributes(folder);
    const changed = fs.statSync(folder, { throwIfNoEntry: false })?.mtimeMs;
    if (!this.#firstSeen.has(folder)) this.#firstSeen.set(folder, changed);
    return this.#firstSeen.get(folder) !== changed;
  }
}
