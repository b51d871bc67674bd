import { H5CoordError } from "../../../shared/errors.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { Errand } from "../../blocks/errand.ts";
import type { LoneErrand } from "../../blocks/interface.ts";
import { corrupt } from "../bytes/fields.ts";
import type { Context } from "../context.ts";
import { type CreateDataset, prepareDataset, wholeHeader } from "../datasets/create.ts";
import { Dataset } from "../datasets/dataset.ts";
import { assertCompatible, type DatasetOptions, planDataset } from "../datasets/options.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { findLink, listLinks, tracksLinkOrder } from "../structures/links.ts";
import { MessageType } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import { decodeDatatype } from "../types/datatype-message.ts";
import type { Data } from "../types/encode-values.ts";
import { show } from "../types/numbers.ts";
import { Reference } from "../types/reference.ts";
import { createWithAttributes, planAttributes, weightOfPlans, wholeMessages } from "./attribute-values.ts";
import { Binding } from "./binding.ts";
import { copyObject, type CopyOptions } from "./copy.ts";
import { deletePath } from "./delete.ts";
import { Handle } from "./handle.ts";
import { dereference, lookUp } from "./lookup.ts";
import { NamedType } from "./named-type.ts";
import { checkOptions, checkWaitOptions } from "./options.ts";
import {
  createGroupIn,
  joinPath,
  local,
  notFound,
  parentOf,
  parsePath,
  type Path,
  resolve,
  wrongKind,
} from "./paths.ts";
import { addLink, type LinkTo, moveLink, planLink } from "./relink.ts";
import { walk, type WalkEntry } from "./walk.ts";

/** Anything that a path can lead to. Its `kind` tells which. */
export type Hdf5Object = Group | Dataset | NamedType;

/** Options for a new group. */
export interface GroupOptions extends WaitOptions {
  /** Attributes that it has from the start. */
  attrs?: Record<string, Data>;
  /** Keeps members and attributes in creation order. By default it does if its parent does. */
  trackOrder?: boolean;
}

async function openObject(binding: Binding, header: ObjectHeader): Promise<Hdf5Object> {
  if (header.kind === "group") return new Group(binding);
  if (header.kind === "dataset") return new Dataset(binding, await StoredDataset.load(header));
  const body = await readMessage(header, MessageType.datatype);
  if (!body) throw corrupt(binding.path, "is neither a group, a dataset nor a datatype");
  return new NamedType(binding, decodeDatatype(body));
}

/** A path whose last name is a link that can be removed. */
function parseLinkPath(text: string): Path {
  const path = parsePath(text);
  if (path.names.length > 0) return path;
  throw new H5CoordError("INVALID_ARGUMENT", `"${text}" names no member of a group. Give the path of one.`);
}

/** A group of named members. Paths are relative to it, or start with "/". */
export class Group extends Handle {
  /** Tells it from datasets and named types. */
  readonly kind = "group";

  /** Creates a group, and any missing parents. Fails with `EXISTS` if the name is taken. */
  createGroup(path: string, options?: GroupOptions): Promise<Group> {
    return this.makeGroup(path, false, options);
  }

  /** Gives the group, creating it if it is missing. The options apply only then. */
  requireGroup(path: string, options?: GroupOptions): Promise<Group> {
    return this.makeGroup(path, true, options);
  }

  /** Creates a dataset with its data and attributes, and any missing parents. Fails with `EXISTS` if the name is taken. */
  createDataset(path: string, options: DatasetOptions): Promise<Dataset> {
    return this.makeDataset(path, false, options);
  }

  /** Gives the dataset, creating it if it is missing. One that exists must agree in dtype and shape. */
  requireDataset(path: string, options: DatasetOptions): Promise<Dataset> {
    return this.makeDataset(path, true, options);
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

  /** Like `get`, but fails with `NOT_FOUND` or `WRONG_KIND` unless it is a dataset. */
  dataset(path: string | Reference, options?: WaitOptions): Promise<Dataset> {
    return this.expect(path, "dataset", options) as Promise<Dataset>;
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
    return this.binding.read(
      async (ctx, address) =>
        (await listLinks(await ObjectHeader.load(ctx, address))).map(({ name }) => name),
      options,
    );
  }

  /** Every link below the group, depth first. Only in a transaction is the whole walk one snapshot. */
  walk(options?: WaitOptions): AsyncIterableIterator<WalkEntry> {
    checkWaitOptions(options);
    return walk(this.binding, openObject, options);
  }

  /** Removes a link. An object is freed with its last hard link, and handles to it then fail with `NOT_FOUND`. */
  async delete(path: string, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const { binding } = this;
    const parsed = parseLinkPath(path);
    binding.assertWritable();
    return binding.call(0, () => deletePath(binding, parsed, options), options);
  }

  /** Gives a link another path, creating missing parents. Handles to the object go on working. */
  async move(from: string, to: string, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const [source, destination] = [parseLinkPath(from), parsePath(to)];
    return this.binding.write(0, (ctx) => moveLink(this.binding, ctx, source, destination), options);
  }

  /** Creates a hard, soft or external link, and any missing parents. */
  async link(path: string, to: LinkTo, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const { binding } = this;
    const [parsed, ready] = [parsePath(path), planLink(binding, to)];
    await binding.write(0, (ctx) => addLink(binding, ctx, parsed, () => ready(ctx)), options);
  }

  /**
   * Copies an object of any open file, with all below it, to a new path. With the path "/" or ".", a group's
   * members and attributes are added to the root or to this group.
   */
  async copy(source: Hdf5Object | string, path: string, options?: CopyOptions): Promise<void> {
    const parsed = parsePath(path);
    checkOptions("copy", options, { onProgress: "function" });
    const wait = { signal: options?.signal, timeoutMs: options?.timeoutMs };
    const object = typeof source === "string" ? await this.expect(source, undefined, wait) : source;
    if (!(object instanceof Handle)) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `copy takes a group, a dataset or the path of one, not ${show(source)}`,
      );
    }
    return copyObject(object.binding, this.binding, parsed, object.kind, options);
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

