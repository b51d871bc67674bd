// The requests of the Python package, with its numbers, resends and transactions. It follows `_session_requests.py` and
// `_commits.py`.
import { Mutex } from "async-mutex";
import { fromWireError, H5CoordError, messageOf, type WireError } from "../../shared/errors.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import { Again, isInterruption, type PythonChannel } from "./channel.ts";

/** A numbered request. */
export interface Commit {
  readonly type: string;
  readonly fields: { number?: number } & Record<string, unknown>;
  readonly number: number;
}

export type ChangeOutcome = Message | H5CoordError;

interface TransactionAttempt {
  readonly number: number;
  readonly writes: boolean;
  started: boolean;
}

function asOutcome(error: unknown): H5CoordError {
  if (error instanceof H5CoordError) return error;
  throw error;
}

export class PythonSession {
  readonly channel: PythonChannel;
  /** Whether some new datasets come as copies from another file. */
  readonly copiesIn: boolean;
  attempt: TransactionAttempt | undefined;
  lastNumber = 0;
  private readonly mutex = new Mutex();

  constructor(channel: PythonChannel, copiesIn: boolean) {
    this.copiesIn = copiesIn;
    this.channel = channel;
  }

  /** Runs one whole call, again if need be. Tasks take turns, as threads do. */
  run<T>(call: () => Promise<T>): Promise<T> {
    return this.mutex.runExclusive(async () => {
      for (;;) {
        try {
          return await call();
        } catch (error) {
          if (!(error instanceof Again)) throw error;
        }
      }
    });
  }

  request(type: string, fields: object): Promise<Message> {
    if (this.attempt && !this.channel.link) throw new Again();
    return this.channel.request(type, fields);
  }

  async view(name: string, fields: object): Promise<Message> {
    const { attempt } = this;
    if (attempt) attempt.started = true;
    const transaction = attempt && { number: attempt.number, writes: attempt.writes };
    const answer = await this.request(`hdf5.${name}`, { columns: true, transaction, ...fields });
    if (answer.again) throw new Again();
    return answer;
  }

  async change(name: string, fields: object): Promise<Message> {
    return this.attempt ? this.view(name, fields) : this.commitOne(this.numbered(name, fields));
  }

  numbered(name: string, fields: object): Commit {
    const number = ++this.lastNumber;
    return { type: `hdf5.${name}`, number, fields: { columns: true, number, ...fields } };
  }

  async transaction<T>(writes: boolean, callback: () => Promise<T>): Promise<T> {
    if (this.attempt) return callback();
    const link = await this.channel.connected();
    const number = ++this.lastNumber;
    for (;;) {
      const attempt = (this.attempt = { number, writes, started: false });
      try {
        const result = await callback().catch(async (error: unknown) => {
          if (!(error instanceof Again)) await this.end(attempt, false);
          throw error;
        });
        await this.end(attempt, true);
        return result;
      } catch (error) {
        if (!(error instanceof Again) || this.channel.link !== link) throw error;
      } finally {
        this.attempt = undefined;
      }
    }
  }

  /** Sends them all at once, and again after a lost connection, until each has its outcome. */
  async commit(commits: readonly Commit[]): Promise<ChangeOutcome[]> {
    const { channel } = this;
    let link = await channel.connected();
    const { membership, member } = channel;
    const [{ number: ack, type: firstType }] = commits;
    const outcomes: ChangeOutcome[] = [];
    let fault: H5CoordError | undefined;
    for (let isFirst = true; outcomes.length < commits.length; isFirst = false) {
      const waiting = commits.slice(outcomes.length);
      try {
        if (!isFirst) link = await channel.connected();
        if (channel.membership !== membership) throw new Error("The file has been closed by all since.");
        if (!isFirst && (fault || firstType === "hdf5.end")) {
          outcomes.push(await this.receipt(waiting[0].number, fault));
          continue;
        }
      } catch (error) {
        if (error instanceof Again) continue;
        return outcomes.concat(waiting.map(() => new H5CoordError("OUTCOME_UNKNOWN", messageOf(error))));
      }
      const answers = waiting.map(({ type, fields }) =>
        link.request(type, { member, ack, ...fields }, false).catch(asOutcome),
      );
      for (const answer of answers) {
        const outcome = await answer;
        if (isInterruption(outcome)) break;
        outcomes.push(outcome);
      }
      if (outcomes.length === commits.length) break;
      channel.drop();
      ({ fault } = channel);
    }
    return outcomes;
  }

  private async commitOne(commit: Commit): Promise<Message> {
    const [outcome] = await this.commit([commit]);
    if (outcome instanceof H5CoordError) throw outcome;
    if (outcome.again) throw new Again();
    return outcome;
  }

  private async end({ number, writes, started }: TransactionAttempt, commit: boolean): Promise<void> {
    if (!started) return;
    if (!this.channel.link) throw new Again();
    const fields = { commit, transaction: { number, writes } };
    if (commit && writes) await this.commitOne({ type: "hdf5.end", number, fields });
    else if ((await this.request("hdf5.end", fields)).again) throw new Again();
  }

  private async receipt(number: number, fault: H5CoordError | undefined): Promise<ChangeOutcome> {
    const { at, value } = await this.channel.request("receipt", { number });
    if (at === undefined) return fault ?? { type: "ok", again: true };
    const kept = JSON.parse((value as string | undefined) ?? "{}") as { error?: WireError };
    return kept.error
      ? fromWireError(kept.error)
      : { type: "ok", ...kept, mark: { life: this.channel.openPeriod, seq: at } };
  }
}
