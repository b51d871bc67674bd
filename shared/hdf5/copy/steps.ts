// What a copy does in its destination, as steps that any number of commits can carry.
import { isDeepStrictEqual } from "node:util";
import { H5CoordError } from "../../errors.ts";
import { corrupt } from "../bytes/fields.ts";
import type { Context } from "../context.ts";
import { copyDatasetStorage, type Rewrite, storageMessageRoom } from "../datasets/copy.ts";
import { externalAccess } from "../datasets/external-files.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { ID, ROOT_MARKS } from "../netcdf/roles.ts";
import { attributeValue, parseAttribute, realize } from "../objects/attribute-values.ts";
import { childPath, exists } from "../objects/paths.ts";
import { pruneAttachments } from "../objects/scales.ts";
import { assertLive } from "../objects/target.ts";
import { setAttribute } from "../structures/attribute-edits.ts";
import type { RawAttribute } from "../structures/attribute-message.ts";
import { findAttribute, listAttributes } from "../structures/attributes.ts";
import type { GroupLink, LinkTarget } from "../structures/link-message.ts";
import {
  createGroup,
  insertLink,
  listLinks,
  startTrackingOrder,
  tracksLinkOrder,
} from "../structures/links.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { committedTypeOf, readMessage, useCommittedType } from "../structures/shared-messages.ts";
import { type Destination, liftValues, storeValues } from "../types/addresses.ts";
import { decodeDataspace, encodeDataspace } from "../types/dataspace.ts";
import { type Datatype, holdsAddresses, holdsReferences, withSizes } from "../types/datatype.ts";
import { decodeDatatype, encodeDatatype } from "../types/datatype-message.ts";
import { isExternal } from "../types/reference.ts";
import { readMappings, storeMappings } from "../virtual/mappings.ts";
import { withSources } from "../virtual/read.ts";
import { materialize } from "./materialize.ts";
import { type Move, movedLinkName, movedMappings, movedPath } from "./moved-names.ts";
import { chunksMeant, type CopyStorage, planNewStorage } from "./new-storage.ts";
import { rechunk } from "./rechunk.ts";
import type { Original } from "./survey.ts";

/** Generous guesses at what things add to a commit. */
const [HEADER_BYTES, DATASET_BYTES, LINK_BYTES] = [512, 4096, 128];

/** Gives about how many bytes it added to the commit. */
export type CopyStep = (from: Context, to: Context) => Promise<number>;

async function requireMessage(header: ObjectHeader, type: number): Promise<Buffer> {
  const body = await readMessage(header, type);
  if (!body) throw corrupt(`the object at ${header.address}`, "is neither a group, a dataset nor a datatype");
  return body;
}

/** The stored form is kept where it can be, with every detail. */
function datatypeFor(body: Buffer, from: Context, to: Context): Buffer {
  return from.offsetSize === to.offsetSize ? body : encodeDatatype(withSizes(decodeDatatype(body), to));
}

function dataspaceFor(body: Buffer, from: Context, to: Context): Buffer {
  return encodeDataspace(decodeDataspace(body, from), to);
}

/** Whether a group's attribute is netCDF's note on the whole source, which would be untrue of the destination. */
async function isForSourceAlone(name: string, copy: ObjectHeader, wasThere: boolean): Promise<boolean> {
  if (name === ID) return true;
  if (!wasThere || !ROOT_MARKS.includes(name)) return false;
  return (await findAttribute(copy, name)) !== undefined || (await listLinks(copy)).length > 0;
}

export class Copier {
  /** The address of each object's copy, by its own. */
  readonly copies = new Map<number, number>();
  /** Whether a reference to an object outside the copy was made null. */
  lostReferences = false;
  /** Whether all groups of the copy track the order of their members, as netCDF needs. */
  tracksOrder = false;
  /** Scales outside the copy that it is not attached to, even in the same file. */
  readonly withheld = new Set<number>();
  /** Whether virtual datasets get values of their own. */
  materializes = false;
  /** The first source that was missing then. */
  missingSource: string | undefined;
  copiesAttributes = true;
  /** The chunks and filters that datasets get in place of their own. */
  storage: CopyStorage | undefined;
  /** Whether any dataset had the axes for those chunks. */
  hasUsedChunks = false;
  /** Whether the copy will take the place of the source's whole file, so that times and netCDF's notes stay true. */
  replacesFile = false;
  private readonly move: Move;
  private readonly keepsOutsideReferences: boolean;

  constructor(move: Move, keepsOutsideReferences = move.from.path === move.to.path) {
    this.move = move;
    this.keepsOutsideReferences = keepsOutsideReferences;
  }

  /** For one more object between the same files, whose copy refers to nothing else. */
  apart(sourcePath: string, destinationPath: string): Copier {
    const copier = new Copier({ ...this.move, sourcePath, destinationPath, pathOf: () => undefined }, false);
    copier.materializes = this.materializes;
    return copier;
  }

