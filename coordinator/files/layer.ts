import { ExtentSet } from "../../shared/extents.ts";
import { Overlay } from "../../shared/overlay.ts";
import { Change, type ChangeEntry } from "../../shared/protocol/changes.ts";

/** What has happened since some dump began. */
export class Layer {
  readonly dirty = new Overlay();
  readonly freed = new ExtentSet();

  get isEmpty(): boolean {
    return this.dirty.isEmpty && this.freed.total === 0;
  }

  take(list: Uint8Array, entry: ChangeEntry): void {
    this.dirty.take(list, entry);
    if (entry.kind === Change.free) this.freed.add(entry.address, entry.length);
  }
}
