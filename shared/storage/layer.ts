import type { ReadRequest, Storage, WriteRequest } from "./storage.ts";

/** A {@link Storage} that passes every call on. Extend it, and override the calls that your layer is about. */
export class StorageLayer implements Storage {
  /** The layer or driver below. */
  protected readonly inner: Storage;

  constructor(inner: Storage) {
    this.inner = inner;
  }

  read(requests: readonly ReadRequest[]): Promise<number[]> {
    return this.inner.read(requests);
  }

  write(requests: readonly WriteRequest[]): Promise<void> {
    return this.inner.write(requests);
  }

  size(): Promise<number> {
    return this.inner.size();
  }

  truncate(size: number): Promise<void> {
    return this.inner.truncate(size);
  }

  sync(): Promise<void> {
    return this.inner.sync();
  }

  close(): Promise<void> {
    return this.inner.close();
  }
}
