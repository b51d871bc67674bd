import { forEachStoredBlock } from "../datasets/extents.ts";
import { isUnfinished, mendFilter } from "../datasets/filters/set-local.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { MessageType } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import { decodeDatatype } from "../types/datatype-message.ts";
import { readMappings } from "../virtual/mappings.ts";

function* unfinishedFilters({ filters, datatype, chunks }: StoredDataset): Generator<string> {
  const form = { datatype, chunks: chunks ?? [] };
  for (const filter of filters.filter((entry) => isUnfinished(entry, form))) {
    const remedy =
      mendFilter(filter, form) === filter
        ? "Put its values into a dataset that is created anew."
        : 'A copy by "h5coord cp" has them finished.';
    yield (
      `the parameters of its filter ${filter.name || filter.id} are unfinished, so libhdf5 may crash on it, ` +
      `skip the filter, or fail to read. ${remedy}`
    );
  }
}

/** Decodes an object's datatype, and a dataset's mappings or filtered chunks: only so are their checksums verified. */
export async function checkValues(
  header: ObjectHeader,
  decodesChunks: boolean,
  note: (text: string) => void,
): Promise<void> {
  const datatype = await readMessage(header, MessageType.datatype);
  if (datatype) decodeDatatype(datatype);
  if (header.kind !== "dataset") return;
  const dataset = await StoredDataset.load(header);
  for (const text of unfinishedFilters(dataset)) note(text);
  if (dataset.layout.kind === "virtual") await readMappings(dataset);
  if (decodesChunks && dataset.filters.length > 0) await forEachStoredBlock(dataset, () => Promise.resolve());
}
