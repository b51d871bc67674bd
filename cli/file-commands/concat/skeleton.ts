// Fills a new destination from the first source: all that is kept once, and the other datasets with no rows yet.
import { dirname, isAbsolute, join, relative } from "node:path";
import { H5CoordError } from "../../../shared/errors.ts";
import { Copier } from "../../../shared/hdf5/copy/steps.ts";
import type { Original } from "../../../shared/hdf5/copy/survey.ts";
import { createStored, storageMessages } from "../../../shared/hdf5/datasets/create.ts";
import { defaultChunks } from "../../../shared/hdf5/datasets/default-chunks.ts";
import { type Filter, FILTER } from "../../../shared/hdf5/datasets/filters/codec.ts";
import { finishParameters, mendFilter } from "../../../shared/hdf5/datasets/filters/set-local.ts";
import { FILL_TIME } from "../../../shared/hdf5/datasets/messages/fill-value.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { BARE_NAME, CLASSIC, COORDINATES, ID, writeIds } from "../../../shared/hdf5/netcdf/roles.ts";
import { eraseAttribute } from "../../../shared/hdf5/objects/attribute-values.ts";
import { bindWithin } from "../../../shared/hdf5/objects/bound-object.ts";
import { LABELS, writeLabel } from "../../../shared/hdf5/objects/dimensions.ts";
import { Hdf5File } from "../../../shared/hdf5/objects/hdf5-file.ts";
import { childPath } from "../../../shared/hdf5/objects/paths.ts";
import { attach, makeScale, type Placed } from "../../../shared/hdf5/objects/scales.ts";
import { insertLink, type LinkTarget } from "../../../shared/hdf5/structures/links.ts";
import { type HeaderMessage, MessageFlag, MessageType } from "../../../shared/hdf5/structures/messages.ts";
import { ObjectHeader } from "../../../shared/hdf5/structures/object-header.ts";
import { committedTypeOf } from "../../../shared/hdf5/structures/shared-messages.ts";
import { type Destination, liftValues, storeValues } from "../../../shared/hdf5/types/addresses.ts";
import { encodeDataspace } from "../../../shared/hdf5/types/dataspace.ts";
import { type Datatype, floatType } from "../../../shared/hdf5/types/datatype.ts";
import { encodeDatatype } from "../../../shared/hdf5/types/datatype-message.ts";
import type { HeapContext } from "../../../shared/hdf5/types/global-heap.ts";
import { conversionBetween } from "../../../shared/hdf5/virtual/convert.ts";
import { type GrowingMember, type Model, NEW_SIZES, type ReadFile } from "./model.ts";
import { writeText } from "./record.ts";
import { attributeOf, type TreeDataset, type TreeObject } from "./tree.ts";

type Extent = Record<"shape" | "chunks", number[]> & { maxShape: (number | null)[] };

function emptyExtent({ treatment, traits }: GrowingMember, source: StoredDataset): Extent {
  const [axis, lead] = treatment === "stack" ? [0, [1]] : [treatment, []];
  const shape = [...lead, ...traits.shape].with(axis, 0);
  const maxShape = [...lead, ...source.maxShape].with(axis, null);
  // Provisional chunks without filters were cut to the few rows that the source has.
  if (source.chunks && (!source.provisional || source.filters.length > 0))
    return { shape, maxShape, chunks: [...lead, ...source.chunks] };
  const axisFirst = <T>(list: T[]): T[] => [list[axis], ...list.toSpliced(axis, 1)];
  const [rows, ...row] = defaultChunks(axisFirst(shape), axisFirst(maxShape), traits.datatype.size);
  return { shape, maxShape, chunks: row.toSpliced(axis, 0, rows) };
}

/** Filters store the size of an element among their parameters. */
function filtersFor(source: StoredDataset, datatype: Datatype): Filter[] {
  const form = { datatype, chunks: source.chunks ?? [] };
  if (datatype.size === source.datatype.size) return source.filters.map((filter) => mendFilter(filter, form));
  return source.filters
    .filter(({ id }) => id !== FILTER.nbit)
    .map((filter) => {
      const { id, parameters } = filter;
      const isShuffle = id === FILTER.shuffle && parameters.length > 0;
      return { ...filter, parameters: isShuffle ? [datatype.size] : finishParameters(id, parameters, form) };
    });
}

class Skeleton {
  private readonly model: Model;
  private readonly source: ReadFile;
  private readonly ctx: HeapContext;
  private readonly copier: Copier;
  private readonly objects: TreeObject[];
  private readonly from: Hdf5File;
  private readonly folder: string;

