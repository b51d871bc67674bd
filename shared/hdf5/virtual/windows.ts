// What to read of one source for a slab of a virtual dataset, and where it goes among the slab's values.
import { product, sameNumbers, type Slab, type Span } from "../datasets/selection.ts";
import { type Part, wholeAxes, wrongRank } from "./extent.ts";
import { type Axis, crossings, indexAt, locate, type Pattern, regularPattern } from "./pattern.ts";

const MAX_WINDOW_ELEMENTS = 2 ** 22;
const MAX_WINDOW_RUNS = 2 ** 14;
/** A window is read whole, so past this size a quarter of it must be wanted. */
const SPARSE_ELEMENTS = 2 ** 16;

/**
 * A slab of the source, which may reach past its extent. Its elements go, in order, to the places `to` among the values.
 * Or `runs` has three numbers for each run of them: where it starts among the window's elements, where among the values,
 * and its length. In the window, a run's elements are `step` apart.
 */
export type Window = { from: Slab; to: Slab } | { from: Slab; runs: number[]; step: number };

interface Run {
  /** In the source. */
  readonly position: number[];
  readonly target: number;
  readonly count: number;
}

function greatestDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestDivisor(b, a % b);
}

/** Of an evenly spaced axis that the span meets: which of its indices those are, and which of the span's. */
function shared(axis: Axis, { start, count, step }: Span): { inAxis: Span; inSpan: Span } {
  const divisor = greatestDivisor(axis.stride, step);
  let first = Math.max(0, Math.ceil((axis.start - start) / step));
  while (first < count && (start + first * step - axis.start) % axis.stride !== 0) first++;
  const last = Math.min(count - 1, Math.floor((indexAt(axis, axis.length - 1) - start) / step));
  const inSpan = {
    start: first,
    count: Math.floor((last - first) / (axis.stride / divisor)) + 1,
    step: axis.stride / divisor,
  };
  const nth = (start + first * step - axis.start) / axis.stride;
  return { inAxis: { start: nth, count: inSpan.count, step: step / divisor }, inSpan };
}

/** The one window that does it all, where the two sides are evenly spaced and have the same lengths. */
function directWindow(from: readonly Axis[], to: readonly Axis[], slab: Slab): Window | undefined {
  const longOnes = (axes: readonly Axis[]): number[] =>
    axes.map(({ length }) => length).filter((length) => length > 1);
  if ([...from, ...to].some(({ block }) => block > 1) || !sameNumbers(longOnes(from), longOnes(to)))
    return undefined;
  const spans = to.map((axis, index) => shared(axis, slab[index]));
  const wanted = spans.filter((_, index) => to[index].length > 1).values();
  const source = from.map((axis): Span => {
    const {
      start = 0,
      count = 1,
      step = 1,
    } = (axis.length > 1 ? wanted.next().value?.inAxis : undefined) ?? {};
    return { start: indexAt(axis, start), count, step: count > 1 ? step * axis.stride : 1 };
  });
  return { from: source, to: spans.map(({ inSpan }) => inSpan) };
}

/** The runs of the slab along its last axis that are in the pattern, each with the number of its first element there. */
function* targetRuns(
  pattern: Pattern,
  [span, ...rest]: Slab,
  before = 0,
  row = 0,
): Generator<{ nth: number; target: number; count: number }> {
  for (const { stretch, first, end } of crossings(pattern, span)) {
    const { inner } = stretch;
    const nthAt = (place: number): number =>
      before + stretch.before + (span.start + place * span.step - stretch.start) * (inner?.size ?? 1);
    if (!inner) yield { nth: nthAt(first), target: row * span.count + first, count: end - first };
    else
      for (let place = first; place < end; place++)
        yield* targetRuns(inner, rest, nthAt(place), row * span.count + place);
  }
}

