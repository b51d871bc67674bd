// All that a file holds but its values, by path.
import { posix } from "node:path";
import type { Context } from "../../../shared/hdf5/context.ts";
import { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { isNetcdfRole, ROOT_MARKS, type Role, roleFrom } from "../../../shared/hdf5/netcdf/roles.ts";
import { attributeValue, parseAttribute } from "../../../shared/hdf5/objects/attribute-values.ts";
import { childPath } from "../../../shared/hdf5/objects/paths.ts";
import { listAttributes, type RawAttribute } from "../../../shared/hdf5/structures/attributes.ts";
import { type GroupLink, listLinks } from "../../../shared/hdf5/structures/links.ts";
import { ObjectHeader } from "../../../shared/hdf5/structures/object-header.ts";
import type { Value } from "../../../shared/hdf5/types/decode-values.ts";

/** About what an object takes in memory. */
const OBJECT_BYTES = 8192;
const PYTABLES_MARK = "PYTABLES_FORMAT_VERSION";
const INDEX_PREFIX = "_i_";

export interface TreeObject {
  /** The first of its paths in sorted order. */
  readonly path: string;
  readonly header: ObjectHeader;
  readonly attributes: ReadonlyMap<string, RawAttribute>;
  /** In the group's own order. */
  readonly links: readonly GroupLink[];
  readonly dataset?: StoredDataset;
  readonly role?: Role;
}

export type Attributed = Pick<TreeObject, "header" | "attributes">;

export type TreeDataset = TreeObject & { readonly dataset: StoredDataset };

export function isDataset(object: TreeObject | undefined): object is TreeDataset {
  return object?.dataset !== undefined;
}

/** Whether the path is one of those, or lies below one. */
export function isWithin(path: string, tops: readonly string[]): boolean {
  return tops.some((top) => path === top || path.startsWith(childPath(top, "")));
}

export async function attributeOf(
  { header, attributes }: Attributed,
  name: string,
): Promise<Value | undefined> {
  const raw = attributes.get(name);
  return raw && attributeValue(header.ctx, parseAttribute(header.ctx, raw));
}

/** netCDF keeps a string as an array of one. */
export async function textOf(object: TreeObject, name: string): Promise<string | undefined> {
  const value = await attributeOf(object, name);
  const text: unknown = Array.isArray(value) && value.length === 1 ? value[0] : value;
  return typeof text === "string" ? text : undefined;
}

export async function readAttributed(ctx: Context, address: number): Promise<Attributed> {
  const header = await ObjectHeader.read(ctx, address, address);
  return { header, attributes: new Map((await listAttributes(header)).map((raw) => [raw.name, raw])) };
}

async function readObject(
  ctx: Context,
  { header, attributes }: Attributed,
  path: string,
  like?: TreeObject,
): Promise<TreeObject> {
  if (header.kind !== "dataset")
    return {
      path,
      header,
      attributes,
      links: header.kind === "group" ? await listLinks(header.within(ctx)) : [],
    };
  const dataset = await StoredDataset.load(header, like?.dataset?.description, true);
  const role =
    attributes.size > 0
      ? await roleFrom(header, (name) => attributeOf({ header, attributes }, name))
      : undefined;
  return { path, header, attributes, links: [], dataset, role };
}

export class Tree {
  /** Each object once, under its first path. */
  readonly objects = new Map<string, TreeObject>();
  readonly byAddress: Map<number, TreeObject>;
  /** Soft and external links, and hard links to an object that has an earlier path. */
  readonly links = new Map<string, GroupLink["target"]>();
  /** Groups in which PyTables has indexed a table. They are left out, since its queries miss rows that an index lacks. */
  readonly tableIndexes: string[] = [];
  isNetcdf = false;
  private unlimitedLengths?: Map<string, number>;

  private constructor(byAddress = new Map<number, TreeObject>()) {
    this.byAddress = byAddress;
  }

  /** Types and filters that are as in `like` are not decoded again. `root` may come from another view of the file. */
  static async read(
    ctx: Context,
    excluded: readonly string[] = [],
    like?: Tree,
    root?: Attributed,
  ): Promise<Tree> {
    const tree = new Tree();
    const reached = new Map([[ctx.root, "/"]]);
    for (const [address, path] of reached) {
      const attributed = (path === "/" && root) || (await readAttributed(ctx, address));
      const object = await readObject(ctx, attributed, path, like?.objects.get(path));
      tree.objects.set(path, object);
      tree.byAddress.set(address, object);
      tree.isNetcdf ||=
        isNetcdfRole(object.role) || (path === "/" && ROOT_MARKS.some((name) => object.attributes.has(name)));
      for (const { name, target } of object.links.toSorted((a, b) => a.key.compare(b.key))) {
        const member = childPath(path, name);
        if (excluded.includes(member)) continue;
        if (name.startsWith(INDEX_PREFIX) && tree.objects.get("/")?.attributes.has(PYTABLES_MARK))
          tree.tableIndexes.push(member);
        else if (target.kind === "hard" && !reached.has(target.address)) reached.set(target.address, member);
        else tree.links.set(member, target);
      }
    }
    return tree;
  }

  /** For checking the attributes of another file's root, where all else is as here. */
  withRoot(root: Attributed): Tree {
    const tree = new Tree(this.byAddress);
    tree.objects.set("/", { ...root, path: "/", links: [] });
    return tree;
  }

  /** About what it takes in memory. */
  get bytes(): number {
    return OBJECT_BYTES * this.objects.size;
  }

  get datasets(): TreeDataset[] {
    return [...this.objects.values()].filter(isDataset);
  }

  /** The paths of the dimension scales on each axis. A scale is the dimension of its own first axis. */
  dimensionsOf({ path, role, dataset }: TreeDataset): string[][] {
    return dataset.shape.map((_, axis) => {
      if (role?.isScale && axis === 0) return [path];
      const attached = (role?.attached[axis] ?? []).flatMap(
        (address) => this.byAddress.get(address)?.path ?? [],
      );
      const id = role?.coordinates?.[axis];
      if (attached.length > 0 || id === undefined) return attached.sort();
      // A scale's further axes have ids alone, as have all axes under NC_NODIMSCALE_ATTACH.
      const named = this.datasets.findLast(
        (other) => other.role?.isScale && other.role.id === id && isWithin(path, [posix.dirname(other.path)]),
      );
      return named ? [named.path] : [];
    });
  }

  /** As netCDF shows it: an unlimited dimension is as long as the longest of its variables. */
  shapeOf(object: TreeDataset): number[] {
    const lengths = (this.unlimitedLengths ??= this.measureUnlimited());
    const dimensions = lengths.size > 0 ? this.dimensionsOf(object) : [];
    return object.dataset.shape.map((own, axis) => lengths.get(dimensions[axis]?.at(-1) ?? "") ?? own);
  }

  private measureUnlimited(): Map<string, number> {
    const lengths = new Map<string, number>();
    for (const object of this.isNetcdf ? this.datasets : []) {
      for (const [axis, paths] of this.dimensionsOf(object).entries()) {
        const path = paths.at(-1) ?? "";
        if (this.objects.get(path)?.role?.isUnlimited)
          lengths.set(path, Math.max(lengths.get(path) ?? 0, object.dataset.shape[axis]));
      }
    }
    return lengths;
  }

  /** The variables beside it that the CF conventions name in these attributes. */
  async namedBy(object: TreeObject, attributes: readonly string[]): Promise<string[]> {
    const paths: string[] = [];
    for (const attribute of attributes) {
      for (const name of (await textOf(object, attribute))?.match(/[^\s:]+/g) ?? [])
        paths.push(posix.resolve(posix.dirname(object.path), name));
    }
    return paths.filter((path) => isDataset(this.objects.get(path)));
  }
}
