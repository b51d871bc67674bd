// The files that a concentrator has open. Its clients share each, and so share their syncs.
import type { Storage, WriteRequest } from "../../shared/storage/storage.ts";
import { DataIo } from "../../shared/transactions/data-io.ts";
import { ignore } from "../../shared/wait.ts";

export class SharedFile<File extends { storage: Storage }> {
  readonly file: File;
  private readonly io: DataIo;
  private readonly onUnused: () => void;
  private readonly changes = new Set<Promise<unknown>>();
  private users = 0;

  constructor(path: string, file: File, onUnused: () => void) {
    this.file = file;
    this.io = new DataIo(path, file.storage, () => true);
    this.onUnused = onUnused;
  }

  retain(): this {
    this.users++;
    return this;
  }

  release(): void {
    if (--this.users > 0) return;
    this.onUnused();
    this.file.storage.close().catch(ignore);
  }

  /** Keeps the file open meanwhile. */
  use<T>(work: (file: File) => Promise<T>): Promise<T> {
    this.retain();
    return work(this.file).finally(() => this.release());
  }

  /** With `sync`, the change is durable when it resolves. So a client never has to know what a crash has lost. */
  change<T>(sync: boolean, work: (file: File) => Promise<T>): Promise<T> {
    const changing = this.use(async (file) => {
      const { failures } = this.io;
      const result = await work(file);
      if (sync) await this.io.sync(failures);
      return result;
    }).finally(() => this.changes.delete(changing));
    this.changes.add(changing);
    return changing;
  }

  write(requests: readonly WriteRequest[], sync: boolean): Promise<void> {
    return this.change(sync, ({ storage }) => storage.write(requests));
  }

  /** Resolves when the changes that have begun are over. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.changes);
  }
}

export class SharedFiles<File extends { storage: Storage }> {
  private readonly byKey = new Map<string, SharedFile<File>>();

  /** The caller releases it. A file that is not needed, since another has its key, is closed. */
  share(key: string, path: string, file: File): SharedFile<File> {
    let shared = this.byKey.get(key);
    if (shared) file.storage.close().catch(ignore);
    else this.byKey.set(key, (shared = new SharedFile(path, file, () => this.byKey.delete(key))));
    return shared.retain();
  }
}
