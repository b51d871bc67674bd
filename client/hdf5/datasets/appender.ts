// Appends through one handle. They land in call order, and small ones in flight together become one operation.
import { H5CoordError } from "../../../shared/errors.ts";
import { deferred, type WaitOptions } from "../../../shared/wait.ts";
import type { Errand } from "../../blocks/errand.ts";
import { type LoneErrand, SHARED_WAIT_MS } from "../../blocks/interface.ts";
import { eitherWay } from "../api/binding.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { type Prepared, storeValues } from "../types/values.ts";
import type { Access } from "./access.ts";
import { offerChunks } from "./chunk-errands.ts";
import { type Expectation, isWorthStaging, withEarlyChunks } from "./early-chunks.ts";
import { countRows } from "./fit.ts";
import { appendToLastChunk } from "./last-chunk.ts";
import { beyondMaxShape, resizableLayout, resize } from "./resize.ts";
import { product, rowSlab, sameNumbers } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";
import { type EarlyChunks, RIDE_LIMIT } from "./write-chunks.ts";
import { writeElements } from "./write-elements.ts";

/** For each append of a batch, the index of its first row, or why it alone was refused. */
type Outcome = number | H5CoordError;

/** Where each append of a batch lies among an errand's rows. */
interface Sent {
  readonly errand: Errand;
  readonly places: number[];
}

interface Batch {
  readonly members: Prepared[];
  weight: number;
  readonly since: number;
  readonly outcomes: Promise<Outcome[]>;
}

function indexOrThrow(outcome: Outcome): number {
  if (typeof outcome !== "number") throw outcome;
  return outcome;
}

