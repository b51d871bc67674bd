// What a copy must do beyond HDF5, so that netCDF reads in it what it reads in the source: bring along the
// dimensions and types that lie outside it, and give all dimensions ids that are free in the destination.
// All that happens in the commit that makes the copy visible.
import { posix } from "node:path";
import { H5CoordError } from "../../errors.ts";
import type { Context } from "../context.ts";
import { Catalog, type CatalogEntry, type Dimension, pathOf, type Variable } from "../netcdf/catalog.ts";
import { type RootSigns, takeIds } from "../netcdf/numbering.ts";
import { CLASSIC, COORDINATES, ID, isNetcdfRole, readIds, writeIds } from "../netcdf/roles.ts";
import { datatypeOf, differenceOf } from "../netcdf/sameness.ts";
import type { BoundObject } from "../objects/bound-object.ts";
import { childPath, joinPath, parsePath, type Path, requireGroups, resolve } from "../objects/paths.ts";
import { attach } from "../objects/scales.ts";
import { assertLive } from "../objects/target.ts";
import { trackOrderIfNew } from "../objects/track-order.ts";
import { removeAttribute } from "../structures/attribute-edits.ts";
import { findAttribute, listAttributes } from "../structures/attributes.ts";
import { findLink, insertLink, listLinks } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { Datatype } from "../types/datatype.ts";
import { decodeDatatype } from "../types/datatype-message.ts";
import { sameDatatype } from "../types/dtype.ts";
import type { Copier, CopyStep } from "./steps.ts";
import type { Original } from "./survey.ts";

export interface CopyTerms {
  readonly source: BoundObject;
  readonly sourceRoot: RootSigns;
  readonly originals: ReadonlyMap<number, Original>;
  readonly copier: Copier;
  readonly destination: BoundObject;
  /** From `destination` to the group that gets the copy, or its members. */
  readonly holder: Path;
  /** Whether the source's members go into the holder, with no group around them. */
  readonly merges: boolean;
}

/** Where a dimension or a type from outside the copy goes: it is there already if it has an address. */
type Placing = [CatalogEntry, number | undefined];

function partsOf(type: Datatype): Datatype[] {
  if (type.class === "compound") return [type, ...type.members.flatMap((member) => partsOf(member.type))];
  if (type.class === "array") return partsOf(type.base);
  if (type.class === "vlen") return [type, ...partsOf(type.base)];
  return type.class === "enum" || type.class === "opaque" ? [type] : [];
}

function read(ctx: Context, address: number): Promise<ObjectHeader> {
  return ObjectHeader.read(ctx, address, address);
}

/** The named types that these objects use and do not include. netCDF matches them by their definitions. */
async function typesUsedBy(from: Context, addresses: Set<number>, catalog: Catalog): Promise<CatalogEntry[]> {
  if (catalog.types.every(({ address }) => addresses.has(address))) return [];
  let used: Datatype[] = [];
  for (const address of addresses) {
    const header = await read(from, address);
    const types = (await listAttributes(header)).map(({ datatype }) => decodeDatatype(datatype));
    for (const type of [await datatypeOf(header), ...types]) used.push(...(type ? partsOf(type) : []));
  }
  const needed: CatalogEntry[] = [];
  const isInside = ({ address }: CatalogEntry): number => Number(addresses.has(address));
  for (const entry of catalog.types.toSorted((a, b) => isInside(b) - isInside(a))) {
    const named = await datatypeOf(await read(from, entry.address));
    const rest = used.filter((type) => !named || !sameDatatype(type, named));
    if (rest.length < used.length && !isInside(entry)) needed.push(entry);
    used = rest;
  }
  return needed;
}

export class NetcdfCopy {
  /** False where the source has only HDF5's own dimension scales. */
  readonly isNetcdf: boolean;
  private readonly terms: CopyTerms;
  private readonly catalog: Catalog;
  /** Those inside the copy, then the dimensions that they need. */
  private readonly variables: Set<Variable>;
  /** Types first, as netCDF must meet them before their users. */
  private readonly outside: CatalogEntry[] = [];
  /** The same as they were found, since others may delete them while the copy's values are written. */
  private found = new Map<CatalogEntry, BoundObject>();

