// libhdf5, compiled to WebAssembly, reads the simulated file.
import * as h5 from "h5wasm";
import { messageOf } from "../../shared/errors.ts";
import type { Call } from "../check/history.ts";
import { idOf } from "../files/workload.ts";
import { type Contents, type FileLayout, ITEMS, sawItem, sawTable } from "./model.ts";
import { sawSheet, SHEET } from "./sheet.ts";
import { PLOT, sawPlot } from "./plot.ts";

const JUDGED = "/judged.h5";

const library = await h5.ready;
library.activate_throwing_error_handler();

/**
 * libhdf5's errors are thrown through its C frames, which then stay on its stack. After about 2,000 errors the
 * stack runs into its data. Only `ccall`, given an argument to put on that stack, sets the pointer back.
 */
function restoringStack<T>(work: () => T): T {
  let outcome!: { value: T } | { error: unknown };
  const module = Object.assign(library, {
    _work(): void {
      try {
        outcome = { value: work() };
      } catch (error) {
        outcome = { error };
      }
    },
  });
  module.ccall("work", null, ["string"], ["unused"]);
  if ("error" in outcome) throw outcome.error;
  return outcome.value;
}

function readModel(file: h5.File, { series, grid, items, attributes, plot }: FileLayout, call: Call): void {
  const valueOf = (path: string): unknown => (file.get(path) as h5.Dataset).value;
  const members = file.keys();
  for (const table of [...series, grid]) {
    sawTable(call, table, members.includes(table.path) ? (valueOf(table.path) as Contents) : undefined);
  }
  sawSheet(call, members.includes(SHEET) ? (valueOf(SHEET) as Int32Array) : undefined);
  if (plot) sawPlot(call, members.includes(PLOT) ? (valueOf(PLOT) as Int32Array) : undefined);
  const present = members.includes(ITEMS) ? (file.get(ITEMS) as h5.Group).keys() : [];
  for (const item of new Set([...items, ...present])) {
    sawItem(call, item, present.includes(item) ? idOf(valueOf(`${ITEMS}/${item}`) as Int32Array) : 0);
  }
  const { attrs } = file;
  for (const name of new Set([...attributes, ...Object.keys(attrs)])) {
    call.read(name, name in attrs ? idOf(attrs[name].value as Int32Array) : 0);
  }
}

/** Calls `use` unless libhdf5 refuses to open the bytes. Gives the bytes that it leaves in either case. */
export function useLibhdf5(
  bytes: Buffer,
  mode: "r" | "a" | "w",
  use: (file: h5.File) => void,
  options?: h5.FileOptions,
): { refusal?: string; bytes: Buffer } {
  // A damaged file can stay open in it, and it would take a later one with that inode for the same.
  if (library.FS.analyzePath(JUDGED).exists) library.FS.unlink(JUDGED);
  // Its file system keeps a view of a `Buffer`, and would write into that.
  library.FS.writeFile(JUDGED, mode === "r" ? bytes : new Uint8Array(bytes));
  const left = (): Buffer => (mode === "r" ? bytes : Buffer.from(library.FS.readFile(JUDGED)));
  // It puts the time of day into headers, and a seed must always give the same bytes.
  const { now } = Date;
  Date.now = () => 0;
  let file: h5.File | undefined;
  try {
    restoringStack(() => use((file = new h5.File(JUDGED, mode, options))));
  } catch (error) {
    if (file) throw error;
    return { refusal: messageOf(error), bytes: left() };
  } finally {
    try {
      restoringStack(() => file?.close());
    } finally {
      Date.now = now;
    }
  }
  return { bytes: left() };
}

/** Gives false if libhdf5 refuses to open the file, and throws if it fails after that. */
export function readWithLibhdf5(bytes: Buffer, layout: FileLayout, call: Call): boolean {
  return useLibhdf5(bytes, "r", (file) => readModel(file, layout, call)).refusal === undefined;
}
