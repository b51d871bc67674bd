// Whether an open may join a file that is loaded.
import type { AllocatorSettings } from "../../shared/allocation.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { OpenRequest } from "../../shared/protocol/files.ts";
import { evictedFrom } from "../core/evictions.ts";
import type { Roster } from "./roster.ts";
import type { FileState } from "./state.ts";
import { isEngine } from "./writers.ts";

function needsSyncs({ facts }: FileState, { mode, durability }: OpenRequest): boolean {
  return mode !== "r" && durability === "power" && facts.durability === "process";
}

function conflictOf({ facts }: FileState, request: OpenRequest): string | undefined {
  if (request.format !== undefined && request.format !== facts.format) {
    return facts.format === "raw" ? "with openBlocks" : "as an HDF5 file";
  }
  if (request.mode === "r") return undefined;
  for (const [name, value] of Object.entries(request.settings)) {
    const actual = facts.settings[name as keyof AllocatorSettings];
    // The format may have lowered the highest address.
    if (name === "maxAddress" ? actual > value : actual !== value) return `with ${name} ${actual}`;
  }
  return undefined;
}

/** Whether the open, if it succeeds, has made the file. It must then not be carried out again. */
export function makesFile({ mode }: OpenRequest): boolean {
  return mode === "x" || mode === "w";
}

/**
 * Throws where it cannot. `later` is after the file has been finished, and `synced` is that, or after its durability
 * has been raised. `creator` is the member that made the file.
 */
export function admission(
  state: FileState,
  roster: Roster,
  request: OpenRequest,
  creator?: string,
): "now" | "later" | "synced" {
  const { path, member, mode } = request;
  if (state.writers.get(member)?.evicted) throw evictedFrom(path);
  if (state.writers.has(member)) return "now";
  const lacksSyncs = needsSyncs(state, request);
  const conflict =
    conflictOf(state, request) ?? (lacksSyncs && roster.hasWriters ? 'with durability "process"' : undefined);
  if (conflict !== undefined) {
    if (!roster.keepsOpen) return "later";
    throw new H5CoordError(
      "SETTINGS_CONFLICT",
      `Others have ${path} open ${conflict}. Open it in the same way, or wait until they have closed it.`,
    );
  }
  if (member === creator || !makesFile(request)) return lacksSyncs ? "synced" : "now";
  if (mode === "x") throw new H5CoordError("EXISTS", `${path} exists already`);
  if (!roster.keepsOpen && roster.members.size === 0) return "later";
  const writers = [...state.writers].flatMap(([id, writer]) => (isEngine(id) ? [] : [writer]));
  const names = new Set([...roster.members.values(), ...writers].map(({ name }) => name));
  throw new H5CoordError(
    "FILE_IN_USE",
    `${path} cannot be replaced while it is open (in ${[...names].slice(0, 5).join(", ")}). Mode "a" joins its writers.`,
  );
}
