// Appends through one handle. They land in call order, and small ones that are made together become one operation.
import { H5CoordError, hasCode, messageOf } from "../../../shared/errors.ts";
import { countRows } from "../../../shared/hdf5/datasets/fit.ts";
import { product, rowSlab } from "../../../shared/hdf5/datasets/selection.ts";
import { INLINE_LIMIT } from "../../../shared/hdf5/datasets/write-chunks.ts";
import type { Unstored } from "../../../shared/hdf5/types/addresses.ts";
import type { Prepared } from "../../../shared/hdf5/types/values.ts";
import { deferred, ignore, isCancellable, waitFor, type WaitOptions } from "../../../shared/wait.ts";
import { SHARED_WAIT_MS } from "../../blocks/interface.ts";
import type { DatasetAccess } from "./access.ts";
import { afterGrowth } from "./shape-history.ts";
import { isHeavy, isWorthStaging, withStagedContent } from "./staged-content.ts";

/** For each append of a batch, the index of its first row, or why it alone was refused. */
type AppendOutcome = number | H5CoordError;

interface AppendBatch {
  readonly members: Prepared[];
  weight: number;
  readonly outcomes: Promise<AppendOutcome[]>;
}

/** A batch's place among the handle's appends. */
interface AppendTurn {
  /** Resolves when the batches before it are on their way. */
  readonly take: () => Promise<void>;
  /** Lets the next one go. */
  readonly pass: () => void;
  readonly wait: WaitOptions | undefined;
}

function indexOrThrow(outcome: AppendOutcome): number {
  if (typeof outcome !== "number") throw outcome;
  return outcome;
}

function asOutcome(error: unknown): H5CoordError {
  if (error instanceof H5CoordError) return error;
  throw error;
}

/** Joins the members' bytes. Their heap objects are stored together, too. */
function joined(members: readonly Prepared[]): Unstored {
  if (members.length === 1) return members[0];
  const pending: Prepared["pending"] = [];
  let offset = 0;
  for (const member of members) {
    for (const object of member.pending) pending.push({ ...object, at: offset + object.at });
    offset += member.bytes.length;
  }
  const parts = members.map((member) => member.bytes);
  return { bytes: Buffer.concat(parts, offset), pending };
}

export class Appender {
  readonly #access: DatasetAccess;
  /** The latest batch, while others may join it. */
  #open: AppendBatch | undefined;
  /** Resolves when the latest batch is on its way. Absent once it is. */
  #turn: Promise<void> | undefined;
  /** The number of elements that the batches in flight should come to. */
  #expectedCount = 0;
  #inFlight = 0;
  /** The last change of shape that waited in vain for a coordinator. Those made with it do not wait again in turn. */
  #lost: { madeAt: number; message: string } | undefined;
  /** Resolves when the batches that have started are answered. */
  #answers: Promise<unknown> | undefined;

  constructor(access: DatasetAccess) {
    this.#access = access;
  }

