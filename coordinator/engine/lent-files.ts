// Files that a client lends to the engine for a copy. The engine opens none of them: it asks the client for their
// bytes, in the answers to the client's own requests, so it sees only what the client may read.
import { LRUCache } from "lru-cache";
import { H5CoordError } from "../../shared/errors.ts";
import type { BoundObject } from "../../shared/hdf5/objects/bound-object.ts";
import { type FileEnvironment, Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import { otherFiles } from "../../shared/hdf5/objects/other-files.ts";
import { readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import type { LenderAnswer, LenderQuestion, Supply } from "../../shared/protocol/operations.ts";
import type { ReadRequest } from "../../shared/storage/storage.ts";
import { readOnlyTransaction } from "../../shared/transactions/direct-reads.ts";
import type { Transaction } from "../../shared/transactions/transaction.ts";
import { type Deferred, deferred, ignore } from "../../shared/wait.ts";

const PAGE_BYTES = 64 << 10;
const CACHED_PAGES = 256;
const READ_BYTES = 2 << 20;
const BYTES_PER_TURN = 8 << 20;
const QUESTIONS_PER_TURN = 256;
/** Cached pages need no answer, so the engine lets others be served after so many reads. */
const READS_PER_PAUSE = 256;

interface Asked extends Deferred<LenderAnswer | Uint8Array> {
  readonly question: LenderQuestion;
}

function lengthOf({ question }: Asked): number {
  return question.ask === "read" ? question.length : 0;
}

function bind(file: Hdf5File, tx: Transaction, address: number, path: string): BoundObject {
  const view: BoundObject["view"] = (step) => step(file.context(tx), address);
  return {
    file,
    address,
    path,
    position: undefined,
    view,
    update: view,
    reach: (_, other, way) => bind(file, tx, other, way),
    root: () => bind(file, tx, file.geometry.root, "/"),
  };
}

export class LentFiles {
  private readonly env: FileEnvironment;
  private readonly pages = new LRUCache<string, Promise<Uint8Array>>({ max: CACHED_PAGES });
  private readonly waiting: Asked[] = [];
  /** Those that the client is answering. */
  private sent: Asked[] = [];
  private work?: Promise<object>;
  private isWorking = false;
  private wake?: () => void;
  private failure?: H5CoordError;
  private reads = 0;

  constructor(env: FileEnvironment) {
    this.env = env;
  }

  /** The root group of the file that the client has given this number. */
  async open(number: number, path: string): Promise<BoundObject> {
    const read = (requests: readonly ReadRequest[]): Promise<number[]> =>
      Promise.all(requests.map((request) => this.read(number, request)));
    const tx = readOnlyTransaction({ read }, path);
    const file = new Hdf5File(this.env, path, await readGeometry(tx, path));
    otherFiles.set(file, {
      find: async (name, kind) => {
        const place = await this.ask({ ask: "find", file: number, name, kind });
        return typeof place === "object" && place && "realPath" in place ? place : undefined;
      },
      open: async (other) => {
        const opened = Number(await this.ask({ ask: "open", path: other }));
        const close = (): Promise<unknown> => this.ask({ ask: "close", file: opened }).catch(ignore);
        return { root: await this.open(opened, other), close };
      },
    });
    return bind(file, tx, file.geometry.root, "/");
  }

  /** Gives the work's result, or else the questions that it waits on. */
  follow(work: Promise<object>): Promise<object> {
    this.work = work;
    this.isWorking = true;
    // A race with the work in each turn would keep all turns in memory until that ends.
    void work.catch(ignore).then(() => {
      this.isWorking &&= this.work !== work;
      this.wake?.();
    });
    return this.nextTurn(work);
  }

  /** Takes the answers to the last questions, and goes on as `follow`. */
  supply({ answers, bytes = new Uint8Array() }: Supply): Promise<object> {
    const { sent, work } = this;
    if (!work || sent.length === 0) throw new H5CoordError("PROTOCOL", "The engine has asked nothing");
    if (answers?.length !== sent.length) this.end();
    else {
      let at = 0;
      for (const [index, asked] of sent.entries()) {
        const count = Math.min(Number(answers[index]) || 0, lengthOf(asked));
        asked.resolve(asked.question.ask === "read" ? bytes.subarray(at, (at += count)) : answers[index]);
      }
      this.sent = [];
    }
    return this.nextTurn(work);
  }

  /** Fails all questions, now and from here on. */
  end(): void {
    this.failure ??= new H5CoordError("ABORTED", "The client has taken back the source of its copy");
    this.pages.clear();
    for (const asked of [...this.sent.splice(0), ...this.waiting.splice(0)]) asked.reject(this.failure);
  }

  private async nextTurn(work: Promise<object>): Promise<object> {
    while (this.isWorking && this.waiting.length === 0) await new Promise<void>((wake) => (this.wake = wake));
    // Questions that are on their way join these.
    if (this.isWorking) await this.pause();
    if (!this.isWorking || this.failure) return work;
    for (let bytes = 0; bytes < BYTES_PER_TURN && this.sent.length < QUESTIONS_PER_TURN;) {
      const asked = this.waiting.shift();
      if (!asked) break;
      this.sent.push(asked);
      bytes += lengthOf(asked);
    }
    return { questions: this.sent.map(({ question }) => question) };
  }

  private pause(): Promise<void> {
    return new Promise((resume) => this.env.clock.soon(resume));
  }

  private ask(question: LenderQuestion): Promise<LenderAnswer | Uint8Array> {
    if (this.failure) return Promise.reject(this.failure);
    const asked = { ...deferred<LenderAnswer | Uint8Array>(), question };
    this.waiting.push(asked);
    this.wake?.();
    return asked.promise;
  }

  private fetch(file: number, address: number, length: number): Promise<Uint8Array> {
    return this.ask({ ask: "read", file, address, length }) as Promise<Uint8Array>;
  }

  private page(file: number, number: number): Promise<Uint8Array> {
    const key = `${file} ${number}`;
    let page = this.pages.get(key);
    // The copy lets go of the rest of the message.
    if (!page)
      page = this.fetch(file, number * PAGE_BYTES, PAGE_BYTES).then((bytes) => Uint8Array.from(bytes));
    this.pages.set(key, page);
    return page;
  }

  /** Gives how many of the bytes exist. */
  private async read(file: number, { address, into }: ReadRequest): Promise<number> {
    if (++this.reads % READS_PER_PAUSE === 0) await this.pause();
    let done = 0;
    while (done < into.length) {
      const [at, rest] = [address + done, into.length - done];
      const within = at % PAGE_BYTES;
      const bytes =
        into.length >= PAGE_BYTES
          ? await this.fetch(file, at, Math.min(rest, READ_BYTES))
          : (await this.page(file, (at - within) / PAGE_BYTES)).subarray(within, within + rest);
      if (bytes.length === 0) break;
      into.set(bytes, done);
      done += bytes.length;
    }
    into.fill(0, done);
    return done;
  }
}
