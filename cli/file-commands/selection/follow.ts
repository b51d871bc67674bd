// The rows that `cat --follow` prints: those that are there, and then the new ones as writers add them.
import type { Dataset } from "../../../client/api/index.ts";
import { POLL_MS } from "../../../client/blocks/interface.ts";
import { sleep } from "../../../shared/environment.ts";
import { H5CoordError } from "../../../shared/errors.ts";
import type { Index } from "./parse.ts";
import { isRange, type Region } from "./resolve.ts";

/** Gives the dataset's length at once, and then whenever it may have changed. */
async function* lengthsOf(dataset: Dataset): AsyncGenerator<number> {
  const { binding } = dataset;
  for (;;) {
    if (dataset.isVirtual) {
      yield (await dataset.shape())[0];
      await sleep(binding.file.env.clock, POLL_MS);
    } else {
      const { shape, mark } = await binding.call(0, () => binding.ask("shape", {}));
      yield shape[0];
      await binding.changed(mark);
    }
  }
}

/** `whole` is what the indices select now. Axes other than the first keep the entries that they have in it. */
export function follow(dataset: Dataset, indices: Index[], whole: Region): AsyncIterable<Region> {
  const [first] = whole.parts;
  // An ellipsis stands for no axis where the other indices take them all.
  const rows = indices[0] === "..." && indices.length > dataset.maxShape.length ? indices[1] : indices[0];
  const { start = null, stop = null } = isRange(rows) ? rows : {};
  const isForward = first && "span" in first && first.axis === 0 && first.span.step > 0;
  if (!isForward || (stop ?? 0) < 0 || rows === null) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      dataset.maxShape.length === 0
        ? `${dataset.path} is a scalar, and has no rows to follow`
        : "--follow needs rows that go forward along the first axis, as in [-10:], [::5, 0] or [100:200]",
    );
  }
  const { step } = first.span;
  const end = Math.min(stop ?? Infinity, dataset.maxShape[0] ?? Infinity);
  const origin = start !== null && start >= 0 ? start : first.span.start;
  async function* regions(): AsyncGenerator<Region> {
    let [next, seen] = [origin, 0];
    for await (const length of lengthsOf(dataset)) {
      if (length < seen) {
        process.emitWarning(
          `${dataset.path} was cut from ${seen} to ${length} rows. New rows follow from there.`,
        );
        next = Math.min(next, origin + step * Math.ceil(Math.max(0, length - origin) / step));
      }
      seen = length;
      const count = Math.ceil((Math.min(length, end) - next) / step);
      if (count > 0) {
        const parts = whole.parts.with(0, { axis: 0, span: { start: next, count, step } });
        yield { ...whole, parts, shape: whole.shape.with(0, count) };
        next += count * step;
      }
      if (next >= end) return;
    }
  }
  return regions();
}