  constructor(model: Model, source: ReadFile, destination: Hdf5File, ctx: HeapContext) {
    this.model = model;
    this.source = source;
    this.ctx = ctx;
    this.folder = dirname(destination.path);
    this.objects = [...source.tree.objects.values()].filter(({ path }) => path in model.layout.members);
    this.from = new Hdf5File(destination.env, source.realPath, this.objects[0].header.ctx);
    this.copier = new Copier({
      from: this.from,
      to: destination,
      sourcePath: "/",
      destinationPath: "/",
      pathOf: (address) => source.tree.byAddress.get(address)?.path,
    });
    this.copier.tracksOrder = model.layout.isNetcdf;
  }

  async copyObjects(): Promise<void> {
    const { ctx, copier, model } = this;
    const from = this.objects[0].header.ctx;
    const [root, ...rest] = this.originals();
    copier.copies.set(from.root, ctx.root);
    // Named types come first, since datasets use them.
    for (const original of rest.toSorted(
      (a, b) => Number(b.kind === "datatype") - Number(a.kind === "datatype"),
    ))
      await copier.create(original, original.linkCount)(from, ctx);
    await copier.fill(root, "/")(from, ctx);
    const growing = new Map(model.growing.map((member) => [member.path, member]));
    for (const original of rest) {
      const member = growing.get(original.binding.path);
      if (member) await this.makeGrowable(member);
      // Of an object of no kind, only the attributes are copied.
      await copier.fill(member ? { ...original, kind: undefined } : original)(from, ctx);
      if (member?.traits.isRefined && member.attributes.has("units"))
        await writeText(await this.copyOf(member.path), "units", member.traits.units as string, model.layout);
    }
    for (const group of [root, ...rest])
      for (const link of group.links) await copier.link(group, link, this.movedLink(link.target))(from, ctx);
  }

  /** The axes of stacked datasets have moved up by one, and netCDF's ids must have no gaps. */
  async mendDimensions(): Promise<void> {
    const { layout } = this.model;
    const datasets = this.source.tree.datasets.filter(({ path }) => path in layout.members);
    const scales = datasets
      .filter(({ role }) => role?.isScale)
      .sort((a, b) => (a.role?.id ?? 0) - (b.role?.id ?? 0));
    const placed = new Map<string, Placed>();
    for (const { path, dataset } of datasets) {
      const rank = dataset.shape.length + Number(layout.members[path] === "stack");
      placed.set(path, { header: await this.copyOf(path), path, rank });
    }
    const order = scales.map(({ path }) => path);
    if (layout.newDimension) {
      placed.set(layout.newDimension, await this.addDimension(layout.newDimension, order.length));
      order.push(layout.newDimension);
    }
    const isStacking = Object.values(layout.members).includes("stack");
    for (const { path } of isStacking ? scales : [])
      await eraseAttribute(await this.copyOf(path), "REFERENCE_LIST");
    for (const object of datasets) {
      const copy = placed.get(object.path) as Placed;
      const dimensions = this.dimensionsOfCopy(object);
      if (layout.members[object.path] === "stack") await this.shiftLabels(object, copy);
      if (isStacking && !object.role?.isScale) {
        await eraseAttribute(copy.header, "DIMENSION_LIST");
        for (const [axis, paths] of dimensions.entries())
          for (const path of paths) await attach(copy, axis, placed.get(path) as Placed);
      }
      if (!layout.isNetcdf || dimensions.length === 0) continue;
      const ids = dimensions.map((paths) => order.indexOf(paths.at(-1) ?? ""));
      const isWhole = !ids.includes(-1);
      if (object.role?.isScale || object.role?.id !== undefined)
        await writeIds(copy.header, ID, ids[0] < 0 ? undefined : ids[0]);
      if (object.role?.coordinates) await writeIds(copy.header, COORDINATES, isWhole ? ids : undefined);
    }
    // The classic model allows one unlimited dimension, on the first axis.
    const unlimited = scales.filter(({ path, role }) => role?.isUnlimited || layout.members[path] === 0);
    const isClassic =
      unlimited.length + Number(isStacking) <= 1 &&
      !this.model.growing.some(({ treatment }) => Number(treatment) > 0);
    if (!isClassic) await eraseAttribute(await this.copyOf("/"), CLASSIC);
  }

  /** An external link goes on leading to the same file. */
  private movedLink(target: LinkTarget): LinkTarget | undefined {
    if (target.kind !== "external" || isAbsolute(target.file)) return undefined;
    return { ...target, file: relative(this.folder, join(dirname(this.source.realPath), target.file)) };
  }

