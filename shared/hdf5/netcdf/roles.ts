// The attributes in which netCDF-4 says what a dataset is. A dimension is a dimension scale with an id that is
// unique in the whole file. A variable names its dimensions twice: as attached scales, and by their ids.
import {
  attributeValue,
  eraseAttribute,
  parseAttribute,
  planAttribute,
  writeAttribute,
} from "../objects/attribute-values.ts";
import { findAttribute } from "../structures/attributes.ts";
import { MessageType } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import { decodeDataspace } from "../types/dataspace.ts";
import type { Value } from "../types/decode-values.ts";
import { isList } from "../types/encode-values.ts";
import { Reference } from "../types/reference.ts";

/** On a dimension, its id. On a variable, that of its first dimension. On the root, see `numbering.ts`. */
export const ID = "_Netcdf4Dimid";
/** The ids of a variable's dimensions. netCDF trusts them over the attached scales. */
export const COORDINATES = "_Netcdf4Coordinates";
/** On the root of a file that has netCDF-3's data model, with no groups. */
export const CLASSIC = "_nc3_strict";
/** What netCDF leaves on the root of its files. */
export const ROOT_MARKS: readonly string[] = ["_NCProperties", CLASSIC];
/** What ties a scale into its file, and says nothing of its values. */
export const PLUMBING: readonly string[] = [ID, COORDINATES, "CLASS", "NAME", "REFERENCE_LIST"];

export const BARE_NAME = "This is a netCDF dimension but not a netCDF variable";

export interface Role {
  readonly isScale: boolean;
  /** A dimension that has a length, and no values. */
  readonly isBare: boolean;
  readonly id?: number;
  readonly coordinates?: readonly number[];
  /** For each axis, the addresses of its scales. */
  readonly attached: readonly (readonly number[])[];
  readonly shape: readonly number[];
  /** Whether its first axis has no limit. */
  readonly isUnlimited: boolean;
}

export async function valueOf(header: ObjectHeader, name: string): Promise<Value | undefined> {
  const raw = await findAttribute(header, name);
  return raw && attributeValue(header.ctx, parseAttribute(header.ctx, raw));
}

export function entriesOf(value: unknown): unknown[] {
  return isList(value) ? Array.from(value) : [value];
}

export async function readIds(header: ObjectHeader, name: string): Promise<number[] | undefined> {
  return idsIn(await valueOf(header, name));
}

function idsIn(value: Value | undefined): number[] | undefined {
  const ids = entriesOf(value).map((entry) => (typeof entry === "bigint" ? Number(entry) : entry));
  return ids.every((id): id is number => Number.isInteger(id)) ? ids : undefined;
}

/** Sets an attribute of ids as netCDF stores it, or with no `ids` removes it. */
export async function writeIds(header: ObjectHeader, name: string, ids?: number | number[]): Promise<void> {
  if (ids === undefined) await eraseAttribute(header, name);
  else await writeAttribute(header, planAttribute(name, ids, header.ctx, { dtype: "int32" }));
}

export function isBareName(name: unknown): boolean {
  return typeof name === "string" && name.startsWith(BARE_NAME);
}

/** Undefined for a dataset that has nothing to do with dimensions. */
export function readRole(dataset: ObjectHeader): Promise<Role | undefined> {
  return roleFrom(dataset, (name) => valueOf(dataset, name));
}

/** As `readRole`, for one who has the attributes at hand. */
export async function roleFrom(
  dataset: ObjectHeader,
  attribute: (name: string) => Promise<Value | undefined>,
): Promise<Role | undefined> {
  const isScale = (await attribute("CLASS")) === "DIMENSION_SCALE";
  const name = isScale && (await attribute("NAME"));
  const lists = await attribute("DIMENSION_LIST");
  const attached = (Array.isArray(lists) ? lists : []).map((list) =>
    entriesOf(list).flatMap((entry) => (entry instanceof Reference ? [entry.target.address] : [])),
  );
  const [id] = idsIn(await attribute(ID)) ?? [];
  const coordinates = idsIn(await attribute(COORDINATES));
  if (!isScale && attached.length === 0 && id === undefined && !coordinates) return undefined;
  const body = await readMessage(dataset, MessageType.dataspace);
  const space = body && decodeDataspace(body, dataset.ctx);
  const isBare = isBareName(name);
  const isUnlimited = space?.maxShape?.[0] === null;
  return { isScale, isBare, id, coordinates, attached, shape: space?.shape ?? [], isUnlimited };
}

/** Whether the role is netCDF's, and more than that of HDF5's own dimension scales. */
export function isNetcdfRole(role: Role | undefined): boolean {
  return role !== undefined && (role.isBare || role.id !== undefined || role.coordinates !== undefined);
}

export async function hasRootMark(root: ObjectHeader): Promise<boolean> {
  for (const name of ROOT_MARKS) if (await findAttribute(root, name)) return true;
  return false;
}

/** A file that has got its netCDF content from a copy has only the count of ids. */
export async function isNetcdfRoot(root: ObjectHeader): Promise<boolean> {
  return (await findAttribute(root, ID)) !== undefined || hasRootMark(root);
}
