import { H5CoordError } from "../../../shared/errors.ts";
import { unsupported } from "../../../shared/hdf5/bytes/fields.ts";
import { type Filter, isCompressor } from "../../../shared/hdf5/datasets/filters/codec.ts";
import { FILL_TIME_NAMES, type FillTime } from "../../../shared/hdf5/datasets/messages/fill-value.ts";
import { readValues } from "../../../shared/hdf5/datasets/read.ts";
import { assertChunksAsTold } from "../../../shared/hdf5/datasets/provisional-chunks.ts";
import { readElements } from "../../../shared/hdf5/datasets/read-elements.ts";
import { type Fields, project } from "../../../shared/hdf5/datasets/scattered/fields.ts";
import { type ElementSelection, isScattered } from "../../../shared/hdf5/datasets/scattered/picks.ts";
import { resolveSelection, type Selection, slabSize } from "../../../shared/hdf5/datasets/selection.ts";
import { readStoredChunk, type StoredChunk } from "../../../shared/hdf5/datasets/stored-chunks.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { checkName } from "../../../shared/hdf5/objects/dimensions.ts";
import { loadDataset } from "../../../shared/hdf5/objects/target.ts";
import { checkShape } from "../../../shared/hdf5/types/dataspace.ts";
import { type Datatype, holdsAddresses } from "../../../shared/hdf5/types/datatype.ts";
import { elementAt } from "../../../shared/hdf5/types/decode-values.ts";
import { type AnyDtype, describeDatatype, type Dtype } from "../../../shared/hdf5/types/dtype.ts";
import { assertRowsAreClear } from "../../../shared/hdf5/types/encode-values.ts";
import { asBuffer, show } from "../../../shared/hdf5/types/numbers.ts";
import type { Reference } from "../../../shared/hdf5/types/reference.ts";
import type { Projected, ValueOf, ValuesOf, WithFieldsOf } from "../../../shared/hdf5/types/typed.ts";
import {
  type Data,
  decodeValues,
  type NumericArray,
  type Prepared,
  prepareValues,
  type Value,
  type Values,
} from "../../../shared/hdf5/types/values.ts";
import { readMappings, type VirtualSource } from "../../../shared/hdf5/virtual/mappings.ts";
import { checkOptions, checkWaitOptions } from "../../../shared/options.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { Binding } from "../binding.ts";
import { Handle } from "../handle.ts";
import { DatasetAccess, type DatasetStep, type KnownDataset } from "./access.ts";
import { Appender } from "./appender.ts";
import { checkAxis, readDimensions } from "./dimensions.ts";
import { follow, type FollowOptions, type Rows } from "./follow.ts";
import { grow, resize, type ResizeOptions, tellShape } from "./reshape.ts";
import { gather, gatherElements, guessScatteredBytes, referToRegion, scatter } from "./scattered.ts";
import { write } from "./write.ts";

/** Options for {@link Dataset.read}. */
export interface ReadOptions<T extends NumericArray = NumericArray> extends WaitOptions {
  /** Takes the values. It is the typed array that the dtype reads as, of exactly the selection's length. */
  out?: T;
  /** Of a compound dtype, the one field to give, or the fields to give rows of. */
  fields?: Fields;
}

/** Options for {@link Dataset.write}. */
export interface WriteOptions extends WaitOptions {
  /** Of a compound dtype, the one field that the data is, or the fields that its rows have. The others stay as they are. */
  fields?: Fields;
}

/** Values, flat and in C order, with their shape. */
export interface ReadResult<T = Values> {
  data: T;
  shape: number[];
}

/** Options for {@link Dataset.writeChunk}. */
export interface WriteChunkOptions extends WaitOptions {
  /** Bit n says that the dataset's nth filter was not applied. Default 0. */
  filterMask?: number;
}

/** One axis of a dataset. */
export interface Dimension {
  /** Empty until it is set. */
  label: string;
  /** In the order of attachment. A scale with no name has an empty one. */
  scales: { name: string; dataset: Dataset }[];
}

/**
 * An array of elements in a file. Others may be writing it, so its shape is asked for each time. `D` is its dtype,
 * where the compiler knows that, and decides the type of what is read.
 */
export class Dataset<out D = AnyDtype> extends Handle {
  readonly kind = "dataset";
  /** Whether the dataset has HDF5's null dataspace (h5py's `Empty`). Its shape is then given as `[0]`. */
  readonly nullSpace: boolean;
  readonly #access: DatasetAccess;
  readonly #appender: Appender;
  /** The chunk shape that the program has last been told, which it counts on in `readChunk` and `writeChunk`. */
  #toldChunks: readonly number[] | null;