  private dimensionsOfCopy(object: TreeDataset): string[][] {
    const { members, newDimension } = this.model.layout;
    const dimensions = this.source.tree.dimensionsOf(object);
    if (members[object.path] !== "stack") return dimensions;
    // netCDF needs a dimension on all axes or on none.
    return [
      newDimension && dimensions.every(({ length }) => length > 0) ? [newDimension] : [],
      ...dimensions,
    ];
  }

  private async shiftLabels(object: TreeDataset, copy: Placed): Promise<void> {
    const labels = await attributeOf(object, LABELS);
    if (!Array.isArray(labels)) return;
    await eraseAttribute(copy.header, LABELS);
    for (const [axis, label] of labels.entries())
      if (typeof label === "string" && label) await writeLabel(copy, axis + 1, label);
  }

  private async addDimension(path: string, id: number): Promise<Placed> {
    const { ctx } = this;
    const extent = { shape: [0], maxShape: [null], chunks: [1024] };
    const plan = {
      ...extent,
      datatype: floatType(4, true),
      provisional: false,
      contiguous: false,
      filters: [],
    };
    const { header } = await createStored(ctx, plan, { extra: [], threads: false, trackOrder: true });
    const dimension = { header, path, rank: 1 };
    await makeScale(dimension, `${BARE_NAME}.${"0".padStart(10)}`);
    await writeIds(header, ID, id);
    await insertLink(await this.copyOf("/"), path.slice(1), { kind: "hard", address: header.address });
    return dimension;
  }

  private copyOf(path: string): Promise<ObjectHeader> {
    const { address } = (this.source.tree.objects.get(path) as TreeObject).header;
    return ObjectHeader.load(this.ctx, this.copier.copies.get(address) as number);
  }

  /** The root comes first. */
  private originals(): Original[] {
    const { members } = this.model.layout;
    const originals = new Map<number, Original>();
    for (const { path, header, links } of this.objects) {
      originals.set(header.address, {
        binding: bindWithin(header.ctx, this.from, header.address, path),
        kind: header.kind,
        links: links.filter(({ name }) => childPath(path, name) in members),
        linkCount: 0,
        isUnlinked: false,
      });
    }
    for (const { target } of [...originals.values()].flatMap(({ links }) => links))
      if (target.kind === "hard") (originals.get(target.address) as Original).linkCount++;
    return [...originals.values()];
  }

  private async makeGrowable(member: GrowingMember): Promise<void> {
    const { ctx, copier } = this;
    const { path, traits } = member;
    const { datatype } = traits;
    const source = traits.template ?? (this.source.tree.objects.get(path)?.dataset as StoredDataset);
    const header = await this.copyOf(path);
    const { shape, maxShape, chunks } = emptyExtent(member, source);
    await header.replace(
      header.find(MessageType.dataspace) as HeaderMessage,
      encodeDataspace({ shape, maxShape }, ctx),
    );
    const retarget: Destination["retarget"] = (target) => {
      const address = copier.copies.get(target.address);
      return address === undefined ? undefined : { ...target, address };
    };
    let value =
      source.fill.value &&
      (await storeValues(
        ctx,
        await liftValues(source.ctx, source.datatype, source.fill.value, { ...NEW_SIZES, retarget }),
      ));
    if (traits.isWidened) {
      if (committedTypeOf(header) !== undefined)
        throw new H5CoordError(
          "TYPE_MISMATCH",
          `${path} has a named type, which cannot hold the values of a later source`,
        );
      header.remove(header.find(MessageType.datatype) as HeaderMessage);
      await header.add({
        type: MessageType.datatype,
        flags: MessageFlag.constant,
        body: encodeDatatype(datatype),
      });
      value &&= conversionBetween(source.datatype, datatype, path)(Uint8Array.from(value));
    }
    // Rows that are not stored must read as the fill value, and take no room.
    const isFilled = source.fill.fillTime !== FILL_TIME.never || value === undefined;
    const fill = {
      ...source.fill,
      value,
      allocatesEarly: false,
      fillTime: isFilled ? source.fill.fillTime : FILL_TIME.ifSet,
    };
    const layout = {
      kind: "chunked",
      chunks,
      elementSize: datatype.size,
      index: "btree1",
      address: undefined,
    } as const;
    for (const message of storageMessages({ fill, filters: filtersFor(source, datatype) }, layout, 0, ctx))
      await header.add(message);
  }
}

export async function makeSkeleton(
  model: Model,
  source: ReadFile,
  destination: Hdf5File,
  ctx: HeapContext,
): Promise<void> {
  const skeleton = new Skeleton(model, source, destination, ctx);
  await skeleton.copyObjects();
  await skeleton.mendDimensions();
}
