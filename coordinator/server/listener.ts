// Where `serve` listens, with or without TLS, and the URLs that reach it.
import { lookup } from "node:dns/promises";
import http from "node:http";
import https from "node:https";
import { BlockList, isIPv6 } from "node:net";
import { hostname } from "node:os";
import type { Channel } from "../../shared/environment.ts";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { diskError } from "../../shared/node/disk.ts";
import type { Log } from "../core/service.ts";
import { certifiedName, type Identity, readIdentity } from "./certificate.ts";
import { Gateway, HTTP_OPTIONS } from "./gateway.ts";

export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_PORT = 7455;

/** Where and how a coordinator listens. */
export interface ListenOptions {
  /** An address or name of this host. `0.0.0.0` and `::` mean all its interfaces. Default: `127.0.0.1`. */
  host?: string;
  /** 0 picks a free one. Default: 7455. */
  port?: number;
  /** The URL by which clients reach it. Default: from `host`, or from the host's name for all interfaces. */
  advertise?: string;
  /** The path of a PEM certificate chain. With `tlsKey`, it serves `wss://`. */
  tlsCert?: string;
  /** The path of the certificate's private key. */
  tlsKey?: string;
  /** Allows plain `ws://` on other addresses than loopback. Tokens and data then cross the network readably. */
  insecure?: boolean;
}

export interface Listener {
  url: string;
  /** Further URLs by which this host reaches it. */
  aliases: string[];
  /** Reads the certificate and its key again, and gives false if there are none. On a failure, the old ones stay. */
  reloadCertificate(): boolean;
  close(): void;
}

function invalid(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

function identityOf({ tlsCert, tlsKey }: ListenOptions): Identity | undefined {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) throw invalid("--tls-cert and --tls-key go together");
  return readIdentity(tlsCert, tlsKey);
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

function isLoopback(address: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet("127.0.0.0", 8);
  loopback.addAddress("::1", "ipv6");
  return loopback.check(address, isIPv6(address) ? "ipv6" : "ipv4");
}

async function addressOf(host: string): Promise<string> {
  if (host === "") throw invalid("--host is empty. Give an address or a name of this host.");
  try {
    return (await lookup(host)).address;
  } catch (error) {
    throw invalid(`--host ${host} is not a known name or an address (${messageOf(error)})`);
  }
}

function listenError(error: unknown, where: string): H5CoordError {
  const { code } = error as NodeJS.ErrnoException;
  if (code === "EADDRINUSE")
    return new H5CoordError("EXISTS", `Another program listens on ${where}. Choose another --port.`);
  if (code === "EADDRNOTAVAIL")
    return invalid(`Cannot listen on ${where}: --host is not an address of this host`);
  return diskError(error, "listen on", where);
}

export async function listen(
  options: ListenOptions,
  log: Log,
  onRequest: http.RequestListener,
  onChannel: (channel: Channel) => void,
): Promise<Listener> {
  const { port = DEFAULT_PORT, advertise } = options;
  const host = withoutBrackets((options.host ?? DEFAULT_HOST).trim());
  if (!Number.isInteger(port) || port < 0 || port > 65_535)
    throw invalid(`--port must be from 0 to 65535, not ${port}`);
  if (advertise !== undefined && !(/^wss?:\/\/[^,@]+$/i.test(advertise) && URL.canParse(advertise))) {
    throw invalid(`--advertise needs one URL such as wss://head-node:7455, not ${JSON.stringify(advertise)}`);
  }
  const identity = identityOf(options);
  const secure = identity && https.createServer({ ...HTTP_OPTIONS, ...identity });
  const server = (secure ?? http.createServer(HTTP_OPTIONS)).on("request", onRequest);
  const address = await addressOf(host);
  if (!secure && !options.insecure && !isLoopback(address)) {
    throw invalid(
      `Plain ws:// on ${host} would show the token to the network. Give --tls-cert and --tls-key, or --insecure on a network that you trust.`,
    );
  }
  const everywhere = address === "0.0.0.0" || address === "::";
  const names = everywhere ? [hostname(), DEFAULT_HOST] : [host, address];
  if (names.includes(DEFAULT_HOST)) names.push("localhost");
  // A name for loopback would lead the clients of other hosts astray.
  const offered = advertise
    ? [withoutBrackets(new URL(advertise).hostname)]
    : everywhere
      ? [names[0]]
      : names;
  const advertised = identity ? certifiedName(identity, offered) : offered[0];
  const gateway = new Gateway(server, onChannel);
  const bound = await gateway
    .listen({ host: address, port }, (error) => log.warn({ error: error.message }, "cannot accept"))
    .catch((error: unknown) => Promise.reject(listenError(error, `${host} port ${port}`)));

  const urlOf = (name: string): string =>
    `${secure ? "wss" : "ws"}://${isIPv6(name) ? `[${name}]` : name}:${bound.port}`;
  return {
    url: advertise ?? urlOf(advertised),
    aliases: names.map(urlOf),
    reloadCertificate() {
      const renewed = identityOf(options);
      if (!renewed) return false;
      certifiedName(renewed, [advertised]);
      secure?.setSecureContext(renewed);
      return true;
    },
    close: () => gateway.close(),
  };
}
