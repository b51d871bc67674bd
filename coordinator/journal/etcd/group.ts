// One member of a group of coordinators on etcd: it stands by, becomes active when nobody is, and is deposed.
import { type Environment, sleep } from "../../../shared/environment.ts";
import { H5CoordError } from "../../../shared/errors.ts";
import type { GroupStatus } from "../../../shared/protocol/group-status.ts";
import { ignore } from "../../../shared/wait.ts";
import type { Log, Service } from "../../core/service.ts";
import type { JournalStore } from "../journal.ts";
import { Compactor } from "./compaction.ts";
import type { Etcd } from "./etcd.ts";
import { etcdJournals } from "./journals.ts";
import { type Candidate, GroupRoster, type GroupView } from "./roster.ts";
import { Term } from "./term.ts";

/** etcd grants none that is shorter. */
const SHORTEST_LEASE_SECONDS = 2;
const MAX_LEASE_SECONDS = 3600;
const LOOK_MS = 200;

export interface StandbyGroupOptions {
  env: Environment;
  log: Log;
  /** The group closes it on leaving, or on failing to join. */
  etcd: Etcd;
  /** Members with the same prefix form one group. Default: `/h5coord`. */
  prefix?: string;
  /** Where clients reach this member. */
  urls: string[];
  /** For how long a silent member stays active. Default: 2. */
  leaseSeconds?: number;
  /** Whether to compact etcd's history, which is that of all its keys. Default: only if no other program has keys there. */
  compact?: boolean;
}

export interface Stoppable {
  /** When not graceful, it must drop its clients before it first waits. */
  stop(how: { graceful: boolean }): Promise<void>;
}

export interface Candidacy {
  /** Starts the coordinator, on each win. Its `onFatal` passes over the errors of one that has been deposed. */
  activate: (term: { journals: JournalStore; onFatal: (error: unknown) => void }) => Promise<Stoppable>;
  onFatal: (error: unknown) => void;
}

export class StandbyGroup {
  /** The same for all members, and for ever. */
  readonly name: string;
  /** Adds the field `group` to the answer to `status`. */
  readonly service: Service = {
    name: "group",
    handlers: {},
    disconnected: ignore,
    tick: ignore,
    status: () => this.status(),
    idle: () => true,
    stop: async () => {},
  };
  readonly #options: StandbyGroupOptions;
  readonly #roster: GroupRoster;
  readonly #self: Candidate;
  readonly #compactor: Compactor | undefined;
  #wake: () => void = ignore;
  #left = false;
  #view: GroupView;
  #problem: string | undefined;
  #term: Term | undefined;
  #terms = 0;
  #campaigning: Promise<void> | undefined;

