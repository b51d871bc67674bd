// The operations that tell a dataset's shape, its values by columns, and where they lie.
import { H5CoordError } from "../../errors.ts";
import type { ExtentTuple } from "../../extents.ts";
import { OPERATION_LIMITS } from "../../limits.ts";
import { countPieces, windowsOf } from "../datasets/chunk-grid.ts";
import { ChunkStore } from "../datasets/chunk-store.ts";
import { readElements } from "../datasets/read-elements.ts";
import { type Slab, slabSize } from "../datasets/selection.ts";
import { blankOf, type StoredDataset } from "../datasets/stored-dataset.ts";
import { loadDataset } from "../objects/target.ts";
import { giveValues, isPlain } from "./columns.ts";
import { parseSlab } from "./content.ts";
import { liesInFile } from "./describe.ts";
import { view } from "./operation.ts";

/** A patch's address and length. */
const PATCH_BYTES = 16;

interface Stored {
  /** In the whole file. */
  address: number;
  size: number;
  filterMask: number;
}

interface Located {
  /** For each piece of the slab, in C order. A contiguous dataset is one piece. */
  stored: (Stored | undefined)[];
  /** All that the client may read. */
  extents: ExtentTuple[];
  /** Whether appends leave it alone. */
  settled: boolean;
}

async function find(dataset: StoredDataset, slab: Slab): Promise<Located | undefined> {
  const { base } = dataset.ctx;
  const layout = dataset.storage();
  if (!liesInFile(dataset) || layout.kind === "compact" || slab.length === 0) return undefined;
  if (layout.kind === "contiguous") {
    if (layout.address === undefined) return { stored: [undefined], extents: [], settled: false };
    const address = layout.address + base;
    const [{ start, count, step }] = slab;
    const row = dataset.byteLength / dataset.shape[0];
    const extents: ExtentTuple[] = [[address + start * row, ((count - 1) * step + 1) * row]];
    return { stored: [{ address, size: dataset.byteLength, filterMask: 0 }], extents, settled: true };
  }
  if (countPieces(slab, layout.chunks) > OPERATION_LIMITS.located) return undefined;
  const store = await ChunkStore.open(dataset, layout);
  const located: Located = { stored: [], extents: [], settled: true };
  for (const pieces of windowsOf(slab, layout.chunks, layout.elementSize)) {
    const offsets = pieces.map((piece) => piece.offset);
    located.settled &&= !offsets.some((offset) => store.isGrowing(offset));
    for (const record of await store.find(offsets)) {
      const stored = record && {
        address: record.address + base,
        size: record.size,
        filterMask: record.filterMask,
      };
      located.stored.push(stored);
      if (stored) located.extents.push([stored.address, stored.size]);
    }
  }
  return located;
}

export const shape = view({
  args: ({ z }) => z.object({}),
  run: async ({ ctx, at }) => ({ shape: (await loadDataset(ctx, at)).shape }),
});

export const fill = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }) {
    const { datatype, fill: stored } = await loadDataset(ctx, at);
    return { bytes: await giveValues(ctx, datatype, stored.value ?? new Uint8Array(datatype.size)) };
  },
});

/** An answer with no bytes says that strings or sequences have made it too long, so the client asks for less. */
export const read = view({
  args: ({ z, slabs }) => z.object({ slabs }),
  async run({ ctx, at }, args): Promise<{ bytes?: Uint8Array }> {
    const dataset = await loadDataset(ctx, at);
    const { datatype } = dataset;
    const { valueBytes } = OPERATION_LIMITS;
    const slabs = args.slabs.map((slab) => parseSlab(slab, dataset.shape));
    if (slabs.reduce((sum, slab) => sum + slabSize(slab), 0) * datatype.size > valueBytes) {
      throw new H5CoordError("LIMIT_EXCEEDED", `One request may read ${valueBytes} bytes`);
    }
    const parts: Uint8Array[] = [];
    let length = 0;
    for (const slab of slabs) {
      const part = await giveValues(ctx, datatype, await readElements(dataset, slab));
      if ((length += part.length) > valueBytes) return {};
      parts.push(part);
    }
    return { bytes: parts.length === 1 ? parts[0] : Buffer.concat(parts) };
  },
});

/** With `last`, its transaction reads nothing more. An answer with no bytes says that the values must be had by `read`. */
export const locate = view({
  args: ({ z, slab, flag }) => z.object({ slab, last: flag }),
  async run({ ctx, at, undumped }, { slab, last }): Promise<object> {
    const dataset = await loadDataset(ctx, at);
    const located = isPlain(dataset.datatype) && (await find(dataset, parseSlab(slab, dataset.shape)));
    if (!located) return {};
    const patches = undumped ? undumped(dataset.address, located.extents) : [];
    if (!patches) return {};
    const weight = patches.reduce((sum, [, { length }]) => sum + PATCH_BYTES + length, dataset.datatype.size);
    if (weight > OPERATION_LIMITS.valueBytes) return {};
    const numbers = Float64Array.from([
      ...located.stored.flatMap((stored) =>
        stored ? [stored.address, stored.size, stored.filterMask] : [0, 0, 0],
      ),
      ...patches.flatMap(([address, bytes]) => [address, bytes.length]),
    ]);
    const blank = blankOf(dataset) ?? new Uint8Array(dataset.datatype.size);
    const bytes = Buffer.concat([
      blank,
      new Uint8Array(numbers.buffer),
      ...patches.map(([, patch]) => patch),
    ]);
    if (last && located.settled) await ctx.tx.narrow(dataset.guard);
    return { chunks: dataset.chunks, pieces: located.stored.length, patches: patches.length, bytes };
  },
});
