// A file's dimensions, variables and named types, as netCDF-C finds them when it opens the file.
import { hasCode } from "../../errors.ts";
import type { Context } from "../context.ts";
import { childPath } from "../objects/paths.ts";
import { listLinks, tracksLinkOrder } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { hasRootMark, isNetcdfRole, readRole, type Role } from "./roles.ts";

export interface CatalogEntry {
  readonly address: number;
  readonly name: string;
  /** The path of the group that holds it. */
  readonly group: string;
}

export interface Variable extends CatalogEntry {
  readonly role: Role;
}

/** A dimension is a variable too, unless it is bare. */
export interface Dimension extends Variable {
  /** The stored id, or else the one that netCDF gives it: one past the highest that it has met. */
  readonly id: number;
}

export function pathOf({ group, name }: CatalogEntry): string {
  return childPath(group, name);
}

/** Whether netCDF lets `user` use it: it must be in the same group, or in one above. */
export function isInScope(entry: CatalogEntry, user: CatalogEntry): boolean {
  return childPath(user.group, "").startsWith(childPath(entry.group, ""));
}

export class Catalog {
  /** With the dimensions. */
  readonly variables: Variable[] = [];
  /** By address, in netCDF's order. */
  readonly dimensions = new Map<number, Dimension>();
  readonly types: CatalogEntry[] = [];
  /** The groups that do not track creation order, any of which makes netCDF refuse to write the file. */
  readonly sortedGroups: string[] = [];
  isNetcdf = false;
  /** One past the highest id. */
  nextId = 0;
  private readonly byId = new Map<number, Dimension[]>();

  /** Reads all below `top`. It leaves out what it cannot read, as that is no reason to refuse other work. */
  static async read(ctx: Context, top = { address: ctx.root, name: "", group: "/" }): Promise<Catalog> {
    const catalog = new Catalog();
    const seen = new Set([top.address]);
    const groups: [string, ObjectHeader][] = [];
    const add = async (entry: CatalogEntry): Promise<[string, ObjectHeader][]> => {
      try {
        const header = await ObjectHeader.read(ctx, entry.address, entry.address);
        if (header.kind === "group") return [[pathOf(entry), header]];
        if (header.kind === "datatype") catalog.types.push(entry);
        else catalog.addDataset(entry, await readRole(header));
      } catch (error) {
        if (!hasCode(error, "CORRUPT", "UNSUPPORTED")) throw error;
      }
      return [];
    };
    groups.push(...(await add(top)));
    for (let next = groups.pop(); next; next = groups.pop()) {
      const [group, header] = next;
      if (header.address === ctx.root && (await hasRootMark(header))) catalog.isNetcdf = true;
      if (!tracksLinkOrder(header)) catalog.sortedGroups.push(group);
      const below: [string, ObjectHeader][] = [];
      for (const { name, target } of await listLinks(header)) {
        if (target.kind !== "hard" || seen.has(target.address)) continue;
        seen.add(target.address);
        below.push(...(await add({ address: target.address, name, group })));
      }
      for (const child of below.reverse()) groups.push(child);
    }
    return catalog;
  }

  /** The dimensions with that id. In a sound file there is one at most. */
  withId(id: number | undefined): readonly Dimension[] {
    return (id === undefined ? undefined : this.byId.get(id)) ?? [];
  }

  /** The dimension that is meant for each axis. Attached scales decide, since ids may have come from another file. */
  dimensionsOf(variable: Variable): (Dimension | undefined)[] {
    const { attached, coordinates = [], isScale, shape } = variable.role;
    const rank = Math.max(attached.length, coordinates.length, Number(isScale));
    return Array.from({ length: rank }, (_, axis) => {
      if (isScale && axis === 0) return this.dimensions.get(variable.address);
      const scales = (attached[axis] ?? []).flatMap((address) => this.dimensions.get(address) ?? []);
      if (scales.length > 0) return scales.find(({ id }) => id === coordinates[axis]) ?? scales.at(-1);
      // A scale's further axes have ids alone, as have all axes under NC_NODIMSCALE_ATTACH. The nearest comes last.
      return this.withId(coordinates[axis]).findLast(
        (dimension) =>
          isInScope(dimension, variable) &&
          (dimension.role.isUnlimited || dimension.role.shape[0] === shape[axis]),
      );
    });
  }

  /** What makes netCDF give wrong values, or fail. */
  faults(): string[] {
    if (!this.isNetcdf) return [];
    const faults: string[] = [];
    for (const [id, [first, ...others]] of this.byId) {
      for (const other of others)
        faults.push(`${pathOf(other)}: its netCDF dimension id, ${id}, is that of ${pathOf(first)} too.`);
    }
    for (const variable of this.variables) {
      const { coordinates, attached } = variable.role;
      // With no scale on the first axis, netCDF makes up dimensions for all.
      const bare =
        !coordinates && attached[0]?.length > 0 ? attached.findIndex(({ length }) => length === 0) : -1;
      if (bare >= 0)
        faults.push(
          `${pathOf(variable)}: its first axis has a scale, so netCDF needs one on axis ${bare} too.`,
        );
      for (const [axis, dimension] of coordinates ? this.dimensionsOf(variable).entries() : []) {
        const id = coordinates?.[axis];
        const start = `${pathOf(variable)}: the netCDF dimension of its axis ${axis}`;
        if (!dimension) faults.push(`${start} is missing.`);
        else if (dimension.id !== id)
          faults.push(`${start} has the id ${dimension.id}, but it names the id ${id}.`);
        else if (!isInScope(dimension, variable))
          faults.push(`${start}, ${pathOf(dimension)}, is not in its group or above.`);
      }
    }
    return faults;
  }

  private addDataset(entry: CatalogEntry, role: Role | undefined): void {
    if (!role) return;
    this.isNetcdf ||= isNetcdfRole(role);
    const variable = { ...entry, role, id: role.id ?? this.nextId };
    this.variables.push(variable);
    if (!role.isScale) return;
    this.dimensions.set(entry.address, variable);
    if (this.byId.get(variable.id)?.push(variable) === undefined) this.byId.set(variable.id, [variable]);
    this.nextId = Math.max(this.nextId, variable.id + 1);
  }
}
