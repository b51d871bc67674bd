// The seam between the coordinator's sessions and the things that it serves.
import * as z from "zod";
import type { Description, Environment, ProcessId } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import type { Access, Evicted } from "../../shared/protocol/session.ts";
import type { JournalStore } from "../journal/journal.ts";

/** The one file that a guest may use, for one epoch and while its token holds. */
export interface Scope {
  /** The coordinator's path for it. The guest may have it at another. */
  readonly path: string;
  readonly inode: string;
  isCurrent(): boolean;
}

/** What the token of an invitation allows. */
export interface GuestPass {
  readonly access: Access;
  readonly scope: Scope;
}

/** One authenticated connection. */
export interface Peer {
  /** Outlives the connection. A session has one connection at a time: the older one ends first. */
  readonly session: string;
  readonly name: string;
  readonly process: ProcessId;
  readonly description?: Description;
  readonly access: Access;
  /** Present for a guest, which has come through a file's folder and may be another user. */
  readonly scope?: Scope;
  /** Whether it runs in the coordinator's own process. */
  readonly internal: boolean;
  readonly connected: boolean;
  /** For how long nothing has arrived, not counting pauses of the coordinator. Clients ping once a second. */
  readonly silentMs: number;
  /** Sends a message that answers no request. */
  notify(event: Message): void;
  /** Ends the connection. A running client comes back. */
  drop(reason: string): void;
}

export type Party = Pick<Peer, "name" | "process">;

export interface Eviction {
  readonly isOf: (party: Party) => boolean;
  /** Whether its locks pass on before their leases end. */
  readonly now: boolean;
  /** Present where a guest has asked. Then it is evicted from that file alone. */
  readonly scope?: Scope;
}

/** Only the first call counts, and none does once the connection has ended. */
export interface Reply<Result> {
  readonly ok: (result: Result) => void;
  readonly fail: (error: unknown) => void;
}

/** A thrown `H5CoordError` is the answer, unless it is `INTERNAL`: that, or any other error, is fatal. */
export type RequestHandler<Request, Result> = (peer: Peer, request: Request, reply: Reply<Result>) => void;

export interface Handler {
  readonly access: Access;
  readonly handle: RequestHandler<Message, object>;
}

/** Shared by all coordinators of a process. Compiling on first use keeps the start quick. */
const compiledSchemas = new WeakMap<z.ZodType, z.ZodType>();

function compile<Schema extends z.ZodType>(schema: Schema): Schema {
  if (!compiledSchemas.has(schema)) compiledSchemas.set(schema, z.compile(schema));
  return compiledSchemas.get(schema) as Schema;
}

export function parser<Schema extends z.ZodType>(
  schema: Schema | (() => Schema),
): (message: Message) => z.output<Schema> {
  let compiled: Schema | undefined;
  return (message) => {
    const parsed = (compiled ??= compile(typeof schema === "function" ? schema() : schema)).safeParse(
      message,
    );
    if (parsed.success) return parsed.data;
    const [{ code, path, message: why }] = parsed.error.issues;
    throw new H5CoordError(
      code === "too_big" ? "LIMIT_EXCEEDED" : "PROTOCOL",
      `The field "${path.join(".")}" of the message "${message.type}" is refused. ${why}`,
    );
  };
}

/** `access` is what the client's token must allow. */
export function handler<Schema extends z.ZodType, Result extends object>(
  schema: Schema | (() => Schema),
  access: Access,
  handle: RequestHandler<z.output<Schema>, Result>,
): Handler {
  const parse = parser(schema);
  return { access, handle: (peer, message, reply) => handle(peer, parse(message), reply) };
}

export interface Log {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

export interface ServiceContext {
  readonly env: Environment;
  /** The coordinator's own journals: in its state folder, or in etcd. */
  readonly journals: JournalStore;
  /**
   * Sets `count` fencing tokens aside, in a place that outlasts the journals. They follow the number that it
   * gives, which is `last` or more.
   */
  readonly reserveTokens?: (last: number, count: number) => number;
  /** A number on a data file that no token of its locks has passed. It outlasts the file's journal. 0 is none. */
  readonly fileMarks?: { read(path: string): number; write(path: string, token: number): void };
  readonly log: Log;
  /** For a broken invariant outside a handler. The process should end, and start again from its journals. */
  readonly onFatal: (error: unknown) => void;
}

export interface Service {
  /** Its field in the answer to `status`. */
  readonly name: string;
  /** By message type. */
  readonly handlers: Readonly<Record<string, Handler>>;
  /** Runs before the first connection is accepted. */
  start?(): Promise<void>;
  disconnected(peer: Peer): void;
  /** About ten times a second. `elapsedMs` leaves out pauses of the coordinator, so count leases with it. */
  tick(elapsedMs: number): void;
  /** Plain data. */
  status(): unknown;
  /** What a guest may know. Without this, nothing. */
  statusFor?(scope: Scope): unknown;
  /** The requests that guests may send. Each handler keeps them to their scope. */
  readonly servesGuests?: readonly string[];
  /** The clients that it remembers, connected or not. */
  parties?(scope?: Scope): Party[];
  /** Takes away what that process has, and resolves with its names when that is durable. */
  evict?(eviction: Eviction): Promise<Partial<Evicted>>;
  /** Whether the process could exit now and leave no work undone. */
  idle(): boolean;
  /** First step of a graceful stop. From here on, only the requests that `servesWhileDraining` names arrive. */
  drain?(): Promise<void>;
  readonly servesWhileDraining?: readonly string[];
  /** Runs after all connections have ended, of which `disconnected` is not told. */
  stop(): Promise<void>;
}
