// One handle's way to its dataset: reads that find it loaded, and what the handle remembers between calls.
import { externalAccess } from "../../../shared/hdf5/datasets/external-files.ts";
import type { ReadSettings } from "../../../shared/hdf5/datasets/read-elements.ts";
import type { Slab } from "../../../shared/hdf5/datasets/selection.ts";
import {
  type Description,
  settledChunks,
  signatureOf,
  type StoredDataset,
  withChunks,
} from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { loadDataset } from "../../../shared/hdf5/objects/target.ts";
import { slabToWire } from "../../../shared/hdf5/operations/content.ts";
import { holdsAddresses } from "../../../shared/hdf5/types/datatype.ts";
import type { HeapContext } from "../../../shared/hdf5/types/global-heap.ts";
import { withSources } from "../../../shared/hdf5/virtual/read.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { Binding } from "../binding.ts";

export type DatasetStep<T> = (dataset: StoredDataset) => Promise<T>;

/** The creator of a dataset that is not virtual need not know its layout. */
export type KnownDataset = Pick<StoredDataset, "description" | "shape" | "nullSpace"> &
  Partial<Pick<StoredDataset, "layout">>;

export class DatasetAccess {
  readonly binding: Binding;
  /** It changes only while the chunks are provisional. */
  description: Description;
  /** The shape that a call last saw. Only a guess, for work that is done ahead. */
  lastShape: readonly number[];
  readonly isVirtual: boolean;

  constructor(binding: Binding, { description, shape, layout }: KnownDataset) {
    this.isVirtual = layout?.kind === "virtual";
    this.binding = binding;
    this.description = description;
    this.lastShape = shape;
    binding.signature = signatureOf(description);
    binding.chunks = settledChunks(description);
  }

  /** For a read that is all of its operation. */
  get readSettings(): ReadSettings {
    const { file } = this.binding;
    const last = !holdsAddresses(this.description.datatype);
    return { last, external: externalAccess(file), willFill: file.blocks.env.willFill };
  }

  async shape(wait?: WaitOptions): Promise<readonly number[]> {
    if (this.isVirtual) return this.view(async ({ shape }) => shape, wait);
    return (this.lastShape = (await this.binding.ask("shape", {}, wait)).shape);
  }

  /** Makes the chunks final for a write of the slab, or else an append, so that they can be cut ahead of it. */
  async settleChunks(slab: Slab | undefined, wait?: WaitOptions): Promise<void> {
    const { chunks } = await this.binding.change(
      "settleChunks",
      { slab: slab && slabToWire(slab) },
      { wait },
    );
    this.#learn(withChunks(this.description, chunks, false));
  }

  async view<T>(step: DatasetStep<T>, options?: WaitOptions): Promise<T> {
    let found = this.description;
    const noting: DatasetStep<T> = (dataset) => {
      found = dataset.description;
      return step(dataset);
    };
    const result = await this.binding.view((ctx) => this.run(ctx, noting), options);
    // Only now is it known that the attempt has read a true state.
    this.#learn(found);
    return result;
  }

  async run<T>(ctx: HeapContext, step: DatasetStep<T>): Promise<T> {
    const dataset = await loadDataset(ctx, this.binding);
    const run: DatasetStep<T> = (found) => {
      this.lastShape = found.shape;
      return step(found);
    };
    return dataset.layout.kind === "virtual" ? withSources(this.binding.file, dataset, run) : run(dataset);
  }

  #learn(description: Description): void {
    if (!this.description.provisional) return;
    this.description = description;
    this.binding.chunks = settledChunks(description);
  }
}
