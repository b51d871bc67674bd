// What the server of `view` and its page say to each other. Both run this module, so it imports nothing.

/** The most paths in one request for descriptions. */
export const MAX_PATHS = 256;

/** A browser's tab stalls or dies beyond these. */
const MAX_CURVE_POINTS = 5_000_000;
const MAX_IMAGE_POINTS = 25_000_000;
const MAX_CELLS = 2_000_000;

export interface FileState {
  path: string;
  /** It differs whenever anything that is served may have changed. */
  version: string;
  isOpenForWriting: boolean;
}

/** A datatype, in H5Web's terms. */
export type ValueType =
  | { class: "Integer"; size: number; signed: boolean; endianness: string }
  | { class: "Float"; size: number; endianness: string }
  | { class: "Boolean"; base: ValueType }
  | { class: "Enumeration"; base: ValueType; mapping: Record<number, string> }
  | { class: "Complex"; realType: ValueType; imagType: ValueType }
  | { class: "String"; charSet: string; length?: number }
  | { class: "Compound"; fields: [string, ValueType][] }
  | { class: "Array"; base: ValueType; dims: number[] }
  | { class: "Array (variable length)"; base: ValueType }
  | { class: "Opaque" | "Reference" };

export interface AttributeDescription {
  name: string;
  type: ValueType;
  shape: number[] | null;
  value: unknown;
}

export interface Member {
  name: string;
  link?: { class: "Soft" | "External"; file?: string; path: string };
}

export interface GroupDescription {
  kind: "group";
  attributes: AttributeDescription[];
  members: Member[];
  /** How many members are left out, in the middle of the list. */
  omitted: number;
}

export interface DatasetDescription {
  kind: "dataset";
  attributes: AttributeDescription[];
  type: ValueType;
  shape: number[] | null;
  maxShape: (number | null)[];
  chunks?: number[];
  filters: { id: number; name: string }[];
}

export type Description =
  | GroupDescription
  | DatasetDescription
  | { kind: "datatype"; attributes: AttributeDescription[]; type: ValueType }
  | { kind: "unresolved"; problem: string };

/** For each axis, one index or the first so many. */
export type Part = (number | { first: number })[];

export interface ValuesRequest {
  path: string;
  part: Part;
  /** Bytes that the page has from an earlier answer. If the values still begin with them, only the rest is sent. */
  known?: { length: number; digest: string };
}

/** The header of an answer with values, which holds a `ValuesHeader` as JSON. */
export const VALUES_HEADER = "x-h5coord-values";

export interface ValuesHeader {
  /** The name of a typed array, or "lines" for one line of JSON for each element. */
  encoding: string;
  digest: string;
  /** Whether the body follows the known bytes. */
  continues: boolean;
}

export interface Writer {
  program: string;
  /** Its user, host, process and job. */
  place: string;
  /** Absent until it has been seen twice. */
  changesPerSecond?: number;
  connected: boolean;
}

export interface Activity {
  /** The fastest of them, in a steady order. */
  writers: Writer[];
  writerCount: number;
  changesPerSecond?: number;
}

export function lengthsOf(part: Part): number[] {
  return part.flatMap((entry) => (typeof entry === "number" ? [] : [entry.first]));
}

export function isNumeric(type: ValueType): boolean {
  return ["Integer", "Float", "Boolean", "Enumeration"].includes(type.class);
}

/** Why so many values are not shown, if they are too many. */
export function excessOf(path: string, type: ValueType, part: Part): string | undefined {
  const lengths = lengthsOf(part);
  const count = lengths.reduce((product, length) => product * length, 1);
  const cells = count * (type.class === "Compound" ? type.fields.length : 1);
  const limit = !isNumeric(type) ? MAX_CELLS : lengths.length > 1 ? MAX_IMAGE_POINTS : MAX_CURVE_POINTS;
  if (cells <= limit) return undefined;
  return (
    `This view of ${path} has ${cells.toLocaleString("en")} values, and at most ${limit.toLocaleString("en")} can be shown. ` +
    `Choose other axes or a view with fewer of them, or read a part with "h5coord cat --rows".`
  );
}

/** JSON, with tags for the values that it lacks. */
export function stringify(value: unknown): string {
  return JSON.stringify(value, (_, each: unknown) => {
    if (typeof each === "bigint") return { $bigint: String(each) };
    if (typeof each === "number" && !Number.isFinite(each)) return { $number: String(each) };
    return each instanceof Uint8Array ? { $bytes: Array.from(each) } : each;
  });
}

export function parse(text: string): unknown {
  // A reviver makes parsing several times slower.
  if (!text.includes('{"$')) return JSON.parse(text);
  return JSON.parse(text, (_, each: { $bigint?: string; $number?: string; $bytes?: number[] } | null) => {
    if (each?.$bigint !== undefined) return BigInt(each.$bigint);
    if (each?.$number !== undefined) return Number(each.$number);
    return each?.$bytes ? Uint8Array.from(each.$bytes) : each;
  });
}
