// Decides from the first source what becomes of each dataset: its rows are joined, it is stacked, or it is kept once.
import { posix } from "node:path";
import { H5CoordError } from "../../../shared/errors.ts";
import { describesRows } from "./libraries.ts";
import { isDataset, isWithin, type Tree, type TreeDataset } from "./tree.ts";

/** The command's options that shape the result, with absolute paths. */
export interface Choices {
  readonly dimension?: string[];
  readonly stack?: boolean;
  readonly newDimension?: string;
  readonly only?: string[];
  readonly exclude?: string[];
  readonly once?: string[];
  readonly perSource?: string[];
}

/** A number is the axis along which a dataset is joined. Groups, links and named types are kept once. */
export type Treatment = number | "stack" | "once";

export interface Layout {
  readonly choices: Choices;
  readonly isNetcdf: boolean;
  /** All that the destination takes, by path. */
  readonly members: Readonly<Record<string, Treatment>>;
  /** The path of netCDF's dimension for the stacked axis. */
  readonly newDimension?: string;
}

/** The attributes by which a coordinate names the variable that has the edges of its cells. */
export const BOUNDS = ["bounds", "climatology"];
const COMPANIONS = [...BOUNDS, "coordinates", "grid_mapping"];

function invalid(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

export function isChosen(path: string, { only }: Choices): boolean {
  return !only || isWithin(path, only);
}

function assertPathsExist(tree: Tree, { only = [], exclude = [], once = [], perSource = [] }: Choices): void {
  // What is excluded may be in later sources alone.
  for (const path of [...only, ...once, ...perSource]) {
    if (isWithin(path, exclude)) throw invalid(`${path} is both chosen and excluded`);
    if (!tree.objects.has(path) && !tree.links.has(path))
      throw new H5CoordError("NOT_FOUND", `There is no ${path}. "h5coord ls" lists what a file has.`);
  }
}

/** The chosen paths, with the groups above them and all that they need in order to keep their meaning. */
async function chosenPaths(tree: Tree, choices: Choices): Promise<Set<string>> {
  const all = [...tree.objects.keys(), ...tree.links.keys()];
  const isNamedType = (path: string): boolean => tree.objects.get(path)?.header.kind === "datatype";
  const paths = new Set(all.filter((path) => isChosen(path, choices) || isNamedType(path)));
  for (const path of paths) {
    const [object, link] = [tree.objects.get(path), tree.links.get(path)];
    const needed = [posix.dirname(path)];
    if (isDataset(object))
      needed.push(...tree.dimensionsOf(object).flat(), ...(await tree.namedBy(object, COMPANIONS)));
    if (link?.kind === "hard") needed.push(tree.byAddress.get(link.address)?.path ?? path);
    if (link?.kind === "soft") needed.push(posix.resolve(posix.dirname(path), link.path));
    for (const other of needed) if (tree.objects.has(other) || tree.links.has(other)) paths.add(other);
  }
  return paths;
}

function namesOf(scales: readonly TreeDataset[]): string[] {
  return [...new Set(scales.map(({ path }) => posix.basename(path)))];
}

function namedDimensions(scales: readonly TreeDataset[], names: readonly string[]): TreeDataset[] {
  return names.flatMap((name) => {
    const found = scales.filter(
      ({ path }) => path === posix.resolve("/", name) || posix.basename(path) === name,
    );
    if (found.length > 0) return found;
    const choice =
      scales.length > 0 ? `Give one of ${namesOf(scales).join(", ")}.` : "Give the number of an axis.";
    throw new H5CoordError("NOT_FOUND", `There is no dimension ${name}. ${choice}`);
  });
}

/** The unlimited dimension, or else `time`, which xarray writes with a fixed length. */
function recordDimensions(scales: readonly TreeDataset[]): TreeDataset[] {
  const unlimited = scales.filter(({ role }) => role?.isUnlimited);
  const found =
    unlimited.length > 0 ? unlimited : scales.filter(({ path }) => posix.basename(path) === "time");
  if (namesOf(found).length === 1) return found;
  const [count, choice] =
    found.length > 0 ? ["several unlimited dimensions", found] : ["no unlimited dimension", scales];
  const advice = choice.length > 0 ? `--dimension with one of ${namesOf(choice).join(", ")}, or ` : "";
  throw invalid(`The file has ${count}. Give ${advice}--stack.`);
}

type AxisFinder = (object: TreeDataset) => number | undefined;

function alongDimensions(tree: Tree, scales: readonly TreeDataset[]): AxisFinder {
  const joined = new Set(scales.map(({ path }) => path));
  return (object) => {
    const axes = tree
      .dimensionsOf(object)
      .flatMap((paths, axis) => (paths.some((path) => joined.has(path)) ? [axis] : []));
    if (axes.length <= 1) return axes[0];
    throw invalid(
      `${object.path} would be joined along ${axes.length} axes at once. Give --exclude ${object.path}.`,
    );
  };
}

/** A scale that is on another axis describes what all sources share, and so does a dataset along that scale. */
function alongAxis(tree: Tree, datasets: readonly TreeDataset[], axis: number): AxisFinder {
  const [onAxis, elsewhere] = [new Set<string>(), new Set<string>()];
  for (const object of datasets.filter(({ role }) => !role?.isScale)) {
    for (const [index, paths] of tree.dimensionsOf(object).entries())
      for (const path of paths) (index === axis ? onAxis : elsewhere).add(path);
  }
  return (object) => {
    if (elsewhere.has(object.path)) return undefined;
    if (onAxis.has(object.path)) return 0;
    const scales = tree.dimensionsOf(object).at(axis);
    return scales && !scales.some((path) => elsewhere.has(path)) ? axis : undefined;
  };
}

function axisFinder(tree: Tree, datasets: readonly TreeDataset[], { dimension, stack }: Choices): AxisFinder {
  if (stack && dimension)
    throw invalid("--stack makes a new axis, so it takes no --dimension. --new-dimension names it.");
  if (stack) return () => undefined;
  const scales = datasets.filter(({ role }) => role?.isScale);
  if (tree.isNetcdf)
    return alongDimensions(tree, dimension ? namedDimensions(scales, dimension) : recordDimensions(scales));
  if (!dimension) return alongAxis(tree, datasets, 0);
  if (dimension.length === 1 && /^\d+$/.test(dimension[0]))
    return alongAxis(tree, datasets, Number(dimension[0]));
  return alongDimensions(tree, namedDimensions(scales, dimension));
}

/** Refuses a choice after which a dataset and its scales would have different lengths. */
function assertScalesFollow(tree: Tree, object: TreeDataset, members: Layout["members"]): void {
  const { path, role } = object;
  if (role?.isScale && members[path] === "stack")
    throw invalid(`${path} is a dimension of other datasets, and cannot be stacked`);
  for (const [axis, scales] of tree.dimensionsOf(object).entries()) {
    if (tree.isNetcdf && scales.length === 0 && role?.attached[axis]?.length)
      throw invalid(`${path} needs a dimension that is excluded. Exclude ${path} too.`);
    for (const scale of scales) {
      if ((members[path] === axis) === (members[scale] === 0)) continue;
      const [joined, other] = members[path] === axis ? [path, scale] : [scale, path];
      throw invalid(
        `${scale} is a dimension of ${path}, so ${joined} cannot be joined while ${other} is not`,
      );
    }
  }
}

export async function planLayout(tree: Tree, choices: Choices): Promise<Layout> {
  assertPathsExist(tree, choices);
  const paths = await chosenPaths(tree, choices);
  const datasets = tree.datasets.filter(({ path }) => paths.has(path));
  const axisOf = axisFinder(tree, datasets, choices);
  const coordinates = new Set<string>();
  for (const scale of datasets.filter(({ role }) => role?.isScale))
    for (const path of [scale.path, ...(await tree.namedBy(scale, BOUNDS))]) coordinates.add(path);
  const firstPaths = (given: readonly string[] = []): string[] =>
    given.map((path) => {
      const link = tree.links.get(path);
      return (link?.kind === "hard" && tree.byAddress.get(link.address)?.path) || path;
    });
  const [once, perSource] = [firstPaths(choices.once), firstPaths(choices.perSource)];
  const treatmentOf = async (object: TreeDataset): Promise<Treatment> => {
    const { path, dataset } = object;
    if (dataset.nullSpace || isWithin(path, once)) return "once";
    const mayStack = choices.stack || isWithin(path, perSource);
    if (perSource.includes(path) || (mayStack && !coordinates.has(path))) return "stack";
    const axis = axisOf(object);
    return axis === undefined || (await describesRows(tree, object)) ? "once" : axis;
  };
  const members: Record<string, Treatment> = {};
  for (const path of paths) members[path] = "once";
  for (const object of datasets) members[object.path] = await treatmentOf(object);
  for (const object of datasets) assertScalesFollow(tree, object, members);
  const treatments = Object.values(members);
  if (treatments.every((treatment) => treatment === "once"))
    throw invalid(
      "No dataset has rows to join. --stack gives each a new first axis, with a row for each source.",
    );
  if (!tree.isNetcdf || !treatments.includes("stack")) return { choices, isNetcdf: tree.isNetcdf, members };
  const name = choices.newDimension ?? "source";
  if (!/^[\p{L}\d_][^/\p{C}]*$/u.test(name)) throw invalid(`netCDF does not allow the name "${name}"`);
  if ([...paths].some((path) => posix.basename(path) === name))
    throw new H5CoordError(
      "EXISTS",
      `The name ${name} is taken. Give the stacked axis another with --new-dimension.`,
    );
  return { choices, isNetcdf: true, members, newDimension: `/${name}` };
}
