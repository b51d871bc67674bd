import { existsSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import type { ClientOptions } from "ws";
import type { Channel, Network } from "../environment.ts";
import { H5CoordError } from "../errors.ts";
import { UntrustedServer } from "../untrusted-server.ts";
import { ignore } from "../wait.ts";
import { networkId } from "./account.ts";
import { diskError } from "./disk.ts";
import { socketPathOf } from "./local-home.ts";
import { ClientChannel, WEB_SOCKET_OPTIONS } from "./socket-channel.ts";
import { loadWs } from "./ws.ts";

/** The time-out is counted in steps, so that a blocked event loop uses up only one of them. */
const TIMEOUT_STEPS = 4;

function configuredCa(): string | undefined {
  const path = process.env.H5COORD_CA;
  try {
    return path ? readFileSync(path, "utf8") : undefined;
  } catch (error) {
    throw diskError(error, "read the certificate that H5COORD_CA names,", path ?? "");
  }
}

function explain(error: NodeJS.ErrnoException): string {
  // A name with several addresses fails with an AggregateError, which has a code but no message.
  const cause = error.message || String(error.code);
  if (error.code === "EPROTO") return "it does not speak TLS; try ws:// in place of wss://";
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(error.code ?? "")) {
    return `${cause}; set H5COORD_CA to the file of the certificate to trust`;
  }
  return cause;
}

async function connect(
  url: string,
  { ca, pinned, timeoutMs }: Parameters<Network["connect"]>[1],
): Promise<Channel> {
  const socketPath = socketPathOf(url);
  // Before ws is loaded, which can then happen while a local coordinator starts.
  if (socketPath !== undefined && !existsSync(socketPath))
    throw new H5CoordError("UNREACHABLE", `there is no socket at ${socketPath}`);
  const { WebSocket } = loadWs();
  const net = await import("node:net");
  let socket: Socket & Partial<Pick<TLSSocket, "authorizationError">>;
  const options: ClientOptions = {
    ...WEB_SOCKET_OPTIONS,
    // Masking guards proxies against web pages. With a key of zeros, neither end spends time on it.
    generateMask: (key) => void key.fill(0),
    ...(/^wss:/i.test(url) && { ca: ca ?? configuredCa() }),
    // Whatever NODE_TLS_REJECT_UNAUTHORIZED says. The types of ws ask for a boolean, where Node wants no error.
    ...(pinned && { rejectUnauthorized: true, checkServerIdentity: ignore as () => never }),
    ...(socketPath !== undefined && { createConnection: () => net.connect(socketPath) }),
    finishRequest: (request) => void request.once("socket", (dialed) => (socket = dialed.unref())).end(),
  };
  return new Promise((resolve, reject) => {
    const webSocket = new WebSocket(socketPath === undefined ? url : "ws://localhost", options);
    const fail = (why: string, untrusted = false): void => {
      clearInterval(timer);
      reject(untrusted ? new UntrustedServer(why) : new H5CoordError("UNREACHABLE", why));
    };
    let steps = 0;
    const timer = setInterval(() => {
      if (++steps < TIMEOUT_STEPS) return;
      fail(`no answer from ${url} in ${timeoutMs} ms`);
      webSocket.terminate();
    }, timeoutMs / TIMEOUT_STEPS).unref();
    webSocket.on("error", (error: NodeJS.ErrnoException) => {
      const untrusted = error.code === "EPROTO" || Boolean(socket?.authorizationError);
      fail(pinned && untrusted ? `another program answers at ${url}` : explain(error), untrusted);
    });
    webSocket.once("open", () => {
      clearInterval(timer);
      socket.ref();
      resolve(new ClientChannel(webSocket, socket));
    });
  });
}

export const nodeNetwork: Network = { connect, id: networkId };
