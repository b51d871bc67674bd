// One handle's way to its dataset: operations that find it loaded, and what the handle remembers between them.
import type { WaitOptions } from "../../../shared/wait.ts";
import type { Binding } from "../api/binding.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { holdsAddresses } from "../types/datatype.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { externalAccess } from "./external-files.ts";
import type { ReadSettings } from "./read-elements.ts";
import { type Description, descriptionOf, pipelineOf, StoredDataset } from "./stored-dataset.ts";

export type DatasetStep<T> = (dataset: StoredDataset) => Promise<T>;

export class Access {
  readonly binding: Binding;
  readonly description: Description;
  /** The shape that an attempt last saw. Only a guess, for work that is done ahead. */
  lastShape: readonly number[];

  constructor(binding: Binding, { description, shape }: Pick<StoredDataset, "description" | "shape">) {
    this.binding = binding;
    const pipeline = pipelineOf(description, binding.file.blocks.env.threads);
    this.description = descriptionOf(description, description.fill, description.messages, pipeline);
    this.lastShape = shape;
  }

  /** For a read that is all of its operation. */
  get readSettings(): ReadSettings {
    const { file } = this.binding;
    const last = !holdsAddresses(this.description.datatype);
    return { last, external: externalAccess(file), willFill: file.blocks.env.willFill };
  }

  view<T>(step: DatasetStep<T>, options?: WaitOptions): Promise<T> {
    return this.binding.view((ctx) => this.run(ctx, step), options);
  }

  update<T>(step: DatasetStep<T>, options?: WaitOptions): Promise<T> {
    return this.binding.update((ctx) => this.run(ctx, step), options);
  }

  async run<T>(ctx: HeapContext, step: DatasetStep<T>): Promise<T> {
    const header = await ObjectHeader.load(ctx, this.binding.address);
    const dataset = await StoredDataset.load(header, this.description);
    this.lastShape = dataset.shape;
    const result = await step(dataset);
    this.lastShape = dataset.shape;
    return result;
  }
}
