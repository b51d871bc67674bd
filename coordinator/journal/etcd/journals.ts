// Journals in etcd. `heads/<name>` names a generation, whose entries are `entries/<name>/<generation>/<position>`.
//
// 1. Every transaction is fenced by the term, and a put also needs the head unchanged and its entry absent.
// 2. A batch is cut into parts, each an entry. It counts once its last part is there; the first part of a later
//    batch cancels an unfinished one. So no entry of the current generation is ever changed or deleted.
// 3. A snapshot is the first batch of a new generation. Its last part moves the head and deletes the older ones.
// 4. Generations only grow, and a delete covers none that is yet to come. So a request that timed out and
//    arrives late, even after its own repeat, harms nothing.
// 5. An entry's position is where the one before it ends, so a gap is damage, and a range of keys has a known size.
import { crc32 } from "node:zlib";
import * as z from "zod";
import { ignore } from "../../../shared/wait.ts";
import type { Journal, JournalStore } from "../journal.ts";
import { journalDamaged, packRecords, unpackRecords } from "../records.ts";
import { absent, type Condition, type EtcdOperation, type KeyValue, under } from "./etcd.ts";
import { readJson } from "./json.ts";
import type { Term } from "./term.ts";

/** etcd refuses requests over 1.5 MiB. */
const PART_BYTES = 1024 * 1024;
/** About what an entry costs etcd besides its value. It counts in positions, so many small ones also end a page. */
const ENTRY_OVERHEAD = 256;
const PAGE_BYTES = 2 * 1024 * 1024;
/** An entry is a checksum of the rest, a byte of flags, and the part. */
const PART_START = 5;
const FIRST = 1;
const LAST = 2;

const headSchema = z.object({ generation: z.string().regex(/^[0-9a-f]+-[0-9a-f]+$/) });

function hex(value: number): string {
  return value.toString(16).padStart(12, "0");
}

function* encodeEntries(records: readonly Uint8Array[]): Generator<{ value: Buffer; last: boolean }> {
  const bytes = Buffer.concat(packRecords(records));
  for (let start = 0; start < bytes.length; start += PART_BYTES) {
    const part = bytes.subarray(start, start + PART_BYTES);
    const last = start + part.length === bytes.length;
    const value = Buffer.allocUnsafe(PART_START + part.length);
    value[4] = (start === 0 ? FIRST : 0) | (last ? LAST : 0);
    part.copy(value, PART_START);
    value.writeUInt32LE(crc32(value.subarray(4)));
    yield { value, last };
  }
}

class EtcdJournal implements Journal {
  size = 0;
  readonly #term: Term;
  readonly #headKey: string;
  readonly #entries: string;
  readonly #newGeneration: () => string;
  #headRevision = 0;
  #generation = "";

  constructor(term: Term, root: string, name: string, newGeneration: () => string) {
    this.#term = term;
    this.#headKey = `${root}/heads/${name}`;
    this.#entries = `${root}/entries/${name}`;
    this.#newGeneration = newGeneration;
  }

  async readHead(): Promise<KeyValue | undefined> {
    const [[head]] = await this.#term.run([{ kind: "get", key: this.#headKey }]);
    this.#headRevision = head?.modRevision ?? 0;
    return head;
  }