  /** Makes the copy's header, with no values, attributes or members yet: they may refer to any other. */
  create(object: Original, linkCount: number): CopyStep {
    return async (from, to) => {
      const source = await this.read(from, object);
      const trackAttributeOrder = source.tracksAttributeOrder;
      const trackTimes = this.replacesFile && source.storedTimes !== undefined;
      const copy =
        object.kind === "group"
          ? await createGroup(to, {
              trackOrder: this.tracksOrder || tracksLinkOrder(source),
              trackAttributeOrder,
              trackTimes,
            })
          : await ObjectHeader.create(to, await this.describe(source, to), {
              trackAttributeOrder,
              trackTimes,
              spare: object.kind === "dataset" ? storageMessageRoom(source) : 0,
            });
      if (trackTimes) copy.setStoredTimes(source.storedTimes!);
      for (const { type, body } of source.all(MessageType.comment)) await copy.add({ type, body });
      if (linkCount !== 1) await copy.setLinkCount(linkCount);
      this.copies.set(source.address, copy.address);
      return HEADER_BYTES;
    };
  }

  /** Copies values and attributes. `into` names the group that was there before the copy, and takes the top one's. */
  fill(object: Original, into?: string): CopyStep {
    return async (from, to) => {
      const source = await this.read(from, object);
      const copy = await this.load(to, object);
      const mappingBytes =
        object.kind === "dataset" ? await this.copyValues(source, copy, object.binding.path) : 0;
      if (into !== undefined) await this.adopt(object, source, copy);
      let bytes = object.kind === "dataset" ? DATASET_BYTES + mappingBytes : 0;
      for (const attribute of this.copiesAttributes ? await listAttributes(source) : []) {
        bytes += LINK_BYTES + attribute.data.length;
        const mayDrop = object.kind === "group" && !this.replacesFile;
        if (mayDrop && (await isForSourceAlone(attribute.name, copy, into !== undefined))) continue;
        if (into !== undefined && (await this.isPresent(attribute, from, copy, into))) continue;
        const copied = await this.copyAttribute(attribute, from, to);
        if (copied) await setAttribute(copy, copied);
      }
      return bytes;
    };
  }

  /** `replacement` stands in for an external link. */
  link(group: Original, { name, key, target }: GroupLink, replacement?: LinkTarget): CopyStep {
    return async (_, to) => {
      const added = await insertLink(
        await this.load(to, group),
        key,
        replacement ?? (await this.retargetLink(target)),
      );
      if (!added) throw exists(childPath(this.move.destinationPath, name));
      return LINK_BYTES + name.length;
    };
  }

  /** An absolute soft link to something inside the copy points to that thing's copy. An external link keeps its file. */
  async retargetLink(target: LinkTarget): Promise<LinkTarget> {
    const { move } = this;
    if (target.kind === "hard") return { kind: "hard", address: this.copies.get(target.address) as number };
    if (target.kind === "external") {
      const file = await movedLinkName(move, target.file);
      return file === target.file ? target : { ...target, file };
    }
    const path =
      target.kind === "soft" ? movedPath(target.path, move.sourcePath, move.destinationPath) : undefined;
    return path === undefined ? target : { kind: "soft", path };
  }

  /** Not through the context's cache, which would hold every header of a large source. */
  private async read(from: Context, { binding }: Original): Promise<ObjectHeader> {
    await assertLive(from, binding);
    return ObjectHeader.read(from, binding.address, binding.address);
  }

  private load(to: Context, { binding }: Original): Promise<ObjectHeader> {
    return ObjectHeader.load(to, this.copies.get(binding.address) as number);
  }

  private async describe(source: ObjectHeader, to: Context): Promise<NewMessage[]> {
    const committed = this.copies.get(committedTypeOf(source) ?? -1);
    const body = datatypeFor(await requireMessage(source, MessageType.datatype), source.ctx, to);
    const datatype =
      committed === undefined
        ? { type: MessageType.datatype, flags: MessageFlag.constant, body }
        : await useCommittedType(to, committed);
    if (source.kind !== "dataset") return [datatype];
    const dataspace = dataspaceFor(await requireMessage(source, MessageType.dataspace), source.ctx, to);
    return [{ type: MessageType.dataspace, body: dataspace }, datatype];
  }

  private copyOf(address: number): number | undefined {
    return this.copies.get(address) ?? (this.keepsOutsideReferences ? address : undefined);
  }

