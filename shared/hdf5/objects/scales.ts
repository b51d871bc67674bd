// Dimension scales, in the attributes that libhdf5's H5DS functions, h5py and netCDF use.
import { H5CoordError } from "../../errors.ts";
import type { StoredDataset } from "../datasets/stored-dataset.ts";
import { findAttribute } from "../structures/attributes.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { type Datatype, NULL_TERMINATED } from "../types/datatype.ts";
import type { Home, Row, Value } from "../types/decode-values.ts";
import { parseDtype } from "../types/dtype.ts";
import { type Data, prepareValues } from "../types/encode-values.ts";
import { show } from "../types/numbers.ts";
import { Reference } from "../types/reference.ts";
import {
  type AttributePlan,
  attributeValue,
  eraseAttribute,
  parseAttribute,
  writeAttribute,
} from "./attribute-values.ts";

/** On a dataset: for each axis, references to its scales. */
const SCALES = "DIMENSION_LIST";
/** On a scale: the datasets and axes that it is attached to. */
const USERS = "REFERENCE_LIST";
const SCALE_CLASS = "DIMENSION_SCALE";
export const SCALE_NAME = "NAME";

/** A dataset, with what errors say of it. */
export interface Placed {
  readonly header: ObjectHeader;
  readonly path: string;
  readonly rank: number;
}

export function placed({ header, shape, nullSpace }: StoredDataset, path: string): Placed {
  return { header, path, rank: nullSpace ? 0 : shape.length };
}

export function plan(name: string, datatype: Datatype, value: Data, home: Home): AttributePlan {
  const values = prepareValues(datatype, value, home);
  return { name, datatype, shape: values.shape, values };
}

export async function read(
  header: ObjectHeader,
  name: string,
): Promise<{ datatype: Datatype; value: Value } | undefined> {
  const raw = await findAttribute(header, name);
  const stored = raw && parseAttribute(header.ctx, raw);
  return stored && { datatype: stored.datatype, value: await attributeValue(header.ctx, stored) };
}

function pointsTo(value: unknown, header: ObjectHeader): boolean {
  return value instanceof Reference && value.target.address === header.address;
}

