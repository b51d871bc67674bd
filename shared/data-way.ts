// Which way a client's bulk bytes go to a file and come from it.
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
