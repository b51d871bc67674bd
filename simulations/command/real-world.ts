// Stops a workload that takes time or chance from the real world, since its seeds would not repeat.
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers";
import timerPromises from "node:timers/promises";

const OWN_CODE = new URL("../../", import.meta.url).href;
const CLOCK = "which reads the real clock. Use world.now or world.wall";
const TIMER = "which waits in real time. Use process.sleep or world.sleep";
const CHANCE = "which the seed does not decide. Use world.random";
const TIMERS = ["setTimeout", "setInterval", "setImmediate"];

const FORBIDDEN: [owner: object, prefix: string, names: string[], advice: string][] = [
  [Date, "Date.", ["now"], CLOCK],
  [performance, "performance.", ["now"], CLOCK],
  [process.hrtime, "process.hrtime.", ["bigint"], CLOCK],
  [process, "process.", ["hrtime"], CLOCK],
  [globalThis, "", TIMERS, TIMER],
  [timers, "", TIMERS, TIMER],
  [timerPromises, "", TIMERS, TIMER],
  [AbortSignal, "AbortSignal.", ["timeout"], "which waits in real time. Use the timeoutMs option"],
  [Math, "Math.", ["random"], CHANCE],
  [crypto, "crypto.", ["randomBytes", "randomFillSync", "randomInt", "randomUUID"], CHANCE],
  [crypto.webcrypto, "crypto.", ["getRandomValues", "randomUUID"], CHANCE],
];

/** Who called `callee`, unless that is Node, h5coord or a package, which may use the real world without harm. */
function callerInWorkload(callee: (...args: never[]) => unknown): string | undefined {
  const { stackTraceLimit } = Error;
  const trace = { stack: "" };
  // The caller may be a built-in function, as in `Array.from(items, Math.random)`.
  Error.stackTraceLimit = 2;
  Error.captureStackTrace(trace, callee);
  Error.stackTraceLimit = stackTraceLimit;
  const place = /(?:node:|file:|\/)[^\n]*:\d+(?=:\d)/.exec(trace.stack)?.[0];
  const isExempt =
    !place || place.startsWith("node:") || place.startsWith(OWN_CODE) || place.includes("/node_modules/");
  return isExempt ? undefined : place;
}

export function forbidRealWorld(refuse: (problem: string) => never): void {
  function check(trap: (...args: never[]) => unknown, what: string, advice: string): void {
    const place = callerInWorkload(trap);
    if (place) refuse(`calls ${what} at ${place}, ${advice}`);
  }
  for (const [owner, prefix, names, advice] of FORBIDDEN) {
    for (const name of names) {
      function apply(real: () => unknown, self: unknown, args: unknown[]): unknown {
        check(apply, `${prefix}${name}()`, advice);
        return Reflect.apply(real, self, args);
      }
      Reflect.set(owner, name, new Proxy(Reflect.get(owner, name) as () => unknown, { apply }));
    }
  }
  function construct(real: DateConstructor, args: unknown[], derived: Function): object {
    if (args.length === 0) check(construct, "new Date()", CLOCK);
    return Reflect.construct(real, args, derived) as object;
  }
  globalThis.Date = new Proxy(Date, { construct });
  syncBuiltinESMExports();
}
