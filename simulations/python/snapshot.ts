// A snapshot as the Python package holds it, on a connection of its own. It follows `_snapshot.py`.
import { Mutex } from "async-mutex";
import type { Cancel } from "../../shared/environment.ts";
import { Change, decodeChanges, sourceOf, writtenBytes } from "../../shared/protocol/changes.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import { ignore } from "../../shared/wait.ts";
import type { WorkloadSnapshot } from "../hdf5/api.ts";
import { Again, PythonChannel } from "./channel.ts";
import type { PythonDisk } from "./disk.ts";

const RENEWAL_MS = 5000;

async function readPadded(disk: PythonDisk, address: number, into: Uint8Array): Promise<void> {
  into.fill(0, await disk.read(address, into));
}

export class PythonSnapshot implements WorkloadSnapshot {
  size = 0;
  private readonly channel: PythonChannel;
  private readonly mutex = new Mutex();
  private disk: PythonDisk | undefined;
  private stopRenewing: Cancel = ignore;
  private isClosed = false;

  private constructor(channel: PythonChannel) {
    this.channel = channel;
  }

  static async take({ env, path, durability }: PythonChannel): Promise<PythonSnapshot> {
    const channel = new PythonChannel(env, path, "r", durability, false);
    const snapshot = new PythonSnapshot(channel);
    try {
      snapshot.size = (await snapshot.ask("snapshot")).end as number;
    } catch (error) {
      await snapshot.close();
      throw error;
    }
    [snapshot.disk, channel.disk] = [channel.disk, undefined];
    snapshot.renewLater();
    return snapshot;
  }

  read(address: number, into: Uint8Array): Promise<void> {
    const { disk } = this;
    const fields = { address, length: into.length, direct: disk !== undefined };
    return this.mutex.runExclusive(async () => {
      if (disk) await readPadded(disk, address, into);
      const list =
        ((await this.ask("readSnapshot", fields)).bytes as Uint8Array | undefined) ?? new Uint8Array();
      if (!disk) return into.set(list);
      const entries = decodeChanges(list);
      for (const entry of entries) {
        const part = into.subarray(entry.address - address).subarray(0, entry.length);
        if (entry.kind === Change.redirect) await readPadded(disk, sourceOf(list, entry), part);
        else if (entry.kind === Change.write) part.set(writtenBytes(list, entry));
        else part.fill(0);
      }
      if (entries.some(({ kind }) => kind === Change.redirect)) await this.renew();
    });
  }

  close(): Promise<void> {
    const { channel } = this;
    this.isClosed = true;
    this.stopRenewing();
    return this.mutex.runExclusive(async () => {
      if (channel.link) await channel.request("hdf5.endSnapshot", {}).catch(ignore);
      channel.drop();
      await this.disk?.close();
    });
  }

  private renew(): Promise<unknown> {
    return this.ask("readSnapshot", { address: 0, length: 0, direct: true });
  }

  private renewLater(): void {
    if (this.isClosed) return;
    const renew = (): void =>
      void this.mutex
        .runExclusive(() => this.renew())
        .catch(ignore)
        .then(() => this.renewLater());
    this.stopRenewing = this.channel.env.clock.after(RENEWAL_MS, renew, true);
  }

  private async ask(name: string, fields = {}): Promise<Message> {
    for (;;) {
      try {
        return await this.channel.request(`hdf5.${name}`, fields);
      } catch (error) {
        if (!(error instanceof Again)) throw error;
      }
    }
  }
}
