// The order in which an engine runs single changes. Each member's happen in the order in which they were sent, and
// short ones of all members share a commit. The next batch runs while the last one's is being synced.
import type { Cancel } from "../../shared/environment.ts";
import { fromWireError, H5CoordError, toWireError, type WireError } from "../../shared/errors.ts";
import type { FollowUp } from "../../shared/hdf5/objects/hdf5-file.ts";
import type { Result } from "../../shared/hdf5/operations/operation.ts";
import { runTogether, type SharedStep } from "../../shared/hdf5/operations/together.ts";
import type { Receipt } from "../../shared/protocol/files.ts";
import type { Reply } from "../core/service.ts";
import type { Member } from "../files/loaded-file.ts";
import { type Invocation, invoke } from "./calls.ts";
import type { Engine, EngineAttempt } from "./engine.ts";

const BATCH_CHANGES = 128;
const BATCH_BYTES = 2 ** 20;
const SHORT_BYTES = 64 * 1024;
const SHORT_PIECES = 64;
/** After this long, the changes of other members no longer wait for a batch. */
const PATIENCE_MS = 20;

export interface QueuedChange extends Invocation {
  readonly member: Member;
  readonly number: number;
  readonly ack: number;
  readonly reply: Reply<object>;
}

type ChangeResult = Result | H5CoordError;
/** What a receipt keeps of an outcome. */
type Kept = { error?: WireError; address?: number };

function isShort({ operation, request: { bytes, pieces } }: QueuedChange): boolean {
  return (
    operation.short === true && (bytes?.length ?? 0) <= SHORT_BYTES && (pieces?.length ?? 0) <= SHORT_PIECES
  );
}

/** A refusal gets a receipt too, or its resend could take effect after the changes that followed it. */
function receiptOf({ member, number, ack }: QueuedChange, outcome: ChangeResult): Receipt {
  const kept = outcome instanceof H5CoordError ? { error: toWireError(outcome) } : outcome;
  return { member: member.id, number, ack, value: JSON.stringify(kept) };
}

export class ChangeQueue {
  private readonly engine: Engine;
  /** Those who have waited longest come first. */
  private readonly waiting = new Map<Member, QueuedChange[]>();
  private readonly busy = new Set<Member>();
  /** The batch that others wait for. */
  private leading?: QueuedChange[];
  private stopWaiting?: Cancel;
  private scheduled = false;

  constructor(engine: Engine) {
    this.engine = engine;
  }

  add(change: QueuedChange): void {
    const { file } = this.engine;
    const earlier = file.state.writer(change.member.id).receipts.get(change.number);
    if (earlier) {
      const kept = JSON.parse(earlier.value ?? "{}") as Kept;
      return this.answer(change, kept.error ? fromWireError(kept.error) : (kept as Result), earlier.seq);
    }
    const queue = this.waiting.get(change.member);
    if (queue) queue.push(change);
    else this.waiting.set(change.member, [change]);
    this.schedule();
  }

  private schedule(): void {
    const { clock } = this.engine.env;
    const { leading } = this;
    if (leading) this.stopWaiting ??= clock.after(PATIENCE_MS, () => this.stepAside(leading));
    else if (!this.scheduled && this.waiting.size > 0) {
      this.scheduled = true;
      clock.soon(this.start);
    }
  }

  private stepAside(batch: QueuedChange[]): void {
    if (this.leading !== batch) return;
    this.stopWaiting?.();
    this.leading = this.stopWaiting = undefined;
    this.schedule();
  }

  private readonly start = (): void => {
    this.scheduled = false;
    const batch = this.take();
    if (batch.length === 0) return;
    this.leading = batch;
    if (this.waiting.size > 0) this.schedule();
    void this.run(batch);
  };

