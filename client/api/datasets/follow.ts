import { sleep } from "../../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../../shared/errors.ts";
import { readValues } from "../../../shared/hdf5/datasets/read.ts";
import { product, rowSlab } from "../../../shared/hdf5/datasets/selection.ts";
import { usesHeap } from "../../../shared/hdf5/types/datatype.ts";
import { show } from "../../../shared/hdf5/types/numbers.ts";
import type { Values } from "../../../shared/hdf5/types/values.ts";
import type { CommitPosition } from "../../../shared/transactions/transaction.ts";
import { waitFor, type WaitOptions } from "../../../shared/wait.ts";
import { POLL_MS } from "../../blocks/interface.ts";
import type { DatasetAccess } from "./access.ts";

const BATCH_BYTES = 8 * 1024 * 1024;
/** The size of variable-length values is not known until they are read. */
const HEAP_BATCH_ELEMENTS = 1024;

/** Options for {@link Dataset.follow}. `timeoutMs` bounds each wait for new rows. */
export interface FollowOptions extends WaitOptions {
  /** The first row to give. Default 0. A negative one counts back from the present end. */
  from?: number;
}

/** Consecutive rows of a dataset. */
export interface Rows<T = Values> {
  /** The index of the first. */
  start: number;
  data: T;
  shape: number[];
}

/** Nothing tells of a change in another file, so the length is asked for again and again. */
async function sourcesChanged(access: DatasetAccess, length: number, wait: WaitOptions): Promise<void> {
  const { binding } = access;
  const { clock } = binding.file.blocks.env;
  const waiting = { isOver: false };
  const poll = async (): Promise<void> => {
    do await sleep(clock, POLL_MS);
    while (!waiting.isOver && (await binding.call(0, () => access.shape()))[0] === length);
  };
  await waitFor(clock, wait, "The wait for a change", poll).finally(() => (waiting.isOver = true));
}

export async function* follow(
  access: DatasetAccess,
  { from = 0, ...wait }: FollowOptions,
): AsyncGenerator<Rows, void> {
  const { binding, description } = access;
  const { datatype } = description;
  if (!Number.isSafeInteger(from))
    throw new H5CoordError("INVALID_ARGUMENT", `from is a row's index, not ${show(from)}`);
  if (description.maxShape.length === 0)
    throw new H5CoordError("SHAPE_MISMATCH", "A scalar dataset has no rows to follow");
  if (binding.inTransaction) {
    throw new H5CoordError(
      "IN_TRANSACTION",
      "A transaction sees no one else's rows. Call follow outside it.",
    );
  }
  binding.file.assertOpen();
  const batchElements = usesHeap(datatype) ? HEAP_BATCH_ELEMENTS : BATCH_BYTES / datatype.size;
  let next = from;
  let lengthSeen = 0;
  try {
    while (!binding.file.closed) {
      const look = (): Promise<{ rows: Rows; length: number; position: CommitPosition }> =>
        access.view(async (dataset) => {
          const [length, ...row] = dataset.shape;
          // Rows that were cut off are given again when they are appended again.
          const start =
            next < 0 ? Math.max(0, length + next) : length < lengthSeen ? Math.min(next, length) : next;
          const most = Math.max(1, Math.floor(batchElements / product(row)));
          const count = Math.max(0, Math.min(length - start, most));
          const data = await readValues(dataset, rowSlab(dataset.shape, start, count), access.readSettings);
          return { rows: { start, data, shape: [count, ...row] }, length, position: dataset.ctx.tx.position };
        }, wait);
      const { rows, length, position } = await binding.call(0, look, wait);
      next = rows.start + rows.shape[0];
      lengthSeen = length;
      if (rows.shape[0] > 0) yield rows;
      if (next < length || binding.file.closed) continue;
      await (access.isVirtual ? sourcesChanged(access, length, wait) : binding.changed(position, wait));
    }
  } catch (error) {
    if (!hasCode(error, "CLOSED")) throw error;
  }
}
