// ZFP's stored parameters are its version and a bit-packed header, which its plugin's own `set_local` makes here.
import { H5CoordError, messageOf } from "../../../errors.ts";
import type { ChunkForm } from "./chunk-form.ts";
import { runSetLocal } from "./zfp-plugin.ts";

/** "zfp", before the codec's version. */
const MAGIC = 0x70667a;
/** The datatype and the chunk's shape take the 52 bits after the magic's word. */
const LAST_FORM_BITS = 0xfffff;
/** The mode takes the 12 bits after those. */
const REVERSIBLE_MODE = 2176;
const MAX_AXES = 4;

function invalid(reason: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", `ZFP cannot be used here: ${reason}`);
}

function setLocal(parameters: readonly number[], form: ChunkForm): readonly number[] {
  try {
    return runSetLocal(parameters, form);
  } catch (error) {
    throw invalid(messageOf(error));
  }
}

export function hasZfpHeader(parameters: readonly number[]): boolean {
  return parameters.length > 3 && (parameters[1] & 0xffffff) === MAGIC;
}

export function isLossyZfp(parameters: readonly number[]): boolean {
  return hasZfpHeader(parameters) && parameters[3] >>> 20 !== REVERSIBLE_MODE;
}

export function zfpParameters(given: readonly number[], form: ChunkForm): readonly number[] {
  const { datatype, chunks } = form;
  const isNumber = datatype.class === "float" || datatype.class === "integer";
  if (!isNumber || datatype.bigEndian || (datatype.size !== 4 && datatype.size !== 8)) {
    throw invalid("it takes little-endian floats and integers of 4 or 8 bytes");
  }
  const axes = chunks.filter((length) => length > 1).length;
  if (axes === 0 || axes > MAX_AXES) throw invalid("its chunks have 1 to 4 axes that are longer than 1");
  if (!hasZfpHeader(given)) return setLocal(given, form);
  const due = setLocal([], form);
  if (given[2] !== due[2] || (given[3] ^ due[3]) & LAST_FORM_BITS) {
    throw invalid("the parameters are those of a dataset with another dtype or other chunks");
  }
  return given;
}