  private constructor(terms: CopyTerms, catalog: Catalog, isNetcdf: boolean) {
    this.terms = terms;
    this.catalog = catalog;
    this.isNetcdf = isNetcdf;
    this.variables = new Set(catalog.variables.filter(({ address }) => terms.originals.has(address)));
    for (const variable of isNetcdf ? this.variables : []) {
      for (const dimension of catalog.dimensionsOf(variable)) {
        if (!dimension || this.variables.has(dimension)) continue;
        this.variables.add(dimension);
        this.outside.push(dimension);
        terms.copier.withheld.add(dimension.address);
      }
    }
  }

  /** Undefined for a copy that has nothing to do with dimensions or netCDF. */
  static async plan(from: Context, terms: CopyTerms): Promise<NetcdfCopy | undefined> {
    const { source, sourceRoot, originals } = terms;
    const roles = [...originals.values()].flatMap(({ role }) => role ?? []);
    // Reading the whole source takes long, so it needs a reason.
    const mayBeNetcdf =
      sourceRoot.isNetcdf || roles.some((role) => sourceRoot.tracksOrder || isNetcdfRole(role));
    if (!mayBeNetcdf && !roles.some(({ isScale }) => isScale)) return undefined;
    const top = {
      address: source.address,
      name: posix.basename(source.path),
      group: posix.dirname(source.path),
    };
    const catalog = await Catalog.read(from, mayBeNetcdf ? undefined : top);
    const copy = new NetcdfCopy(terms, catalog, sourceRoot.isNetcdf || catalog.isNetcdf);
    if (!copy.isNetcdf) return copy.variables.size > 0 ? copy : undefined;
    const users = new Set([...originals.keys(), ...copy.outside.map(({ address }) => address)]);
    copy.outside.unshift(...(await typesUsedBy(from, users, catalog)));
    copy.found = new Map(
      copy.outside.map((entry) => [entry, source.reach(from, entry.address, pathOf(entry))]),
    );
    return copy;
  }

  /** Runs before any link leads to the copy, so that its old ids are not counted as the destination's. */
  readonly step: CopyStep = async (from, to) => {
    const { destination, holder: path, copier } = this.terms;
    if (this.isNetcdf) await trackOrderIfNew(destination.file, to);
    if (await this.keepsItsIds(to)) return 0;
    const holder = await requireGroups(to, destination.address, destination.path, path);
    for (const object of this.found.values()) await assertLive(from, object);
    const placings: Placing[] = [];
    for (const entry of this.outside) placings.push([entry, await this.findEqual(from, holder, entry)]);
    const present = new Map(placings.map(([{ address }, found]) => [address, found]));
    const added = this.dimensions.filter(({ address }) => present.get(address) === undefined);
    const first = await takeIds(destination.file, to, added.length, this.isNetcdf);
    if (first === undefined) return 0;

    const places = new Map(copier.copies);
    for (const [entry, found] of placings)
      places.set(entry.address, found ?? (await this.bring(from, holder, entry)));
    const load = ({ address }: CatalogEntry): Promise<ObjectHeader> =>
      ObjectHeader.load(to, places.get(address) as number);
    const ids = new Map(added.map((dimension, i) => [dimension, first + i]));
    for (const dimension of this.dimensions) {
      if (!ids.has(dimension)) ids.set(dimension, (await readIds(await load(dimension), ID))?.[0] as number);
    }
    for (const variable of this.variables) {
      if (present.get(variable.address) !== undefined) continue;
      const [header, dimensions] = [await load(variable), this.catalog.dimensionsOf(variable)];
      await renumber(
        header,
        variable,
        dimensions.map((dimension) => dimension && ids.get(dimension)),
      );
      for (const [axis, dimension] of dimensions.entries()) {
        if (!dimension || !present.has(dimension.address)) continue;
        if (!variable.role.attached[axis]?.includes(dimension.address)) continue;
        const user = { header, path: pathOf(variable), rank: variable.role.shape.length };
        await attach(user, axis, {
          header: await load(dimension),
          path: pathOf(dimension),
          rank: dimension.role.shape.length,
        });
      }
    }
    const addsGroup = [...this.terms.originals.values()]
      .slice(Number(this.terms.merges))
      .some(({ kind }) => kind === "group");
    // netCDF would look for no groups in such a file, and take its ids to have no gaps.
    if (addsGroup || holder.address !== to.root)
      await removeAttribute(await ObjectHeader.load(to, to.root), CLASSIC);
    return 0;
  };