function invalid(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

/** The fields' names differ between releases of libhdf5, so they go by position. */
function userFields(type: Datatype): [string, string] | undefined {
  if (type.class !== "compound" || type.members.length !== 2 || type.members[0].type.class !== "reference")
    return undefined;
  return [type.members[0].name, type.members[1].name];
}

function isScaleList(type: Datatype): boolean {
  return type.class === "vlen" && type.base.class === "reference";
}

export function misused(path: string, name: string): H5CoordError {
  return invalid(`${path} uses the attribute ${name} for something else. Delete it first.`);
}

export function checkAxis({ path, rank }: Placed, axis: number): void {
  if (Number.isInteger(axis) && axis >= 0 && axis < rank) return;
  throw new H5CoordError("OUT_OF_BOUNDS", `${path} has ${rank} axes, so ${show(axis)} is not one of them`);
}

export async function isScale(header: ObjectHeader): Promise<boolean> {
  return (await read(header, "CLASS"))?.value === SCALE_CLASS;
}

async function readScaleLists({ header, path, rank }: Placed): Promise<{ type: Datatype; lists: Value[][] }> {
  const stored = await read(header, SCALES);
  const type = stored?.datatype ?? parseDtype({ vlen: "reference" }, header.ctx);
  const lists = (stored ? stored.value : Array.from({ length: rank }, () => [])) as Value[][];
  const isSound =
    isScaleList(type) && Array.isArray(lists) && lists.length === rank && lists.every(Array.isArray);
  if (isSound) return { type, lists };
  throw misused(path, SCALES);
}

async function readUsers({
  header,
  path,
}: Placed): Promise<{ type: Datatype; rows: Row[]; fields: [string, string] }> {
  const stored = await read(header, USERS);
  const type =
    stored?.datatype ?? parseDtype({ fields: { dataset: "reference", dimension: "int32" } }, header.ctx);
  const rows = (stored?.value ?? []) as Row[];
  const fields = userFields(type);
  if (fields && Array.isArray(rows)) return { type, rows, fields };
  throw misused(path, USERS);
}

/** For each axis, the addresses of its scales. */
export async function attachedTo(dataset: Placed): Promise<number[][]> {
  const { lists } = await readScaleLists(dataset);
  return lists.map((list) =>
    list.flatMap((entry) => (entry instanceof Reference ? [entry.target.address] : [])),
  );
}

function writeText(header: ObjectHeader, name: string, text: string): Promise<void> {
  const size = Buffer.byteLength(text) + 1;
  const type: Datatype = { class: "string", size, padding: NULL_TERMINATED, utf8: false };
  return writeAttribute(header, plan(name, type, text, header.ctx));
}

/** Without a name, a scale keeps the one that it has. */
export async function makeScale({ header, path }: Placed, name?: string): Promise<void> {
  if (await read(header, SCALES)) throw invalid(`${path} has scales of its own, so it cannot be one`);
  const kind = await read(header, "CLASS");
  if (kind && kind.value !== SCALE_CLASS) throw misused(path, "CLASS");
  if (!kind) await writeText(header, "CLASS", SCALE_CLASS);
  if (name !== undefined) await writeText(header, SCALE_NAME, name);
}

export async function attach(dataset: Placed, axis: number, scale: Placed): Promise<void> {
  const home: Home = dataset.header.ctx;
  checkAxis(dataset, axis);
  if (
    scale.header === dataset.header ||
    (await isScale(dataset.header)) ||
    (await read(scale.header, SCALES))
  )
    throw invalid(
      `${scale.path} cannot be a scale of ${dataset.path}: a dimension scale has no scales of its own`,
    );
  const { type, lists } = await readScaleLists(dataset);
  const { type: usersType, rows, fields } = await readUsers(scale);
  const reference = ({ header }: Placed): Reference => new Reference({ address: header.address }, home.path);
  await makeScale(scale);
  if (!lists[axis].some((entry) => pointsTo(entry, scale.header))) {
    lists[axis].push(reference(scale));
    await writeAttribute(dataset.header, plan(SCALES, type, lists, home));
  }
  if (!rows.some((row) => pointsTo(row[fields[0]], dataset.header) && Number(row[fields[1]]) === axis)) {
    rows.push({ [fields[0]]: reference(dataset), [fields[1]]: axis });
    await writeAttribute(scale.header, plan(USERS, usersType, rows, home));
  }
}

/** As in libhdf5, a list that is left empty goes. */
export async function detach(dataset: Placed, axis: number, scale: Placed): Promise<void> {
  const home: Home = dataset.header.ctx;
  checkAxis(dataset, axis);
  const { type, lists } = await readScaleLists(dataset);
  const { type: usersType, rows, fields } = await readUsers(scale);
  const others = lists[axis].filter((entry) => !pointsTo(entry, scale.header));
  if (others.length === lists[axis].length)
    throw new H5CoordError("NOT_FOUND", `${scale.path} is not attached to axis ${axis} of ${dataset.path}`);
  lists[axis] = others;
  if (lists.flat().length === 0) await eraseAttribute(dataset.header, SCALES);
  else await writeAttribute(dataset.header, plan(SCALES, type, lists, home));
  const users = rows.filter(
    (row) => !pointsTo(row[fields[0]], dataset.header) || Number(row[fields[1]]) !== axis,
  );
  if (users.length === 0) await eraseAttribute(scale.header, USERS);
  else await writeAttribute(scale.header, plan(USERS, usersType, users, home));
}

/**
 * One of the two lists of attachments, for a copy that leaves some of its objects behind: libhdf5 fails on
 * a null entry. Gives null when no entry is left, and undefined for any other attribute.
 */
export function pruneAttachments(
  name: string,
  datatype: Datatype,
  value: Value,
  home: Home,
  copyOf: (address: number) => number | undefined,
): AttributePlan | null | undefined {
  const moved = (entry: Value): Reference[] => {
    const address = entry instanceof Reference ? copyOf(entry.target.address) : undefined;
    return address === undefined ? [] : [new Reference({ address }, home.path)];
  };
  if (!Array.isArray(value)) return undefined;
  const fields = name === USERS ? userFields(datatype) : undefined;
  let kept: object[];
  if (fields) {
    kept = (value as Row[]).flatMap((row) =>
      moved(row[fields[0]]).map((to) => ({ ...row, [fields[0]]: to })),
    );
  } else if (name === SCALES && isScaleList(datatype))
    kept = (value as Value[][]).map((list) => list.flatMap(moved));
  else return undefined;
  return kept.flat().length === 0 ? null : plan(name, datatype, kept, home);
}
