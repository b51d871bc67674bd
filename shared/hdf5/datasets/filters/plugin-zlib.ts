import { deflateSync, inflateSync } from "node:zlib";
import type { PluginMemory } from "./plugin-memory.ts";
import type { Routine } from "./webassembly.ts";

const Z_BUF_ERROR = -5;

/** The plugins of Blosc and Blosc2 leave zlib to the program that loads them. */
export function zlibOn(memory: PluginMemory): Record<string, Routine> {
  const deliver = (output: Uint8Array, to: number, sizeAt: number): number => {
    if (output.length > memory.word(sizeAt)) return Z_BUF_ERROR;
    memory.view(to, output.length).set(output);
    memory.setWord(sizeAt, output.length);
    return 0;
  };
  return {
    compress2: (to, sizeAt, from, size, level) =>
      deliver(deflateSync(memory.view(from, size), { level }), to, sizeAt),
    uncompress: (to, sizeAt, from, size) =>
      deliver(inflateSync(memory.view(from, size), { maxOutputLength: memory.word(sizeAt) }), to, sizeAt),
  };
}
