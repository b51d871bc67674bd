// The groups that the sources of a merge become.
import { dirname, parse, resolve, sep } from "node:path";
import { H5CoordError } from "../../shared/errors.ts";
import type { MergedSource } from "./merge-mark.ts";
import type { Source } from "./source-list.ts";

/** Numbers in place of extensions stay if they alone tell two files apart, as in `out.0` and `out.1`. */
function partsOf(paths: readonly string[]): string[][] {
  const parsed = paths.map((path) => parse(resolve(path)));
  const isAmbiguous = new Set(parsed.map(({ dir, name }) => dir + sep + name)).size < paths.length;
  return parsed.map(({ dir, name, base, ext }) => [
    ...dir.split(sep),
    isAmbiguous && /^\.\d+$/.test(ext) ? base : name,
  ]);
}

/** How many parts all lists have in common from the start on. Each keeps at least one. */
function sharedLength(lists: readonly string[][]): number {
  let length = 0;
  while (lists.every((parts) => length + 1 < parts.length && parts[length] === lists[0][length])) length++;
  return length;
}

/** Without the folders and the name that all have in common. */
function differingParts(paths: readonly string[][]): string[][] {
  const start = sharedLength(paths);
  const backwards = paths.map((parts) => parts.slice(start).reverse());
  const end = sharedLength(backwards);
  return backwards.map((parts) => parts.slice(end).reverse());
}

/**
 * For the sources that have no place among the merged ones yet. A group has its file's name without its extension
 * where those tell the sources apart, and else the parts of the paths that differ. Those that the destination has
 * count too, so that later sources are named like earlier ones.
 */
export function groupsOf(
  given: readonly Source[],
  places: readonly (number | undefined)[],
  merged: readonly MergedSource[],
  destination: string,
): string[] {
  const placed = new Set(places);
  const others = merged
    .filter((_, place) => !placed.has(place))
    .map(({ path }) => resolve(dirname(destination), path));
  const paths = partsOf([...given.map(({ name }) => name), ...others]);
  const areDistinct = new Set(paths.map((parts) => parts.at(-1))).size === paths.length;
  const parts = areDistinct ? paths.map((each) => each.slice(-1)) : differingParts(paths);
  const isMissing = (_: unknown, index: number): boolean =>
    index < given.length && places[index] === undefined;
  const sources = given.filter(isMissing);
  const groups = parts.filter(isMissing).map((each) => `/${each.join("/")}`);
  const holders = new Map(merged.map(({ group, path }) => [group, path]));
  for (const [index, group] of groups.entries()) {
    const other = holders.get(group);
    if (other !== undefined) throw clash(`${other} and ${sources[index].name} would both become ${group}`);
    holders.set(group, sources[index].name);
  }
  for (const [index, group] of groups.entries()) {
    for (let above = dirname(group); above !== "/"; above = dirname(above)) {
      if (holders.has(above))
        throw clash(
          `${sources[index].name} would become ${group}, inside the group of ${holders.get(above)}`,
        );
    }
  }
  return groups;
}

function clash(fault: string): H5CoordError {
  return new H5CoordError("EXISTS", `${fault}. Rename one, or give it another name with "h5coord cp".`);
}
