// The chunks and filters that a copy gives a dataset, where its user has asked for others than the source's.
import { H5CoordError } from "../../errors.ts";
import { defaultChunks } from "../datasets/default-chunks.ts";
import { type FilterOptions, invalidOption, planFilters, wantsFilters } from "../datasets/filter-options.ts";
import { type Filter, FILTER, isCompressor } from "../datasets/filters/codec.ts";
import { withFillValue } from "../datasets/filters/scale-offset-parameters.ts";
import { isLossyZfp } from "../datasets/filters/zfp-header.ts";
import { planStorage } from "../datasets/options.ts";
import { sameNumbers } from "../datasets/selection.ts";
import type { StoredDataset } from "../datasets/stored-dataset.ts";
import { checkShape } from "../types/dataspace.ts";
import { holdsAddresses } from "../types/datatype.ts";

/** How a copy stores its datasets. What is not given stays as in the source, and `compression: null` takes that away. */
export interface CopyStorage extends FilterOptions {
  /** The chunk shape of all datasets that have as many axes. A lone length is a count of whole rows, for every dataset. */
  chunks?: readonly number[];
}

export interface NewStorage {
  readonly chunks: readonly number[];
  readonly filters: readonly Filter[];
}

/** Checks what can be checked without a dataset. Undefined if nothing is asked for. */
export function storageAskedFor(options: CopyStorage): CopyStorage | undefined {
  const { chunks, compression, scaleOffset, shuffle, fletcher32 } = options;
  wantsFilters(options);
  if (chunks !== undefined && (checkShape(chunks, "chunks").length === 0 || chunks.includes(0)))
    throw invalidOption("chunks needs one or more lengths, each from 1 up");
  return [chunks, compression, scaleOffset, shuffle, fletcher32].some((value) => value !== undefined)
    ? options
    : undefined;
}

/** The chunk shape that `given` means for a dataset, cut to its greatest shape. Undefined where it has other axes. */
export function chunksMeant(
  given: readonly number[] | undefined,
  { shape, maxShape }: Pick<StoredDataset, "shape" | "maxShape">,
): number[] | undefined {
  if (!given || shape.length === 0 || (given.length !== 1 && given.length !== shape.length)) return undefined;
  return shape.map((length, axis) =>
    Math.max(1, Math.min(given[axis] ?? length, maxShape[axis] ?? Infinity)),
  );
}

/** A filter that rounds is used only where it is asked for, since it would round the values a second time. */
function filterOptionsFor({ filters, datatype }: StoredDataset, asked: CopyStorage): FilterOptions {
  const has = (wanted: number): boolean => filters.some(({ id }) => id === wanted);
  const compressor = filters.find(
    (filter) => isCompressor(filter) && !(filter.id === FILTER.zfp && isLossyZfp(filter.parameters)),
  );
  const kept = {
    compression: compressor?.id,
    compressionOptions: compressor?.parameters,
    shuffle: has(FILTER.shuffle),
  };
  const { compression, compressionLevel, compressionOptions } = asked;
  const chosen =
    compression === undefined ? kept : { compression, compressionLevel, compressionOptions, shuffle: false };
  // Integers have no decimal places, and libhdf5 would take the number for the bits that it is to keep.
  const scaleOffset = { float: asked.scaleOffset, integer: asked.scaleOffset && 0 }[datatype.class as string];
  return {
    ...chosen,
    scaleOffset,
    shuffle: asked.shuffle ?? chosen.shuffle,
    fletcher32: asked.fletcher32 ?? has(FILTER.fletcher32),
  };
}

function isSameFilter(one: Filter, other: Filter | undefined): boolean {
  return one.id === other?.id && sameNumbers(one.parameters, other.parameters);
}

function plan(source: StoredDataset, asked: CopyStorage, usual?: readonly number[]): NewStorage | undefined {
  const { shape, maxShape, datatype } = source;
  if (shape.length === 0 || maxShape.includes(0)) return undefined;
  const wanted = chunksMeant(asked.chunks, source);
  // The chunks of such values hold only addresses, and netCDF refuses filters on them.
  const options = holdsAddresses(datatype) ? {} : filterOptionsFor(source, asked);
  const changesFilters = !holdsAddresses(datatype) && storageAskedFor({ ...asked, chunks: undefined });
  if (!changesFilters && (!wanted || sameNumbers(wanted, source.chunks ?? []))) return undefined;
  if (!wanted && !source.chunks && !wantsFilters(options)) return undefined;
  // Refuses chunks that are too large.
  if (wanted) planStorage({ chunks: wanted, maxShape }, datatype, [...shape], true);
  const chunks = wanted ?? source.chunks ?? usual ?? defaultChunks(shape, maxShape, datatype.size);
  const filters = withFillValue(planFilters(options, datatype, chunks), source.fill.value);
  const isAsBefore =
    sameNumbers(chunks, source.chunks ?? []) &&
    filters.length === source.filters.length &&
    filters.every((filter, index) => isSameFilter(filter, source.filters[index]));
  return isAsBefore ? undefined : { chunks, filters };
}

/** Undefined where the dataset stays as it is stored. `usual` is the chunk shape for one that has none. */
export function planNewStorage(
  source: StoredDataset,
  path: string,
  asked: CopyStorage | undefined,
  usual?: readonly number[],
): NewStorage | undefined {
  try {
    return asked && plan(source, asked, usual);
  } catch (error) {
    if (!(error instanceof H5CoordError)) throw error;
    throw new H5CoordError(error.code, `${path}: ${error.message}`, { cause: error });
  }
}
