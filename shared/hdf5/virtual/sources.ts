// Finding the datasets that mappings name, in this file and in others. Only a client can open others.
import { H5CoordError, hasCode } from "../../errors.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import { type OtherFile, type OtherFiles, othersOf } from "../objects/other-files.ts";
import { parsePath, type Path, resolve, wrongKind } from "../objects/paths.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { SAME_FILE } from "./mappings.ts";

const MAX_OPEN_FILES = 16;

/** A file, in one attempt at reading it. */
export interface View {
  readonly file: Hdf5File;
  readonly ctx: HeapContext;
  /** The view of the file that has led here, which is still running. */
  readonly outer?: View;
  /** Whether it was begun for this visit, and ends with it. */
  readonly isOwn?: boolean;
}

type Use<T> = (view: View, dataset: StoredDataset) => Promise<T>;

function viewOf(path: string, view: View | undefined): View | undefined {
  return view === undefined || view.file.path === path ? view : viewOf(path, view.outer);
}

/** The files that one call has opened. They are closed with it, so that the next finds what is there by then. */
export class SourceFiles {
  /** Those used longest ago come first. */
  private readonly open = new Map<string, OtherFile>();
  private readonly asSnapshots: boolean;

  constructor(asSnapshots: boolean) {
    this.asSnapshots = asSnapshots;
  }

  /** Undefined where the file or the dataset is missing. `use` may run again, as any view does. */
  use<T>(view: View, { file, path }: { file: string; path: string }, use: Use<T>): Promise<T | undefined> {
    const [way, hops] = [parsePath(path), 0];
    return file === SAME_FILE
      ? this.within(view, way, hops, use)
      : this.enter(view, file, "source", way, hops, use);
  }

  async close(): Promise<void> {
    await Promise.allSettled(Array.from(this.open.values(), (file) => file.close()));
  }

  private async within<T>(view: View, path: Path, hopsSoFar: number, use: Use<T>): Promise<T | undefined> {
    const { ctx, file } = view;
    const hops = { count: hopsSoFar };
    const found = await resolve(ctx, ctx.root, path, hops);
    if (!(found instanceof ObjectHeader))
      return found && this.enter(view, found.file, "link", found.path, hops.count, use);
    if (found.kind !== "dataset")
      throw wrongKind(`${file.path}:/${path.names.join("/")}`, found.kind, "dataset");
    return use(view, await StoredDataset.load(found, undefined, file.env.threads));
  }

  private async enter<T>(
    outer: View,
    name: string,
    kind: "source" | "link",
    path: Path,
    hops: number,
    use: Use<T>,
  ): Promise<T | undefined> {
    const others = othersOf(outer.file, name);
    const place = await others.find(name, kind);
    if (place === undefined) return undefined;
    const running = viewOf(place.realPath, outer);
    if (running) return this.within({ ...running, outer, isOwn: false }, path, hops, use);
    try {
      const { root } = await this.file(others, place.realPath, outer);
      return await root.view((ctx) =>
        this.within({ file: root.file, ctx, outer, isOwn: true }, path, hops, use),
      );
    } catch (error) {
      if (
        !(error instanceof H5CoordError) ||
        hasCode(error, "INTERNAL") ||
        error.message.includes(place.realPath)
      )
        throw error;
      throw new H5CoordError(error.code, `In the source ${place.realPath}: ${error.message}`, {
        cause: error,
      });
    }
  }

  private async file(others: OtherFiles, path: string, inUse: View): Promise<OtherFile> {
    const file = this.open.get(path) ?? (await others.open(path, this.asSnapshots));
    this.open.delete(path);
    for (const [oldPath, old] of this.open) {
      if (this.open.size < MAX_OPEN_FILES) break;
      if (viewOf(oldPath, inUse)) continue;
      this.open.delete(oldPath);
      await old.close();
    }
    this.open.set(path, file);
    return file;
  }
}
