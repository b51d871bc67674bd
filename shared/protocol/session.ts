// The handshake, and what all parts of the protocol share. Clients import only the types.
import * as z from "zod";
import { ERROR_CODES, type ErrorCode } from "../errors.ts";
import { LIMITS } from "../limits.ts";

export const count = z.int().nonnegative();
export const name = z.string().min(1).max(LIMITS.nameLength);
export const randomId = z.string().regex(/^[0-9a-f]{8,64}$/);
export const bytes = z.instanceof(Uint8Array<ArrayBufferLike>);
export const processId = z.object({ host: name, realm: name, pid: count, started: name });
export const wireError = z.object({
  code: z.enum(Object.keys(ERROR_CODES) as ErrorCode[]),
  message: z.string().max(16 * LIMITS.pathLength),
});

const words = z.string().max(256);

export const hello = z.object({
  protocol: count,
  token: z.string().max(LIMITS.nameLength).optional(),
  name,
  /** Chosen by the client, and the same on each of its connections. */
  session: randomId,
  /** Grows with each connection of the session. */
  attempt: count,
  process: processId,
  description: z.object({ user: words, command: words, job: words.optional() }).optional(),
  /** Set by a client that only asks for `status`, which a standby answers too. */
  statusOnly: z.boolean().optional(),
});

/** `client` is a name that the status shows, or `host:pid`. With `now`, its locks pass on before their leases end. */
export const evict = z.object({ client: name, now: z.boolean().default(false) });

/** What an evicted client had. */
export interface Evicted {
  files: string[];
  locks: string[];
}

export type Access = "read" | "write";

export interface Welcome {
  protocol: number;
  access: Access;
  /** Of a local coordinator: what tells its code from that of another installation. */
  build?: string;
}

/** One part of the protocol: each request's fields, from its schema, and those of its answer. */
export type Calls<
  Schemas extends Record<string, z.ZodType>,
  Replies extends Record<keyof Schemas, object>,
> = {
  [Type in keyof Schemas]: { request: z.input<Schemas[Type]>; reply: Replies[Type] };
};

export interface ClientStatus {
  name: string;
  host: string;
  pid: number;
  access: Access;
  connectedMs: number;
  silentMs: number;
}

/** The answer to `status`. Each service adds a field under its own name. */
export interface Status {
  pid: number;
  host: string;
  uptimeMs: number;
  clients: ClientStatus[];
  [service: string]: unknown;
}