  /** @internal */
  constructor(binding: Binding, stored: KnownDataset) {
    super(binding);
    this.nullSpace = stored.nullSpace;
    this.#access = new DatasetAccess(binding, stored);
    this.#appender = new Appender(this.#access);
    this.#toldChunks = stored.description.chunks;
  }

  /** The type of the elements. */
  get dtype(): Dtype {
    return describeDatatype(this.datatype);
  }

  /** The chunk shape, or null where the values lie in one piece. Default chunks are as the last read found them. */
  get chunks(): number[] | null {
    this.#toldChunks = this.#access.description.chunks;
    return this.#toldChunks?.slice() ?? null;
  }

  /** The greatest shape, with null for an axis without limit. */
  get maxShape(): (number | null)[] {
    return [...this.#access.description.maxShape];
  }

  /** The filters, in the order in which a chunk passes them when it is written. */
  get filters(): Filter[] {
    return structuredClone([...this.#access.description.filters]);
  }

  /** The compressor's name, its id if it has no name, or null for none. */
  get compression(): string | number | null {
    const filter = this.#access.description.filters.find(isCompressor);
    return filter ? filter.name || filter.id : null;
  }

  /** When storage gets the fill value. */
  get fillTime(): FillTime {
    return FILL_TIME_NAMES[this.#access.description.fill.fillTime] ?? "ifset";
  }

  /** Whether its values are those of other datasets. It can then be read, but not written or resized. */
  get isVirtual(): boolean {
    return this.#access.isVirtual;
  }

  /** The mappings of a virtual dataset. It opens no source. */
  async virtualSources(options?: WaitOptions): Promise<VirtualSource[]> {
    checkWaitOptions(options);
    const { binding } = this;
    return structuredClone([
      ...(await binding.read(async (ctx) => readMappings(await loadDataset(ctx, binding)), options)),
    ]);
  }

  /** The present shape. */
  async shape(options?: WaitOptions): Promise<number[]> {
    checkWaitOptions(options);
    return [...(await this.binding.call(0, () => tellShape(this.#access, options), options))];
  }

  /** What elements read as until they are written. */
  fillValue(options?: WaitOptions): Promise<ValueOf<D>>;
  async fillValue(options?: WaitOptions): Promise<unknown> {
    checkWaitOptions(options);
    const decode: DatasetStep<Value> = async ({ ctx, datatype, fill }) => {
      const bytes = fill.value ? Uint8Array.from(fill.value) : new Uint8Array(datatype.size);
      return elementAt(datatype, await decodeValues(ctx, datatype, bytes), 0, 1);
    };
    return this.#view(0, decode, options);
  }

  /** Reads the selected values, as they all were at one moment, into `out`. */
  read<T extends NumericArray>(
    selection: ElementSelection | undefined,
    options: ReadOptions<T> & { out: T },
  ): Promise<ReadResult<T>>;
  /** Reads the selected values, by default all, as they were at one moment. */
  read(
    selection?: ElementSelection,
    options?: ReadOptions & { fields?: undefined },
  ): Promise<ReadResult<ValuesOf<D>>>;
  /** Reads one field's values, or rows of some fields. */
  read<const Chosen extends Fields>(
    selection: ElementSelection | undefined,
    options: ReadOptions & { fields: Chosen },
  ): Promise<ReadResult<ValuesOf<Projected<D, Chosen>>>>;
  /** Reads with options that are known only when the call runs. */
  read(selection?: ElementSelection, options?: ReadOptions): Promise<ReadResult>;
  async read(given?: ElementSelection, options?: ReadOptions): Promise<ReadResult<unknown>> {
    checkOptions("read", options, { out: "any", fields: "any" });
    if (isScattered(given) || options?.fields !== undefined)
      return this.#view(
        guessScatteredBytes(this.#access, given),
        (dataset) => gather(this.#access, dataset, given, options),
        options,
      );
    const selection = given as Selection | undefined;
    const step: DatasetStep<ReadResult> = async (dataset) => {
      const { slab, shape } = resolveSelection(selection, dataset.shape);
      return {
        data: await readValues(dataset, slab, this.#access.readSettings, options?.out),
        shape,
      };
    };
    return this.#view(options?.out ? 0 : this.#guessBytes(selection), step, options);
  }

  /** Overwrites the selected values. A lone value is written to them all. */
  async write(selection: ElementSelection, data: Data, options?: WriteOptions): Promise<void> {
    checkOptions("write", options, { fields: "any" });
    if (data === undefined) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        "write takes a selection and data: write(null, data) for everything",
      );
    }
    if (!isScattered(selection) && options?.fields === undefined)
      return this.#write(selection as Selection, this.#prepare(data), options);
    const values = prepareValues(
      project(this.datatype, options?.fields).type,
      data,
      this.binding.file.geometry,
    );
    return this.#appender.between(
      values.weight,
      () => scatter(this.#access, selection, values, options),
      options,
    );
  }

  /** A reference to the selected elements of the present shape, to store, or to give to `read` and `write`. */
  async regionRef(selection?: ElementSelection, options?: WaitOptions): Promise<Reference> {
    checkWaitOptions(options);
    return this.#view(0, async (dataset) => referToRegion(this.#access, dataset, selection), options);
  }

  /** Adds any whole number of rows along the first axis, and gives the index of the first of them. */
  append<T extends Data>(rows: T & WithFieldsOf<D, T>, options?: WaitOptions): Promise<number>;
  async append(rows: Data, options?: WaitOptions): Promise<number> {
    checkWaitOptions(options);
    assertRowsAreClear(this.datatype, rows);
    return await this.#appender.append(this.#prepare(rows), options);
  }

  /**
   * Sets the shape. New elements read as the fill value. It fails if another writer has changed the shape since this
   * open file was last told it, and without `shrink` it may cut off only rows that this open file has added.
   */
  async resize(shape: readonly number[], options?: ResizeOptions): Promise<void> {
    checkOptions("resize", options, { shrink: "boolean" });
    const wanted = checkShape(shape, "shape");
    await this.#appender.alone(() => resize(this.#access, wanted, options), options);
  }

  /** Makes the shape, or the length of one axis, at least this. It never cuts, whatever others have done. */
  async grow(size: number | readonly number[], axis = 0, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const axes = this.#access.lastShape;
    if (!Number.isInteger(axis) || axis < 0 || axis >= axes.length)
      throw new H5CoordError("OUT_OF_BOUNDS", `${this.path} has no axis ${show(axis)}`);
    const given = checkShape(typeof size === "number" ? [size] : size, "size");
    const lengths = typeof size === "number" ? axes.map((_, at) => (at === axis ? size : null)) : given;
    await this.#appender.alone(() => grow(this.#access, lengths, options), options);
  }

  /** The stored bytes of the chunk whose first element is at `offset`, or null if it was never written. */
  async readChunk(offset: readonly number[], options?: WaitOptions): Promise<StoredChunk | null> {
    checkWaitOptions(options);
    const { chunkBytes } = this.#access.description.pipeline;
    const told = this.#toldChunks;
    const read: DatasetStep<StoredChunk | null> = async (dataset) => {
      assertChunksAsTold(dataset, this.path, told);
      return readStoredChunk(dataset, offset);
    };
    return this.#view(chunkBytes, read, options);
  }

  /** Stores bytes that have passed the dataset's filters already as the chunk at `offset`. */
  async writeChunk(
    offset: readonly number[],
    bytes: ArrayBufferView,
    options?: WriteChunkOptions,
  ): Promise<void> {
    checkOptions("writeChunk", options, { filterMask: "any" });
    if (!ArrayBuffer.isView(bytes) || bytes.byteLength === 0) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `A chunk is a typed array that is not empty, not ${show(bytes)}`,
      );
    }
    const { filterMask = 0 } = options ?? {};
    if (typeof filterMask !== "number" || filterMask !== filterMask >>> 0) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `filterMask is an unsigned 32-bit integer, not ${show(filterMask)}`,
      );
    }
    const args = {
      offset: checkShape(offset, "A chunk's offset"),
      filterMask,
      cutFor: this.#toldChunks?.slice(),
    };
    const store = (): Promise<unknown> =>
      this.binding.stage([asBuffer(bytes)], (pieces) =>
        this.binding.change("writeChunk", args, { cargo: { values: [], pieces }, wait: options }),
      );
    await this.#appender.between(bytes.byteLength, store, options);
  }

  /** Gives the rows in order, then each new one as it is committed. It ends when the file is closed. */
  follow(options?: FollowOptions): AsyncGenerator<Rows<ValuesOf<D>>, void>;
  follow(options: FollowOptions = {}): AsyncGenerator<Rows<unknown>, void> {
    checkOptions("follow", options, { from: "any" });
    return follow(this.#access, options);
  }

  /** The label and the scales of each axis. */
  async dimensions(options?: WaitOptions): Promise<Dimension[]> {
    checkWaitOptions(options);
    const open = (binding: Binding, stored: StoredDataset): Dataset => new Dataset(binding, stored);
    return this.#view(0, (dataset) => readDimensions(this.binding, dataset, open), options);
  }

  /** Gives an axis a label. */
  async setLabel(axis: number, label: string, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const args = { axis: checkAxis(axis), label: checkName(label, "A label") };
    await this.binding.perform("setLabel", args, { wait: options });
  }

  /** Makes this dataset a dimension scale, if it is none yet, and gives it the name, if there is one. */
  async makeScale(name?: string, options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const args = { name: name === undefined ? name : checkName(name, "A scale's name") };
    await this.binding.perform("makeScale", args, { wait: options });
  }

  /** Its name as a dimension scale, which may be empty, or null if it is no scale. */
  async scaleName(options?: WaitOptions): Promise<string | null> {
    checkWaitOptions(options);
    return (await this.binding.perform("labels", {}, { wait: options })).scaleName;
  }

  /** Makes `scale` a dimension scale, if it is none yet, and attaches it to an axis of this dataset. */
  attachScale(axis: number, scale: Dataset, options?: WaitOptions): Promise<void> {
    return this.#changeScales("attachScale", axis, scale, options);
  }

  /** Takes a scale from an axis. Fails with `NOT_FOUND` if it is not attached there. */
  detachScale(axis: number, scale: Dataset, options?: WaitOptions): Promise<void> {
    return this.#changeScales("detachScale", axis, scale, options);
  }

  /** @internal */
  get datatype(): Datatype {
    return this.#access.description.datatype;
  }

  /** @internal Like `read`, but gives the elements as they are stored, in the file's byte order. */
  async readElements(
    selection?: Selection,
    options?: WaitOptions,
  ): Promise<{ bytes: Uint8Array; shape: number[] }> {
    this.#assertPlain();
    return this.#view(
      this.#guessBytes(selection),
      async (dataset) => {
        const { slab, shape } = resolveSelection(selection, dataset.shape);
        return { bytes: await readElements(dataset, slab, this.#access.readSettings), shape };
      },
      options,
    );
  }

  /** @internal Like `readElements`, for any selection, and for some of the fields. */
  async readSelected(selection: ElementSelection, fields?: Fields): Promise<Uint8Array> {
    if (!isScattered(selection) && fields === undefined)
      return (await this.readElements(selection as Selection)).bytes;
    return this.#view(guessScatteredBytes(this.#access, selection), (dataset) =>
      gatherElements(this.#access, dataset, selection, fields),
    );
  }

  /** @internal Like `write`, with elements as they are stored. One element is written to the whole selection. */
  async writeElements(selection: Selection, bytes: Uint8Array, options?: WaitOptions): Promise<void> {
    return this.#write(selection, this.#asPrepared(bytes), options);
  }

  /** @internal Like `append`, with elements as they are stored. */
  async appendElements(bytes: Uint8Array, options?: WaitOptions): Promise<number> {
    return this.#appender.append(this.#asPrepared(bytes), options);
  }

  async #changeScales(
    name: "attachScale" | "detachScale",
    axis: number,
    scale: Dataset,
    wait?: WaitOptions,
  ): Promise<void> {
    checkWaitOptions(wait);
    if (!(scale instanceof Dataset))
      throw new H5CoordError("WRONG_KIND", `A scale is a Dataset, not ${show(scale)}`);
    this.binding.assertSharesScopeWith(scale.binding);
    await this.binding.perform(name, { axis: checkAxis(axis), scale: scale.binding.wire }, { wait });
  }

  async #view<T>(bytes: number, step: DatasetStep<T>, options?: WaitOptions): Promise<T> {
    return this.binding.call(bytes, () => this.#access.view(step, options), options);
  }

  #write(selection: Selection, values: Prepared, options?: WaitOptions): Promise<void> {
    return this.#appender.between(
      values.weight,
      () => write(this.#access, selection, values, options),
      options,
    );
  }

  #prepare(data: Data): Prepared {
    return prepareValues(this.datatype, data, this.binding.file.geometry);
  }

  #assertPlain(): void {
    if (holdsAddresses(this.datatype)) {
      throw unsupported(
        `${this.path} holds variable-length values or references, whose bytes mean nothing alone`,
      );
    }
  }

  #asPrepared(bytes: Uint8Array): Prepared {
    this.#assertPlain();
    const count = bytes.length / this.datatype.size;
    if (!Number.isInteger(count)) {
      throw new H5CoordError(
        "SHAPE_MISMATCH",
        `${bytes.length} bytes are no whole number of this dataset's elements`,
      );
    }
    return { bytes, pending: [], count, shape: count === 1 ? [] : [count], weight: bytes.length };
  }

  /** A selection that is wrong is reported by the read itself, against the present shape. */
  #guessBytes(selection: Selection | undefined): number {
    try {
      return slabSize(resolveSelection(selection, this.#access.lastShape).slab) * this.datatype.size;
    } catch {
      return 0;
    }
  }
}
