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

function send(path: string, value: unknown): void {
  fs.writeFileSync(`${path}.new`, JSON.stringify({ value }));
  fs.renameSync(`${path}.new`, path);
}

function peek<T>(path: string): { value: T } | undefined {
  refreshName(path);
  let text = "";
  succeeds(["ENOENT", "ESTALE"], () => (text = fs.readFileSync(path, "utf8")));
  return text ? (JSON.parse(text) as { value: T }) : undefined;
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
    const [own, other] = [this.isFirst, !this.isFirst].map((first) =>
      join(this.folder, `${this.#step}-${first ? "first" : "second"}`),
    );
    this.#step++;
    send(own, value);
    return this.#receive(other);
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
    const path = join(this.folder, "parted");
    if (this.isFirst) await this.#receive(path);
    else send(path, true);
  }

  async #receive<T>(path: string): Promise<T> {
    for (const deadline = performance.now() + ANSWER_MS; performance.now() < deadline;) {
      const answer = peek<T>(path);
      if (answer) return answer.value;
      await sleep(POLL_MS, undefined, { signal: this.#signal });
    }
    throw new H5CoordError(
      "TIMEOUT",
      `The other host has not answered through the folder for ${ANSWER_MS / 1000} s, so nothing is recorded. ` +
        "Either its doctor has ended, or the file system shows new files that late.",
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
    refreshAttributes(this.#place);
    const folders = fs
      .readdirSync(this.#place)
      .flatMap((id) => (id < this.#id ? [join(this.#place, id)] : []));
    return folders.filter((folder) => {
      const greeting = peek<Greeting>(join(folder, "greeting"))?.value;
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
