/** As many as libuv's pool has threads by default. */
export const POOL_THREADS = 4;

let defaultWidth = POOL_THREADS;

/** For the whole process. */
export function setWidth(width: number): void {
  defaultWidth = width;
}

/**
 * Works on several items at once, so that their I/O and compression use several cores. After a failure it
 * starts no more, and settles only when nothing is running: the work may be writing into a caller's buffer.
 */
export async function inParallel<T>(
  items: Iterable<T>,
  work: (item: T) => Promise<void>,
  width = defaultWidth,
): Promise<void> {
  const iterator = items[Symbol.iterator]();
  const failures: unknown[] = [];
  const worker = async (item: IteratorResult<T>): Promise<void> => {
    try {
      for (; !item.done && failures.length === 0; item = iterator.next()) await work(item.value);
    } catch (error) {
      failures.push(error);
    }
  };
  const workers: Promise<void>[] = [];
  try {
    while (workers.length < width) {
      const item = iterator.next();
      if (item.done) break;
      workers.push(worker(item));
    }
  } catch (error) {
    failures.push(error);
  }
  await Promise.all(workers);
  if (failures.length > 0) throw failures[0];
}

/** Groups items into batches that end once their weights reach `limit`. */
export function* batches<T>(items: Iterable<T>, limit: number, weigh: (item: T) => number): Generator<T[]> {
  let batch: T[] = [];
  let weight = 0;
  for (const item of items) {
    batch.push(item);
    weight += weigh(item);
    if (weight < limit) continue;
    yield batch;
    batch = [];
    weight = 0;
  }
  if (batch.length > 0) yield batch;
}
