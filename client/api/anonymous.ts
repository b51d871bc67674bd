// The objects that one open file has made without a link. Those that have none when it is closed are freed.
import { hasCode, messageOf } from "../../shared/errors.ts";
import { ANONYMOUS } from "../../shared/hdf5/objects/paths.ts";
import type { Target } from "../../shared/hdf5/objects/target.ts";
import { ignore } from "../../shared/wait.ts";

/** What this needs of a handle's binding. */
interface Binding extends Target {
  path: string;
  afterCommit(callback: () => void): void;
  change(name: "discard", args: Record<string, never>): Promise<unknown>;
}

export class AnonymousObjects {
  /** By address. */
  private readonly made = new Map<number, Binding>();
  /** Those that may have got a link, so that another process may have deleted them. */
  private readonly doubtful = new Set<number>();
  /** The calls in flight, from the first that makes such an object on. Any of them may use or link one. */
  private calls: Set<Promise<unknown>> | undefined;

  get isInUse(): boolean {
    return this.calls !== undefined;
  }

  /** Precedes a call that makes one. */
  expect(): void {
    this.calls ??= new Set();
  }

  track<T>(call: Promise<T>): Promise<T> {
    const { calls } = this;
    if (!calls) return call;
    const ended: Promise<unknown> = call.then(ignore, ignore).then(() => calls.delete(ended));
    calls.add(ended);
    return call;
  }

  add(binding: Binding): void {
    binding.afterCommit(() => {
      this.made.set(binding.address, binding);
      this.doubtful.delete(binding.address);
    });
  }

  at(address: number): Binding | undefined {
    return this.made.get(address);
  }

  /** Whether the object is certain to have had no link yet. */
  holds(address: number): boolean {
    return this.made.has(address) && !this.doubtful.has(address);
  }

  /** Runs a call that links the object, whose handles then have that path. */
  async link(object: Binding, path: string, call: () => Promise<unknown>): Promise<void> {
    const { address } = object;
    try {
      await call();
    } catch (error) {
      if (hasCode(error, "OUTCOME_UNKNOWN")) this.doubtful.add(address);
      throw error;
    }
    this.doubtful.add(address);
    object.afterCommit(() => {
      for (const handle of [object, this.made.get(address)])
        if (handle?.path === ANONYMOUS) handle.path = path;
      this.made.delete(address);
      this.doubtful.delete(address);
    });
  }

  /** Waits for the calls made so far. A failure only leaves space unused. */
  async discardAll(): Promise<void> {
    for (const call of this.calls ?? []) await call;
    for (const binding of this.made.values()) {
      try {
        await binding.change("discard", {});
      } catch (error) {
        if (hasCode(error, "NOT_FOUND")) continue;
        const { env, path } = binding.file;
        env.warn(`The space of anonymous objects in ${path} was not given back: ${messageOf(error)}`);
        break;
      }
    }
    this.made.clear();
  }
}
