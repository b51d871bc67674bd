// Stores the value that `attr` is given, in the type that the attribute has or that suits the value.
import type { Dtype, File } from "../../client/api/index.ts";
import { H5CoordError, hasCode, messageOf, toWireError } from "../../shared/errors.ts";
import { product, showShape } from "../../shared/hdf5/datasets/selection.ts";
import { type AttributePlan, planAttribute } from "../../shared/hdf5/objects/attribute-values.ts";
import {
  type Datatype,
  NULL_PADDED,
  NULL_TERMINATED,
  type StringType,
} from "../../shared/hdf5/types/datatype.ts";
import { describeDatatype, parseDtype } from "../../shared/hdf5/types/dtype.ts";
import type { Data } from "../../shared/hdf5/types/encode-values.ts";
import { isListOfText, parseAttributeText } from "./attribute-text.ts";
import { objectAt } from "./files.ts";
import { isNetcdf } from "./netcdf.ts";
import { showDtype } from "./text.ts";

type Form = Pick<AttributePlan, "datatype" | "shape">;

/** netCDF's own text has a fixed length, and its classic model knows no other. */
const NETCDF_TEXT: StringType = { class: "string", size: 1, padding: NULL_PADDED, utf8: false };

function dtypeToKeep(datatype: Datatype): Dtype {
  return datatype.class === "string" ? "string" : describeDatatype(datatype);
}

/** Whether text is to be stored to the letter, even if it looks like a list. */
function isOneText(text: string, before: Form | undefined): boolean {
  const shape = before?.shape ?? [];
  return product(shape) === 1 && !(shape.length > 0 && isListOfText(text));
}

/** Programs in C count on the NUL that ends such a string. netCDF would take it for a part of the text. */
function sizedFor(type: StringType, value: Data, inNetcdf: boolean): StringType {
  const longest = [value as string]
    .flat(32)
    .reduce((most, each) => Math.max(most, Buffer.byteLength(each)), 0);
  return { ...type, size: Math.max(1, longest + Number(type.padding === NULL_TERMINATED && !inNetcdf)) };
}

function withWayOut(error: unknown, before: Form | undefined): unknown {
  if (!hasCode(error, "TYPE_MISMATCH", "VALUE_OUT_OF_RANGE") || /--dtype/.test(messageOf(error)))
    return error;
  const way = before
    ? `The attribute has the dtype ${showDtype(describeDatatype(before.datatype))}; --dtype gives it another.`
    : "--dtype chooses another type, such as string.";
  return new H5CoordError(toWireError(error).code, `${messageOf(error)}. ${way}`, { cause: error });
}

/** Gives the type and the shape that it has stored. */
export async function setAttribute(
  file: File,
  path: string,
  name: string,
  text: string,
  asked?: string,
): Promise<string> {
  const { attrs } = await objectAt(file, path);
  const { geometry } = file.binding.file;
  const inNetcdf = await isNetcdf(file);
  const before = asked === undefined ? await attrs.inspect(name, (stored): Form => stored) : undefined;
  let plan: AttributePlan;
  try {
    const given = asked ?? (before && dtypeToKeep(before.datatype));
    const { value, dtype } = parseAttributeText(text, given, isOneText(text, before));
    const isList = Array.isArray(value);
    const isNetcdfText = inNetcdf && given === undefined && dtype === "string" && !isList;
    const type = before?.datatype ?? (isNetcdfText ? NETCDF_TEXT : parseDtype(dtype, geometry));
    const datatype = type.class === "string" && asked === undefined ? sizedFor(type, value, inNetcdf) : type;
    const shape = !isList && before?.shape && product(before.shape) === 1 ? before.shape : undefined;
    plan = planAttribute(name, value, geometry, { datatype, shape });
  } catch (error) {
    throw withWayOut(error, before);
  }
  await attrs.store(plan);
  const shown = showDtype(describeDatatype(plan.datatype));
  return plan.shape?.length ? `${shown} ${showShape(plan.shape)}` : shown;
}
