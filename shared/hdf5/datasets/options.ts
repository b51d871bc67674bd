// Checks a new dataset's options and encodes its data, before any operation starts.
import { H5CoordError } from "../../errors.ts";
import { checkWait, type WaitOptions } from "../../wait.ts";
import { checkShape } from "../types/dataspace.ts";
import type { Datatype } from "../types/datatype.ts";
import type { Home } from "../types/decode-values.ts";
import { type Dtype, inferDatatype, otherDtype, parseDtype, sameDatatype } from "../types/dtype.ts";
import { show } from "../types/numbers.ts";
import type { DtypeArgument } from "../types/typed.ts";
import { type Data, type Prepared, prepareValues } from "../types/values.ts";
import { defaultChunks, mayCorrect, shortChunk } from "./default-chunks.ts";
import { type FilterOptions, invalidOption, planFilters, wantsFilters } from "./filter-options.ts";
import type { Filter } from "./filters/codec.ts";
import { assertFits } from "./fit.ts";
import { FILL_TIME_NAMES, type FillTime } from "./messages/fill-value.ts";
import { product, sameNumbers, showShape } from "./selection.ts";
import { MAX_CHUNK_BYTES, type StoredDataset } from "./stored-dataset.ts";
import { INLINE_LIMIT } from "./write-chunks.ts";

/** Options for a new dataset. It needs `data` or `shape`. */
export interface DatasetOptions<D = Dtype> extends FilterOptions, WaitOptions {
  /** The first values. Flat data takes any `shape` of the same size. */
  data?: Data;
  /** Default: that of `data`, or else `"float64"`. */
  dtype?: DtypeArgument<D>;
  /** Default: how `data` is nested. `[]` is a scalar. */
  shape?: readonly number[];
  /** The greatest shape, with `null` for an axis without limit. Makes the dataset chunked. */
  maxShape?: readonly (number | null)[] | null;
  /** The chunk shape; `true` for one that h5coord picks; `false` for contiguous storage. */
  chunks?: readonly number[] | boolean | null;
  /** What elements read as until they are written. Default: zero. */
  fillValue?: Data;
  /** With `"never"`, elements that were not written are undefined to other programs. Default: `"alloc"`. */
  fillTime?: FillTime;
  /** Stores when the dataset was created and last changed. */
  trackTimes?: boolean;
  /** Whether its attributes are listed in the order of their creation. Default false. */
  trackOrder?: boolean;
  /** Attributes, which appear together with the dataset. */
  attrs?: Record<string, Data>;
}

/** Those that choose chunks and filters. */
export type StorageOptions = FilterOptions & Pick<DatasetOptions, "maxShape" | "chunks">;

export interface StoragePlan {
  readonly datatype: Datatype;
  readonly shape: number[];
  readonly maxShape: (number | null)[];
  readonly chunks: readonly number[] | null;
  readonly provisional: boolean;
  /** The user asked for contiguous storage. */
  readonly contiguous: boolean;
  readonly filters: readonly Filter[];
}

export interface DatasetPlan extends StoragePlan {
  readonly values?: Prepared;
  readonly fillValue?: Prepared;
  readonly fillTime?: FillTime;
  /** What the user said, rather than left to defaults. */
  readonly stated: { readonly dtype: boolean; readonly maxShape: boolean };
  /** About how many bytes of memory creating it holds. */
  readonly weight: number;
}

const OPTION_NAMES: readonly string[] = [
  "data",
  "dtype",
  "shape",
  "maxShape",
  "chunks",
  "compression",
  "compressionLevel",
  "compressionOptions",
  "scaleOffset",
  "shuffle",
  "fletcher32",
  "fillValue",
  "fillTime",
  "trackTimes",
  "trackOrder",
  "attrs",
  "signal",
  "timeoutMs",
] satisfies (keyof DatasetOptions)[];

function checkNames(options: DatasetOptions): void {
  if (
    typeof options !== "object" ||
    options === null ||
    Array.isArray(options) ||
    ArrayBuffer.isView(options)
  ) {
    throw invalidOption(`A dataset needs options such as { data } or { shape, dtype }, not ${show(options)}`);
  }
  const unknown = Object.keys(options).find((name) => !OPTION_NAMES.includes(name));
  if (unknown === undefined) return checkWait(options);
  throw invalidOption(
    `A dataset has no option ${show(unknown)}. The options are ${OPTION_NAMES.join(", ")}.`,
  );
}

function planMaxShape(given: DatasetOptions["maxShape"], shape: readonly number[]): (number | null)[] {
  if (given === undefined || given === null) return [...shape];
  const limits = Array.isArray(given) ? given.map((limit) => (limit === Infinity ? null : limit)) : [];
  const fits = (limit: number | null, axis: number): boolean =>
    limit === null || (Number.isSafeInteger(limit) && limit >= shape[axis]);
  if (Array.isArray(given) && limits.length === shape.length && limits.every(fits)) return limits;
  throw invalidOption(
    `maxShape needs, for each axis of ${showShape(shape)}, null or a length that is no smaller, not ${show(given)}`,
  );
}