function* runsBetween(from: Pattern, to: Pattern, slab: Slab, step: number): Generator<Run> {
  const longest = step === 1 ? Infinity : Math.ceil(SPARSE_ELEMENTS / step);
  for (const { nth, target, count } of targetRuns(to, slab)) {
    for (let done = 0; done < count;) {
      const { position, adjacent } = locate(from, nth + done * step);
      const run = {
        position,
        target: target + done,
        count: Math.min(count - done, Math.ceil(adjacent / step), longest),
      };
      yield run;
      done += run.count;
    }
  }
}

function windowOf(
  runs: readonly Run[],
  low: readonly number[],
  counts: readonly number[],
  step: number,
): Window {
  const numbers: number[] = [];
  for (const { position, target, count } of runs) {
    const source = position.reduce((offset, at, axis) => offset * counts[axis] + at - low[axis], 0);
    const [lastSource, lastTarget, lastCount] = numbers.slice(-3);
    if (lastSource + lastCount * step === source && lastTarget + lastCount === target)
      numbers[numbers.length - 1] += count;
    else numbers.push(source, target, count);
  }
  return { from: low.map((start, axis) => ({ start, count: counts[axis], step: 1 })), runs: numbers, step };
}

/** Gathers runs that lie close in the source, so that a chunk is not decoded for each of them. */
function* gatheredWindows(from: Pattern, to: Pattern, slab: Slab): Generator<Window> {
  const { step } = slab[slab.length - 1];
  let [runs, low, counts, wanted]: [Run[], number[], number[], number] = [[], [], [], 0];
  for (const run of runsBetween(from, to, slab, step)) {
    const { position, count } = run;
    const own = position.map((_, axis) => (axis === position.length - 1 ? (count - 1) * step + 1 : 1));
    const lower = low.map((at, axis) => Math.min(at, position[axis]));
    const larger = lower.map(
      (at, axis) => Math.max(low[axis] + counts[axis], position[axis] + own[axis]) - at,
    );
    const room = Math.min(MAX_WINDOW_ELEMENTS, SPARSE_ELEMENTS + 4 * (wanted + count));
    if (runs.length > 0 && runs.length < MAX_WINDOW_RUNS && product(larger) <= room)
      [low, counts] = [lower, larger];
    else {
      if (runs.length > 0) yield windowOf(runs, low, counts, step);
      [runs, low, counts, wanted] = [[], position, own, 0];
    }
    runs.push(run);
    wanted += count;
  }
  if (runs.length > 0) yield windowOf(runs, low, counts, step);
}

/** All of a source that has another number of rows than its mapping is still read, as far as it goes. */
function allOf(part: Part, shape: readonly number[]): Pattern {
  const axes = wholeAxes(shape);
  if (product(shape) === part.to.size) return regularPattern(axes);
  const row = shape.slice(1).filter((length) => length !== 1);
  const lengths = part.to.axes?.map(({ length }) => length).filter((length) => length !== 1) ?? [];
  if (shape.length === 0 || !sameNumbers(row, lengths.slice(Math.max(0, lengths.length - row.length))))
    throw wrongRank(part, shape);
  return regularPattern(axes.with(0, { ...axes[0], length: part.to.size / product(row) }));
}

/** The part must have elements in the slab. `shape` is that of its source. */
export function* windowsIn(part: Part, shape: readonly number[], slab: Slab): Generator<Window> {
  const from = part.from ?? allOf(part, shape);
  if (part.from && locate(from, 0).position.length !== shape.length) throw wrongRank(part, shape);
  const spans = slab.length === 0 ? [{ start: 0, count: 1, step: 1 }] : slab;
  const direct = from.axes && part.to.axes && directWindow(from.axes, part.to.axes, spans);
  for (const window of direct ? [direct] : gatheredWindows(from, part.to, spans)) {
    const [{ start, count, step }] = window.from;
    if (!part.from && start + (count - 1) * step >= (shape[0] ?? 1)) throw wrongRank(part, shape);
    window.from = window.from.slice(0, shape.length);
    if ("to" in window) window.to = window.to.slice(0, slab.length);
    yield window;
  }
}