  constructor(options: StandbyGroupOptions, roster: GroupRoster, name: string, view: GroupView) {
    const { env, etcd, log, compact } = options;
    const { random, processes } = env;
    if (compact !== false) this.#compactor = new Compactor(env.clock, etcd, log, compact === true);
    this.name = name;
    this.#options = options;
    this.#roster = roster;
    this.#view = view;
    this.#self = {
      id: random.hex(8),
      urls: options.urls,
      host: processes.self.host,
      pid: processes.self.pid,
    };
  }

  /** Of all members, those that are down too. */
  urls(): string[] {
    return this.#view.members;
  }

  /** The token of members that were given none: the first that one of them proposed. */
  sharedToken(proposal: string): Promise<string> {
    return this.#roster.agree("token", proposal);
  }

  status(): GroupStatus {
    const { leader } = this.#view;
    const other = this.#problem === undefined && leader?.candidate?.id !== this.#self.id ? leader : undefined;
    const { candidate, epoch = 0 } = this.#term
      ? { candidate: this.#self, epoch: this.#term.epoch }
      : (other ?? {});
    return {
      name: this.name,
      role: this.#term ? "active" : "standby",
      active: candidate && { urls: candidate.urls, host: candidate.host, pid: candidate.pid, epoch },
      members: this.urls(),
      terms: this.#terms,
      problem: this.#problem,
    };
  }

  /** What a client is told when it is turned away. */
  whyNotActive(): string {
    const { role, active, problem } = this.status();
    if (role === "active") return "The coordinator is taking over";
    if (problem !== undefined) return `The coordinator cannot become active: ${problem}`;
    return `The coordinator is a standby, and ${active ? `the active one is ${active.urls.join(", ")}` : "none is active yet"}`;
  }

  /** Stands for election until it leaves. */
  campaign(campaign: Candidacy): void {
    this.#campaigning ??= this.#standBy(campaign).catch(campaign.onFatal);
  }

  /** Stops the coordinator gracefully, if it is active, and lets another take over at once. */
  async leave(): Promise<void> {
    this.#left = true;
    this.#wake();
    await this.#campaigning;
    this.#options.etcd.close();
  }

  get #leaseMs(): number {
    return 1000 * (this.#options.leaseSeconds ?? SHORTEST_LEASE_SECONDS);
  }

  async #standBy(campaign: Candidacy): Promise<void> {
    while (!this.#left) {
      const won = await this.#usingEtcd(() => this.#tryToWin());
      if (won) await this.#serve(campaign, won);
      else await sleep(this.#options.env.clock, LOOK_MS);
    }
  }

  async #usingEtcd<T>(work: () => Promise<T>): Promise<T | undefined> {
    const { log } = this.#options;
    try {
      const result = await work();
      if (this.#problem !== undefined) log.info({}, "etcd is usable again");
      this.#problem = undefined;
      return result;
    } catch (error) {
      if (!(error instanceof H5CoordError)) throw error;
      if (this.#problem === undefined && !this.#left)
        log.warn({ reason: error.message }, "etcd is not usable");
      this.#problem = error.message;
      return undefined;
    }
  }

  async #tryToWin(): Promise<{ epoch: number; lease: string } | undefined> {
    const { etcd, urls } = this.#options;
    const timeoutMs = this.#leaseMs / 2;
    const { leader } = (this.#view = await this.#roster.look(urls, timeoutMs));
    if (leader) {
      if (leader.candidate?.id !== this.#self.id || leader.lease === undefined) return undefined;
      // From a term that we gave up, or a claim whose answer was lost.
      await etcd.revokeLease(leader.lease, timeoutMs);
    }
    if (this.#left) return undefined;
    const lease = await etcd.grantLease(this.#leaseMs / 1000, timeoutMs);
    const epoch = await this.#roster.claim(this.#self, lease, timeoutMs);
    return epoch === undefined ? undefined : { epoch, lease };
  }

  async #serve(
    { activate, onFatal }: Candidacy,
    { epoch, lease }: { epoch: number; lease: string },
  ): Promise<void> {
    const { env, etcd, log } = this.#options;
    let running: Stoppable | undefined;
    let stopping: Promise<void> | undefined;
    const onEnd = (reason: string): void => {
      this.#term = undefined;
      log[this.#left ? "info" : "warn"]({ epoch, reason }, "no longer active");
      stopping = running?.stop({ graceful: false }).catch(ignore);
      this.#wake();
    };
    const { leaderKey, root } = this.#roster;
    const term = new Term({ clock: env.clock, etcd, leaderKey, epoch, lease, leaseMs: this.#leaseMs, onEnd });
    this.#term = term;
    this.#terms++;
    log.info({ epoch }, "active");
    this.#watch(term).catch(onFatal);
    void this.#compactor?.run(term);
    try {
      const started = await activate({
        journals: etcdJournals(term, root),
        onFatal: (error) => (term.ended ? undefined : onFatal(error)),
      });
      if (term.ended) return await started.stop({ graceful: false });
      running = started;
      if (!this.#left) await new Promise<void>((resolve) => (this.#wake = resolve));
      if (!term.ended) await started.stop({ graceful: true });
      running = undefined;
    } catch (error) {
      if (!term.ended) throw error;
    } finally {
      term.end("it is stopping");
      await stopping;
      if (this.#left) await etcd.revokeLease(lease, this.#leaseMs / 2).catch(ignore);
    }
  }

  /** Learns of new members, and of a leader key that was removed by hand. */
  async #watch(term: Term): Promise<void> {
    const { env, urls } = this.#options;
    while (!term.ended) {
      const view = await this.#usingEtcd(() => this.#roster.look(urls, this.#leaseMs / 2));
      if (view && view.revision >= term.epoch && !term.ended) {
        this.#view = view;
        if (view.leader?.epoch !== term.epoch) term.end("its leader key is gone");
      }
      await sleep(env.clock, LOOK_MS, true);
    }
  }
}

/** Lists this member in its group, which it founds if it is the first. Waits a few seconds for etcd. */
export async function joinGroup(options: StandbyGroupOptions): Promise<StandbyGroup> {
  const { env, etcd, urls, prefix = "/h5coord", leaseSeconds = SHORTEST_LEASE_SECONDS } = options;
  try {
    if (
      !Number.isInteger(leaseSeconds) ||
      leaseSeconds < SHORTEST_LEASE_SECONDS ||
      leaseSeconds > MAX_LEASE_SECONDS
    ) {
      const range = `from ${SHORTEST_LEASE_SECONDS} to ${MAX_LEASE_SECONDS}`;
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `--etcd-lease takes whole seconds ${range}, not ${leaseSeconds}`,
      );
    }
    const trimmed = prefix.trim().replace(/\/+$/, "");
    if (trimmed === "")
      throw new H5CoordError("INVALID_ARGUMENT", "--etcd-prefix needs a name, such as /h5coord");
    const roster = new GroupRoster(env.clock, etcd, trimmed);
    await roster.checkFormat();
    const name = await roster.agree("name", `etcd:${trimmed}:${env.random.hex(8)}`);
    return new StandbyGroup(options, roster, name, await roster.join(urls));
  } catch (error) {
    etcd.close();
    throw error;
  }
}