function checkChunks(given: unknown, maxShape: readonly (number | null)[], elementSize: number): number[] {
  const chunks = checkShape(given, "chunks");
  const fits = (length: number, axis: number): boolean =>
    length >= 1 && length <= (maxShape[axis] || Infinity);
  if (chunks.length !== maxShape.length || !chunks.every(fits)) {
    throw invalidOption(
      `chunks needs, for each axis of the greatest shape ${showShape(maxShape)}, a length from 1 up to that axis's, not ${showShape(chunks)}`,
    );
  }
  if (product(chunks) * elementSize > MAX_CHUNK_BYTES) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `A chunk of ${showShape(chunks)} is 4 GiB or more. Use smaller chunks.`,
    );
  }
  return chunks;
}

function planChunks(
  options: StorageOptions,
  shape: readonly number[],
  maxShape: readonly (number | null)[],
  elementSize: number,
  hasData: boolean,
): number[] | null {
  const given = options.chunks ?? undefined;
  const needed = wantsFilters(options) || !sameNumbers(shape, maxShape);
  if (needed && given === false)
    throw invalidOption("Filters and a larger maxShape need chunks: leave out chunks: false");
  if (shape.length === 0 && (needed || given))
    throw invalidOption("A scalar dataset cannot have chunks or filters");
  if (given === false || shape.length === 0) return null;
  if (given !== undefined && given !== true) return checkChunks(given, maxShape, elementSize);
  // With chunks, every later write is atomic, however large.
  const writtenLater = !hasData && product(shape) * elementSize > INLINE_LIMIT;
  return given || needed || writtenLater || options.maxShape
    ? defaultChunks(shape, maxShape, elementSize)
    : null;
}

export function planStorage(
  options: StorageOptions,
  datatype: Datatype,
  shape: number[],
  hasData: boolean,
): StoragePlan {
  if (!Number.isSafeInteger(product(shape) * datatype.size)) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `A dataset of shape ${showShape(shape)} would take 2^53 bytes or more`,
    );
  }
  const maxShape = planMaxShape(options.maxShape, shape);
  const chunks = planChunks(options, shape, maxShape, datatype.size, hasData);
  const filters = chunks ? planFilters(options, datatype, chunks) : [];
  const contiguous = options.chunks === false;
  const plan = { datatype, shape, maxShape, chunks, provisional: false, contiguous, filters };
  if (!chunks || (options.chunks ?? true) !== true || !mayCorrect(plan, chunks)) return plan;
  if (!hasData || product(shape) === 0) return { ...plan, provisional: true };
  // The data is the first write.
  const short = shortChunk(plan, chunks);
  return short ? { ...plan, chunks: short, provisional: true } : plan;
}

/** `named` is the type of a `dtype` that is a committed datatype. */
export function planDataset(options: DatasetOptions, home: Home, named?: Datatype): DatasetPlan {
  checkNames(options);
  const { data, dtype, fillTime, trackTimes, trackOrder } = options;
  if (fillTime !== undefined && !FILL_TIME_NAMES.includes(fillTime))
    throw invalidOption(`fillTime is "alloc", "ifset" or "never", not ${show(fillTime)}`);
  for (const [name, flag] of Object.entries({ trackTimes, trackOrder }))
    if (flag !== undefined && typeof flag !== "boolean")
      throw invalidOption(`${name} must be true or false, not ${show(flag)}`);
  const inferred = dtype === undefined && data !== undefined;
  const datatype =
    named ?? (inferred ? inferDatatype(data, home) : parseDtype((dtype ?? "float64") as Dtype, home));
  const values = data === undefined ? undefined : prepareValues(datatype, data, home);
  if (!values && options.shape === undefined) throw invalidOption("A dataset needs data or a shape");
  const shape = checkShape(options.shape ?? values?.shape, "shape");
  if (values) assertFits(values, shape);
  const { maxShape, chunks, provisional, contiguous, filters } = planStorage(
    options,
    datatype,
    shape,
    values !== undefined,
  );
  const fillValue =
    options.fillValue === undefined ? undefined : prepareValues(datatype, options.fillValue, home);
  if (fillValue && fillValue.count !== 1)
    throw invalidOption(`fillValue is one element, not ${fillValue.count}`);
  return {
    datatype,
    shape,
    maxShape,
    chunks,
    provisional,
    contiguous,
    filters,
    values,
    fillValue,
    fillTime,
    stated: { dtype: (dtype ?? data) !== undefined, maxShape: Boolean(options.maxShape) },
    weight: values?.weight ?? 0,
  };
}

/** For `requireDataset`. An axis that can grow may have any length by now. */
export function assertCompatible(
  dataset: StoredDataset,
  plan: StoragePlan,
  stated: DatasetPlan["stated"],
  path: string,
): void {
  const { datatype, shape, maxShape } = dataset;
  if (stated.dtype && !sameDatatype(datatype, plan.datatype)) throw otherDtype(path, datatype, plan.datatype);
  const agrees = (length: number, axis: number): boolean => {
    const limit = maxShape[axis];
    const grows = limit === null || (stated.maxShape && limit === plan.maxShape[axis]);
    return length === plan.shape[axis] || grows;
  };
  if (shape.length !== plan.shape.length || !shape.every(agrees)) {
    const message = `${path} exists with the shape ${showShape(shape)}, not ${showShape(plan.shape)}`;
    throw new H5CoordError("SHAPE_MISMATCH", message);
  }
  if (stated.maxShape && !sameNumbers(maxShape, plan.maxShape)) {
    const message = `${path} exists with the maxShape ${showShape(maxShape)}, not ${showShape(plan.maxShape)}`;
    throw new H5CoordError("SHAPE_MISMATCH", message);
  }
}