  private take(): QueuedChange[] {
    const batch: QueuedChange[] = [];
    const served: [Member, QueuedChange[]][] = [];
    let bytes = 0;
    for (const [member, queue] of this.waiting) {
      if (!this.engine.isPresent(member)) this.waiting.delete(member);
      if (this.busy.has(member) || !this.waiting.has(member)) continue;
      const goesAlone = batch.length === 0 && !isShort(queue[0]);
      let count = Number(goesAlone);
      const hasRoom = (): boolean => batch.length + count < BATCH_CHANGES && bytes < BATCH_BYTES;
      for (; !goesAlone && count < queue.length && hasRoom() && isShort(queue[count]); count++)
        bytes += queue[count].request.bytes?.length ?? 0;
      if (count > 0) served.push([member, queue]);
      const isLast = goesAlone || !hasRoom();
      batch.push(...queue.splice(0, count));
      if (isLast) break;
    }
    for (const [member, queue] of served) {
      this.busy.add(member);
      this.waiting.delete(member);
      if (queue.length > 0) this.waiting.set(member, queue);
    }
    return batch;
  }

  /** Where the batch cannot commit at once, each member goes on by itself, and holds no other up. */
  private async run(batch: QueuedChange[]): Promise<void> {
    const members = [...new Set(batch.map(({ member }) => member))];
    const failure = await this.commit(batch, members, true);
    if (!failure) for (const member of members) this.busy.delete(member);
    this.stepAside(batch);
    if (!failure) return this.schedule();
    await Promise.all(
      members.map(async (member) => {
        const own = batch.filter((change) => change.member === member);
        await this.commitApart(own, member);
        this.busy.delete(member);
        this.schedule();
      }),
    );
  }

  private async commitApart(changes: QueuedChange[], member: Member): Promise<void> {
    const failure = await this.commit(changes, [member], false);
    if (!failure) return;
    if (changes.length === 1) changes[0].reply.fail(failure.error);
    else for (const change of changes) await this.commitApart([change], member);
  }

  /** Answers the changes, or gives why none of them was committed. */
  private async commit(
    changes: QueuedChange[],
    members: Member[],
    once: boolean,
  ): Promise<{ error: unknown } | undefined> {
    const followUps: FollowUp[] = [];
    const receipts = ([outcomes]: [ChangeResult[], EngineAttempt]): Receipt[] =>
      changes.map((change, index) => receiptOf(change, outcomes[index]));
    try {
      const [outcomes, { tx }] = await this.engine.transact({ members, receipts, once }, async (attempt) => {
        const steps = changes.map((_, index) => this.stepOf(attempt, changes, index, followUps));
        const { file, heap } = attempt;
        const all = await runTogether(steps, (step) =>
          attempt.tx.nested((tx) => file.attempt(tx, heap, step)),
        );
        return [all, attempt];
      });
      for (const work of followUps) await this.engine.followUp(work);
      changes.forEach((change, index) => this.answer(change, outcomes[index], tx.position.seq));
      return undefined;
    } catch (error) {
      return { error };
    }
  }

  private stepOf(
    { tx, file }: EngineAttempt,
    changes: readonly QueuedChange[],
    index: number,
    followUps: FollowUp[],
  ): SharedStep<Result> {
    const change = changes[index];
    const { member, request } = change;
    return (ctx, earlier) => {
      const made = (number: number): { address: number; mark: { life: string; seq: number } } => {
        const { state } = this.engine.file;
        const place = changes.findLastIndex(
          (other, at) => at < index && other.member === member && other.number === number,
        );
        const receipt = place < 0 ? state.writers.get(member.id)?.receipts.get(number) : undefined;
        const outcome = (receipt ? JSON.parse(receipt.value ?? "{}") : earlier[place]) as Kept | undefined;
        if (!outcome || outcome instanceof H5CoordError || outcome.error)
          throw new H5CoordError("ABORTED", "The change was left out, since one before it has failed");
        const position = receipt ? { life: state.facts.life, seq: receipt.seq } : tx.position;
        return { address: outcome.address ?? 0, mark: position };
      };
      // The client has seen the answers to the numbers below its `ack`, and would not have sent this after a failure.
      if (request.after !== undefined && request.after >= change.ack) made(request.after);
      const followUp = (work: FollowUp): void => tx.onCommit(() => followUps.push(work));
      return invoke(ctx, change, { file, tx, receipt: index + 1, made, followUp });
    };
  }

  private answer({ reply }: QueuedChange, outcome: ChangeResult, seq: number): void {
    const { journal, state } = this.engine.file;
    journal.whenDurable(() =>
      outcome instanceof H5CoordError
        ? reply.fail(outcome)
        : reply.ok(Object.assign(outcome, { mark: { life: state.facts.life, seq } })),
    );
  }
}