  private async rewrite(type: Datatype, bytes: Uint8Array, from: Context, to: Context): Promise<Uint8Array> {
    const destination: Destination = {
      offsetSize: to.offsetSize,
      lengthSize: to.lengthSize,
      retarget: (target) => {
        const address = isExternal(target) ? target.address : this.copyOf(target.address);
        this.lostReferences ||= address === undefined;
        return address === undefined ? undefined : { ...target, address };
      },
    };
    return storeValues(to, await liftValues(from, type, bytes, destination));
  }

  /** Gives about how many bytes the mappings of a virtual dataset add to the commit. */
  private async copyValues(source: ObjectHeader, copy: ObjectHeader, path: string): Promise<number> {
    const dataset = await StoredDataset.load(source, undefined, this.move.from.env.threads);
    const { datatype } = dataset;
    const elementSize = decodeDatatype(await requireMessage(copy, MessageType.datatype)).size;
    const rewriteFrom = (ctx: Context): Rewrite | undefined =>
      holdsAddresses(datatype)
        ? { elementSize, elements: (bytes) => this.rewrite(datatype, bytes, ctx, copy.ctx) }
        : undefined;
    const rewrite = rewriteFrom(source.ctx);
    const { storage } = this;
    const isVirtual = dataset.layout.kind === "virtual";
    if (!isVirtual || this.materializes)
      this.hasUsedChunks ||= chunksMeant(storage?.chunks, dataset) !== undefined;
    const anew = isVirtual ? undefined : planNewStorage(dataset, path, storage);
    const external = externalAccess(this.move.from);
    if (!isVirtual && !anew) {
      await copyDatasetStorage(source, copy, { rewrite, external });
      return 0;
    }
    const { value } = dataset.fill;
    const fill = { ...dataset.fill, value: value && rewrite ? await rewrite.elements(value) : value };
    const job = { target: copy, fill, threads: this.move.to.env.threads };
    if (anew) {
      await rechunk({ ...job, ...anew, source: dataset, rewrite, external });
      return 0;
    }
    try {
      if (this.materializes) {
        const onMissing = (name: string): void => void (this.missingSource ??= `${name}, of ${path},`);
        const store = (whole: StoredDataset): Promise<void> =>
          materialize({ ...job, source: whole, rewrite: rewriteFrom(whole.ctx) }, path, storage);
        await withSources(this.move.from, dataset, store, { streams: true, onMissing });
        return 0;
      }
      const own = await readMappings(dataset);
      const mappings = this.replacesFile ? own : await movedMappings(this.move, source.ctx, own);
      for (const message of await storeMappings(copy.ctx, mappings, fill)) await copy.add(message);
      return mappings.length * LINK_BYTES;
    } catch (error) {
      if (!(error instanceof H5CoordError)) throw error;
      throw new H5CoordError(error.code, `The virtual dataset ${path}: ${error.message}`, { cause: error });
    }
  }

  private async copyAttribute(
    attribute: RawAttribute,
    from: Context,
    to: Context,
  ): Promise<RawAttribute<Uint8Array> | undefined> {
    const stored = parseAttribute(from, attribute);
    const datatype = datatypeFor(attribute.datatype, from, to);
    if (holdsReferences(stored.datatype)) {
      const value = await attributeValue(from, stored);
      const pruned = pruneAttachments(stored.name, decodeDatatype(datatype), value, to, (address) =>
        this.withheld.has(address) ? undefined : this.copyOf(address),
      );
      if (pruned !== undefined)
        return pruned ? { ...(await realize(to, pruned)), key: attribute.key, datatype } : undefined;
    }
    return {
      name: attribute.name,
      key: attribute.key,
      datatype,
      dataspace: dataspaceFor(attribute.dataspace, from, to),
      data: await this.rewrite(stored.datatype, stored.bytes, from, to),
      committedType: this.copies.get(attribute.committedType ?? -1),
    };
  }

  /** Readies a group that was there before to stand in for the top of the source. */
  private async adopt(object: Original, source: ObjectHeader, group: ObjectHeader): Promise<void> {
    if (object.linkCount > 0) await group.setLinkCount(group.linkCount + object.linkCount);
    const order = { links: tracksLinkOrder(source), attributes: source.tracksAttributeOrder };
    if (!order.links && !order.attributes) return;
    if ((await listLinks(group)).length + (await listAttributes(group)).length === 0)
      await startTrackingOrder(group, order);
  }

  /** Whether the group has the attribute already. Fails if it has another value under its name. */
  private async isPresent(
    attribute: RawAttribute,
    from: Context,
    group: ObjectHeader,
    path: string,
  ): Promise<boolean> {
    const present = await findAttribute(group, attribute.key ?? attribute.name);
    if (!present) return false;
    const theirs = await attributeValue(group.ctx, parseAttribute(group.ctx, present));
    if (isDeepStrictEqual(theirs, await attributeValue(from, parseAttribute(from, attribute)))) return true;
    throw exists(`The attribute "${attribute.name}" of ${path}`);
  }
}
