// What a destination says of how it was made, as JSON in an attribute of its root. Each commit that adds rows
// rewrites it, so the two never disagree.
import type { Context } from "../../../shared/hdf5/context.ts";
import { entriesOf, valueOf } from "../../../shared/hdf5/netcdf/roles.ts";
import { planAttribute, writeAttribute } from "../../../shared/hdf5/objects/attribute-values.ts";
import { ObjectHeader } from "../../../shared/hdf5/structures/object-header.ts";
import { parseRecord, type SourceRecord } from "../source-list.ts";
import type { Layout } from "./layout.ts";

export const RECORD_ATTRIBUTE = "h5coord_concat";
const VERSION = 1;

export interface JoinedSource extends SourceRecord {
  /** What it has added to each dataset that grows, in the order of the members, or one number for all. */
  readonly rows: number | number[];
}

export interface ConcatRecord extends Layout {
  readonly sources: readonly JoinedSource[];
}

export async function readRecordText(ctx: Context): Promise<string | undefined> {
  const [text] = entriesOf(await valueOf(await ObjectHeader.load(ctx, ctx.root), RECORD_ATTRIBUTE));
  return typeof text === "string" ? text : undefined;
}

export function parseConcatRecord(text: string | undefined, holder: string): ConcatRecord | undefined {
  return text === undefined ? undefined : parseRecord(text, VERSION, holder);
}

/** netCDF's classic model has no strings of variable length. */
export function writeText(
  header: ObjectHeader,
  name: string,
  text: string,
  { isNetcdf }: Layout,
): Promise<void> {
  const dtype = isNetcdf ? (`S${Buffer.byteLength(text)}` as const) : "string";
  return writeAttribute(header, planAttribute(name, text, header.ctx, { dtype }));
}

/** Gives the text. */
export async function writeRecord(ctx: Context, record: ConcatRecord): Promise<string> {
  const text = JSON.stringify({ version: VERSION, ...record });
  await writeText(await ObjectHeader.load(ctx, ctx.root), RECORD_ATTRIBUTE, text, record);
  return text;
}

/** The length that the dataset of that index has after these sources. */
export function rowsOf(sources: readonly JoinedSource[], index: number): number {
  return sources.reduce((sum, { rows }) => sum + (typeof rows === "number" ? rows : rows[index]), 0);
}
