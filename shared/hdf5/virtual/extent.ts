// The shape that a virtual dataset's sources give it, and the parts of it that each of them fills.
import { H5CoordError } from "../../errors.ts";
import { type Slab, showShape } from "../datasets/selection.ts";
import { blockAt } from "../structures/stored-selection.ts";
import type { Region } from "../types/reference.ts";
import { nameOf, unlimitedAxis, type VirtualSource } from "./mappings.ts";
import {
  type Axis,
  axesOf,
  countBelow,
  endOf,
  listedPattern,
  meets,
  type Pattern,
  regularPattern,
} from "./pattern.ts";

/** What has to be asked of an unlimited mapping's sources. The answer is the mapping's *reach*. */
export interface Question {
  readonly file: string;
  readonly path: string;
  /** The axis of the source whose length is wanted. Null asks how many numbered sources there are without a gap. */
  readonly axis: number | null;
}

/** One source dataset's share of a virtual dataset. */
export interface Part {
  readonly file: string;
  readonly path: string;
  /** Undefined for all of the source. */
  readonly from: Pattern | undefined;
  readonly to: Pattern;
}

/** A scalar is taken as one element along one axis. */
export function wholeAxes(shape: readonly number[]): Axis[] {
  const lengths = shape.length === 0 ? [1] : [...shape];
  return axesOf(
    blockAt(
      lengths.map(() => 0),
      lengths,
    ),
  );
}

/** With `length` indices along an unlimited axis. */
function patternIn(region: Exclude<Region, "all">, length = 0): Pattern {
  if (region.length !== 1) return listedPattern(region);
  return regularPattern(
    axesOf(region[0]).map((axis) => (axis.length === Infinity ? { ...axis, length } : axis)),
  );
}

export function wrongRank(
  { file, path }: Pick<Part, "file" | "path">,
  shape: readonly number[],
): H5CoordError {
  const message = `The source ${file}:${path} has the shape ${showShape(shape)}, which its mapping does not fit`;
  return new H5CoordError("SHAPE_MISMATCH", message);
}

export function questionsOf(mappings: readonly VirtualSource[]): Question[] {
  return mappings
    .filter(({ to }) => unlimitedAxis(to) >= 0)
    .map(({ file, path, from }) => ({
      file,
      path,
      axis: unlimitedAxis(from) < 0 ? null : unlimitedAxis(from),
    }));
}

/** A virtual dataset as of one look at its sources. It has libhdf5's default view, which ends with the last values. */
export class VirtualExtent {
  readonly shape: number[];
  private readonly mappings: readonly VirtualSource[];
  /** For each unlimited mapping, the number of indices that it has along its unlimited axis. */
  private readonly lengths = new Map<VirtualSource, number>();

  /** `reaches` has the answers to `questionsOf`. */
  constructor(
    mappings: readonly VirtualSource[],
    storedShape: readonly number[],
    reaches: readonly number[],
  ) {
    this.mappings = mappings;
    const ends = storedShape.map(() => 0);
    const grows = new Set<number>();
    for (const mapping of mappings) {
      const { from, to } = mapping;
      if (to === "all") continue;
      const [fromAxis, toAxis] = [unlimitedAxis(from), unlimitedAxis(to)];
      let length = 0;
      if (toAxis >= 0) {
        const reach = reaches[this.lengths.size] ?? 0;
        length =
          from !== "all" && fromAxis >= 0
            ? countBelow(axesOf(from[0])[fromAxis], reach)
            : reach * to[0].block[toAxis];
        this.lengths.set(mapping, length);
        grows.add(toAxis);
      }
      for (const slab of to) {
        axesOf(slab).forEach((axis, index) => {
          ends[index] = Math.max(ends[index], endOf(index === toAxis ? { ...axis, length } : axis));
        });
      }
    }
    if (!ends.every(Number.isSafeInteger))
      throw new H5CoordError("LIMIT_EXCEEDED", "The sources give a virtual dataset a length of 2^53 or more");
    this.shape = storedShape.map((length, axis) => (grows.has(axis) ? ends[axis] : length));
  }

  /** Those that have elements in the slab. Where they overlap, the later one counts. */
  *partsIn(slab: Slab): Generator<Part> {
    const spans = slab.length === 0 ? [{ start: 0, count: 1, step: 1 }] : slab;
    for (const mapping of this.mappings) {
      const length = this.lengths.get(mapping);
      const to = mapping.to === "all" ? regularPattern(wholeAxes(this.shape)) : patternIn(mapping.to, length);
      if (!meets(to, spans)) continue;
      const from = mapping.from === "all" ? undefined : patternIn(mapping.from, length);
      const part = (block: number, target: Pattern): Part => ({
        file: nameOf(mapping.file, block),
        path: nameOf(mapping.path, block),
        from,
        to: target,
      });
      if (length === undefined || mapping.to === "all" || unlimitedAxis(mapping.from) >= 0) {
        yield part(0, to);
        continue;
      }
      const axis = unlimitedAxis(mapping.to);
      const axes = axesOf(mapping.to[0]);
      const [start, stride, size] = [axes[axis].start, mapping.to[0].stride[axis], mapping.to[0].block[axis]];
      const span = spans[axis];
      const last = Math.min(length / size - 1, (span.start + (span.count - 1) * span.step - start) / stride);
      for (let block = Math.max(0, Math.floor((span.start - start) / stride)); block <= last; block++) {
        const target = regularPattern(
          axes.with(axis, { start: start + block * stride, stride: 1, block: 1, length: size }),
        );
        if (meets(target, spans)) yield part(block, target);
      }
    }
  }
}
