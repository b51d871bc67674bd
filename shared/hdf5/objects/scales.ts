// Dimension scales, in the attributes that libhdf5's H5DS functions, h5py and netCDF use.
import { H5CoordError } from "../../errors.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { findAttribute } from "../structures/attributes.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { type Datatype, NULL_TERMINATED } from "../types/datatype.ts";
import type { Home, Row, Value } from "../types/decode-values.ts";
import { parseDtype } from "../types/dtype.ts";
import { type Data, prepareValues } from "../types/encode-values.ts";
import { show } from "../types/numbers.ts";
import { Reference } from "../types/reference.ts";
import { type AttributePlan, attributeValue, parseAttribute, writeAttribute } from "./attribute-values.ts";

/** On a dataset: for each axis, references to its scales. */
const SCALES = "DIMENSION_LIST";
/** On a scale: the datasets and axes that it is attached to. */
const USERS = "REFERENCE_LIST";
const SCALE_CLASS = "DIMENSION_SCALE";
const CLASS_TYPE: Datatype = {
  class: "string",
  size: SCALE_CLASS.length + 1,
  padding: NULL_TERMINATED,
  utf8: false,
};

function plan(name: string, datatype: Datatype, value: Data, home: Home): AttributePlan {
  const values = prepareValues(datatype, value, home);
  return { name, datatype, shape: values.shape, values };
}

async function read(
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

export async function attach(
  dataset: ObjectHeader,
  axis: number,
  scale: ObjectHeader,
  paths: [string, string],
): Promise<void> {
  const home: Home = dataset.ctx;
  const rank = (await StoredDataset.load(dataset)).shape.length;
  if (!Number.isInteger(axis) || axis < 0 || axis >= rank) {
    throw new H5CoordError(
      "OUT_OF_BOUNDS",
      `${paths[0]} has ${rank} axes, so ${show(axis)} is not one of them`,
    );
  }
  if (
    scale === dataset ||
    (await read(dataset, "CLASS"))?.value === SCALE_CLASS ||
    (await read(scale, SCALES))
  ) {
    throw invalid(`${paths[1]} cannot be a scale of ${paths[0]}: a dimension scale has no scales of its own`);
  }
  const [kind, scales, users] = [
    await read(scale, "CLASS"),
    await read(dataset, SCALES),
    await read(scale, USERS),
  ];
  const scalesType = scales?.datatype ?? parseDtype({ vlen: "reference" }, home);
  const usersType =
    users?.datatype ?? parseDtype({ fields: { dataset: "reference", dimension: "int32" } }, home);
  const lists = (scales?.value ?? Array.from({ length: rank }, () => [])) as Value[][];
  const rows = (users?.value ?? []) as Row[];
  const fields = userFields(usersType);
  const sound = isScaleList(scalesType) && lists.length === rank && Array.isArray(rows);
  if (!fields || !sound || (kind && kind.value !== SCALE_CLASS)) {
    throw invalid(
      `${paths.join(" or ")} uses the attribute CLASS, ${SCALES} or ${USERS} for something else. Delete it first.`,
    );
  }
  const reference = ({ address }: ObjectHeader): Reference => new Reference({ address }, home.path);
  if (!kind) await writeAttribute(scale, plan("CLASS", CLASS_TYPE, SCALE_CLASS, home));
  if (!lists[axis].some((entry) => pointsTo(entry, scale))) {
    lists[axis].push(reference(scale));
    await writeAttribute(dataset, plan(SCALES, scalesType, lists, home));
  }
  if (!rows.some((row) => pointsTo(row[fields[0]], dataset) && Number(row[fields[1]]) === axis)) {
    rows.push({ [fields[0]]: reference(dataset), [fields[1]]: axis });
    await writeAttribute(scale, plan(USERS, usersType, rows, home));
  }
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
