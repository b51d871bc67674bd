// ZFP's plugin, with the functions of libm and of libhdf5 that it calls.
import type { ChunkForm } from "./chunk-form.ts";
import { Plugin } from "./plugin.ts";
import type { PluginMemory } from "./plugin-memory.ts";
import type { Routine } from "./webassembly.ts";

const GIVEN_PARAMETERS = 6;
const H5T_INTEGER = 0;
const H5T_FLOAT = 1;

/** What the plugin's calls to libhdf5 ask about and change. */
let asked: ChunkForm & { parameters: readonly number[] };
let plugin: Plugin | undefined;

/** That of C's `frexp`. `Math.log2` alone would round up just below a power of two. */
function exponentOf(value: number): number {
  if (value === 0 || !Number.isFinite(value)) return 0;
  const exponent = Math.round(Math.log2(Math.abs(value)));
  return Math.abs(value) >= 2 ** exponent ? exponent + 1 : exponent;
}

/** In two steps, since the power alone may be out of a double's range. */
function ldexp(value: number, exponent: number): number {
  return value * 2 ** (exponent >> 1) * 2 ** (exponent - (exponent >> 1));
}

function importsOn(memory: PluginMemory): Record<string, Routine> {
  const frexp: Routine = (value, exponentAt) => {
    const exponent = exponentOf(value);
    memory.setWord(exponentAt, exponent);
    return ldexp(value, -exponent);
  };
  return {
    frexp,
    frexpf: frexp,
    ldexp,
    ldexpf: ldexp,
    H5Tget_class: () => (asked.datatype.class === "float" ? H5T_FLOAT : H5T_INTEGER),
    H5Tget_size: () => asked.datatype.size,
    H5Sget_simple_extent_dims: (_space, lengthsAt) => {
      const lengths = memory.view(lengthsAt, 8 * asked.chunks.length);
      asked.chunks.forEach((length, axis) => lengths.writeBigUInt64LE(BigInt(length), 8 * axis));
      return asked.chunks.length;
    },
    H5Pexist: () => 0,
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
  };
}

export function zfpPlugin(): Plugin {
  return (plugin ??= new Plugin("zfp", importsOn));
}

/** The parameters as the plugin's own `set_local` finishes them. */
export function runSetLocal(parameters: readonly number[], form: ChunkForm): readonly number[] {
  asked = { ...form, parameters };
  zfpPlugin().use((zfp) => zfp.setLocal());
  return asked.parameters;
}
