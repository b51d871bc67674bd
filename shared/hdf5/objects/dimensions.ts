// What a dataset's axes are called, and which scales they have.
import { ObjectHeader } from "../structures/object-header.ts";
import type { Datatype } from "../types/datatype.ts";
import { parseDtype } from "../types/dtype.ts";
import { writeAttribute } from "./attribute-values.ts";
import type { Hdf5File } from "./hdf5-file.ts";
import { checkText } from "./paths.ts";
import { pathsTo } from "./referents.ts";
import { attachedTo, checkAxis, isScale, misused, type Placed, plan, read, SCALE_NAME } from "./scales.ts";

export const LABELS = "DIMENSION_LABELS";

export interface AttachedScale {
  readonly name: string;
  readonly header: ObjectHeader;
  readonly path: string;
}

/** Checks a label or a scale's name, which may be empty. */
export function checkName(text: string, what: string): string {
  return text === "" ? text : checkText(text, what);
}

/** Null for a dataset that is no scale, and empty for a scale with no name. */
export async function readScaleName(header: ObjectHeader): Promise<string | null> {
  if (!(await isScale(header))) return null;
  const name = (await read(header, SCALE_NAME))?.value;
  return typeof name === "string" ? name : "";
}

export async function readLabels({ header, path, rank }: Placed): Promise<string[]> {
  const stored = await read(header, LABELS);
  if (!stored) return Array.from({ length: rank }, () => "");
  const { value } = stored;
  if (Array.isArray(value) && value.length === rank && value.every((label) => typeof label === "string"))
    return value;
  throw misused(path, LABELS);
}

export async function writeLabel(dataset: Placed, axis: number, label: string): Promise<void> {
  checkAxis(dataset, axis);
  const { header } = dataset;
  // libhdf5 marks labels as ASCII, whatever bytes they have.
  const type = { ...parseDtype("string", header.ctx), utf8: false } as Datatype;
  await writeAttribute(header, plan(LABELS, type, (await readLabels(dataset)).with(axis, label), header.ctx));
}

/** For each axis, in the order of attachment. It leaves out scales that have been deleted. */
export async function listScales(file: Hdf5File, dataset: Placed): Promise<AttachedScale[][]> {
  const { ctx } = dataset.header;
  const attached = await attachedTo(dataset);
  const addresses = [...new Set(attached.flat())];
  const scales = new Map<number, AttachedScale>();
  for (const [index, path] of (await pathsTo(file, ctx, addresses)).entries()) {
    if (path === undefined) continue;
    const header = await ObjectHeader.load(ctx, addresses[index]);
    const name = header.kind === "dataset" ? await readScaleName(header) : null;
    if (name !== null) scales.set(header.address, { name, header, path });
  }
  return attached.map((axis) => axis.flatMap((address) => scales.get(address) ?? []));
}