  /** A whole call of the user's. One that joins a batch shares the batch's admission. */
  append(values: Prepared, wait?: WaitOptions): Promise<number> {
    const { binding, description } = this.#access;
    binding.assertWritable();
    // One that can be given up, or can find the dataset full, must not take others with it.
    const shares =
      !isCancellable(wait) &&
      description.maxShape[0] === null &&
      !binding.inTransaction &&
      !isWorthStaging(description, values.count);
    const open = this.#open;
    if (shares && open && open.weight + values.weight <= INLINE_LIMIT) {
      binding.file.assertOpen();
      binding.file.assertOutsideTransaction();
      const place = open.members.push(values) - 1;
      open.weight += values.weight;
      this.#expectedCount += values.count;
      return open.outcomes.then((outcomes) => indexOrThrow(outcomes[place]));
    }
    const members = [values];
    const outcomes = binding.call(values.weight, () => this.#start(members, wait), wait);
    this.#open = shares ? { members, weight: values.weight, outcomes } : undefined;
    return outcomes.then((all) => indexOrThrow(all[0]));
  }

  /** A whole call that overwrites values. It starts after the appends before it. */
  between<T>(bytes: number, change: () => Promise<T>, wait?: WaitOptions): Promise<T> {
    const { binding } = this.#access;
    binding.assertWritable();
    this.#open = undefined;
    return binding.call(
      bytes,
      () => (this.#turn ? this.#after(this.#turn, wait).then(change) : change()),
      wait,
    );
  }

  /** A whole call that changes the shape. It needs the answers to the calls before it, and those after it need its own. */
  alone(change: () => Promise<void>, wait?: WaitOptions): Promise<void> {
    const { binding } = this.#access;
    binding.assertWritable();
    this.#open = undefined;
    const madeAt = binding.file.blocks.env.clock.now();
    const run = async (): Promise<void> => {
      const earlier = Promise.all([this.#turn, this.#answers]).then(ignore);
      const { promise, resolve } = deferred();
      const turn = (this.#turn = earlier.then(() => promise));
      try {
        await this.#after(earlier, wait);
        const lost = this.#lost;
        if (lost && madeAt - lost.madeAt <= SHARED_WAIT_MS)
          throw new H5CoordError("UNREACHABLE", lost.message);
        await change().catch((error: unknown) => {
          if (hasCode(error, "UNREACHABLE", "OUTCOME_UNKNOWN") && !isCancellable(wait))
            this.#lost = { madeAt, message: `The call before it was given up. ${messageOf(error)}` };
          throw error;
        });
      } finally {
        resolve();
        void turn.then(() => this.#turn === turn && (this.#turn = undefined));
      }
    };
    return binding.call(0, run, wait);
  }

  #noteRows(added: readonly number[], start: number): void {
    const access = this.#access;
    access.lastShape = added.with(0, start + added[0]);
    access.binding.history = afterGrowth(access.binding.history, added.with(0, start), access.lastShape);
  }

  #after(previous: Promise<void> | undefined, wait: WaitOptions = {}): Promise<void> {
    const { clock } = this.#access.binding.file.blocks.env;
    return previous ? waitFor(clock, wait, "The call", () => previous) : Promise.resolve();
  }

  #start(members: Prepared[], wait?: WaitOptions): Promise<AppendOutcome[]> {
    const earlier = this.#inFlight > 0 ? this.#answers : undefined;
    const outcomes = this.#run(members, wait);
    const wasAnswered = (): Promise<unknown> | undefined => earlier;
    this.#answers = outcomes.then(wasAnswered, wasAnswered);
    return outcomes;
  }

  async #run(members: Prepared[], wait?: WaitOptions): Promise<AppendOutcome[]> {
    const access = this.#access;
    if (this.#inFlight++ === 0) this.#expectedCount = product(access.lastShape);
    const countBefore = this.#expectedCount;
    this.#expectedCount += members[0].count;
    const previous = this.#turn;
    const { promise, resolve } = deferred();
    this.#turn = promise;
    let passed = false;
    const pass = (): void => {
      // The rows that a write may meet from here on are this file's own.
      if (access.binding.history.room && !passed)
        access.binding.history = { ...access.binding.history, room: undefined };
      passed = true;
      if (this.#turn === promise) this.#turn = undefined;
      resolve();
    };
    const close = (): void => {
      if (this.#open?.members === members) this.#open = undefined;
    };
    // Even with none before it, so that the batch is open until the calls that were made with it have joined.
    const turn = { take: () => this.#after(previous, wait).finally(close), pass, wait };
    try {
      if (isWorthStaging(access.description, members[0].count))
        return await this.#sendStaged(members[0], countBefore, turn);
      await turn.take();
      return await this.#send(members, wait, pass);
    } catch (error) {
      if (!hasCode(error, "SHAPE_MISMATCH")) throw error;
      // The dataset is not as the handle last saw it, or one of the calls is wrong.
      await turn.take();
      await access.shape(wait);
      const outcomes: AppendOutcome[] = [];
      for (const member of members)
        outcomes.push(await this.#send([member], wait).then(([start]) => start, asOutcome));
      return outcomes;
    } finally {
      this.#inFlight--;
      if (previous) void previous.then(pass);
      else pass();
    }
  }

  async #send(members: readonly Prepared[], wait?: WaitOptions, onSent?: () => void): Promise<number[]> {
    const access = this.#access;
    const { lastShape } = access;
    const row = lastShape.slice(1);
    let rows = 0;
    const places = members.map((member) => {
      const before = rows;
      rows += indexOrThrow(countRows(member, row));
      return before;
    });
    const shape = [rows, ...row];
    const heavy = isHeavy(access.description, rowSlab(shape, 0, rows));
    const cargo = { values: [joined(members)], pieces: [] };
    const sent = access.binding.change("append", { shape }, { cargo, heavy, wait });
    onSent?.();
    const { start } = await sent;
    this.#noteRows(shape, start);
    return places.map((place) => start + place);
  }

  /** The chunks are cut for where the rows land if no one else appends. */
  async #sendStaged(values: Prepared, countBefore: number, turn: AppendTurn): Promise<number[]> {
    const access = this.#access;
    const row = access.lastShape.slice(1);
    const rows = indexOrThrow(countRows(values, row));
    if (access.description.provisional) await access.settleChunks(undefined, turn.wait);
    const { binding, description } = access;
    const chunkRows = description.chunks?.[0] ?? 1;
    const phase = Math.floor(countBefore / product(row)) % chunkRows;
    const limits = [phase + rows, ...row];
    const slab = rowSlab(limits, phase, rows);
    return withStagedContent(binding, description, { slab, limits, source: values }, async (staged) => {
      await turn.take();
      if (!staged) return this.#send([values], turn.wait, turn.pass);
      const { content, cargo, heavy } = staged;
      const args = { shape: limits.with(0, rows), content, phase, aligned: true };
      const sent = binding.change("append", args, { cargo, heavy, wait: turn.wait });
      // Chunks of several rows may have to be cut anew, and the next append must not overtake them.
      if (chunkRows === 1) turn.pass();
      const { start } = await sent;
      this.#noteRows(args.shape, start);
      return [start];
    });
  }
}
