// The file that `concat` writes. Each commit adds whole sources, with their rows and their records.
import type { File } from "../../../client/api/index.ts";
import { H5CoordError } from "../../../shared/errors.ts";
import type { Context } from "../../../shared/hdf5/context.ts";
import { resize } from "../../../shared/hdf5/datasets/resize.ts";
import { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { eraseAttribute } from "../../../shared/hdf5/objects/attribute-values.ts";
import { parsePath, resolve } from "../../../shared/hdf5/objects/paths.ts";
import { ObjectHeader } from "../../../shared/hdf5/structures/object-header.ts";
import { holdsReferences } from "../../../shared/hdf5/types/datatype.ts";
import type { HeapContext } from "../../../shared/hdf5/types/global-heap.ts";
import { isBlankFile } from "../files.ts";
import { naming } from "../source-list.ts";
import type { Contribution } from "./agreement.ts";
import { typeForBoth } from "./element-types.ts";
import type { GrowingMember, Model } from "./model.ts";
import type { OpenSource } from "./open-source.ts";
import { type JoinedSource, readRecordText, rowsOf, writeRecord } from "./record.ts";
import { type Retarget, RowWriter } from "./rows.ts";
import { makeSkeleton } from "./skeleton.ts";
import { referentsOf } from "./values.ts";

/** A source that is open and has been checked. */
export type Checked = Contribution & { readonly opened: OpenSource };

/** What the destination had when it was last read. */
export interface Progress {
  readonly text: string | undefined;
  readonly sources: readonly JoinedSource[];
}

/** Another `concat` has added to the destination, so this one must look again at what is missing. */
export class Overtaken extends Error {}

function joinedSource({ opened, parts }: Checked): JoinedSource {
  const rows = parts.map((part) => part?.rows ?? 0);
  return { ...opened.source.record, rows: rows.every((count) => count === rows[0]) ? rows[0] : rows };
}

export class Destination {
  private readonly file: File;
  private readonly model: Model;
  private readonly signal: AbortSignal;
  progress: Progress;

  constructor(file: File, model: Model, progress: Progress, signal: AbortSignal) {
    this.file = file;
    this.model = model;
    this.progress = progress;
    this.signal = signal;
  }

  async add(batch: readonly Checked[]): Promise<void> {
    this.progress = await this.file.binding.update((ctx) => this.addIn(ctx, batch));
  }

  private async addIn(ctx: HeapContext, batch: readonly Checked[]): Promise<Progress> {
    const { model, progress } = this;
    const { layout } = model;
    const isNew = progress.text === undefined;
    if ((await readRecordText(ctx)) !== progress.text || (isNew && !(await isBlankFile(ctx))))
      throw new Overtaken();
    const { file: first } = batch[0];
    if (isNew) await naming(first.name, () => makeSkeleton(model, first, this.file.binding.file, ctx));
    const sources = [...progress.sources, ...batch.map(joinedSource)];
    for (const [index, member] of model.growing.entries()) await this.addRows(ctx, member, index, batch);
    if (layout.newDimension)
      await resize(await this.datasetAt(ctx, layout.newDimension), [sources.length], { willWrite: true });
    return { text: await writeRecord(ctx, { ...layout, sources }), sources };
  }

  private async addRows(
    ctx: HeapContext,
    member: GrowingMember,
    index: number,
    batch: readonly Checked[],
  ): Promise<void> {
    const { path, treatment, traits } = member;
    const dataset = await this.datasetAt(ctx, path);
    const axis = treatment === "stack" ? 0 : treatment;
    const start = rowsOf(this.progress.sources, index);
    const shape = (treatment === "stack" ? [0, ...traits.shape] : traits.shape).with(axis, start);
    if (
      String(shape) !== String(dataset.shape) ||
      typeForBoth(dataset.datatype, traits.datatype) !== dataset.datatype
    )
      throw this.edited(path);
    const added = batch.reduce((sum, { parts }) => sum + (parts[index]?.rows ?? 0), 0);
    await resize(dataset, shape.with(axis, start + added), { willWrite: true });
    if (traits.isBare) return;
    const writer = new RowWriter(dataset, member, start, () => this.signal.throwIfAborted());
    const addresses = holdsReferences(traits.datatype) ? await this.addresses(ctx) : undefined;
    for (const { file, parts } of batch) {
      const part = parts[index];
      const referent = referentsOf(file.tree, this.model.layout, path, true);
      const retarget: Retarget = (target) => ({
        ...target,
        address: addresses?.get(referent(target)) as number,
      });
      if (part) await naming(`${file.name}:${path}`, () => writer.add(part, retarget));
    }
    await writer.flush();
    const later = batch.slice(Number(this.progress.sources.length === 0));
    for (const name of new Set(later.flatMap(({ parts }) => parts[index]?.outdates ?? [])))
      await eraseAttribute(dataset.header, name);
  }

  /** Of all that rows may refer to, by path. */
  private async addresses(ctx: Context): Promise<Map<string, number>> {
    const addresses = new Map<string, number>();
    for (const { path, treatment } of this.model.members) {
      const found = treatment === "once" ? await resolve(ctx, ctx.root, parsePath(path)) : undefined;
      if (found instanceof ObjectHeader) addresses.set(path, found.address);
    }
    return addresses;
  }

  private async datasetAt(ctx: Context, path: string): Promise<StoredDataset> {
    const found = await resolve(ctx, ctx.root, parsePath(path));
    if (found instanceof ObjectHeader && found.kind === "dataset")
      return StoredDataset.load(found, undefined, true);
    throw this.edited(path);
  }

  private edited(path: string): H5CoordError {
    return new H5CoordError(
      "FILE_CHANGED",
      `${path} of ${this.file.filename} is no longer as concat left it. Name a new destination.`,
    );
  }
}
