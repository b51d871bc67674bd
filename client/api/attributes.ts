import {
  type AttributePlan,
  attributeValue,
  parseAttribute,
  planAttribute,
  type StoredAttribute,
} from "../../shared/hdf5/objects/attribute-values.ts";
import { checkText } from "../../shared/hdf5/objects/paths.ts";
import { toWireAttribute } from "../../shared/hdf5/operations/attribute-plans.ts";
import { findAttribute, listAttributes } from "../../shared/hdf5/structures/attributes.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import type { Value } from "../../shared/hdf5/types/decode-values.ts";
import { describeDatatype, type Dtype } from "../../shared/hdf5/types/dtype.ts";
import type { Data } from "../../shared/hdf5/types/encode-values.ts";
import type { DtypeArgument } from "../../shared/hdf5/types/typed.ts";
import type { WireTarget } from "../../shared/protocol/operations.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { Binding } from "./binding.ts";
import { findNamed } from "./named-dtype.ts";
import { checkOptions, checkWaitOptions } from "./options.ts";

/** All objects' attributes change in one queue, so that a burst over many objects shares commits and heap space. */
const ATTRIBUTE_QUEUE = 0;

/** Options of `attrs.set`. */
export interface AttributeOptions<D = Dtype> extends WaitOptions {
  /** By default it follows from the value. */
  dtype?: DtypeArgument<D>;
  /** By default the value's nesting. Null, with a null value, stores a dtype and no elements. */
  shape?: readonly number[] | null;
}

/** What `attrs.describe` gives. */
export interface AttributeInfo {
  dtype: Dtype;
  /** Empty for a scalar, and null for an attribute with no elements. */
  shape: number[] | null;
}

/** The attributes of one object. */
export class Attributes {
  readonly #binding: Binding;

  /** @internal */
  constructor(binding: Binding) {
    this.#binding = binding;
  }

  /** A scalar's value, or a flat array. Undefined when there is no such attribute; null when it has no elements. */
  get(name: string, options?: WaitOptions): Promise<Value | undefined> {
    return this.inspect(name, (attribute, header) => attributeValue(header.ctx, attribute), options);
  }

  /** Whether the attribute exists. */
  async has(name: string, options?: WaitOptions): Promise<boolean> {
    checkWaitOptions(options);
    return (await this.#binding.perform("hasAttribute", { name }, { wait: options })).found;
  }

  /** The attribute's dtype and shape, or undefined when there is no such attribute. */
  describe(name: string, options?: WaitOptions): Promise<AttributeInfo | undefined> {
    return this.inspect(
      name,
      ({ datatype, shape }) => ({ dtype: describeDatatype(datatype), shape }),
      options,
    );
  }

  /** The names: in creation order where the object keeps that, and sorted otherwise. */
  async keys(options?: WaitOptions): Promise<string[]> {
    checkWaitOptions(options);
    return (await this.#binding.perform("attributeNames", {}, { wait: options })).names;
  }

  /** Every attribute's value by its name, as of one moment. */
  all(options?: WaitOptions): Promise<Record<string, Value>> {
    return this.inspectAll((attribute, header) => attributeValue(header.ctx, attribute), options);
  }

  /** Creates the attribute, or replaces it whatever its dtype and shape were. */
  set<const D extends Dtype = Dtype>(name: string, value: Data, options?: AttributeOptions<D>): Promise<void>;
  async set(name: string, value: Data, options?: AttributeOptions): Promise<void> {
    checkOptions("attrs.set", options, { dtype: "any", shape: "any" });
    const named = findNamed(this.#binding, options?.dtype);
    const type = named ? { datatype: named.datatype } : { dtype: options?.dtype as Dtype | undefined };
    const plan = planAttribute(name, value, this.#binding.file.geometry, { ...type, shape: options?.shape });
    await this.store(plan, named?.target, options);
  }

  /** @internal Sets an attribute whose datatype need have no dtype that spells it. */
  async store(plan: AttributePlan, namedType?: WireTarget, wait?: WaitOptions): Promise<void> {
    const settings = { cargo: { values: [plan.values], pieces: [] }, queue: ATTRIBUTE_QUEUE, wait };
    await this.#binding.perform("setAttribute", { attribute: toWireAttribute(plan), namedType }, settings);
  }

  /** Fails with `NOT_FOUND` when there is no such attribute. */
  async delete(name: string, options?: WaitOptions): Promise<void> {
    checkText(name, "An attribute's name");
    checkWaitOptions(options);
    await this.#binding.perform("deleteAttribute", { name }, { queue: ATTRIBUTE_QUEUE, wait: options });
  }

  /** @internal Gives `use` the attribute's datatype and stored bytes, inside the view. */
  inspect<T>(
    name: string,
    use: (attribute: StoredAttribute, header: ObjectHeader) => T | Promise<T>,
    options?: WaitOptions,
  ): Promise<T | undefined> {
    return this.read(async (header) => {
      const raw = await findAttribute(header, checkText(name, "An attribute's name"));
      return raw && use(parseAttribute(header.ctx, raw), header);
    }, options);
  }

  /** @internal Like `inspect`, for every attribute by its name. */
  inspectAll<T>(
    use: (attribute: StoredAttribute, header: ObjectHeader) => Promise<T>,
    options?: WaitOptions,
  ): Promise<Record<string, T>> {
    return this.read(async (header) => {
      const entries: [string, T][] = [];
      for (const raw of await listAttributes(header))
        entries.push([raw.name, await use(parseAttribute(header.ctx, raw), header)]);
      return Object.fromEntries(entries);
    }, options);
  }

  private async read<T>(step: (header: ObjectHeader) => Promise<T>, options?: WaitOptions): Promise<T> {
    checkWaitOptions(options);
    return this.#binding.read(async (ctx, address) => step(await ObjectHeader.load(ctx, address)), options);
  }
}
