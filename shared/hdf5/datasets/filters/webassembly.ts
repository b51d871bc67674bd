// The part of WebAssembly's API that the plugins need. TypeScript declares it only among a browser's globals.

/** A C function whose arguments and result are integers, addresses or doubles. */
export type Routine = (...values: number[]) => number;
export type WasmModule = object;

interface Api {
  Module: {
    new (bytes: Uint8Array): WasmModule;
    imports(module: WasmModule): { module: string; name: string }[];
    customSections(module: WasmModule, name: string): ArrayBuffer[];
  };
  Instance: new (
    module: WasmModule,
    imports: object,
  ) => { exports: Partial<Record<string, Routine | { value: number }>> };
  Memory: new (limits: { initial: number }) => { buffer: ArrayBuffer; grow(pages: number): number };
  Table: new (type: { element: "anyfunc"; initial: number }) => {
    get(index: number): Routine;
    grow(count: number, entry: Routine): number;
  };
  Global: new (type: { value: "i32"; mutable: boolean }, value: number) => { value: number };
}

export const { WebAssembly } = globalThis as unknown as { WebAssembly: Api };
