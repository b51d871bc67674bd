import type { Clock } from "../environment.ts";

/** A longer delay would make `setTimeout` fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const nodeClock: Clock = {
  now: () => performance.now(),
  wall: () => Date.now(),
  after(ms, callback, background = false) {
    let timer: NodeJS.Timeout;
    const wait = (left: number): void => {
      timer =
        left > MAX_TIMER_MS
          ? setTimeout(wait, MAX_TIMER_MS, left - MAX_TIMER_MS)
          : setTimeout(callback, Math.max(0, left));
      if (background) timer.unref();
    };
    wait(ms);
    return () => clearTimeout(timer);
  },
  soon: (callback) => void setImmediate(callback),
};
