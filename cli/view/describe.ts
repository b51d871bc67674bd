// Groups, datasets and attributes, as the page's tree needs them.
import type { File, Hdf5Object } from "../../client/api/index.ts";
import { hasCode, messageOf } from "../../shared/errors.ts";
import { attributeValue, parseAttribute } from "../../shared/hdf5/objects/attribute-values.ts";
import { listAttributes, type RawAttribute } from "../../shared/hdf5/structures/attributes.ts";
import { type GroupLink, listLinks } from "../../shared/hdf5/structures/links.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { parseDtype } from "../../shared/hdf5/types/dtype.ts";
import type { Values } from "../../shared/hdf5/types/values.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { objectAt } from "../file-commands/files.ts";
import { type AttributeDescription, type Description, type Member, stringify } from "./messages.ts";
import { plainElement, plainElements, TEXT, valueTypeOf } from "./types.ts";

/** H5Web draws every member of an open group, and reads each group among them for its NeXus badge. */
const MAX_MEMBERS = 1000;
/** Attributes travel with each description of their object. */
const MAX_ATTRIBUTE_BYTES = 256 * 1024;
const MAX_SEARCHED_PATHS = 100_000;

function nested(elements: unknown[], [length, ...rest]: number[]): unknown {
  if (length === undefined) return elements[0];
  if (elements.length === 0) return [];
  const width = elements.length / length;
  return Array.from({ length }, (_, i) => nested(elements.slice(i * width, (i + 1) * width), rest));
}

function notice(name: string, text: string): AttributeDescription {
  return { name, type: TEXT, shape: [], value: `(${text})` };
}

async function describeAttribute({ ctx }: ObjectHeader, raw: RawAttribute): Promise<AttributeDescription> {
  const tooLarge = notice(raw.name, "too large to show");
  try {
    const attribute = parseAttribute(ctx, raw);
    const { name, datatype, shape, bytes } = attribute;
    if (bytes.length > MAX_ATTRIBUTE_BYTES) return tooLarge;
    const stored = await attributeValue(ctx, attribute);
    if (shape === null) return { name, type: valueTypeOf(datatype), shape, value: null };
    const elements =
      shape.length === 0 ? [plainElement(datatype, stored)] : plainElements(datatype, stored as Values);
    if (stringify(elements).length > MAX_ATTRIBUTE_BYTES) return tooLarge;
    // H5Web prints attributes as JSON, where NaN and the infinities would all be null.
    if (elements.some((element) => typeof element === "number" && !Number.isFinite(element)))
      return { name, type: TEXT, shape, value: nested(elements.map(String), shape) };
    // netCDF stores its fill value as an array of one, and H5Web leaves only a scalar one out of its plots.
    if (name === "_FillValue" && elements.length === 1)
      return { name, type: valueTypeOf(datatype), shape: [], value: elements[0] };
    return { name, type: valueTypeOf(datatype), shape, value: nested(elements, shape) };
  } catch (error) {
    if (!hasCode(error, "UNSUPPORTED")) throw error;
    return notice(raw.name, messageOf(error));
  }
}

function memberOf({ name, target }: GroupLink): Member {
  if (target.kind === "soft") return { name, link: { class: "Soft", path: target.path } };
  if (target.kind !== "external") return { name };
  return { name, link: { class: "External", file: target.file, path: target.path } };
}

async function describeObject(object: Hdf5Object, wait: WaitOptions): Promise<Description> {
  const { attributes, links } = await object.binding.read(async (ctx, address) => {
    const header = await ObjectHeader.load(ctx, address);
    const described: AttributeDescription[] = [];
    for (const raw of await listAttributes(header)) described.push(await describeAttribute(header, raw));
    return { attributes: described, links: object.kind === "group" ? await listLinks(header) : [] };
  }, wait);
  if (object.kind === "group") {
    const omitted = Math.max(0, links.length - MAX_MEMBERS);
    return {
      kind: "group",
      attributes,
      members: links.toSpliced(MAX_MEMBERS / 2, omitted).map(memberOf),
      omitted,
    };
  }
  if (object.kind === "datatype")
    return {
      kind: "datatype",
      attributes,
      type: valueTypeOf(parseDtype(object.dtype, object.binding.file.geometry)),
    };
  return {
    kind: "dataset",
    attributes,
    type: valueTypeOf(object.datatype),
    shape: object.nullSpace ? null : await object.shape(wait),
    maxShape: object.maxShape,
    chunks: object.chunks ?? undefined,
    filters: object.filters.map(({ id, name }) => ({ id, name })),
  };
}

/** One object that cannot be read must not hide its neighbours. */
export async function describe(file: File, path: string, wait: WaitOptions): Promise<Description> {
  try {
    return await describeObject(await objectAt(file, path), wait);
  } catch (error) {
    if (hasCode(error, "FILE_CHANGED", "CLOSED", "ABORTED")) throw error;
    return { kind: "unresolved", problem: messageOf(error) };
  }
}

export async function searchablePaths(file: File, wait: WaitOptions): Promise<string[]> {
  const paths: string[] = [];
  for await (const { path } of file.walk(wait)) if (paths.push(path) === MAX_SEARCHED_PATHS) break;
  return paths;
}
