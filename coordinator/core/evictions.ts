// An operator's eviction of a process. Its services journal what they take away; the refusal of new requests is not kept.
import type { z } from "zod";
import { H5CoordError } from "../../shared/errors.ts";
import type { evict, Evicted } from "../../shared/protocol/session.ts";
import type { Log, Party, Peer, Service } from "./service.ts";

/** It must learn that its locks are lost, and can say when it has stopped using them. */
const STILL_SERVED = new Set(["ping", "lock.renew", "lock.release"]);

function keyOf({ process: { realm, pid, started } }: Party): string {
  return `${realm} ${pid} ${started}`;
}

function placeOf({ process: { host, pid } }: Party): string {
  return `${host}:${pid}`;
}

export function evictedFrom(what: string): H5CoordError {
  return new H5CoordError("EVICTED", `This process was evicted from ${what} with "h5coord evict"`);
}

export class Evictions {
  private readonly processes = new Set<string>();
  private readonly services: readonly Service[];
  private readonly log: Log;

  constructor(services: readonly Service[], log: Log) {
    this.services = services;
    this.log = log;
  }

  assertServed(peer: Peer, type: string): void {
    if (this.processes.size > 0 && this.processes.has(keyOf(peer)) && !STILL_SERVED.has(type))
      throw evictedFrom("its coordinator");
  }

  async evict(by: Peer, peers: readonly Peer[], { client, now }: z.output<typeof evict>): Promise<Evicted> {
    const { scope } = by;
    const connected = scope ? [] : peers.filter((peer) => !peer.internal);
    const key = this.find(client, [
      ...connected,
      ...this.services.flatMap((it) => it.parties?.(scope) ?? []),
    ]);
    const isOf = (party: Party): boolean => keyOf(party) === key;
    this.log.warn({ client, by: by.name, file: scope?.path }, "client evicted");
    if (!scope) this.processes.add(key);
    const parts = this.services.map(async (service) => service.evict?.({ isOf, now, scope }));
    // That ends its waits, and its part in teams and dumps.
    for (const peer of connected.filter(isOf)) peer.drop("it was evicted");
    return Object.assign({ files: [], locks: [] }, ...(await Promise.all(parts))) as Evicted;
  }

  private find(client: string, parties: readonly Party[]): string {
    const found = new Map<string, Party>();
    for (const party of parties)
      if ([party.name, placeOf(party)].includes(client)) found.set(keyOf(party), party);
    const named = JSON.stringify(client);
    if (found.size === 0)
      throw new H5CoordError("NOT_FOUND", `There is no client ${named}. "h5coord status" lists them.`);
    if (found.size === 1) return [...found.keys()][0];
    const places = Array.from(found.values(), placeOf).slice(0, 5).join(", ");
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${found.size} processes go by ${named}. Name one as host:pid (${places}).`,
    );
  }
}
