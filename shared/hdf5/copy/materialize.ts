// Gives the copy of a virtual dataset values of its own.
import { storageMessages } from "../datasets/create.ts";
import { FILL_TIME } from "../datasets/messages/fill-value.ts";
import { readElements } from "../datasets/read-elements.ts";
import { product } from "../datasets/selection.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { type CopyStorage, planNewStorage } from "./new-storage.ts";
import { rechunk, type Rechunking } from "./rechunk.ts";

const CHUNK_BYTES = 2 ** 20;
/** The size of variable-length values is not known until they are read. */
const HEAP_CHUNK_ELEMENTS = 1024;

type Materializing = Omit<Rechunking, "chunks" | "filters">;

/** Whole along the last axes, so that the values in C order are one chunk after another. */
function chunksFor(shape: readonly number[], elements: number): number[] {
  const lengths = shape.map((length) => Math.max(1, length));
  const axis = lengths.findIndex((_, index) => product(lengths.slice(index + 1)) <= elements);
  const most = Math.floor(elements / product(lengths.slice(axis + 1)));
  const even = Math.ceil(lengths[axis] / Math.ceil(lengths[axis] / most));
  return lengths.map((length, index) => (index < axis ? 1 : index === axis ? even : length));
}

/** For a scalar, or a dataset with no elements. */
async function storeUnchunked({ source, target, fill, rewrite }: Materializing): Promise<void> {
  const element = source.nullSpace ? undefined : await readElements(source, []);
  const bytes = element && rewrite ? await rewrite.elements(element) : element;
  const layout = {
    kind: "contiguous",
    address: bytes && (await target.ctx.tx.put(target.address, bytes)),
  } as const;
  for (const message of storageMessages({ fill, filters: [] }, layout, bytes?.length ?? 0, target.ctx))
    await target.add(message);
}

/** The source comes from `withSources`. */
export async function materialize(given: Materializing, path: string, asked?: CopyStorage): Promise<void> {
  const job = {
    ...given,
    fill: { fillTime: FILL_TIME.onAllocation, defined: true, value: given.fill.value },
  };
  const { source, target, rewrite } = job;
  if (source.nullSpace || source.shape.length === 0) return storeUnchunked(job);
  const elements = rewrite ? HEAP_CHUNK_ELEMENTS : Math.ceil(CHUNK_BYTES / source.datatype.size);
  const chunks = chunksFor(source.shape, elements);
  await rechunk({ ...job, chunks, filters: [], ...planNewStorage(source, path, asked, chunks) });
  await (await StoredDataset.load(target)).setShape(source.shape);
}
