// The lines that a trace has for the calls of a user's workload. The workload gets stand-ins for h5coord's objects,
// which note each call with its arguments and its result. The calls that h5coord makes on itself stay out.
import { inspect } from "node:util";
import { Attributes } from "../../client/api/attributes.ts";
import { File } from "../../client/api/file.ts";
import { Handle } from "../../client/api/handle.ts";
import { BlockFile } from "../../client/blocks/block-file.ts";
import { BlockTransaction } from "../../client/blocks/block-transaction.ts";
import { Client } from "../../client/services/client.ts";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";

type Method = (...args: unknown[]) => unknown;

/** Where an object came from. `root` is what its file, transaction or snapshot is called, and `method` gave it. */
interface Origin {
  process: SimProcess;
  root: string;
  method: string;
}

const BRIEF = { depth: 3, breakLength: Infinity, compact: true, maxArrayLength: 12, maxStringLength: 80 };
const MAX_VALUE_LENGTH = 200;
/** For these methods, undefined is a result. */
const LOOK_UPS = ["get", "describe"];
/** What the results of these methods are called. */
const NAMES = new Map([
  ["lock", "lock"],
  ["tryLock", "lock"],
  ["withLock", "lock"],
  ["space", "space"],
  ["join", "team"],
  ["split", "team"],
  ["walk", "walk"],
  ["follow", "follow"],
]);

const standIns = new WeakMap<object, { original: object; name: string }>();
const filePaths = new WeakMap<World, string[]>();

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

function show(value: unknown): string {
  if (typeof value === "function") return "…";
  const name = isObject(value) ? standIns.get(value)?.name : undefined;
  if (name !== undefined) return name;
  const text = inspect(value, BRIEF).replace(/\s*\n\s*/g, " ");
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text;
}

/** The first file of a run is `file` in every process, and the second is `file2`. */
function fileName(world: World, path: string): string {
  const paths = filePaths.get(world) ?? [];
  filePaths.set(world, paths);
  const number = paths.indexOf(path) + 1 || paths.push(path);
  return number === 1 ? "file" : `file${number}`;
}

/** Undefined for plain data. */
function rootOf(value: object, { process, root, method }: Origin): string | undefined {
  if (value instanceof File)
    return method === "snapshot" ? "snapshot" : fileName(process.world, value.filename);
  if (value instanceof BlockFile) return fileName(process.world, value.path);
  if (value instanceof Handle) return method === "transaction" ? "tx" : root;
  if (value instanceof BlockTransaction) return "tx";
  if (value instanceof Client) return "client";
  return NAMES.get(method);
}

function traced(value: unknown, origin: Origin): unknown {
  if (!isObject(value)) return value;
  const root = rootOf(value, origin);
  if (root === undefined) return value;
  const isMember = value instanceof Handle && value.path !== "/";
  return standIn(value, isMember ? `${root}[${inspect(value.path)}]` : root, { ...origin, root });
}

/** h5coord's methods reach private fields of the objects that they are given, which a stand-in lacks. */
function original(value: unknown): unknown {
  if (!isObject(value)) return value;
  const known = standIns.get(value);
  if (known) return known.original;
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  const entries = Object.entries(value);
  if (!entries.some(([, member]) => standIns.has(member))) return value;
  return Object.fromEntries(entries.map(([key, member]) => [key, standIns.get(member)?.original ?? member]));
}

function standIn(target: object, name: string, origin: Origin): object {
  const proxy: object = new Proxy(target, {
    get(_, key) {
      const member: unknown = Reflect.get(target, key);
      if (member instanceof Attributes) return standIn(member, `${name}.attrs`, origin);
      if (typeof member !== "function" || key in Object.prototype) return member;
      if (key === Symbol.asyncIterator) return () => proxy;
      const bound = (member as Method).bind(target);
      if (typeof key === "symbol" && key !== Symbol.asyncDispose) return bound;
      const method = typeof key === "symbol" ? "[Symbol.asyncDispose]" : key;
      const callee = `${name}${method === key ? "." : ""}${method}`;
      return (...args: unknown[]) => call({ ...origin, method }, callee, args, bound);
    },
  });
  standIns.set(proxy, { original: target, name });
  return proxy;
}

function call(origin: Origin, callee: string, args: unknown[], method: Method): unknown {
  const { process } = origin;
  const given = args.slice(0, args.findLastIndex((arg) => arg !== undefined) + 1);
  const event = process.trace("call", `${callee}(${given.map(show).join(", ")})`);
  const hasCallback = args.some((arg) => typeof arg === "function");
  let attempts = 0;
  const tracedCallback =
    (callback: Method): Method =>
    (...params) => {
      if (++attempts > 1) process.trace("note", `${callee} runs its callback again`);
      return callback(...params.map((param) => traced(param, origin)));
    };
  const end = (outcome: string): void => {
    event.until = process.world.now;
    event.text += ` → ${outcome}`;
  };
  const succeed = (value: unknown): unknown => {
    // What a callback returns is the workload's own, whichever method hands it back.
    const result = hasCallback ? value : traced(value, origin);
    end(result === undefined && !LOOK_UPS.includes(origin.method) ? "done" : show(result));
    return result;
  };
  const fail = (error: unknown): never => {
    end(`throws ${error instanceof H5CoordError ? `${error.code}: ` : ""}${messageOf(error)}`);
    throw error;
  };
  try {
    const result = method(
      ...args.map((arg) => (typeof arg === "function" ? tracedCallback(arg as Method) : original(arg))),
    );
    return result instanceof Promise ? result.then(succeed, fail) : succeed(result);
  } catch (error) {
    return fail(error);
  }
}

/** Calls one of h5coord's functions for a process, and traces that call and those on all that comes of it. */
export function traceCall<Args extends unknown[], T>(
  process: SimProcess,
  name: string,
  args: [...Args],
  run: (...args: Args) => Promise<T>,
): Promise<T> {
  if (!isObject(process) || !("world" in process)) {
    throw new H5CoordError("INVALID_ARGUMENT", `In a simulation, ${name} takes the simulated process first`);
  }
  return call({ process, root: name, method: name }, name, args, run as Method) as Promise<T>;
}