  /** In the order of their ids, which is the order in which netCDF lists them. */
  private get dimensions(): Dimension[] {
    const { dimensions } = this.catalog;
    return [...this.variables]
      .flatMap(({ address }) => dimensions.get(address) ?? [])
      .sort((a, b) => a.id - b.id);
  }

  /** Whether a whole, sound file goes into an empty one, where it is right as it is. */
  private async keepsItsIds(to: Context): Promise<boolean> {
    const { source, destination, holder, merges } = this.terms;
    const isWhole = merges && source.address === source.file.geometry.root;
    if (!isWhole || !(holder.absolute || destination.address === to.root)) return false;
    const root = await ObjectHeader.load(to, to.root);
    // A count of ids that outlived its dimensions would not cover these.
    if (await findAttribute(root, ID)) return false;
    return (await listLinks(root)).length === 0 && this.catalog.faults().length === 0;
  }

  /** What the holder's members see under the entry's name, if it can stand in. Fails if it is in the way. */
  private async findEqual(
    from: Context,
    holder: ObjectHeader,
    entry: CatalogEntry,
  ): Promise<number | undefined> {
    const { source, destination } = this.terms;
    const start = joinPath(destination.path, this.terms.holder);
    const isSameFile = source.file.path === destination.file.path;
    for (let path = start; ; path = posix.dirname(path)) {
      const group = path === start ? holder : await resolve(holder.ctx, holder.ctx.root, parsePath(path));
      const link =
        group instanceof ObjectHeader && group.kind === "group" && (await findLink(group, entry.name));
      if (link) {
        const address = link.target.kind === "hard" ? link.target.address : undefined;
        if (isSameFile && address === entry.address) return address;
        const difference =
          address === undefined
            ? "kind"
            : await differenceOf(
                await read(from, entry.address),
                await ObjectHeader.load(holder.ctx, address),
              );
        if (difference === undefined) return address;
        // netCDF's users look a dimension up by its name, so a new one must not hide what variables use.
        const hidesNothing =
          path !== start && (difference === "kind" || (await listLinks(holder)).length === 0);
        if (hidesNothing) return undefined;
        throw new H5CoordError(
          "EXISTS",
          `The copy needs netCDF's ${pathOf(entry)}, and ${childPath(path, entry.name)} of the destination ` +
            `differs from that in its ${difference}. Copy into a new group.`,
        );
      }
      if (path === "/") return undefined;
    }
  }

  private async bring(from: Context, holder: ObjectHeader, entry: CatalogEntry): Promise<number> {
    const binding = this.found.get(entry) as BoundObject;
    const original = {
      binding,
      kind: (await read(from, entry.address)).kind,
      links: [],
      linkCount: 0,
      isUnlinked: false,
    };
    // As for another file, so that it names none of the original's variables as its own.
    const copier = this.terms.copier.apart(binding.path, pathOf(entry));
    await copier.create(original, 1)(from, holder.ctx);
    await copier.fill(original)(from, holder.ctx);
    const address = copier.copies.get(entry.address) as number;
    if (await insertLink(holder, entry.name, { kind: "hard", address })) return address;
    throw new H5CoordError(
      "EXISTS",
      `The copy needs two of netCDF's dimensions or types that are named ${entry.name}. Copy a group that holds both.`,
    );
  }
}

/** Ids that name no dimension are dropped. netCDF then goes by the attached scales, or makes dimensions up. */
async function renumber(
  header: ObjectHeader,
  { role }: Variable,
  ids: (number | undefined)[],
): Promise<void> {
  if (role.isScale || role.id !== undefined) await writeIds(header, ID, ids[0]);
  if (!role.coordinates) return;
  await writeIds(header, COORDINATES, ids.every((id) => id !== undefined) ? ids : undefined);
}
