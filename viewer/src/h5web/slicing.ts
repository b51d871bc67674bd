// The axes and the slice that the user has chosen for each dataset. H5Web forgets them when the shape changes.
import { type DimensionMapping, initDimMapping as initialMapping } from "@h5web/lib";

/** The dataset that has a shape. */
export interface Source {
  path: string;
  /** For each axis, whether it may get longer. */
  grows: boolean[];
  isOpenForWriting: boolean;
  /** NeXus's `default_slice`: an index or a dot for each axis. It is empty where there is none. */
  defaultSlice: string[];
}

export interface Choice {
  mapping: DimensionMapping;
  /** Whether the slice moves along with the end of the dataset. */
  follows: boolean;
}

/** H5Web hands on a dataset's own array of lengths, and nothing else of the dataset. */
const sources = new WeakMap<number[], Source>();
const choices = new Map<string, Choice>();

export function rememberSource(dims: number[], source: Source): void {
  sources.set(dims, source);
}

export function sourceOf(dims: number[]): Source {
  return sources.get(dims) ?? { path: "", grows: [], isOpenForWriting: false, defaultSlice: [] };
}

/** A curve and an image of one dataset each have their own choice. */
function keyOf(dims: number[], mapping: DimensionMapping): string {
  const roles = mapping.map((entry) => (typeof entry === "number" ? "index" : String(entry)));
  return `${roles.sort().join()} ${sourceOf(dims).path}`;
}

/** The first sliced axis that may get longer, or -1. */
export function followedAxis(dims: number[], mapping: DimensionMapping): number {
  return mapping.findIndex((entry, axis) => typeof entry === "number" && sourceOf(dims).grows[axis]);
}

function defaultChoice(dims: number[], mapping: DimensionMapping): Choice {
  const { defaultSlice, isOpenForWriting } = sourceOf(dims);
  const drawn = mapping.filter((entry) => typeof entry !== "number");
  const fits =
    defaultSlice.length === dims.length &&
    defaultSlice.every((entry) => /^(\.|\d+)$/.test(entry)) &&
    defaultSlice.filter((entry) => entry === ".").length === drawn.length;
  if (!fits) return { mapping, follows: isOpenForWriting };
  return {
    mapping: defaultSlice.map((entry) => (entry === "." ? drawn.shift()! : Number(entry))),
    follows: false,
  };
}

export function choiceFor(dims: number[], mapping: DimensionMapping): Choice {
  return choices.get(keyOf(dims, mapping)) ?? defaultChoice(dims, mapping);
}

export function choose(dims: number[], choice: Choice): void {
  choices.set(keyOf(dims, choice.mapping), choice);
}

/** The mapping of a choice at the present shape. */
export function applied(dims: number[], { mapping, follows }: Choice): DimensionMapping {
  const followed = follows ? followedAxis(dims, mapping) : -1;
  return mapping.map((entry, axis) =>
    typeof entry === "number"
      ? Math.max(0, Math.min(axis === followed ? Infinity : entry, dims[axis] - 1))
      : entry,
  );
}

export function initDimMapping(
  dims: number[],
  axesCount: number,
  lockedDimsCount?: number,
): DimensionMapping {
  return applied(dims, choiceFor(dims, initialMapping(dims, axesCount, lockedDimsCount)));
}
