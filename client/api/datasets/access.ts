// One handle's way to its dataset: reads that find it loaded, and what the handle remembers between calls.
import { externalAccess } from "../../../shared/hdf5/datasets/external-files.ts";
import type { ReadSettings } from "../../../shared/hdf5/datasets/read-elements.ts";
import {
  type Description,
  signatureOf,
  type StoredDataset,
} from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { loadDataset } from "../../../shared/hdf5/objects/target.ts";
import { holdsAddresses } from "../../../shared/hdf5/types/datatype.ts";
import type { HeapContext } from "../../../shared/hdf5/types/global-heap.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { Binding } from "../binding.ts";

export type DatasetStep<T> = (dataset: StoredDataset) => Promise<T>;

export class DatasetAccess {
  readonly binding: Binding;
  readonly description: Description;
  /** The shape that a call last saw. Only a guess, for work that is done ahead. */
  lastShape: readonly number[];

  constructor(binding: Binding, { description, shape }: Pick<StoredDataset, "description" | "shape">) {
    this.binding = binding;
    this.description = description;
    this.lastShape = shape;
    binding.signature = signatureOf(description);
  }

  /** For a read that is all of its operation. */
  get readSettings(): ReadSettings {
    const { file } = this.binding;
    const last = !holdsAddresses(this.description.datatype);
    return { last, external: externalAccess(file), willFill: file.blocks.env.willFill };
  }

  async shape(wait?: WaitOptions): Promise<readonly number[]> {
    return (this.lastShape = (await this.binding.ask("shape", {}, wait)).shape);
  }

  view<T>(step: DatasetStep<T>, options?: WaitOptions): Promise<T> {
    return this.binding.view((ctx) => this.run(ctx, step), options);
  }

  async run<T>(ctx: HeapContext, step: DatasetStep<T>): Promise<T> {
    const dataset = await loadDataset(ctx, this.binding);
    this.lastShape = dataset.shape;
    return step(dataset);
  }
}
