// Subfiles at the concentrators of other hosts. Each is the only writer of its subfiles, so every call can be repeated.
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import type { ReadRequest, WriteRequest } from "../../shared/storage/storage.ts";
import {
  type SubfileHosts,
  type SubfilePlace,
  type SubfileStorage,
} from "../../shared/storage/striped/subfile-hosts.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { type Credentials, routeTo } from "../session/route.ts";
import { IoLink, type Send } from "./io-link.ts";

class RemoteSubfile implements SubfileStorage {
  private readonly link: IoLink;
  private readonly place: SubfilePlace;
  private readonly isDumpers: boolean;

  constructor(link: IoLink, place: SubfilePlace, isDumpers = false) {
    this.link = link;
    this.place = place;
    this.isDumpers = isDumpers;
  }

  read(requests: readonly ReadRequest[]): Promise<number[]> {
    return this.call((send) => this.link.read(send, requests));
  }

  write(requests: readonly WriteRequest[]): Promise<void> {
    return this.call((send) => this.link.write(send, requests));
  }

  async size(): Promise<number> {
    return (await this.call((send) => send("io.size", {}))).size;
  }

  async truncate(size: number): Promise<void> {
    await this.call((send) => send("io.truncate", { size }));
  }

  async punch(address: number, size: number): Promise<boolean> {
    return (await this.call((send) => send("io.punch", { address, size }))).punched;
  }

  /** Each write was synced. A dumper asks all the same, which ends a predecessor's handle on this subfile too. */
  async sync(): Promise<void> {
    if (this.isDumpers) await this.size();
  }

  async close(): Promise<void> {
    this.link.close();
  }

  /** To its callers, a concentrator that fails is a disk that fails. They would take the other codes for their coordinator's. */
  async call<T>(work: (send: Send) => Promise<T>): Promise<T> {
    try {
      return await this.link.repeatedly(work);
    } catch (cause) {
      if (!hasCode(cause, "UNREACHABLE", "UNAUTHORIZED", "PROTOCOL")) throw cause;
      const { url, subfile } = this.place;
      const needs = `It needs "h5coord serve --subfiles FOLDER" at ${url}, with the same token`;
      throw new H5CoordError(
        "IO_ERROR",
        `Cannot reach the subfile ${subfile}. ${needs}. ${messageOf(cause)}`,
        { cause },
      );
    }
  }
}

/** `urls` are in an array, or have commas between them. A subfile is connected to when it is first used. */
export function subfileHosts(
  env: ClientEnvironment,
  urls: string | readonly string[],
  credentials: Credentials = {},
  dumper?: true,
): SubfileHosts {
  const subfileAt = (place: SubfilePlace, open: (send: Send) => Promise<unknown>): RemoteSubfile =>
    new RemoteSubfile(new IoLink(env, routeTo(env, [place.url], credentials), open), place, dumper);
  return {
    urls: routeTo(env, [urls].flat(), credentials).endpoint().urls,
    async open(place, flag) {
      const subfile = subfileAt(place, (send) =>
        send("io.openSubfile", { subfile: place.subfile, flag, dumper }),
      );
      try {
        if (flag === "replace") await subfile.size();
        return subfile;
      } catch (error) {
        await subfile.close();
        throw error;
      }
    },
    async remove(place) {
      const subfile = subfileAt(place, async () => {});
      await subfile
        .call((send) => send("io.removeSubfile", { subfile: place.subfile }))
        .finally(() => subfile.close());
    },
    forDumper: () => subfileHosts(env, urls, credentials, true),
  };
}
