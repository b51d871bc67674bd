import { H5CoordError } from "../../shared/errors.ts";
import { corrupt } from "../../shared/hdf5/bytes/fields.ts";
import { copyObject, type CopyOptions } from "../../shared/hdf5/copy/copy.ts";
import type { DatasetOptions } from "../../shared/hdf5/datasets/options.ts";
import { planAttributes, weightOfPlans } from "../../shared/hdf5/objects/attribute-values.ts";
import { loadCommittedType } from "../../shared/hdf5/objects/named-types.ts";
import {
  ANONYMOUS,
  checkText,
  joinPath,
  notFound,
  parentOf,
  parseLinkPath,
  parsePath,
  wrongKind,
} from "../../shared/hdf5/objects/paths.ts";
import { symbolicLink } from "../../shared/hdf5/objects/relink.ts";
import { loadDataset } from "../../shared/hdf5/objects/target.ts";
import { toWireAttribute } from "../../shared/hdf5/operations/attribute-plans.ts";
import type { ArgsOf } from "../../shared/hdf5/operations/table.ts";
import { findLink } from "../../shared/hdf5/structures/links.ts";
import { MessageType } from "../../shared/hdf5/structures/messages.ts";
import type { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { readMessage } from "../../shared/hdf5/structures/shared-messages.ts";
import { decodeDatatype, encodeDatatype } from "../../shared/hdf5/types/datatype-message.ts";
import {
  type AnyDtype,
  type Dtype,
  otherDtype,
  parseDtype,
  readsAlike,
} from "../../shared/hdf5/types/dtype.ts";
import type { Data } from "../../shared/hdf5/types/encode-values.ts";
import { show } from "../../shared/hdf5/types/numbers.ts";
import { Reference } from "../../shared/hdf5/types/reference.ts";
import type {
  CheckedDtype,
  DtypeArgument,
  InferredDtype,
  SpellChecked,
  Told,
} from "../../shared/hdf5/types/typed.ts";
import type { VirtualDatasetOptions } from "../../shared/hdf5/virtual/create.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { Binding } from "./binding.ts";
import { findOnly, makeDataset, placeOfNew, settingsOfNew } from "./creation.ts";
import { Dataset } from "./datasets/dataset.ts";
import { Handle } from "./handle.ts";
import { dereference, lookUp } from "./lookup.ts";
import { datatypeOf, isDtype } from "./named-dtype.ts";
import { NamedType } from "./named-type.ts";
import { checkOptions, checkWaitOptions } from "./options.ts";
import { inSnapshot, untilSnapshotLasts } from "./snapshots.ts";
import { makeVirtualDataset } from "./virtual-creation.ts";
import { type LinkValue, walk, type WalkOptions } from "./walk.ts";

/** Anything that a path can lead to. Its `kind` tells which. */
export type Hdf5Object = Group | Dataset | NamedType;

/** One link that `walk` found. */
export interface WalkEntry {
  /** The link's absolute path. */
  path: string;
  /** What a hard link leads to. */
  object?: Hdf5Object;
  /** The path at which this walk first met the object, if it has before. A group is entered only once. */
  sameAs?: string;
  /** Any other link. It is not followed. */
  link?: LinkValue;
}

/** What a new link points to: an object or the path of one; a path that is looked up on each use; or one in another file. */
export type LinkTo = { hard: Handle | string } | { soft: string } | { file: string; path: string };

/** Options for a new named type. */
export interface DatatypeOptions extends WaitOptions {
  /** Attributes that it has from the start. */
  attrs?: Record<string, Data>;
  /** Stores when it was created and last changed. */
  trackTimes?: boolean;
}

/** Options for a new group. */
export interface GroupOptions extends DatatypeOptions {
  /** Keeps members and attributes in creation order. By default it does if its parent does. */
  trackOrder?: boolean;
}

/** Options in which the dtype is surely there. */
type Stating<Options, Given> = Omit<Options, "dtype"> & { dtype: Given };

async function openObject(binding: Binding, header: ObjectHeader): Promise<Hdf5Object> {
  if (header.kind === "group") return new Group(binding);
  if (header.kind === "dataset") return new Dataset(binding, await loadDataset(header.ctx, binding));
  const body = await readMessage(header, MessageType.datatype);
  if (!body) throw corrupt(binding.path, "is neither a group, a dataset nor a datatype");
  return new NamedType(binding, decodeDatatype(body));
}

/** A group of named members. Paths are relative to it, or start with "/". */
export class Group extends Handle {
  /** Tells it from datasets and named types. */
  readonly kind = "group";

  /** Creates a group, and any missing parents. Fails with `EXISTS` if the name is taken. With null it is anonymous. */
  createGroup(path: string | null, options?: GroupOptions): Promise<Group> {
    return this.makeGroup(path, false, options);
  }

  /** Gives the group, creating it if it is missing. The options apply only then. */
  requireGroup(path: string, options?: GroupOptions): Promise<Group> {
    return this.makeGroup(path, true, options);
  }

  /** Creates a dataset with its data and attributes, and any missing parents. Fails with `EXISTS` if the name is taken. With null it is anonymous. */
  createDataset<const D extends Dtype = AnyDtype>(
    path: string | null,
    options: Stating<DatasetOptions, CheckedDtype<D> | NamedType<D>>,
  ): Promise<Dataset<Told<D>>>;
  createDataset<const T extends Data>(
    path: string | null,
    options: DatasetOptions & { data: T; dtype?: undefined },
  ): Promise<Dataset<InferredDtype<T>>>;
  createDataset<const D extends Dtype = Dtype>(
    path: string | null,
    options: DatasetOptions<D>,
  ): Promise<Dataset>;
  createDataset(path: string | null, options: DatasetOptions): Promise<Dataset> {
    return makeDataset(this.binding, path, false, options);
  }

  /** Gives the dataset, creating it if it is missing. One that exists must agree in dtype and shape. */
  requireDataset<const D extends Dtype = AnyDtype>(
    path: string,
    options: Stating<DatasetOptions, CheckedDtype<D> | NamedType<D>>,
  ): Promise<Dataset<Told<D>>>;
  requireDataset<const T extends Data>(
    path: string,
    options: DatasetOptions & { data: T; dtype?: undefined },
  ): Promise<Dataset<InferredDtype<T>>>;
  requireDataset<const D extends Dtype = Dtype>(path: string, options: DatasetOptions<D>): Promise<Dataset>;
  requireDataset(path: string, options: DatasetOptions): Promise<Dataset> {
    return makeDataset(this.binding, path, true, options);
  }

  /** Stores a dtype under a name of its own, and creates any missing parents. Fails with `EXISTS` if the name is taken. */
  createDatatype<const D extends Dtype = AnyDtype>(
    path: string,
    dtype: CheckedDtype<D>,
    options?: DatatypeOptions,
  ): Promise<NamedType<Told<D>>>;
  createDatatype<const D extends Dtype = Dtype>(
    path: string,
    dtype: SpellChecked<D>,
    options?: DatatypeOptions,
  ): Promise<NamedType>;
  createDatatype(path: string, dtype: Dtype, options?: DatatypeOptions): Promise<NamedType> {
    return this.makeDatatype(path, dtype, false, options);
  }

  /** Gives the named type, creating it if it is missing. One that exists must be this dtype. */
  requireDatatype<const D extends Dtype = AnyDtype>(
    path: string,
    dtype: CheckedDtype<D>,
    options?: DatatypeOptions,
  ): Promise<NamedType<Told<D>>>;
  requireDatatype<const D extends Dtype = Dtype>(
    path: string,
    dtype: SpellChecked<D>,
    options?: DatatypeOptions,
  ): Promise<NamedType>;
  requireDatatype(path: string, dtype: Dtype, options?: DatatypeOptions): Promise<NamedType> {
    return this.makeDatatype(path, dtype, true, options);
  }

  /** Creates a dataset whose values are those of other datasets, in this file or in others. */
  createVirtualDataset<const D extends Dtype = AnyDtype>(
    path: string,
    options: Stating<VirtualDatasetOptions, CheckedDtype<D>>,
  ): Promise<Dataset<Told<D>>>;
  createVirtualDataset<const D extends Dtype = Dtype>(
    path: string,
    options: VirtualDatasetOptions<D>,
  ): Promise<Dataset>;
  createVirtualDataset(path: string, options: VirtualDatasetOptions): Promise<Dataset> {
    return makeVirtualDataset(this.binding, path, options);
  }

  /** The object at a path or behind a reference, or undefined when there is none. */
  async get(path: string | Reference, options?: WaitOptions): Promise<Hdf5Object | undefined> {
    checkWaitOptions(options);
    if (path instanceof Reference) return dereference(this.binding, path, openObject, options);
    return lookUp(this.binding, parsePath(path), openObject, options);
  }

  /** Like `get`, but fails with `NOT_FOUND` or `WRONG_KIND` unless it is a group. */
  group(path: string | Reference, options?: WaitOptions): Promise<Group> {
    return this.expect(path, "group", options) as Promise<Group>;
  }

  /** Gives a dataset whose reads are typed. Fails with `TYPE_MISMATCH` unless it has this dtype, in any byte order. */
  dataset<const D extends Dtype = AnyDtype>(
    path: string | Reference,
    dtype: CheckedDtype<D> | NamedType<D>,
    options?: WaitOptions,
  ): Promise<Dataset<Told<D>>>;
  /** Like `get`, but fails with `NOT_FOUND` or `WRONG_KIND` unless it is a dataset. */
  dataset<const D extends Dtype = Dtype>(
    path: string | Reference,
    dtypeOrOptions?: DtypeArgument<D> | WaitOptions,
    options?: WaitOptions,
  ): Promise<Dataset>;
  async dataset(path: string | Reference, second?: unknown, third?: WaitOptions): Promise<Dataset> {
    const [dtype, options] =
      third !== undefined || isDtype(second)
        ? [second, third]
        : [undefined, second as WaitOptions | undefined];
    const wanted = dtype === undefined ? undefined : datatypeOf(this.binding, dtype as Dtype);
    const dataset = (await this.expect(path, "dataset", options)) as Dataset;
    if (wanted && !readsAlike(dataset.datatype, wanted))
      throw otherDtype(dataset.path, dataset.datatype, wanted);
    return dataset;
  }

  /** Like `get`, but fails with `NOT_FOUND` or `WRONG_KIND` unless it is a named type. */
  datatype(path: string | Reference, options?: WaitOptions): Promise<NamedType> {
    return this.expect(path, "datatype", options) as Promise<NamedType>;
  }

  /** Whether the name is taken, if only by a link that leads nowhere. */
  async has(path: string, options?: WaitOptions): Promise<boolean> {
    checkWaitOptions(options);
    const parsed = parsePath(path);
    const name = parsed.names.at(-1);
    const holds = async (_: Binding, parent: ObjectHeader): Promise<boolean> =>
      name === undefined || (parent.kind === "group" && (await findLink(parent, name)) !== undefined);
    return (await lookUp(this.binding, parentOf(parsed), holds, options)) ?? false;
  }

  /** The members' names: in creation order where the group keeps that, and sorted otherwise. */
  async keys(options?: WaitOptions): Promise<string[]> {
    checkWaitOptions(options);
    return (await this.binding.perform("names", {}, { wait: options })).names;
  }

  /** Every link below the group, depth first. Only in a transaction is the whole walk one snapshot. */
  walk(options?: WalkOptions): AsyncIterableIterator<WalkEntry> {
    checkOptions("walk", options, { depth: "any" });
    return walk(this.binding, openObject, options);
  }

  /** Removes a link. An object is freed with its last hard link, and handles to it then fail with `NOT_FOUND`. */
  async delete(path: string, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    parseLinkPath(path);
    await this.binding.perform("remove", { path }, { wait: options });
  }

  /** Gives a link another path, creating missing parents. Handles to the object go on working. */
  async move(from: string, to: string, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    parseLinkPath(from);
    parsePath(to);
    await this.binding.perform("move", { from, to }, { wait: options });
  }

  /** Creates a hard, soft or external link, and any missing parents. */
  async link(path: string, to: LinkTo, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const shown = joinPath(this.path, parsePath(path));
    const args = { path, to: this.checkLink(to) };
    const link = (): Promise<unknown> => this.binding.perform("link", args, { wait: options });
    const object = "hard" in to && to.hard instanceof Handle ? to.hard.binding : undefined;
    await (object?.path === ANONYMOUS ? object.file.anonymous.link(object, shown, link) : link());
  }

  /**
   * Copies an object of any open file, with all below it, as of one moment, to a new path. With the path "/" or ".",
   * a group's members and attributes are added to the root or to this group.
   */
  async copy(source: Hdf5Object | string, path: string, options?: CopyOptions): Promise<void> {
    const parsed = parsePath(path);
    checkOptions("copy", options, {
      onProgress: "function",
      materialize: "boolean",
      shallow: "boolean",
      withoutAttrs: "boolean",
      expandSoft: "boolean",
      expandExternal: "boolean",
      expandRefs: "boolean",
      chunks: "any",
      compression: "any",
      compressionLevel: "any",
      compressionOptions: "any",
      scaleOffset: "any",
      shuffle: "boolean",
      fletcher32: "boolean",
    });
    const wait = { signal: options?.signal, timeoutMs: options?.timeoutMs };
    const object = typeof source === "string" ? await this.expect(source, undefined, wait) : source;
    if (!(object instanceof Handle)) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `copy takes a group, a dataset or the path of one, not ${show(source)}`,
      );
    }
    const [from, into] = [object.binding, this.binding];
    into.assertWritable();
    if (from.file === into.file) into.assertSharesScopeWith(from);
    const copy = (source: Binding): Promise<void> => copyObject(source, into, parsed, options);
    // A transaction is one moment already, and a snapshot would lack its changes.
    const work = (): Promise<void> =>
      from.inTransaction ? copy(from) : untilSnapshotLasts(() => inSnapshot(from, copy, wait));
    const run = (): Promise<void> => into.call(0, work, options);
    return from.file === into.file ? run() : from.call(0, async () => run(), options);
  }

  private async expect(
    path: string | Reference,
    kind: string | undefined,
    options?: WaitOptions,
  ): Promise<Hdf5Object> {
    const object = await this.get(path, options);
    if (object === undefined) {
      const shown =
        path instanceof Reference ? "the reference's address" : joinPath(this.path, parsePath(path));
      throw notFound(shown, this.binding.file.blocks.path);
    }
    if (kind !== undefined && object.kind !== kind) throw wrongKind(object.path, object.kind, kind);
    return object;
  }

  private checkLink(to: LinkTo): ArgsOf<"link">["to"] {
    const keys = typeof to === "object" && to !== null ? Object.keys(to).sort().join() : "";
    if (!["hard", "soft", "file,path"].includes(keys)) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `A link points to { hard }, { soft } or { file, path }, not to ${show(to)}`,
      );
    }
    if (!("hard" in to)) {
      symbolicLink(to);
      return { ...to };
    }
    if (!(to.hard instanceof Handle)) return { hard: checkText(to.hard, "A path") };
    this.binding.assertSharesScopeWith(to.hard.binding);
    return { hard: ".", from: to.hard.binding.wire };
  }

  private async makeDatatype(
    text: string,
    dtype: Dtype,
    mayExist: boolean,
    wait?: DatatypeOptions,
  ): Promise<NamedType> {
    const { binding } = this;
    const path = parsePath(text);
    checkOptions("a named type", wait, { attrs: "any", trackTimes: "boolean" });
    const datatype = parseDtype(dtype, binding.file.geometry);
    const plans = planAttributes(wait?.attrs, binding.file.geometry);
    const open = async (found: Binding, { ctx }: Pick<ObjectHeader, "ctx">): Promise<NamedType> =>
      new NamedType(found, (await loadCommittedType(ctx, found, datatype)).datatype);
    if (mayExist && !binding.file.blocks.writable) return findOnly(binding, path, "datatype", open, wait);
    binding.assertWritable();
    const attributes = plans.map(toWireAttribute);
    const args = {
      path: text,
      dtype: encodeDatatype(datatype),
      attributes,
      trackTimes: wait?.trackTimes,
      mayExist,
    };
    const create = async (): Promise<NamedType> => {
      const made = await binding.change("createDatatype", args, settingsOfNew(plans, attributes, wait));
      const found = binding.made(made, joinPath(this.path, path));
      return made.existed ? found.view((ctx) => open(found, { ctx })) : new NamedType(found, datatype);
    };
    return binding.call(weightOfPlans(plans), create, wait);
  }

  private async makeGroup(text: string | null, mayExist: boolean, wait?: GroupOptions): Promise<Group> {
    const { binding } = this;
    const { path, shown } = placeOfNew(binding, text, mayExist);
    checkOptions("a group", wait, { attrs: "any", trackOrder: "boolean", trackTimes: "boolean" });
    const plans = planAttributes(wait?.attrs, binding.file.geometry);
    if (path && mayExist && !binding.file.blocks.writable)
      return findOnly(binding, path, "group", async (found) => new Group(found), wait);
    binding.assertWritable();
    const args = {
      path: text,
      trackOrder: wait?.trackOrder,
      trackTimes: wait?.trackTimes,
      attributes: plans.map(toWireAttribute),
      mayExist,
    };
    const create = async (): Promise<Group> => {
      const made = await binding.change("createGroup", args, settingsOfNew(plans, args.attributes, wait));
      return new Group(binding.made(made, shown));
    };
    return binding.call(weightOfPlans(plans), create, wait);
  }
}
