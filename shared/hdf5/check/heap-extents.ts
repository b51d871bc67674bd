import type { Extent } from "../context.ts";
import { forEachStoredBlock } from "../datasets/extents.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { parseAttribute } from "../objects/attribute-values.ts";
import { listAttributes } from "../structures/attributes.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { heapCollectionsOf } from "../types/addresses.ts";
import { type Datatype, usesHeap } from "../types/datatype.ts";
import { readCollection } from "../types/global-heap.ts";

/** The global heap collections that an object's attributes, values and mappings use. Fails on an id that names nothing. */
export async function heapExtents(header: ObjectHeader): Promise<Extent[]> {
  const sizes = new Map<number, number>();
  const collect = async (type: Datatype, bytes: Uint8Array): Promise<void> => {
    for (const [address, size] of await heapCollectionsOf(header.ctx, type, bytes)) sizes.set(address, size);
  };
  for (const raw of await listAttributes(header)) {
    const { datatype, bytes } = parseAttribute(header.ctx, raw);
    await collect(datatype, bytes);
  }
  const dataset = header.kind === "dataset" ? await StoredDataset.load(header) : undefined;
  if (dataset && usesHeap(dataset.datatype)) {
    if (dataset.fill.value) await collect(dataset.datatype, dataset.fill.value);
    await forEachStoredBlock(dataset, (elements) => collect(dataset.datatype, elements));
  }
  if (dataset?.layout.kind === "virtual" && dataset.layout.mappings) {
    const { collection } = dataset.layout.mappings;
    sizes.set(collection, (await readCollection(header.ctx, collection)).size);
  }
  return [...sizes].map(([address, size]) => ({ address, size }));
}
