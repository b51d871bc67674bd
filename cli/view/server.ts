// The HTTP server of `view`. It has no request that changes anything.
import { randomBytes } from "node:crypto";
import { once, setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Semaphore } from "async-mutex";
import * as z from "zod";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { type ErrorCode, H5CoordError, messageOf, toWireError } from "../../shared/errors.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { forShell } from "../advice.ts";
import { admit, proxyUrl } from "./access.ts";
import { ActivityMeter } from "./activity.ts";
import { describe, searchablePaths } from "./describe.ts";
import { MAX_PATHS, stringify, VALUES_HEADER } from "./messages.ts";
import { readPart } from "./values.ts";
import { ViewedFile } from "./viewed-file.ts";

const MAX_REQUEST_BYTES = 2 ** 20;
/** It bounds the server's memory. */
const READS_AT_ONCE = 3;

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data: blob:; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

const STATUS_CODES: Partial<Record<ErrorCode, number>> = {
  INVALID_ARGUMENT: 400,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  READ_ONLY: 405,
  LIMIT_EXCEEDED: 413,
  INTERNAL: 500,
};

const index = z.int().nonnegative();
const PATHS = z.array(z.string()).max(MAX_PATHS);
const VALUES_REQUEST = z.object({
  path: z.string(),
  part: z.array(z.union([index, z.object({ first: index })])),
  known: z.object({ length: index, digest: z.string() }).optional(),
});

export interface Answer {
  type: string;
  body: string | Uint8Array;
  headers?: OutgoingHttpHeaders;
}

export interface ViewOptions {
  port?: number;
  proxy?: string;
}

export interface ViewServer {
  readonly port: number;
  readonly token: string;
  readonly proxy: URL | undefined;
  close(): Promise<void>;
}

function json(value: unknown): Answer {
  return { type: "application/json", body: stringify(value) };
}

async function bodyOf<T>(request: IncomingMessage, schema: z.ZodType<T>): Promise<T> {
  let text = "";
  // The rest of a long one is read too, or the refusal might be lost with the connection.
  for await (const piece of request.setEncoding("utf8")) if (text.length <= MAX_REQUEST_BYTES) text += piece;
  if (text.length > MAX_REQUEST_BYTES) throw new H5CoordError("LIMIT_EXCEEDED", "The request is too long");
  try {
    return schema.parse(JSON.parse(text));
  } catch (error) {
    throw new H5CoordError("INVALID_ARGUMENT", `The request is malformed: ${messageOf(error)}`);
  }
}

/** `page` has the page's files by their names. */
export async function serveView(
  name: string,
  page: ReadonlyMap<string, Answer>,
  options: ViewOptions = {},
): Promise<ViewServer> {
  const env = nodeEnvironment();
  const token = randomBytes(24).toString("hex");
  const file = await ViewedFile.open(env, name);
  const activity = new ActivityMeter(env, file);
  const reads = new Semaphore(READS_AT_ONCE);
  let proxy: URL | undefined;

  async function answer(request: IncomingMessage, wait: WaitOptions): Promise<Answer> {
    const asked = admit(request, token, proxy);
    switch (`${request.method} ${asked}`) {
      case "GET state":
        return json(await file.state());
      case "GET activity":
        return json(await activity.read());
      case "GET paths":
        return json(await file.use((root) => searchablePaths(root, wait)));
      case "POST descriptions": {
        const paths = await bodyOf(request, PATHS);
        return json(await file.use((root) => Promise.all(paths.map((path) => describe(root, path, wait)))));
      }
      case "POST values": {
        const wanted = await bodyOf(request, VALUES_REQUEST);
        const { header, body } = await reads.runExclusive(() =>
          file.use((root) => readPart(root, wanted, wait)),
        );
        return {
          type: "application/octet-stream",
          body,
          headers: { [VALUES_HEADER]: JSON.stringify(header) },
        };
      }
    }
    if (request.method !== "GET") throw new H5CoordError("READ_ONLY", "This server only shows the file");
    const found = page.get(asked);
    if (found) return found;
    throw new H5CoordError("NOT_FOUND", "There is no such page");
  }

  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const gone = new AbortController();
    setMaxListeners(0, gone.signal);
    response.on("close", () => gone.abort());
    const { type, body, headers } = await answer(request, { signal: gone.signal }).catch(
      (error: unknown): Answer => {
        const { code, message } = toWireError(error);
        response.statusCode = STATUS_CODES[code] ?? 409;
        return { type: "text/plain; charset=utf-8", body: forShell(message) };
      },
    );
    response.writeHead(response.statusCode, { ...HEADERS, ...headers, "content-type": type }).end(body);
  }

  const server = createServer((request, response) => void respond(request, response));
  const close = async (): Promise<void> => {
    server.close().closeAllConnections();
    await file.close();
  };
  try {
    const listen = async (): Promise<unknown> =>
      once(server.listen(options.port ?? 0, "127.0.0.1"), "listening");
    await listen().catch((error: unknown) => {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `Cannot listen on port ${options.port} (${messageOf(error)}). Choose another.`,
      );
    });
    const { port } = server.address() as AddressInfo;
    proxy = proxyUrl(options.proxy, process.env, port);
    return { port, token, proxy, close };
  } catch (error) {
    await close();
    throw error;
  }
}
