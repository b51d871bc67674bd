// The names by which a copy goes on leading to the same datasets and files as its original.
import { dirname, isAbsolute, join, relative, resolve as resolvePath } from "node:path";
import type { Context } from "../context.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import { otherFiles, type OtherPlace } from "../objects/other-files.ts";
import { childPath, joinPath, parsePath, resolve } from "../objects/paths.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { isNumbered, nameOf, patternOf, SAME_FILE, type VirtualSource } from "../virtual/mappings.ts";

/** The two ends of a copy. */
export interface Move {
  readonly from: Hdf5File;
  readonly to: Hdf5File;
  readonly sourcePath: string;
  readonly destinationPath: string;
  /** The path in the source of an object that is copied, if a link leads to it. */
  pathOf(address: number): string | undefined;
}

/** The path in the copy of what is at an absolute path in the source, if that is inside it. */
export function movedPath(path: string, sourcePath: string, destinationPath: string): string | undefined {
  const before = childPath(sourcePath, "");
  if (!`${path}/`.startsWith(before)) return undefined;
  const rest = path.slice(before.length);
  return rest === "" ? destinationPath : childPath(destinationPath, rest);
}

/** Relative within the destination's folder, so that the folder can be moved, and absolute outside it. */
function nameFrom(file: Hdf5File, path: string): string {
  const way = relative(dirname(file.path), path);
  return way === ".." || way.startsWith("../") ? path : way;
}

/** A file that is missing, or that may not be looked for, is taken to belong beside the source. */
async function placeOf({ from }: Move, name: string): Promise<Pick<OtherPlace, "folder" | "name">> {
  return (await otherFiles.get(from)?.find(name, "source")) ?? { folder: dirname(from.path), name };
}

/** An external link that leads nowhere keeps its name. */
export async function movedLinkName(move: Move, name: string): Promise<string> {
  if (dirname(move.from.path) === dirname(move.to.path)) return name;
  const place = await otherFiles.get(move.from)?.find(name, "link");
  return !place || isAbsolute(place.name) ? name : nameFrom(move.to, join(place.folder, place.name));
}

async function movedFileName(move: Move, pattern: string): Promise<string> {
  if (move.from.path === move.to.path) return pattern;
  const first = nameOf(pattern, 0);
  const { folder, name } = await placeOf(move, first);
  if (isAbsolute(name)) return pattern;
  // Only the last name of an absolute path that is out of date has been looked for.
  const rest = name === first ? pattern : pattern.slice(pattern.lastIndexOf("/") + 1);
  const path = resolvePath(patternOf(folder), rest);
  const inside = `${patternOf(dirname(move.to.path))}/`;
  return path.startsWith(inside) ? path.slice(inside.length) : path;
}

/** The path in the copy of a source in the same file, if that is copied too. */
async function movedSourcePath(move: Move, ctx: Context, pattern: string): Promise<string | undefined> {
  const [before, after] = [patternOf(move.sourcePath), patternOf(move.destinationPath)];
  const moved = movedPath(joinPath("/", parsePath(pattern)), before, after);
  // The links on the way then lead from the copy to where they do from the original.
  if (moved !== undefined && (move.sourcePath === "/" || move.from.path === move.to.path)) return moved;
  const found = await resolve(ctx, ctx.root, parsePath(nameOf(pattern, 0)));
  if (!(found instanceof ObjectHeader)) return found ? undefined : moved;
  const path = move.pathOf(found.address);
  if (path === undefined) return undefined;
  return isNumbered(pattern) ? moved : movedPath(patternOf(path), before, after);
}

export async function movedMappings(
  move: Move,
  ctx: Context,
  mappings: readonly VirtualSource[],
): Promise<VirtualSource[]> {
  const original = move.from.path === move.to.path ? SAME_FILE : patternOf(nameFrom(move.to, move.from.path));
  const names = new Map<string, string>();
  const moved: VirtualSource[] = [];
  for (const mapping of mappings) {
    if (mapping.file === SAME_FILE) {
      const path = await movedSourcePath(move, ctx, mapping.path);
      moved.push(path === undefined ? { ...mapping, file: original } : { ...mapping, path });
    } else {
      const file = names.get(mapping.file) ?? (await movedFileName(move, mapping.file));
      names.set(mapping.file, file);
      moved.push({ ...mapping, file });
    }
    await ctx.tx.giveWay();
  }
  return moved;
}
