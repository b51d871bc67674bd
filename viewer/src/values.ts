// The values that the page shows. Like H5Web's own store, it throws a promise for those it lacks.
import { AbortError } from "@h5web/app";
import type { FileState, ValuesRequest } from "../../cli/view/messages.ts";
import { fetchValues, messageOf, type Received, Refusal } from "./requests.ts";

/** Values are read again for changes in place, and that may take a fifth of the time. */
const PAUSE_FACTOR = 4;

interface Entry {
  readonly wanted: ValuesRequest;
  readonly cancel: AbortController;
  loading?: Promise<unknown>;
  outcome?: Received | Error;
  version?: string;
  dueAt: number;
  isUsed: boolean;
}

function received({ outcome }: Entry): Received | undefined {
  return outcome instanceof Error ? undefined : outcome;
}

export class Values {
  private readonly state: () => FileState;
  private readonly entries = new Map<string, Entry>();

  constructor(state: () => FileState) {
    this.state = state;
  }

  /** Of the datasets that are drawn. */
  get paths(): string[] {
    return [...this.entries.values()].filter(({ isUsed }) => isUsed).map(({ wanted }) => wanted.path);
  }

  /** `key` differs for each part, and for each type that the dataset has had. */
  has(key: string): boolean {
    return this.entries.has(key);
  }

  prefetch(key: string, wanted: ValuesRequest): void {
    if (this.entries.has(key)) return;
    // The last part stays, since it is drawn until this one has come, and a longer one begins with its bytes.
    const earlier = [...this.entries].filter(([, entry]) => entry.wanted.path === wanted.path);
    const last = earlier.findLast(([, entry]) => received(entry));
    for (const [oldKey, old] of earlier.slice(0, -1)) if (old !== last?.[1]) this.drop(oldKey);
    const entry: Entry = { wanted, cancel: new AbortController(), dueAt: 0, isUsed: true };
    const grows = last && last[0] !== key && isGrowthOf(last[1].wanted, wanted);
    entry.loading = this.fetch(entry, grows ? received(last[1]) : undefined).finally(
      () => (entry.loading = undefined),
    );
    this.entries.set(key, entry);
  }

  get(key: string, wanted: ValuesRequest): ArrayLike<unknown> {
    this.prefetch(key, wanted);
    const entry = this.entries.get(key)!;
    entry.isUsed = true;
    if (entry.loading) throw entry.loading;
    if (entry.outcome instanceof Error) throw entry.outcome;
    return entry.outcome!.elements;
  }

  /** Tells whether any have changed. */
  async refresh(): Promise<boolean> {
    const { version } = this.state();
    const due = [...this.entries.values()].filter(
      (entry) =>
        entry.isUsed && !entry.loading && entry.version !== version && entry.dueAt <= performance.now(),
    );
    return (await Promise.all(due.map((entry) => this.fetch(entry, received(entry))))).includes(true);
  }

  /** Before a render of the whole page. */
  forgetUses(): void {
    for (const entry of this.entries.values()) entry.isUsed = false;
  }

  cancel(reason?: string): void {
    for (const { loading, cancel } of this.entries.values())
      if (loading) cancel.abort(new AbortError(reason));
  }

  dropCancelled(): void {
    for (const [key, { cancel }] of this.entries) if (cancel.signal.aborted) this.drop(key);
  }

  clear(): void {
    for (const key of this.entries.keys()) this.drop(key);
  }

  private drop(key: string): void {
    this.entries.get(key)?.cancel.abort(new AbortError());
    this.entries.delete(key);
  }

  private async fetch(entry: Entry, before?: Received): Promise<boolean> {
    const { signal } = entry.cancel;
    const [{ version }, start, shown] = [this.state(), performance.now(), entry.outcome];
    try {
      entry.outcome = await fetchValues(entry.wanted, before, signal);
      entry.version = version;
    } catch (error) {
      const isRefused = error instanceof Refusal;
      if (isRefused) entry.version = version;
      // Values that were read once stay on the screen while the server is out of reach.
      if ((isRefused || !received(entry)) && messageOf(error) !== messageOf(shown))
        entry.outcome = (signal.aborted ? signal.reason : error) as Error;
    }
    entry.dueAt = performance.now() + PAUSE_FACTOR * (performance.now() - start);
    return entry.outcome !== shown;
  }
}

function isGrowthOf(old: ValuesRequest, wanted: ValuesRequest): boolean {
  const fixed = ({ part }: ValuesRequest): string =>
    part.map((entry) => (typeof entry === "number" ? entry : ":")).join();
  return fixed(old) === fixed(wanted);
}
