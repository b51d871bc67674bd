// What is to be read in place of a file's own bytes: some from memory, and some from elsewhere in the file.
import type { ExtentTuple } from "./extents.ts";
import {
  Change,
  type ChangeEntry,
  ChangeWriter,
  decodeChanges,
  sourceOf,
  writtenBytes,
} from "./protocol/changes.ts";
import { RangeMap } from "./range-map.ts";
import { RedirectMap } from "./redirect-map.ts";

/** The two parts never overlap, and the newest change wins. */
export class Overlay {
  readonly bytes = new RangeMap();
  readonly redirects = new RedirectMap();

  static decode(list: Uint8Array): Overlay {
    const overlay = new Overlay();
    for (const entry of decodeChanges(list)) overlay.take(list, entry);
    return overlay;
  }

  /** A copy of the layers' parts in the extents. Later layers win. */
  static of(extents: readonly ExtentTuple[], layers: readonly Overlay[]): Overlay {
    const overlay = new Overlay();
    for (const layer of layers) overlay.cover(layer, extents);
    return overlay;
  }

  get isEmpty(): boolean {
    return this.bytes.size === 0 && this.redirects.size === 0;
  }

  overlaps(address: number, length: number): boolean {
    return this.bytes.overlaps(address, length) || this.redirects.overlaps(address, length);
  }

  write(address: number, bytes: Uint8Array): void {
    this.redirects.delete(address, bytes.length);
    this.bytes.set(address, bytes);
  }

  redirect(address: number, length: number, source: number): void {
    this.bytes.delete(address, length);
    this.redirects.set(address, length, source);
  }

  delete(address: number, length: number): void {
    this.bytes.delete(address, length);
    this.redirects.delete(address, length);
  }

  /** Only writes, redirects and frees change it. */
  take(list: Uint8Array, entry: ChangeEntry): void {
    const { kind, address, length } = entry;
    if (kind === Change.write) this.write(address, writtenBytes(list, entry));
    else if (kind === Change.redirect) this.redirect(address, length, sourceOf(list, entry));
    else if (kind === Change.free) this.delete(address, length);
  }

  /** Lays a copy of the other over it. */
  cover(other: Overlay, extents: readonly ExtentTuple[] = [[0, Infinity]]): void {
    if (other.isEmpty) return;
    for (const extent of extents) {
      for (const piece of other.bytes.within(...extent)) this.write(...piece);
      for (const redirect of other.redirects.within(...extent)) this.redirect(...redirect);
    }
  }

  encode(out = new ChangeWriter()): Uint8Array {
    for (const piece of this.bytes.toArray()) out.write(0, ...piece);
    for (const redirect of this.redirects.toArray()) out.redirect(0, ...redirect);
    return out.finish();
  }
}
