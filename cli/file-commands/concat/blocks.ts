// Cuts a region of a dataset into blocks that fit in memory and share no chunk.
import { product, type Slab, type Span } from "../../../shared/hdf5/datasets/selection.ts";
import { type Datatype, holdsAddresses } from "../../../shared/hdf5/types/datatype.ts";

const BLOCK_BYTES = 32 * 2 ** 20;
/** The size of variable-length values is not known until they are read. */
const HEAP_ELEMENTS = 2 ** 14;
const BLOCK_CHUNKS = 2 ** 14;
/** A source's chunk that lies across the end of a block is decoded twice, so blocks are long before they are wide. */
const FIRST_CHUNKS = 16;

export function elementsPerBlock(type: Datatype): number {
  return holdsAddresses(type) ? HEAP_ELEMENTS : Math.ceil(BLOCK_BYTES / type.size);
}

function blockShape(region: Slab, chunks: readonly number[], axis: number, elements: number): number[] {
  const counts = chunks.map(() => 1);
  const most = Math.min(product(chunks) > 1 ? BLOCK_CHUNKS : Infinity, elements / product(chunks));
  const grow = (along: number, limit = Infinity): void => {
    const { start, count } = region[along];
    const needed = Math.ceil(((start % chunks[along]) + count) / chunks[along]);
    counts[along] = Math.max(1, Math.min(limit, needed, Math.floor(most / product(counts.with(along, 1)))));
  };
  if (chunks[axis] > 1) grow(axis, FIRST_CHUNKS);
  for (let along = chunks.length - 1; along >= 0; along--) grow(along);
  return counts.map((count, along) => count * chunks[along]);
}

/** With chunks of one element, the blocks follow each other in C order. `axis` is the one that is joined. */
export function* blocksWithin(
  region: Slab,
  chunks: readonly number[],
  elements: number,
  axis = 0,
): Generator<Slab> {
  const shape = blockShape(region, chunks, axis, elements);
  function* below(outer: readonly Span[]): Generator<Slab> {
    const along = outer.length;
    if (along === region.length) return yield outer;
    const end = region[along].start + region[along].count;
    for (let { start } = region[along]; start < end;) {
      const stop = Math.min(end, start - (start % chunks[along]) + shape[along]);
      yield* below([...outer, { start, count: stop - start, step: 1 }]);
      start = stop;
    }
  }
  yield* below([]);
}
