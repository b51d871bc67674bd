// Measures progress by the bytes that are read.
import { StorageLayer } from "../../shared/storage/layer.ts";
import type { ReadRequest, Storage } from "../../shared/storage/storage.ts";
import type { Advance } from "./output.ts";

class ReadMeter extends StorageLayer {
  readonly #advance: Advance;

  constructor(inner: Storage, advance: Advance) {
    super(inner);
    this.#advance = advance;
  }

  override async read(requests: readonly ReadRequest[]): Promise<number[]> {
    const counts = await this.inner.read(requests);
    this.#advance(counts.reduce((sum, count) => sum + count, 0));
    return counts;
  }
}

/** Tells `advance` of the bytes that are read through it. */
export function metered(storage: Storage, advance: Advance): Storage {
  return new ReadMeter(storage, advance);
}
