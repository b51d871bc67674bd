import { inspect } from "node:util";
import { Reference } from "../../shared/hdf5/types/reference.ts";
import { Attributes } from "./attributes.ts";
import type { Binding } from "./binding.ts";

/** What groups, datasets and named types have in common. A handle follows its object when that is moved. */
export abstract class Handle {
  /** Tells the kinds of object apart. */
  abstract readonly kind: "group" | "dataset" | "datatype";
  readonly #binding: Binding;

  /** @internal */
  constructor(binding: Binding) {
    this.#binding = binding;
  }

  /** @internal No field, so that a logger that serializes a handle does not reach the connection. */
  get binding(): Binding {
    return this.#binding;
  }

  /** The absolute path by which the object was reached. */
  get path(): string {
    return this.binding.path;
  }

  /** The object's attributes. */
  get attrs(): Attributes {
    return new Attributes(this.binding);
  }

  /** A reference to the object, to store in an attribute or a dataset of the same file. */
  get ref(): Reference {
    return new Reference({ address: this.binding.address }, this.binding.file.geometry.path);
  }

  /** @internal  */
  [inspect.custom](): string {
    return `${this.constructor.name} ${inspect(this.path)} in ${inspect(this.binding.file.blocks.path)}`;
  }

  /** Only a `File` holds anything that needs releasing. */
  async [Symbol.asyncDispose](): Promise<void> {}
}