/** Joins the members' bytes. Their heap objects are stored together, too. */
function joined(members: readonly Prepared[]): Pick<Prepared, "bytes" | "pending"> {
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

async function appendAll(
  dataset: StoredDataset,
  members: readonly Prepared[],
  early?: EarlyChunks,
): Promise<Outcome[]> {
  const layout = resizableLayout(dataset);
  const start = dataset.shape[0];
  const row = dataset.shape.slice(1);
  const limit = dataset.maxShape[0] ?? Number.MAX_SAFE_INTEGER;
  const accepted: Prepared[] = [];
  let end = start;
  const outcomes = members.map((member): Outcome => {
    const rows = countRows(member, row);
    if (typeof rows !== "number") return rows;
    if (end + rows > limit) return beyondMaxShape(dataset, [end + rows, ...row]);
    accepted.push(member);
    end += rows;
    return end - rows;
  });
  if (end === start) return outcomes;
  const shape = dataset.shape.with(0, end);
  const values = joined(accepted);
  if (await appendToLastChunk(dataset, layout, shape, values.bytes)) return outcomes;
  await resize(dataset, shape, { willWrite: true });
  const bytes = await storeValues(dataset.ctx, values);
  await writeElements(dataset, rowSlab(shape, start, end - start), { bytes }, { early, added: true });
  return outcomes;
}

/** For the runner of errands: rows of that shape, as they are stored. */
export async function appendStored(
  dataset: StoredDataset,
  shape: number[],
  bytes: Uint8Array,
): Promise<void> {
  const count = product(shape);
  if (
    !sameNumbers(shape.slice(1), dataset.shape.slice(1)) ||
    count * dataset.datatype.size !== bytes.length
  ) {
    throw new H5CoordError("SHAPE_MISMATCH", "The rows do not fit the dataset");
  }
  const [outcome] = await appendAll(dataset, [{ bytes, pending: [], count, shape, weight: bytes.length }]);
  indexOrThrow(outcome);
}

/** Undefined unless they are a few whole rows, with nothing in a heap. */
function addToErrand(
  errand: Errand,
  members: readonly Prepared[],
  row: readonly number[],
): (() => Sent) | undefined {
  const counts = members.map((member) => countRows(member, row));
  const fits = ({ pending, bytes }: Prepared, at: number): boolean =>
    pending.length === 0 && bytes.length > 0 && bytes.length <= RIDE_LIMIT && typeof counts[at] === "number";
  if (!members.every(fits)) return undefined;
  const places = members.map(({ bytes }, at) => errand.append(counts[at] as number, row, bytes));
  return () => ({ errand, places });
}

export class Appender {
  readonly #access: Access;
  /** The latest batch, while others may join it. */
  #open: Batch | undefined;
  /** Resolves when the latest batch has joined the lane. Absent once it has. */
  #turn: Promise<void> | undefined;
  /** The number of elements that the batches in flight should come to. */
  #expectedCount = 0;
  #inFlight = 0;

  constructor(access: Access) {
    this.#access = access;
  }

  /** A whole call of the user's. One that joins a batch shares the batch's admission. */
  append(values: Prepared, options?: WaitOptions): Promise<number> {
    const { binding, description } = this.#access;
    binding.assertWritable();
    // One that can be given up must not take others with it.
    const shares =
      options?.signal === undefined &&
      options?.timeoutMs === undefined &&
      !binding.inTransaction &&
      !isWorthStaging(description, values.count);
    const open = this.#open;
    const now = binding.file.blocks.env.clock.now();
    if (shares && open && open.weight + values.weight <= RIDE_LIMIT && now - open.since <= SHARED_WAIT_MS) {
      binding.file.assertOpen();
      binding.file.assertOutsideTransaction();
      const place = open.members.push(values) - 1;
      open.weight += values.weight;
      this.#expectedCount += values.count;
      return open.outcomes.then((outcomes) => indexOrThrow(outcomes[place]));
    }
    const members = [values];
    const outcomes = binding.call(values.weight, () => this.#run(members, options), options);
    this.#open = shares ? { members, weight: values.weight, since: now, outcomes } : undefined;
    return outcomes.then((all) => indexOrThrow(all[0]));
  }

  /** A whole call that changes the dataset in another way. It starts after the appends before it. */
  between<T>(bytes: number, change: () => Promise<T>, options?: WaitOptions): Promise<T> {
    const { binding } = this.#access;
    binding.assertWritable();
    this.#open = undefined;
    return binding.call(bytes, () => this.#turn?.then(change) ?? change(), options);
  }

  /** Where a large append should land, if no one else appends. */
  #expect(values: Prepared): Expectation | undefined {
    const { description, lastShape } = this.#access;
    if (this.#inFlight === 0) this.#expectedCount = product(lastShape);
    const before = this.#expectedCount;
    this.#expectedCount += values.count;
    if (!isWorthStaging(description, values.count)) return undefined;
    const row = lastShape.slice(1);
    const start = before / product(row);
    const rows = countRows(values, row);
    if (typeof rows !== "number" || !Number.isInteger(start)) return undefined;
    return { slab: rowSlab(lastShape, start, rows), shape: lastShape.with(0, start + rows) };
  }

  async #run(members: Prepared[], options?: WaitOptions): Promise<Outcome[]> {
    const access = this.#access;
    const expected = this.#expect(members[0]);
    const previous = this.#turn;
    const turn = deferred();
    this.#turn = turn.promise;
    const pass = (): void => {
      if (this.#turn === turn.promise) this.#turn = undefined;
      turn.resolve();
    };
    const close = (): void => {
      if (this.#open?.members === members) this.#open = undefined;
    };
    const submit = async (early?: EarlyChunks): Promise<Outcome[]> => {
      // Even with none before it, so that the batch is open before its operation can close it.
      await previous;
      const here = (ctx: HeapContext): Promise<Outcome[]> =>
        access.run(ctx, (dataset) => {
          close();
          return appendAll(dataset, members, early);
        });
      const alone: LoneErrand<Sent> = (errand) => {
        close();
        if (!early) return addToErrand(errand, members, access.lastShape.slice(1));
        const place = offerChunks(errand, early);
        return place === undefined ? undefined : () => ({ errand, places: [place] });
      };
      const result = access.binding.update(eitherWay<Outcome[] | Sent>(here, alone), options);
      pass();
      const outcomes = await result;
      return Array.isArray(outcomes)
        ? outcomes
        : outcomes.places.map((place) => outcomes.errand.value + place);
    };
    this.#inFlight++;
    try {
      return await withEarlyChunks(access.binding, access.description, expected, members[0], submit);
    } catch (error) {
      close();
      await previous;
      pass();
      throw error;
    } finally {
      this.#inFlight--;
    }
  }
}
