// h5coord attr
import type { Attributes } from "../../client/api/index.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { product } from "../../shared/hdf5/datasets/selection.ts";
import { complexPart } from "../../shared/hdf5/types/datatype.ts";
import { printable, printableLines } from "../../shared/terminal.ts";
import { editing, objectAt, reading } from "./files.ts";
import { parseLocation } from "./location.ts";
import { print } from "./output.ts";
import { setAttribute } from "./set-attribute.ts";
import { entriesOf, shownValue, toCell, toJson } from "./text.ts";

interface AttrOptions {
  delete?: boolean;
  dtype?: string;
}

function nested(cells: string[], [length, ...inner]: number[]): string {
  if (length === undefined) return cells[0];
  const size = product(inner);
  return `[${Array.from({ length }, (_, at) => nested(cells.slice(at * size, (at + 1) * size), inner)).join(", ")}]`;
}

/** In the form that sets the same value. `isAlone` leaves a lone string as it is, with no quotes. */
async function textOf(attrs: Attributes, name: string, path: string, isAlone: boolean): Promise<string> {
  const text = await attrs.inspect(name, async (attribute, header) => {
    const { datatype, shape } = attribute;
    const value = await shownValue(attribute, header);
    if (shape === null) return toJson(value);
    if (typeof value === "string" && isAlone) return value;
    if (datatype.class === "array" || complexPart(datatype)) return toJson(value);
    const isFloat32 = datatype.class === "float" && datatype.size <= 4;
    const values =
      shape.length > 0 ? (value as unknown[]) : isFloat32 ? Float32Array.of(value as number) : [value];
    return nested(
      entriesOf(values).map((entry) => (typeof entry === "number" ? toCell(entry) : toJson(entry))),
      shape,
    );
  });
  if (text !== undefined) return text;
  throw new H5CoordError("NOT_FOUND", `${path} has no attribute ${JSON.stringify(name)}`);
}

async function* listing(attrs: Attributes, path: string): AsyncGenerator<string> {
  for (const name of await attrs.keys()) {
    const text = await textOf(attrs, name, path, false).catch((error: unknown) => {
      if (hasCode(error, "UNSUPPORTED")) return toJson({ unreadable: messageOf(error) });
      // A writer has deleted it meanwhile.
      if (!hasCode(error, "NOT_FOUND")) throw error;
      return undefined;
    });
    if (text !== undefined) yield `${printable(`${name} = ${text}`)}\n`;
  }
}

export async function attr(
  location: string,
  name: string | undefined,
  value: string | undefined,
  options: AttrOptions,
): Promise<void> {
  const { file: fileName, path = "/" } = await parseLocation(location);
  if (options.delete && (name === undefined || value !== undefined))
    throw new H5CoordError("INVALID_ARGUMENT", "--delete takes an attribute's name, and no value");
  if (options.dtype !== undefined && value === undefined)
    throw new H5CoordError("INVALID_ARGUMENT", "--dtype needs a name and the value to store");
  if (options.delete)
    return editing(fileName, async (file) => (await objectAt(file, path)).attrs.delete(name!));
  if (name !== undefined && value !== undefined) {
    const stored = await editing(fileName, (file) => setAttribute(file, path, name, value, options.dtype));
    return print([`${printable(`Set ${name} of ${fileName}:${path}, as ${stored}`)}\n`]);
  }
  await reading(fileName, async (file) => {
    const { attrs } = await objectAt(file, path);
    if (name === undefined) return print(listing(attrs, path));
    const text = await textOf(attrs, name, path, true);
    // Control characters are kept, except on a terminal, which would act on them.
    await print([`${process.stdout.isTTY ? printableLines(text) : text}\n`]);
  });
}