  /** The object that `require...` finds in place, if any. */
  private async present(ctx: Context, path: Path, kind: string): Promise<ObjectHeader | undefined> {
    const shown = joinPath(this.path, path);
    const header = local(await resolve(ctx, this.binding.address, path), shown);
    if (header && header.kind !== kind) throw wrongKind(shown, header.kind, kind);
    if (!header) this.binding.assertWritable();
    return header;
  }

  private async makeGroup(text: string, mayExist: boolean, options?: GroupOptions): Promise<Group> {
    const { binding } = this;
    const path = parsePath(text);
    checkOptions("a group", options, { attrs: "any", trackOrder: "boolean" });
    const attributes = planAttributes(options?.attrs, binding.file.geometry);
    const create = async (parent: ObjectHeader): Promise<{ kind: "hard"; address: number }> => {
      const trackOrder = options?.trackOrder ?? tracksLinkOrder(parent);
      const { header } = await createWithAttributes(
        parent.ctx,
        attributes,
        async (_, messages) => ({ header: await createGroupIn(parent, trackOrder, messages) }),
        trackOrder,
      );
      return { kind: "hard", address: header.address };
    };
    const step = async (ctx: Context): Promise<Group> => {
      const found = mayExist ? await this.present(ctx, path, "group") : undefined;
      const { address } = found ?? (await addLink(binding, ctx, path, create));
      return new Group(binding.reach(ctx, address, joinPath(this.path, path)));
    };
    if (mayExist && !binding.file.blocks.writable) return binding.read(step, options);
    binding.assertWritable();
    const weight = weightOfPlans(attributes);
    return binding.call(weight, () => binding.add(weight, step, options), options);
  }

  private async makeDataset(text: string, mayExist: boolean, options: DatasetOptions): Promise<Dataset> {
    const { binding } = this;
    const path = parsePath(text);
    const shown = joinPath(this.path, path);
    const plan = planDataset(options, binding.file.geometry);
    const attributes = planAttributes(options.attrs, binding.file.geometry);
    const open = (stored: StoredDataset): Dataset =>
      new Dataset(binding.reach(stored.header.ctx, stored.header.address, shown), stored);
    const find = async (ctx: Context): Promise<Dataset | undefined> => {
      const header = await this.present(ctx, path, "dataset");
      const stored = header && (await StoredDataset.load(header));
      if (stored) assertCompatible(stored, plan, shown);
      return stored && open(stored);
    };
    const findOrCreate = async (ctx: Context, create: CreateDataset): Promise<Dataset> => {
      const found = mayExist ? await find(ctx) : undefined;
      if (found) return found;
      const stored = await createWithAttributes(ctx, attributes, create);
      await addLink(binding, ctx, path, async () => ({ kind: "hard", address: stored.header.address }));
      return open(stored);
    };
    const alone: LoneErrand<Dataset> = (errand) => {
      const { file } = binding;
      const extra = wholeMessages(attributes, file.geometry);
      const whole = extra && wholeHeader(plan, extra, file.geometry);
      if (!whole) return undefined;
      errand.create(text, whole.header);
      const stored = { description: whole.description, shape: plan.shape, nullSpace: false };
      return () => {
        const place = { address: errand.value, path: shown, mark: errand.mark };
        return new Dataset(new Binding(file, undefined, place), stored);
      };
    };
    if (mayExist && !binding.file.blocks.writable) return binding.read(find, options) as Promise<Dataset>;
    binding.assertWritable();
    const weight = plan.weight + weightOfPlans(attributes);
    const work = (): Promise<Dataset> =>
      prepareDataset(binding, plan, (create) => {
        const here = (ctx: Context): Promise<Dataset> => findOrCreate(ctx, create);
        const asErrand = async (errand: Errand, ctx: Context): Promise<Dataset> => {
          const stored = await createWithAttributes(ctx, attributes, create);
          errand.link(text, stored.header.address);
          return open(stored);
        };
        return binding.add(weight, mayExist ? here : { here, asErrand, alone }, options);
      });
    return binding.call(weight, work, options);
  }
}
