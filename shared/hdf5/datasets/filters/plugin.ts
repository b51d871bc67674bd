// Runs The HDF Group's filter plugins, which `h5wasm-plugins` has as WebAssembly, without libhdf5.
// Each is an Emscripten side module: it brings no memory and no C library, so this file links it to both.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { PluginMemory } from "./plugin-memory.ts";
import { type Routine, type WasmModule, WebAssembly } from "./webassembly.ts";

/** More functions for a plugin to import, by their C names. */
type Imports = (memory: PluginMemory) => Record<string, Routine>;

/** Takes the addresses of the input and of the room for the result. It returns how many bytes it put there. */
export type Conversion = (instance: PluginInstance, from: number, to: number) => number;

const H5Z_FLAG_REVERSE = 0x100;
/** In the plugin's `H5Z_class2_t`. */
const CALLBACK_AT = { setLocal: 24, filter: 28 };
const STACK_BYTES = 1 << 20;
/** WebAssembly's memory cannot shrink, so an instance that has grown past this is not used again. */
const MAX_KEPT_BYTES = 64 << 20;

/** Of the functions that print or that guard threads, which have nothing to do here. */
const IDLE =
  /printf$|^(f?puts|fputc|fwrite|fflush|getenv|H5open|clock_gettime|pthread_((mutex|cond)_\w+|atfork))$/;

/** The size of a module's static data and of its function table, from its `dylink.0` section. */
function needsOf(module: WasmModule): { dataBytes: number; tableSize: number } {
  const bytes = new Uint8Array(WebAssembly.Module.customSections(module, "dylink.0")[0]).values();
  const leb128 = (): number => {
    const byte = bytes.next().value ?? 0;
    return byte < 128 ? byte : byte - 128 + 128 * leb128();
  };
  const [_kind, _length, dataBytes, _alignment, tableSize] = Array.from({ length: 5 }, leb128);
  return { dataBytes, tableSize };
}

/** One linked copy of a plugin. */
export class PluginInstance {
  readonly memory = new PluginMemory();
  /** Brings back the state that it had when it was new, whatever a damaged chunk has done to it since. */
  readonly reset: () => void;
  readonly #table;
  readonly #exports;

  constructor(module: WasmModule, more: Imports) {
    const { memory } = this;
    const { dataBytes, tableSize } = needsOf(module);
    // The stack grows down, so an overflow leaves the memory and traps.
    const stackTop = memory.allocate(STACK_BYTES) + STACK_BYTES;
    const dataStart = memory.allocate(dataBytes);
    // Slot 0 is the null pointer.
    const table = (this.#table = new WebAssembly.Table({ element: "anyfunc", initial: tableSize + 1 }));
    const variable = (value: number): { value: number } =>
      new WebAssembly.Global({ value: "i32", mutable: true }, value);
    const env: Record<string, unknown> = {
      memory: memory.wasm,
      __indirect_function_table: table,
      __stack_pointer: variable(stackTop),
      __memory_base: dataStart,
      __table_base: 1,
      ...memory.cLibrary(),
      pthread_once: (flag: number, routine: number) => {
        if (memory.word(flag) === 0) table.get(routine)();
        memory.setWord(flag, 1);
        return 0;
      },
      ...more(memory),
    };
    const addresses = new Map<string, { value: number }>();
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      if (from !== "env") addresses.set(name, variable(0));
      else env[name] ??= IDLE.test(name) ? () => 0 : (...values: number[]) => this.call(name, ...values);
    }
    const got = Object.fromEntries(addresses);
    this.#exports = new WebAssembly.Instance(module, { env, "GOT.mem": got, "GOT.func": got }).exports;
    for (const [name, address] of addresses) {
      const own = this.#exports[name];
      if (typeof own === "function") address.value = table.grow(1, own);
      else address.value = own ? dataStart + own.value : memory.allocate(8);
    }
    this.call("__wasm_apply_data_relocs");
    this.call("__wasm_call_ctors");
    this.reset = memory.checkpoint(dataStart);
  }

  /** A function that the plugin exports. One with 64-bit integers takes and gives them as bigints. */
  routine<Signature = Routine>(name: string): Signature {
    const routine = this.#exports[name];
    if (typeof routine !== "function") throw new Error(`it calls ${name}, which is not there`);
    return routine as Signature;
  }

  call(name: string, ...values: number[]): number {
    return this.routine(name)(...values);
  }

  /** Its arguments are libhdf5's 64-bit handles, which only come back to the imports that stand for libhdf5. */
  setLocal(): void {
    Reflect.apply(this.#callback(CALLBACK_AT.setLocal), undefined, [0n, 0n, 0n]);
  }

  filter(...values: number[]): number {
    return this.#callback(CALLBACK_AT.filter)(...values);
  }

  #callback(offset: number): Routine {
    return this.#table.get(this.memory.word(this.call("H5PLget_plugin_info") + offset));
  }
}

export class Plugin {
  readonly #module: WasmModule;
  readonly #imports: Imports;
  #idle: PluginInstance | undefined;

  constructor(name: string, imports: Imports = () => ({})) {
    const path = createRequire(import.meta.url).resolve(`h5wasm-plugins/plugins/libH5Z${name}.so`);
    this.#module = new WebAssembly.Module(readFileSync(path));
    this.#imports = (memory) => ({
      H5Epush2: (...values) => {
        throw new Error(memory.text(values[7]));
      },
      ...imports(memory),
    });
  }

  /** An instance whose work throws is dropped, since its stack is left in use. `work` need not free anything. */
  use<T>(work: (instance: PluginInstance) => T): T {
    const instance = this.#idle ?? new PluginInstance(this.#module, this.#imports);
    this.#idle = undefined;
    instance.memory.budget = Infinity;
    const result = work(instance);
    instance.reset();
    if (instance.memory.size <= MAX_KEPT_BYTES) this.#idle = instance;
    return result;
  }

  /** `room` is the most that the result may take. */
  convert(input: Uint8Array, room: number, convert: Conversion, into?: Uint8Array): Uint8Array {
    return this.use((instance) => {
      const { memory } = instance;
      const from = memory.put(input);
      const to = memory.allocate(room);
      const size = convert(instance, from, to);
      if (size <= 0 || size > room) throw new Error("it is no valid stream of a chunk's size");
      return memory.take(to, size, into);
    });
  }

  /**
   * Runs the filter as libhdf5 does. Undefined if it declines, as when it cannot shrink the input.
   * `budget` is the most that it may allocate.
   */
  filter(
    direction: "encode" | "decode",
    parameters: readonly number[],
    input: Uint8Array,
    { budget = Infinity, into }: { budget?: number; into?: Uint8Array } = {},
  ): Uint8Array | undefined {
    return this.use((instance) => {
      const { memory } = instance;
      const sizeAt = memory.putWords([input.length, memory.put(input), ...parameters]);
      const [bufferAt, parametersAt] = [sizeAt + 4, sizeAt + 8];
      memory.budget = sizeAt + budget;
      const flags = direction === "decode" ? H5Z_FLAG_REVERSE : 0;
      const size =
        instance.filter(flags, parameters.length, parametersAt, input.length, sizeAt, bufferAt) >>> 0;
      return size === 0 ? undefined : memory.take(memory.word(bufferAt), size, into);
    });
  }
}