  /** An empty head is no journal. If this request comes late, it cannot bring back one that was destroyed. */
  async reserveHead(): Promise<void> {
    const key = this.#headKey;
    this.#headRevision = await this.#term.write({
      conditions: [absent(key)],
      key,
      value: new Uint8Array(),
      also: [],
    });
  }

  async replay(head: KeyValue): Promise<Uint8Array[]> {
    const damaged = (): Error =>
      journalDamaged(`${this.#entries} in etcd`, `is damaged at position ${hex(this.size)}`);
    const generation = readJson(headSchema, head)?.generation;
    if (generation === undefined) throw journalDamaged(`${this.#entries} in etcd`, "has a damaged head");
    this.#generation = generation;
    const records: Uint8Array[] = [];
    let parts: Uint8Array[] = [];
    let batches = 0;
    for (let more = true; more;) {
      const pageEnd = this.#key(generation, this.size + PAGE_BYTES);
      const [page, beyond] = await this.#term.run([
        { kind: "get", key: this.#key(generation, this.size), end: pageEnd },
        { kind: "get", key: pageEnd, end: under(`${this.#entries}/${generation}`).end, limit: 1 },
      ]);
      more = beyond.length > 0;
      for (const entry of [...page, ...beyond]) {
        const value = Buffer.from(entry.value);
        const inPlace = entry.key === this.#key(generation, this.size) && value.length > PART_START;
        if (!inPlace || value.readUInt32LE() !== crc32(value.subarray(4))) throw damaged();
        if (value[4] & FIRST) parts = [];
        parts.push(value.subarray(PART_START));
        if (value[4] & LAST) {
          if (!unpackRecords(Buffer.concat(parts), records)) throw damaged();
          batches++;
        }
        this.size += value.length + ENTRY_OVERHEAD;
      }
    }
    if (batches === 0) throw damaged();
    return records;
  }

  async append(records: readonly Uint8Array[]): Promise<void> {
    for (const { value } of encodeEntries(records)) {
      await this.#put(this.#key(this.#generation, this.size), value);
      this.size += value.length + ENTRY_OVERHEAD;
    }
  }

  async replace(records: readonly Uint8Array[]): Promise<void> {
    const generation = this.#newGeneration();
    let size = 0;
    try {
      for (const { value, last } of encodeEntries(records)) {
        const key = this.#key(generation, size);
        await (last ? this.#moveHead(generation, { kind: "put", key, value }) : this.#put(key, value));
        size += value.length + ENTRY_OVERHEAD;
      }
    } catch (error) {
      await this.#term.run([{ kind: "delete", ...under(`${this.#entries}/${generation}`) }]).catch(ignore);
      throw error;
    }
    this.#generation = generation;
    this.size = size;
  }

  async confirm(): Promise<void> {
    await this.#term.run([]);
  }

  async close(): Promise<void> {}

  async destroy(): Promise<void> {
    const removals: EtcdOperation[] = [
      { kind: "delete", key: this.#headKey },
      this.#deleteBefore(this.#newGeneration()),
    ];
    await this.#term.run(removals, [this.#headUnchanged()]);
  }

  #key(generation: string, position: number): string {
    return `${this.#entries}/${generation}/${hex(position)}`;
  }

  #headUnchanged(): Condition {
    return { key: this.#headKey, field: "modRevision", equals: this.#headRevision };
  }

  #deleteBefore(generation: string): EtcdOperation {
    return { kind: "delete", key: `${this.#entries}/`, end: `${this.#entries}/${generation}` };
  }

  #put(key: string, value: Uint8Array): Promise<number> {
    return this.#term.write({ conditions: [this.#headUnchanged(), absent(key)], key, value, also: [] });
  }

  async #moveHead(generation: string, lastPart: EtcdOperation): Promise<void> {
    this.#headRevision = await this.#term.write({
      conditions: [this.#headUnchanged()],
      key: this.#headKey,
      value: Buffer.from(JSON.stringify({ generation })),
      also: [lastPart, this.#deleteBefore(generation)],
    });
  }
}

/** The journals under the key `root`, for as long as the term lasts. etcd syncs every write. */
export function etcdJournals(term: Term, root: string): JournalStore {
  let generations = 0;
  const newGeneration = (): string => `${hex(term.epoch)}-${hex(++generations)}`;
  return {
    async create(name, records) {
      const journal = new EtcdJournal(term, root, name, newGeneration);
      if (!(await journal.readHead())) await journal.reserveHead();
      await journal.replace(records);
      return journal;
    },
    async open(name) {
      const journal = new EtcdJournal(term, root, name, newGeneration);
      const head = await journal.readHead();
      if (!head || head.value.length === 0) return undefined;
      return { journal, records: await journal.replay(head) };
    },
  };
}
