// What every source must agree with: the first one, or a destination that has some already.
import { dirname, resolve } from "node:path";
import { H5CoordError } from "../../../shared/errors.ts";
import { settledChunks, type StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { PLUMBING, ROOT_MARKS } from "../../../shared/hdf5/netcdf/roles.ts";
import { LABELS } from "../../../shared/hdf5/objects/dimensions.ts";
import { type Datatype, withSizes } from "../../../shared/hdf5/types/datatype.ts";
import { elementsPerBlock } from "./blocks.ts";
import { BOUNDS, type Layout, type Treatment } from "./layout.ts";
import { RECORD_ATTRIBUTE } from "./record.ts";
import { parseTimeUnits } from "./times.ts";
import { attributeOf, isDataset, textOf, type Tree, type TreeDataset, type TreeObject } from "./tree.ts";
import { asText, digestOf, fillText, referentsOf } from "./values.ts";

/** Those of every file that h5coord makes. */
export const NEW_SIZES = { offsetSize: 8, lengthSize: 8 };

/** These tie an object into its own file, and are not compared. */
const STRUCTURAL = new Set([...ROOT_MARKS, "DIMENSION_LIST", LABELS, RECORD_ATTRIBUTE]);

/** A file that has been read, with its name for messages. */
export interface ReadFile {
  readonly name: string;
  readonly realPath: string;
  readonly tree: Tree;
}

/** Those of a new destination change while its sources are checked, for instance to longer strings. */
export interface DatasetTraits {
  datatype: Datatype;
  isWidened?: true;
  /** While no source has had rows of it. */
  isEmpty: boolean;
  /** That of a later source, which gives the storage where the first has only an empty list. */
  template?: StoredDataset;
  /** As in a source, without a stacked axis. */
  shape: readonly number[];
  /** Undefined unless the destination keeps them. */
  readonly chunks: readonly number[] | undefined;
  dimensions: readonly (readonly string[])[];
  readonly labels: string;
  readonly isBare: boolean;
  fill: string;
  /** Those of the bounds of a coordinate are the coordinate's. Times may get a finer unit than the first source's. */
  units: string | undefined;
  isRefined?: true;
  readonly calendar: string | undefined;
}

export interface Member {
  readonly path: string;
  readonly treatment: Treatment;
  /** Such as "a group" or "a link to /x". */
  readonly kind: string;
  /** Each value as text. */
  readonly attributes: ReadonlyMap<string, string>;
  readonly traits?: DatasetTraits;
}

export type GrowingMember = Member & { readonly traits: DatasetTraits; readonly treatment: number | "stack" };

export function kindAt({ tree, realPath }: ReadFile, path: string): string | undefined {
  const [object, link] = [tree.objects.get(path), tree.links.get(path)];
  if (object) return object.role?.isBare ? "a dimension without values" : `a ${object.header.kind}`;
  if (link?.kind === "hard") return `a hard link to ${tree.byAddress.get(link.address)?.path}`;
  if (link?.kind === "external") return `a link to ${resolve(dirname(realPath), link.file)}:${link.path}`;
  return link && (link.kind === "soft" ? `a link to ${link.path}` : "a user-defined link");
}

/** Reads the members of one file. */
export class MemberReader {
  private readonly file: ReadFile;
  private readonly layout: Layout;
  private readonly ignored: ReadonlySet<string>;
  private readonly isDestination: boolean;
  private coordinateOfBounds?: Map<string, TreeObject>;

  constructor(file: ReadFile, layout: Layout, ignored: ReadonlySet<string>, isDestination = false) {
    this.file = file;
    this.layout = layout;
    this.ignored = ignored;
    this.isDestination = isDestination;
  }

  /** Undefined if the file does not have it. */
  async read(path: string): Promise<Member | undefined> {
    const { file, layout } = this;
    const [kind, object] = [kindAt(file, path), file.tree.objects.get(path)];
    if (kind === undefined) return undefined;
    const treatment = layout.members[path];
    const attributes = new Map<string, string>();
    const referent = referentsOf(file.tree, layout, `An attribute of ${path}`, false);
    for (const name of object?.attributes.keys() ?? []) {
      const isPlumbing = PLUMBING.includes(name) && (object?.role !== undefined || path === "/");
      if (!object || isPlumbing || STRUCTURAL.has(name) || this.ignored.has(name)) continue;
      attributes.set(name, asText(await attributeOf(object, name), referent));
    }
    const traits = isDataset(object) ? await this.traitsOf(object, treatment) : undefined;
    return { path, treatment, kind, attributes, traits };
  }

  /** Of a dataset that is kept once. `datatype` is the model's, so that all files are read in the same blocks. */
  digest(path: string, dataset: StoredDataset, datatype: Datatype): Promise<string> {
    return digestOf(
      dataset,
      elementsPerBlock(datatype),
      referentsOf(this.file.tree, this.layout, path, false),
    );
  }

  private async traitsOf(object: TreeDataset, treatment: Treatment): Promise<DatasetTraits> {
    const { tree } = this.file;
    const { path, dataset } = object;
    if (dataset.layout.kind === "virtual" || dataset.isExternal) {
      const option = dataset.isExternal ? "--external-storage" : "--materialize";
      throw new H5CoordError(
        "UNSUPPORTED",
        `${path} has its values in other datasets or files. Give --exclude ${path}, or give it values of its own with "h5coord cp ${option}".`,
      );
    }
    const first = Number(this.isDestination && treatment === "stack");
    const labels = await attributeOf(object, LABELS);
    const coordinate = await this.coordinateOf(path);
    const inherited = async (name: string): Promise<string | undefined> =>
      (await textOf(object, name)) ?? (coordinate && textOf(coordinate, name));
    return {
      datatype:
        dataset.ctx.offsetSize === NEW_SIZES.offsetSize
          ? dataset.datatype
          : withSizes(dataset.datatype, NEW_SIZES),
      isEmpty: treatment === 0 && !this.layout.isNetcdf && dataset.shape[0] === 0,
      shape: (treatment === "once" ? dataset.shape : tree.shapeOf(object)).slice(first),
      chunks: settledChunks(dataset)?.slice(first),
      dimensions: tree.dimensionsOf(object).slice(first),
      labels: Array.isArray(labels) && labels.some(Boolean) ? JSON.stringify(labels.slice(first)) : "none",
      isBare: object.role?.isBare === true,
      fill: await fillText(dataset, referentsOf(tree, this.layout, path, false)),
      units: await inherited("units"),
      calendar: await inherited("calendar"),
    };
  }

  private async coordinateOf(path: string): Promise<TreeObject | undefined> {
    if (!this.coordinateOfBounds) {
      const { tree } = this.file;
      this.coordinateOfBounds = new Map();
      for (const object of tree.datasets.filter(({ attributes }) =>
        BOUNDS.some((name) => attributes.has(name)),
      ))
        for (const bounds of await tree.namedBy(object, BOUNDS)) this.coordinateOfBounds.set(bounds, object);
    }
    return this.coordinateOfBounds.get(path);
  }
}

export interface Model {
  /** The file that it was read from. */
  readonly name: string;
  readonly layout: Layout;
  readonly members: readonly Member[];
  /** The datasets that get rows from each source. */
  readonly growing: readonly GrowingMember[];
  /** Of the values that are kept once, with the type in which they were read. */
  readonly digests: ReadonlyMap<string, string>;
  /** The attributes that the user lets differ. */
  readonly ignored: ReadonlySet<string>;
  /** Whether the types are those of a destination that exists. */
  isSettled: boolean;
}

export async function readModel(
  file: ReadFile,
  layout: Layout,
  ignored: ReadonlySet<string>,
  isDestination: boolean,
): Promise<Model> {
  const [index] = isDestination ? file.tree.tableIndexes : [];
  if (index !== undefined)
    throw new H5CoordError(
      "FILE_CHANGED",
      `PyTables has indexed ${file.name}, and its queries would miss new rows. Run "h5coord rm ${file.name}:${index}" first.`,
    );
  const reader = new MemberReader(file, layout, ignored, isDestination);
  const members: Member[] = [];
  const digests = new Map<string, string>();
  for (const [path, treatment] of Object.entries(layout.members)) {
    const member = await reader.read(path);
    if (!member || (treatment !== "once" && !member.traits))
      throw new H5CoordError(
        "FILE_CHANGED",
        `${path} has been removed from ${file.name}. Name a new destination.`,
      );
    members.push(member);
    const dataset = file.tree.objects.get(path)?.dataset;
    if (treatment === "once" && dataset && member.traits && !member.traits.isBare)
      digests.set(path, await reader.digest(path, dataset, member.traits.datatype));
  }
  const growing = members.filter((member): member is GrowingMember => member.treatment !== "once");
  return { name: file.name, layout, members, growing, digests, ignored, isSettled: isDestination };
}

/** `finer` has, for units of the first source, those that the destination gets in their place. */
export function refineTimes({ growing }: Model, finer: ReadonlyMap<string, string>): void {
  for (const { traits } of growing) {
    if (!parseTimeUnits(traits.units, traits.calendar)) continue;
    for (let fine; (fine = finer.get(traits.units as string));) {
      traits.units = fine;
      traits.isRefined = true;
    }
  }
}
