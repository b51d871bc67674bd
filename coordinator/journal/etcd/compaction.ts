// Deleting frees nothing in etcd until its history is compacted, and that history belongs to all who use the etcd.
import { type Clock, sleep } from "../../../shared/environment.ts";
import { hasCode, messageOf } from "../../../shared/errors.ts";
import type { Log } from "../../core/service.ts";
import type { Etcd } from "./etcd.ts";
import type { Term } from "./term.ts";

/** What was deleted stays readable for at least this long, for the other groups in the same etcd. */
const COMPACT_MS = 5000;
/** As the start of a range it is the first key, and as its end it means that there is none. */
const ALL = "\0";
const ADVICE = "etcd fills up unless it runs with --auto-compaction-retention";

async function firstKey(etcd: Etcd, key: string, end?: string): Promise<string | undefined> {
  const success = [{ kind: "get" as const, key, end, limit: 1 }];
  return (await etcd.transact({ conditions: [], success, failure: [] }, COMPACT_MS)).results[0][0]?.key;
}

/** Whether any key belongs to no group of coordinators. */
async function hasForeignKeys(etcd: Etcd): Promise<boolean> {
  for (let key = await firstKey(etcd, ALL, ALL); key !== undefined;) {
    const [, prefix, part] =
      /^(.*?)\/(format$|v1\/(?:entries|heads|leader|members|name|token)\b)/.exec(key) ?? [];
    if (prefix === undefined || (await firstKey(etcd, `${prefix}/v1/name`)) === undefined) return true;
    key = await firstKey(etcd, part === "format" ? `${key}\0` : `${prefix}/v10`, ALL);
  }
  return false;
}

export class Compactor {
  private readonly clock: Clock;
  private readonly etcd: Etcd;
  private readonly log: Log;
  private readonly evenIfShared: boolean;
  /** It stays set, since a program that has no key just now may still need its history. */
  private shared = false;
  private reason: string | undefined;

  constructor(clock: Clock, etcd: Etcd, log: Log, evenIfShared: boolean) {
    this.clock = clock;
    this.etcd = etcd;
    this.log = log;
    this.evenIfShared = evenIfShared;
  }

  async run(term: Term): Promise<void> {
    for (let compacted: number | undefined; !term.ended && !this.shared;) {
      const due = term.garbageRevision;
      // Looking first gives the operator the verdict at the start.
      const may = due !== compacted && (await this.mayCompact());
      await sleep(this.clock, COMPACT_MS, true);
      if (!may || term.ended) continue;
      try {
        if (due > 0) await this.etcd.compact(due, COMPACT_MS);
        compacted = due;
      } catch (error) {
        this.cannot(error);
      }
    }
  }

  private async mayCompact(): Promise<boolean> {
    if (this.evenIfShared) return true;
    try {
      this.shared = await hasForeignKeys(this.etcd);
    } catch (error) {
      this.cannot(error);
      return false;
    }
    if (this.shared) this.report("other programs have keys in it");
    return !this.shared;
  }

  private cannot(error: unknown): void {
    // The group reports an etcd that is down.
    if (hasCode(error, "UNREACHABLE")) return;
    this.report(hasCode(error, "PERMISSION_DENIED") ? "the user lacks the root role" : messageOf(error));
  }

  private report(reason: string): void {
    if (reason !== this.reason) this.log.warn({ reason }, `not compacting: ${ADVICE}`);
    this.reason = reason;
  }
}
