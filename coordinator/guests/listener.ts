// The port on which a local coordinator takes guests. It is loaded at the first knock.
import { createServer } from "node:https";
import { networkInterfaces } from "node:os";
import type { Channel } from "../../shared/environment.ts";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { MAX_ADDRESSES, PORTS_VARIABLE, type Reach } from "../../shared/protocol/invitation.ts";
import type { Log } from "../core/service.ts";
import { Gateway, HTTP_OPTIONS } from "../server/gateway.ts";
import { newCertificate } from "./certificate.ts";
import type { GuestListener } from "./invitations.ts";

const LOOPBACK = "127.0.0.1";

/** The first and the last. Port 0 is any free one. */
function allowedPorts(): [number, number] {
  const text = process.env[PORTS_VARIABLE]?.trim();
  if (!text) return [0, 0];
  const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
  const [first, last] = [Number(from), Number(to)];
  if (first >= 1 && first <= last && last <= 65_535) return [first, last];
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `${PORTS_VARIABLE} must be a port or a range such as 50000-50100, not ${JSON.stringify(text)}`,
  );
}

/** IPv4 first. A link-local IPv6 address is of no use without the name that the guest has for the link. */
function ownAddresses(): string[] {
  const usable = Object.values(networkInterfaces())
    .flatMap((each) => each ?? [])
    .filter(({ internal, scopeid }) => !internal && !scopeid)
    .toSorted((one, other) => one.family.localeCompare(other.family));
  return usable.length > 0 ? usable.slice(0, MAX_ADDRESSES).map(({ address }) => address) : [LOOPBACK];
}

export async function listenForGuests(
  reach: Reach,
  accept: (channel: Channel) => void,
  log: Log,
): Promise<GuestListener> {
  const [first, last] = allowedPorts();
  const { key, cert } = newCertificate();
  const server = createServer({ ...HTTP_OPTIONS, key, cert, minVersion: "TLSv1.3" }, (_request, response) =>
    response.writeHead(426).end(),
  );
  const gateway = new Gateway(server, accept);
  // With no host, Node listens on all addresses of both families.
  const host = reach === "loopback" ? LOOPBACK : undefined;
  for (let tried = first; ; tried++) {
    try {
      const { port } = await gateway.listen({ host, port: tried }, (error) =>
        log.warn({ error: error.message }, "cannot accept"),
      );
      const addresses = (): string[] => (host ? [host] : ownAddresses());
      return { port, certificate: cert, addresses, close: () => gateway.close() };
    } catch (error) {
      if (tried < last && (error as NodeJS.ErrnoException).code === "EADDRINUSE") continue;
      const where = first === 0 ? "a port" : `any port that ${PORTS_VARIABLE} allows`;
      throw new H5CoordError("UNREACHABLE", `It cannot listen on ${where}: ${messageOf(error)}`);
    }
  }
}
