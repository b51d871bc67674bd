import { inspect } from "node:util";
import type { Cancel, Clock } from "./environment.ts";
import { H5CoordError } from "./errors.ts";

/** Taken by every call that can wait. */
export interface WaitOptions {
  /** Gives the call up with `ABORTED`. */
  signal?: AbortSignal;
  /** Gives the call up with `TIMEOUT` after this many milliseconds. */
  timeoutMs?: number;
}

export function isCancellable(options: WaitOptions | undefined): boolean {
  return options?.signal !== undefined || options?.timeoutMs !== undefined;
}

export function checkWait({ signal, timeoutMs }: WaitOptions): void {
  if (timeoutMs !== undefined && !(typeof timeoutMs === "number" && timeoutMs >= 0)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `timeoutMs must be a number from 0 up, not ${inspect(timeoutMs)}`,
    );
  }
  if (signal !== undefined && typeof signal?.addEventListener !== "function") {
    throw new H5CoordError("INVALID_ARGUMENT", `signal must be an AbortSignal, not ${inspect(signal)}`);
  }
}

/** Calls `giveUp` at most once, when the signal aborts or the time runs out. Throws if it is over already. */
export function onGiveUp(
  clock: Clock,
  { signal, timeoutMs }: WaitOptions,
  what: string,
  giveUp: (error: H5CoordError) => void,
): Cancel {
  checkWait({ signal, timeoutMs });
  const aborted = (): H5CoordError =>
    new H5CoordError("ABORTED", `${what} was aborted`, { cause: signal?.reason });
  if (signal?.aborted) throw aborted();
  const end = (error: H5CoordError): void => {
    cancel();
    giveUp(error);
  };
  const onAbort = (): void => end(aborted());
  const stopTimer =
    timeoutMs === undefined || timeoutMs === Infinity
      ? undefined
      : clock.after(timeoutMs, () => end(new H5CoordError("TIMEOUT", `${what} took over ${timeoutMs} ms`)));
  const cancel = (): void => {
    stopTimer?.();
    signal?.removeEventListener("abort", onAbort);
  };
  signal?.addEventListener("abort", onAbort);
  return cancel;
}

/** Stops waiting for `work`, which goes on, when the options say so. */
export function waitFor<T>(
  clock: Clock,
  options: WaitOptions,
  what: string,
  work: () => Promise<T>,
): Promise<T> {
  if (options.signal === undefined && options.timeoutMs === undefined) return work();
  return new Promise((resolve, reject) => {
    const cancel = onGiveUp(clock, options, what, reject);
    work().finally(cancel).then(resolve, reject);
  });
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (error: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise((resolve, reject) => {
    result.resolve = resolve;
    result.reject = reject;
  });
  return result;
}

export function ignore(): void {}
