// ZFP's stored parameters are its version and a bit-packed header, which its plugin's own `set_local` makes here.
import { H5CoordError, messageOf } from "../../../errors.ts";
import type { ChunkForm } from "./chunk-form.ts";
import { Plugin } from "./plugin.ts";

/** "zfp", before the codec's version. */
const MAGIC = 0x70667a;
/** The datatype and the chunk's shape take the 52 bits after the magic's word. */
const LAST_FORM_BITS = 0xfffff;
const GIVEN_PARAMETERS = 6;
const MAX_AXES = 4;
const H5T_INTEGER = 0;
const H5T_FLOAT = 1;

/** What the plugin's calls to libhdf5 ask about and change. */
let asked: ChunkForm & { parameters: readonly number[] };
let plugin: Plugin | undefined;

/** As C's `frexp`. `Math.log2` would round up just below a power of two. */
function splitFloat(value: number): [fraction: number, exponent: number] {
  let exponent = 0;
  if (value === 0 || !Number.isFinite(value)) return [value, exponent];
  for (; Math.abs(value) >= 1; exponent++) value /= 2;
  for (; Math.abs(value) < 0.5; exponent--) value *= 2;
  return [value, exponent];
}

function loadPlugin(): Plugin {
  return new Plugin("zfp", (memory) => ({
    H5Tget_class: () => (asked.datatype.class === "float" ? H5T_FLOAT : H5T_INTEGER),
    H5Tget_size: () => asked.datatype.size,
    H5Sget_simple_extent_dims: (_space, lengthsAt) => {
      const lengths = memory.view(lengthsAt, 8 * asked.chunks.length);
      asked.chunks.forEach((length, axis) => lengths.writeBigUInt64LE(BigInt(length), 8 * axis));
      return asked.chunks.length;
    },
    H5Pexist: () => 0,
    frexp: (value, exponentAt) => {
      const [fraction, exponent] = splitFloat(value);
      memory.setWord(exponentAt, exponent);
      return fraction;
    },
    ldexp: (value, exponent) => value * 2 ** exponent,
    H5Pget_filter_by_id2: (_list, _id, _flagsAt, countAt, valuesAt) => {
      memory.setWord(countAt, asked.parameters.length);
      for (let at = 0; at < GIVEN_PARAMETERS; at++)
        memory.setWord(valuesAt + 4 * at, asked.parameters[at] ?? 0);
      return 0;
    },
    H5Pmodify_filter: (_list, _id, _flags, length, valuesAt) => {
      asked.parameters = Array.from({ length }, (_, at) => memory.word(valuesAt + 4 * at));
      return 0;
    },
  }));
}

function invalid(reason: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", `ZFP cannot be used here: ${reason}`);
}

function setLocal(parameters: readonly number[], form: ChunkForm): readonly number[] {
  plugin ??= loadPlugin();
  asked = { ...form, parameters };
  try {
    plugin.use((zfp) => zfp.setLocal());
  } catch (error) {
    throw invalid(messageOf(error));
  }
  return asked.parameters;
}

export function hasZfpHeader(parameters: readonly number[]): boolean {
  return parameters.length > 3 && (parameters[1] & 0xffffff) === MAGIC;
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
