// A file, through the concentrator of its coordinator. Where its subfiles have concentrators of their own, the bytes
// go straight to those.
import type { ExtentTuple } from "../../shared/extents.ts";
import type { FormatName } from "../../shared/protocol/files.ts";
import type { IoCalls, OpenedFile } from "../../shared/protocol/io.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import type { ReadRequest, Storage, WriteRequest } from "../../shared/storage/storage.ts";
import { StripedStorage } from "../../shared/storage/striped/striped-storage.ts";
import { ignore } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";
import { IoLink } from "./io-link.ts";
import { subfileHosts } from "./subfile-hosts.ts";

export class Relay {
  private readonly link: IoLink<OpenedFile>;
  private subfiles?: Promise<Storage>;

  /** Without an `inode`, it keeps to the file that it finds first. */
  constructor(env: ClientEnvironment, route: Route, terms: IoCalls["io.open"]["request"]) {
    let { inode } = terms;
    this.link = new IoLink(env, route, async (send) => {
      const opened = await send("io.open", { ...terms, inode });
      ({ inode } = opened);
      if (opened.places) this.subfiles ??= this.openSubfiles(opened, terms.writes);
      return opened;
    });
  }

  describe(): Promise<OpenedFile> {
    return this.link.repeatedly(async (_send, opened) => opened);
  }

  /** This and the next two are tried once, since the file's owner may be another after an interruption. */
  read(requests: readonly ReadRequest[]): Promise<number[]> {
    return this.link.once(
      async (send) => (await this.subfiles)?.read(requests) ?? this.link.read(send, requests),
    );
  }

  write(
    requests: readonly WriteRequest[],
    run: string,
    onUnanswered: (ranges: ExtentTuple[]) => void,
  ): Promise<void> {
    return this.link.once(
      async (send) =>
        (await this.subfiles)?.write(requests) ?? this.link.write(send, requests, run, onUnanswered),
    );
  }

  size(): Promise<number> {
    return this.link.once(async (send) => (await send("io.size", {})).size);
  }

  /** Undefined for a file that has an owner. */
  async hold(format: FormatName, unjoined: boolean): Promise<string | undefined> {
    return (await this.link.repeatedly((send) => send("io.hold", { format, unjoined }))).hold;
  }

  /** Fails with `SNAPSHOT_ENDED` unless the hold has lasted. */
  async confirm(hold: string, release: boolean): Promise<void> {
    await this.link.repeatedly((send) => send("io.confirm", { hold, release }));
  }

  /** Whether the file has a `.coord` folder. */
  async hasFolder(): Promise<boolean> {
    return (await this.link.repeatedly((send) => send("io.hasFolder", {}))).hasFolder;
  }

  /** Fails the calls that wait for this coordinator with `CLOSED`. Those of subfiles go on. */
  disconnect(): void {
    this.link.close();
  }

  close(): void {
    this.disconnect();
    this.subfiles?.then((storage) => storage.close()).catch(ignore);
  }

  private async openSubfiles({ stripes, places = [] }: OpenedFile, writes: boolean): Promise<Storage> {
    const { env, connection } = this.link;
    const hosts = subfileHosts(
      env,
      places.map(({ url }) => url),
      connection.route.endpoint(),
    );
    const open = async (place: (typeof places)[number]): Promise<{ path: string; storage: Storage }> => ({
      path: place.subfile,
      storage: await hosts.open(place, writes ? "write" : "read"),
    });
    // Clients never write the superblock, which is all that a stub has.
    const stub = { storage: new MemoryStorage(), mirrored: 0 };
    return new StripedStorage(stripes!.size, await Promise.all(places.map(open)), stub);
  }
}
