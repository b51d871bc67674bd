// Which way a client's bulk bytes go to a file and come from it.
import { H5CoordError } from "./errors.ts";
import { isSameHost, type Mount } from "./hosts.ts";

export interface DataWay {
  /** With `none`, the client cannot join the file's writers. */
  way: "direct" | "concentrator" | "none";
  /** A clause, for people. */
  why: string;
}

/**
 * `client` is absent for one that does not have the file. `owner` is from where the file's dumper sees it. Only a
 * coordinator that reaches the file has a concentrator.
 */
export function dataWay(client: Mount | undefined, owner: Mount, hasConcentrator: boolean): DataWay {
  const relayed = hasConcentrator ? "concentrator" : "none";
  if (!client) return { way: relayed, why: "it does not have the file" };
  if (client.bypassesCache && owner.bypassesCache)
    return { way: "direct", why: `on ${client.fileSystem}, O_DIRECT goes past the cache of each host` };
  const unfit = [client, owner].find(({ coherent }) => !coherent);
  if (unfit) {
    // The owner's own host is no exception where there is a choice, since another host may take the file over.
    if (!hasConcentrator && isSameHost(client.host, owner.host))
      return { way: "direct", why: "it shares its host's cache with the file's dumper" };
    return {
      way: relayed,
      why: `on ${unfit.fileSystem}, one host may miss or overwrite what another has written`,
    };
  }
  const disk = [client, owner].find(({ local }) => local);
  if (!disk) return { way: "direct", why: `${client.fileSystem} keeps the caches of all hosts coherent` };
  if (client.host.boot === owner.host.boot || !hasConcentrator)
    return { way: "direct", why: `${disk.fileSystem} is a local disk, with one cache` };
  return { way: relayed, why: `${disk.fileSystem} is a local disk, and the file's owner is on another host` };
}

/** The way to a file whose subfiles lie on other hosts. */
export const TO_SUBFILE_HOSTS: DataWay = { way: "concentrator", why: "its subfiles lie on other hosts" };

/**
 * Fails where there is none. That goes for a reader too, whose cache would be stale. Undefined for an opener that does
 * no I/O of its own.
 */
export function wayOfOpener(
  path: string,
  owner: Mount,
  { mount, relays = false }: { mount?: Mount; relays?: boolean },
): DataWay | undefined {
  if (!mount && !relays) return undefined;
  const found = dataWay(mount, owner, relays);
  if (found.way !== "none") return found;
  throw new H5CoordError(
    "UNSUPPORTED",
    `${path} is written from ${owner.host.name}, so its writers cannot be joined from ${mount?.host.name}: ` +
      `${found.why}. Start the coordinator with --root, on a host that has the file, and use this release's client.`,
  );
}
