// Objects and lists of names as answers give them, for a client with no HDF5 code.
import { corrupt } from "../bytes/fields.ts";
import { maskOfSkipped } from "../datasets/filters/pipeline.ts";
import { isUnfinished } from "../datasets/filters/set-local.ts";
import { product } from "../datasets/selection.ts";
import { signatureOf, type StoredDataset, type Traits } from "../datasets/stored-dataset.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import { loadDataset } from "../objects/target.ts";
import { MessageType } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import { decodeDatatype } from "../types/datatype-message.ts";
import { isPlain } from "./columns.ts";
import { toWireDtype } from "./dtypes.ts";

/** `plain` says that a client that has the filters can make and read the stored bytes. */
export function describeLayout({ datatype, maxShape, chunks, provisional, filters }: Omit<Traits, "fill">): {
  plain: boolean;
  [field: string]: unknown;
} {
  // A plugin can crash on parameters that are unfinished, and lose bytes where we skip it.
  const form = { datatype, chunks: chunks ?? [] };
  const areUsable =
    !filters.some((filter) => isUnfinished(filter, form)) &&
    maskOfSkipped(filters, product(form.chunks) * datatype.size) === 0;
  return {
    dtype: toWireDtype(datatype),
    maxShape,
    chunks,
    provisional,
    filters: filters.map(({ id, name, parameters }) => [id, name, parameters]),
    plain: isPlain(datatype) && areUsable,
  };
}

export function liesInFile({ isExternal, layout }: StoredDataset): boolean {
  return !isExternal && (layout.kind === "chunked" || layout.kind === "contiguous");
}

function describeDataset(dataset: StoredDataset, path: string): object {
  const layout = describeLayout(dataset);
  layout.plain &&= liesInFile(dataset);
  if (dataset.layout.kind === "virtual") layout.virtual = true;
  const shape = dataset.nullSpace ? null : dataset.shape;
  const signature = signatureOf(dataset.description);
  return Object.assign(layout, { kind: "dataset", address: dataset.address, path, shape, signature });
}

export async function describeObject(file: Hdf5File, header: ObjectHeader, path: string): Promise<object> {
  const { address, kind, ctx } = header;
  if (kind === "group") return { kind, address, path, root: address === ctx.root };
  if (kind === "dataset") return describeDataset(await loadDataset(ctx, { file, address, path }), path);
  const body = await readMessage(header, MessageType.datatype);
  if (!body) throw corrupt(path, "is neither a group, a dataset nor a datatype");
  return { kind: "datatype", address, path, dtype: toWireDtype(decodeDatatype(body)) };
}
