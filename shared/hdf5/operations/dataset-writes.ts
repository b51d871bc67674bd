// The operations that change a dataset's values.
import { H5CoordError } from "../../errors.ts";
import { appendToLastChunk } from "../datasets/last-chunk.ts";
import { assertChunksAsTold, fitChunks } from "../datasets/provisional-chunks.ts";
import { beyondMaxShape, resizableLayout, resize as setShape } from "../datasets/resize.ts";
import { product, resolveSelection, rowSlab, sameNumbers, showShape } from "../datasets/selection.ts";
import { writeStoredChunk } from "../datasets/stored-chunks.ts";
import { writeElements } from "../datasets/write-elements.ts";
import { writeSelection } from "../datasets/write-selection.ts";
import { loadDataset } from "../objects/target.ts";
import { storeValues } from "../types/addresses.ts";
import { parseSlab, slabToWire, storeContent } from "./content.ts";
import { assertKeepsClear } from "./dataset-shapes.ts";
import { change } from "./operation.ts";

/**
 * Adds rows of that `shape`, which are the payload, or else the `content`. Its rows count from `phase`, and where it
 * has whole chunks, that must be the place of the dataset's end within a chunk.
 */
export const append = change({
  short: true,
  args: ({ z, shape, count, flag, content }) =>
    z.object({ shape, content: content.optional(), phase: count.optional(), aligned: flag }),
  async run({ ctx, at, payload }, { shape: added, content, phase = 0, aligned }) {
    const dataset = await loadDataset(ctx, at);
    const layout = resizableLayout(dataset);
    const [start] = dataset.shape;
    if (added.length === 0 || !sameNumbers(dataset.shape.with(0, added[0]), added)) {
      const row = showShape(dataset.shape.slice(1));
      const message = `Data of shape ${showShape(added)} is not made of rows of shape ${row}`;
      throw new H5CoordError("SHAPE_MISMATCH", message);
    }
    const shape = dataset.shape.with(0, start + added[0]);
    if (shape[0] > (dataset.maxShape[0] ?? Number.MAX_SAFE_INTEGER)) throw beyondMaxShape(dataset, shape);
    if (content) {
      if (aligned && start % layout.chunks[0] !== phase)
        throw new H5CoordError("SHAPE_MISMATCH", `The chunks were cut for another end than row ${start}`);
      await setShape(dataset, shape, { willWrite: true });
      await storeContent(payload, dataset, content, { origin: start - phase, added: true });
      return { start };
    }
    const values = payload.elements(dataset.datatype, product(added));
    if (added[0] === 0 || (await appendToLastChunk(dataset, layout, shape, values.bytes))) return { start };
    await setShape(dataset, shape, { willWrite: true });
    const bytes = await storeValues(ctx, values);
    await writeElements(dataset, rowSlab(shape, start, added[0]), { bytes }, { added: true });
    return { start };
  },
});

/** Overwrites a selection of the present shape with values of that `shape`, or with one value if that is empty. */
export const write = change({
  short: true,
  args: ({ z, selection, shape, room }) => z.object({ selection, shape, room: room.optional() }),
  async run({ ctx, at, payload }, { selection, shape, room }) {
    const dataset = await loadDataset(ctx, at);
    if (room) assertKeepsClear(at.path, room, resolveSelection(selection, dataset.shape).slab);
    const count = product(shape);
    const { bytes, pending } = payload.elements(dataset.datatype, count);
    const values = { bytes, pending, count, shape };
    await writeSelection(dataset, selection, values);
    return {};
  },
});

/** With `cutFor`, nothing is written, and `moved` is set, unless that selection still comes to that slab. */
export const writeContent = change({
  short: true,
  args: ({ z, content, selection, slab, room }) =>
    z.object({ content, cutFor: z.object({ selection, slab }).optional(), room: room.optional() }),
  async run({ ctx, at, payload }, { content, cutFor, room }) {
    const dataset = await loadDataset(ctx, at);
    const slab = cutFor && resolveSelection(cutFor.selection, dataset.shape).slab;
    if (slab && room) assertKeepsClear(at.path, room, slab);
    if (slab && !sameNumbers(slabToWire(slab), cutFor.slab)) return { moved: true };
    await storeContent(payload, dataset, content, { origin: content.origin, added: false });
    return { moved: undefined };
  },
});

/** Makes provisional chunks final, for a write of that slab or else an append, so that a client can cut them ahead. */
export const settleChunks = change({
  short: true,
  args: ({ z, slab }) => z.object({ slab: slab.nullish() }),
  async run({ ctx, at }, args) {
    const dataset = await loadDataset(ctx, at);
    const slab = args.slab ? parseSlab(args.slab, dataset.shape) : undefined;
    const { chunks } = await fitChunks(dataset, resizableLayout(dataset), slab, { settle: true });
    return { chunks };
  },
});

/** `cutFor` is the chunk shape that the caller takes the dataset to have. */
export const writeChunk = change({
  short: true,
  args: ({ z, shape, count }) => z.object({ offset: shape, filterMask: count, cutFor: shape.nullish() }),
  async run({ ctx, at, payload }, { offset, filterMask, cutFor }) {
    const dataset = await loadDataset(ctx, at);
    assertChunksAsTold(dataset, at.path, cutFor);
    await writeStoredChunk(dataset, offset, filterMask, () => payload.piece(at.address));
    return {};
  },
});
