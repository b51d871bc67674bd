// What a group keeps about itself in etcd: its format, name and token, its members, and who is active.
import * as z from "zod";
import type { Clock } from "../../../shared/environment.ts";
import { H5CoordError } from "../../../shared/errors.ts";
import { absent, type Etcd, type EtcdOperation, persist, under } from "./etcd.ts";
import { readJson } from "./json.ts";

const FORMAT = "1";
/** Members that are down stay listed, since they may come back. Beyond this, the oldest listings go. */
const MAX_MEMBERS = 16;
const JOIN_MS = 5000;

const candidateSchema = z.object({
  id: z.string(),
  urls: z.array(z.string()),
  host: z.string(),
  pid: z.number(),
});
export type Candidate = z.output<typeof candidateSchema>;

export interface GroupView {
  revision: number;
  members: string[];
  leader?: { epoch: number; lease?: string; candidate?: Candidate };
}

export class GroupRoster {
  /** The start of all keys of this format. */
  readonly root: string;
  readonly leaderKey: string;
  readonly #clock: Clock;
  readonly #etcd: Etcd;
  readonly #prefix: string;
  readonly #members: string;

  constructor(clock: Clock, etcd: Etcd, prefix: string) {
    this.#clock = clock;
    this.#etcd = etcd;
    this.#prefix = prefix;
    this.root = `${prefix}/v${FORMAT}`;
    this.leaderKey = `${this.root}/leader`;
    this.#members = `${this.root}/members`;
  }

  async checkFormat(): Promise<void> {
    const format = await this.#agree(`${this.#prefix}/format`, FORMAT);
    if (format === FORMAT) return;
    throw new H5CoordError(
      Number(format) > Number(FORMAT) ? "NEWER_FORMAT" : "JOURNAL_DAMAGED",
      `The keys under ${this.#prefix} in etcd have format ${JSON.stringify(format.slice(0, 40))}, and this release ` +
        `knows ${FORMAT}. Upgrade h5coord, or choose another --etcd-prefix`,
    );
  }

  /** The first value that any member proposed. */
  agree(setting: "name" | "token", proposal: string): Promise<string> {
    return this.#agree(`${this.root}/${setting}`, proposal);
  }

  /** Lists our URLs among the members, waiting a little for etcd. */
  join(urls: readonly string[]): Promise<GroupView> {
    return this.#patiently((timeoutMs) => this.look(urls, timeoutMs));
  }

  /** Also lists our URLs again, if they have gone. */
  async look(urls: readonly string[], timeoutMs: number): Promise<GroupView> {
    const reads: EtcdOperation[] = [
      { kind: "get", key: this.leaderKey },
      { kind: "get", ...under(this.#members) },
    ];
    const { revision, results } = await this.#etcd.transact(
      { conditions: [], success: reads, failure: [] },
      timeoutMs,
    );
    const [[leader], listed] = results;
    const members = listed
      .sort((a, b) => a.modRevision - b.modRevision)
      .map(({ key }) => key.slice(this.#members.length + 1));
    const missing = urls.filter((url) => !members.includes(url));
    if (missing.length > 0) {
      const retired = members.splice(0, members.length + missing.length - MAX_MEMBERS);
      const success = [
        ...retired.map((url): EtcdOperation => ({ kind: "delete", key: `${this.#members}/${url}` })),
        ...missing.map((url): EtcdOperation => ({
          kind: "put",
          key: `${this.#members}/${url}`,
          value: new Uint8Array(),
        })),
      ];
      await this.#etcd.transact({ conditions: [], success, failure: [] }, timeoutMs);
    }
    return {
      revision,
      members: [...members, ...missing],
      leader: leader && {
        epoch: leader.createRevision,
        lease: leader.lease,
        candidate: readJson(candidateSchema, leader),
      },
    };
  }

  /** Gives the epoch, if nobody was active. */
  async claim(candidate: Candidate, lease: string, timeoutMs: number): Promise<number | undefined> {
    const put: EtcdOperation = {
      kind: "put",
      key: this.leaderKey,
      value: Buffer.from(JSON.stringify(candidate)),
      lease,
    };
    const { succeeded, revision } = await this.#etcd.transact(
      { conditions: [absent(this.leaderKey)], success: [put], failure: [] },
      timeoutMs,
    );
    return succeeded ? revision : undefined;
  }

  async #agree(key: string, proposal: string): Promise<string> {
    const success: EtcdOperation[] = [{ kind: "put", key, value: Buffer.from(proposal) }];
    const { succeeded, results } = await this.#patiently((timeoutMs) =>
      this.#etcd.transact({ conditions: [absent(key)], success, failure: [{ kind: "get", key }] }, timeoutMs),
    );
    return succeeded ? proposal : new TextDecoder().decode(results[0][0].value);
  }

  #patiently<T>(call: (timeoutMs: number) => Promise<T>): Promise<T> {
    return persist(this.#clock, call, (spentMs) => spentMs < JOIN_MS);
  }
}
