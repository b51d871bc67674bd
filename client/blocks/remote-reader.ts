// How a handle in mode "r" gets at a file that this host does not have: through the owner while there is one, else
// under a lock that the concentrator holds for it.
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import type { Environment } from "../../shared/environment.ts";
import { hasCode, isInterruption } from "../../shared/errors.ts";
import { StorageLayer } from "../../shared/storage/layer.ts";
import { PageCache } from "../../shared/storage/page-cache.ts";
import type { ReadRequest, Storage } from "../../shared/storage/storage.ts";
import { readOnlyTransaction } from "../../shared/transactions/direct-reads.ts";
import { replaced, snapshotAtRest, type Writers } from "../../shared/transactions/reader.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import type { Operation } from "../../shared/transactions/transaction.ts";
import { ignore, waitFor, type WaitOptions } from "../../shared/wait.ts";
import type { Relay } from "../concentrator/relay.ts";

export interface RemoteFile {
  readonly env: Environment;
  readonly path: string;
  readonly relay: Relay;
  /** That of the relay, or a layer over it. */
  readonly storage: Storage;
  readonly inode: string;
  readonly format: FileFormat;
}

/** What was read counts only if the hold has outlasted the read. */
class Held extends StorageLayer {
  private readonly confirm: () => Promise<void>;

  constructor(storage: Storage, confirm: () => Promise<void>) {
    super(storage);
    this.confirm = confirm;
  }

  override async read(requests: readonly ReadRequest[]): Promise<number[]> {
    const counts = await this.inner.read(requests);
    await this.confirm();
    return counts;
  }
}

export class RemoteReader {
  private readonly file: RemoteFile;
  private readonly writers: Writers;

  constructor(file: RemoteFile, writers: Writers) {
    this.file = file;
    this.writers = writers;
  }

  view<T>(operation: Operation<T>, options: WaitOptions = {}): Promise<T> {
    const { env, path, relay, storage } = this.file;
    const atRest = (hold: string): Promise<T> =>
      // An error too may come of a file that has changed, so the end of the hold comes first.
      operation(readOnlyTransaction(new PageCache(storage), path)).finally(() => relay.confirm(hold, true));
    return waitFor(env.clock, options, "The call", () =>
      this.keepTrying(() => this.writers.view(operation, options), atRest),
    );
  }

  snapshot(): Promise<Snapshot> {
    const { path, relay, storage, format } = this.file;
    return this.keepTrying(
      () => this.writers.snapshot(),
      (hold) => {
        const release = (): void => void relay.confirm(hold, true).catch(ignore);
        const held = new Held(storage, () => relay.confirm(hold, false));
        return snapshotAtRest(
          held,
          path,
          format,
          () => release,
          () => relay.hasFolder(),
        ).catch((error: unknown) => {
          release();
          throw error;
        });
      },
    );
  }

  private async keepTrying<T>(joined: () => Promise<T>, atRest: (hold: string) => Promise<T>): Promise<T> {
    const { writers } = this;
    const { path, relay, inode, format } = this.file;
    for (let unjoined = false; ;) {
      try {
        if (writers.isJoined()) return await joined();
      } catch (error) {
        if (writers.isJoined() || !isInterruption(error)) throw error;
      }
      const hold = await relay.hold(format.name, unjoined);
      try {
        if (hold !== undefined) return await atRest(hold);
      } catch (error) {
        if (!hasCode(error, "SNAPSHOT_ENDED")) throw error;
        continue;
      }
      const theirs = await writers.join();
      unjoined = theirs === undefined;
      if (unjoined || theirs === inode) continue;
      await writers.leave();
      throw replaced(path);
    }
  }
}
