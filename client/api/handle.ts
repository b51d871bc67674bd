import { inspect } from "node:util";
import { Reference } from "../../shared/hdf5/types/reference.ts";
import { checkWaitOptions } from "../../shared/options.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { Attributes } from "./attributes.ts";
import type { Binding } from "./binding.ts";

/** The times of an object that tracks them, in whole seconds. */
export interface Times {
  /** Null in the oldest format, which does not keep it. */
  created: Date | null;
  /** When its attributes, members or shape last changed. */
  changed: Date;
}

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

  /** The absolute path by which the object was reached, or "(anonymous)" until it has a link. */
  get path(): string {
    return this.binding.path;
  }

  /** The object's attributes. */
  get attrs(): Attributes {
    return new Attributes(this.binding);
  }

  /** A reference to the object, to store in an attribute or a dataset of the same file. */
  get ref(): Reference {
    const { file, address, path } = this.binding;
    file.knownPaths.set(address, path);
    return new Reference({ address }, file.path);
  }

  /** Null for an object that does not track its times. */
  async times(options?: WaitOptions): Promise<Times | null> {
    checkWaitOptions(options);
    const { times } = await this.binding.perform("times", {}, { wait: options });
    const date = (seconds: number): Date => new Date(1000 * seconds);
    return (
      times && { created: times.created === null ? null : date(times.created), changed: date(times.changed) }
    );
  }

  /** @internal  */
  [inspect.custom](): string {
    return `${this.constructor.name} ${inspect(this.path)} in ${inspect(this.binding.file.blocks.path)}`;
  }

  /** Only a `File` holds anything that needs releasing. */
  async [Symbol.asyncDispose](): Promise<void> {}
}
