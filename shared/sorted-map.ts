const MAX_RUN = 128;

/** How many of the sorted keys are below `key`. */
function countBelow(keys: readonly number[], key: number): number {
  let low = 0;
  for (let high = keys.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (keys[middle] < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

interface Run<Value> {
  readonly keys: number[];
  readonly values: Value[];
}

/**
 * Values in the order of their numeric keys. Every commit searches these dozens of times, so a general B-tree's call
 * of a comparator at each step would cost the coordinator a quarter of its time.
 */
export class SortedMap<Value> {
  size = 0;
  /** In order. None is empty, unless it is the only one. */
  private readonly runs: Run<Value>[] = [{ keys: [], values: [] }];
  /** Keys up to `bounds[n]` belong in run n, and higher ones in a later run. */
  private readonly bounds: number[] = [];

  get(key: number): Value | undefined {
    const { keys, values } = this.runs[countBelow(this.bounds, key)];
    const at = countBelow(keys, key);
    return at < keys.length && keys[at] === key ? values[at] : undefined;
  }

  /** The last entry whose key is below `key`. */
  before(key: number): [number, Value] | undefined {
    const index = countBelow(this.bounds, key);
    let run = this.runs[index];
    let count = countBelow(run.keys, key);
    if (count === 0) {
      if (index === 0) return undefined;
      run = this.runs[index - 1];
      count = run.keys.length;
    }
    return [run.keys[count - 1], run.values[count - 1]];
  }

  /** The first entry whose key is `key` or above. */
  from(key: number): [number, Value] | undefined {
    const index = countBelow(this.bounds, key);
    let run = this.runs[index];
    let at = countBelow(run.keys, key);
    if (at === run.keys.length) {
      if (index === this.bounds.length) return undefined;
      run = this.runs[index + 1];
      at = 0;
    }
    return [run.keys[at], run.values[at]];
  }

  /** The entries from `low` up to, and without, `high`. */
  between(low: number, high: number): [number, Value][] {
    const entries: [number, Value][] = [];
    let index = countBelow(this.bounds, low);
    for (let at = countBelow(this.runs[index].keys, low); index < this.runs.length; index++, at = 0) {
      const { keys, values } = this.runs[index];
      for (; at < keys.length; at++) {
        if (keys[at] >= high) return entries;
        entries.push([keys[at], values[at]]);
      }
    }
    return entries;
  }

  set(key: number, value: Value): void {
    const index = countBelow(this.bounds, key);
    const { keys, values } = this.runs[index];
    const at = countBelow(keys, key);
    if (at < keys.length && keys[at] === key) {
      values[at] = value;
      return;
    }
    keys.splice(at, 0, key);
    values.splice(at, 0, value);
    this.size++;
    if (keys.length <= MAX_RUN) return;
    const half = MAX_RUN / 2;
    this.runs.splice(index + 1, 0, { keys: keys.splice(half), values: values.splice(half) });
    this.bounds.splice(index, 0, keys[half - 1]);
  }

  delete(key: number): void {
    const index = countBelow(this.bounds, key);
    const { keys, values } = this.runs[index];
    const at = countBelow(keys, key);
    if (at === keys.length || keys[at] !== key) return;
    keys.splice(at, 1);
    values.splice(at, 1);
    this.size--;
    if (keys.length > 0 || this.bounds.length === 0) return;
    this.runs.splice(index, 1);
    this.bounds.splice(Math.min(index, this.bounds.length - 1), 1);
  }
}
