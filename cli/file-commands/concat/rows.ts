// Adds the rows of several sources to one dataset, in a transaction. A source's chunks are copied as they are stored
// where they fit the dataset's. Otherwise its values are read, and cut into chunks anew.
import { ChunkStore } from "../../../shared/hdf5/datasets/chunk-store.ts";
import { Pipeline, UNFILTERED } from "../../../shared/hdf5/datasets/filters/pipeline.ts";
import { mendFilter } from "../../../shared/hdf5/datasets/filters/set-local.ts";
import { FILL_TIME } from "../../../shared/hdf5/datasets/messages/fill-value.ts";
import { batches } from "../../../shared/hdf5/datasets/parallel.ts";
import { readElements } from "../../../shared/hdf5/datasets/read-elements.ts";
import { resizableLayout } from "../../../shared/hdf5/datasets/resize.ts";
import { copyToStored, placeSlab, repeated, runsOf } from "../../../shared/hdf5/datasets/runs.ts";
import {
  product,
  rowSlab,
  sameNumbers,
  type Slab,
  wholeSlab,
} from "../../../shared/hdf5/datasets/selection.ts";
import { blankOf, type StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { writeElements } from "../../../shared/hdf5/datasets/write-elements.ts";
import type { ChunkRecord } from "../../../shared/hdf5/structures/chunk-btree.ts";
import { liftValues, storeAll, type Unstored } from "../../../shared/hdf5/types/addresses.ts";
import { type Datatype, holdsAddresses } from "../../../shared/hdf5/types/datatype.ts";
import type { ReferenceTarget } from "../../../shared/hdf5/types/reference.ts";
import { conversionBetween } from "../../../shared/hdf5/virtual/convert.ts";
import type { Part } from "./agreement.ts";
import { blocksWithin, elementsPerBlock } from "./blocks.ts";
import { isIdentical } from "./element-types.ts";
import { type GrowingMember, NEW_SIZES } from "./model.ts";
import { readRun, storedChunks } from "./places.ts";

/** Stored chunks are read and written in runs of this size. */
const RUN_BYTES = 8 * 2 ** 20;
/** The chunks that the rows of small sources may fall on before they are written. */
const GATHERED_CHUNKS = 2 ** 14;

export type Retarget = (target: ReferenceTarget) => ReferenceTarget;

/** A source's elements as the destination stores them. It may change `bytes`. */
export async function converted(
  part: Part,
  bytes: Uint8Array,
  datatype: Datatype,
  retarget: Retarget,
): Promise<Unstored> {
  const { dataset, convertTimes } = part;
  if (holdsAddresses(datatype))
    return liftValues(dataset.ctx, dataset.datatype, bytes, { ...NEW_SIZES, retarget });
  const typed = isIdentical(part.datatype, datatype)
    ? bytes
    : conversionBetween(part.datatype, datatype, "")(bytes);
  return { bytes: convertTimes ? convertTimes(typed) : typed, pending: [] };
}

/** With the fill value past the dataset's end, as netCDF reads it. */
export async function readPart({ dataset, places }: Part, slab: Slab): Promise<Uint8Array> {
  const whole = slab.map(({ count }) => count);
  if (
    places?.address !== undefined &&
    sameNumbers(whole, dataset.shape) &&
    slab.every(({ start }) => start === 0)
  )
    return readRun(dataset, places.address);
  const counts = slab.map(({ start, count }, axis) =>
    Math.max(0, Math.min(count, dataset.shape[axis] - start)),
  );
  if (sameNumbers(counts, whole)) return readElements(dataset, slab);
  const elementSize = dataset.datatype.size;
  const padded = repeated(dataset.fill.value, product(whole) * elementSize);
  if (product(counts) === 0) return padded;
  const [stored, memory] = [whole, counts].map((shape) => placeSlab(wholeSlab(counts), shape, elementSize));
  const inside = await readElements(
    dataset,
    slab.map((span, axis) => ({ ...span, count: counts[axis] })),
  );
  copyToStored(runsOf({ counts, elementSize, stored, memory }), padded, inside);
  return padded;
}

export class RowWriter {
  private readonly dataset: StoredDataset;
  private readonly chunks: readonly number[];
  private readonly axis: number;
  private readonly isStacked: boolean;
  /** Called before each piece of work. It fails once the command is interrupted. */
  private readonly onWork: () => void;
  /** Where the next source's rows begin. */
  private end: number;
  /** Small sources are written together. At most one of the two has anything. */
  private gatheredRows: { start: number; rows: number; values: Unstored[] } | undefined;
  private gatheredChunks:
    | { records: Omit<ChunkRecord, "address">[]; runs: Uint8Array[]; bytes: number }
    | undefined;

  /** The dataset has grown already, from `start` on. */
  constructor(dataset: StoredDataset, { treatment }: GrowingMember, start: number, onWork: () => void) {
    // Values that a filter has rounded would change again with new neighbours.
    const { filters, chunkBytes, threads } = dataset.description.pipeline;
    dataset.description = {
      ...dataset.description,
      pipeline: Pipeline.lossless(filters, chunkBytes, threads),
    };
    this.dataset = dataset;
    this.chunks = resizableLayout(dataset).chunks;
    this.isStacked = treatment === "stack";
    this.axis = treatment === "stack" ? 0 : treatment;
    this.end = start;
    this.onWork = onWork;
  }

  async add(part: Part, retarget: Retarget): Promise<void> {
    const { axis, dataset } = this;
    const shape = this.isStacked ? [1, ...part.shape] : part.shape;
    const records = await this.alignedChunks(part);
    const start = this.end;
    this.end += part.rows;
    if (records) return this.copyChunks(part.dataset, records, start);
    if (product(shape) === 0) return;
    const elements = elementsPerBlock(dataset.datatype);
    const read = async (slab: Slab): Promise<Unstored> => {
      this.onWork();
      const bytes = await readPart(part, this.isStacked ? slab.slice(1) : slab);
      return converted(part, bytes, dataset.datatype, retarget);
    };
    const fitsBlock = (rows: number): boolean =>
      rows * product(shape.slice(1)) <= elements / 4 &&
      product(shape.with(0, rows).map((length, along) => Math.ceil(length / this.chunks[along]))) <=
        GATHERED_CHUNKS;
    if (axis === 0 && fitsBlock(part.rows)) {
      if (this.gatheredChunks || !fitsBlock((this.gatheredRows?.rows ?? 0) + part.rows)) await this.flush();
      this.gatheredRows ??= { start, rows: 0, values: [] };
      this.gatheredRows.values.push(await read(wholeSlab(shape)));
      this.gatheredRows.rows += part.rows;
      return;
    }
    await this.flush();
    const region = wholeSlab(shape).with(axis, { start, count: shape[axis], step: 1 });
    for (const block of blocksWithin(region, this.chunks, elements, axis))
      await this.write(block, [
        await read(block.with(axis, { ...block[axis], start: block[axis].start - start })),
      ]);
  }

  async flush(): Promise<void> {
    const { gatheredRows: rows, gatheredChunks: chunks, dataset } = this;
    this.gatheredRows = this.gatheredChunks = undefined;
    if (rows) await this.write(rowSlab(dataset.shape, rows.start, rows.rows), rows.values);
    if (!chunks) return;
    const store = await ChunkStore.edit(dataset, resizableLayout(dataset));
    let address = await dataset.ctx.tx.putStream(dataset.address, chunks.bytes, chunks.runs);
    for (const { offset, size, filterMask } of chunks.records) {
      await store.set({ offset, address, size, filterMask });
      address += size;
    }
  }

  /** Undefined unless the source's stored chunks mean the same in the dataset, at its present end. */
  private async alignedChunks(part: Part): Promise<readonly ChunkRecord[] | undefined> {
    const { dataset, chunks, axis } = this;
    const { dataset: source, datatype } = part;
    if (!source.chunks || part.convertTimes || this.end % chunks[axis] !== 0) return undefined;
    const form = { datatype, chunks: source.chunks };
    const fits =
      sameNumbers(part.shape, source.shape) &&
      sameNumbers(source.chunks, chunks.slice(Number(this.isStacked))) &&
      !holdsAddresses(datatype) &&
      isIdentical(datatype, dataset.datatype) &&
      source.filters.length === dataset.filters.length &&
      source.filters.every((filter, index) => {
        const { id, parameters } = dataset.filters[index];
        return filter.id === id && sameNumbers(mendFilter(filter, form).parameters, parameters);
      });
    const records = fits ? (part.places?.chunks ?? (await storedChunks(source))) : undefined;
    return records?.some(({ filterMask }) => filterMask === UNFILTERED) ? undefined : records;
  }

  private async copyChunks(
    source: StoredDataset,
    records: readonly ChunkRecord[],
    start: number,
  ): Promise<void> {
    const { axis } = this;
    if (this.gatheredRows) await this.flush();
    for (const run of batches(records, RUN_BYTES, ({ size }) => size)) {
      this.onWork();
      const bytes = Buffer.allocUnsafe(run.reduce((sum, { size }) => sum + size, 0));
      let at = 0;
      const requests = run.map(({ address, size }) => ({ address, into: bytes.subarray(at, (at += size)) }));
      await source.ctx.tx.readData(source.address, requests);
      const gathered = (this.gatheredChunks ??= { records: [], runs: [], bytes: 0 });
      for (const { offset, size, filterMask } of run) {
        const moved = this.isStacked ? [start, ...offset] : offset.with(axis, start + offset[axis]);
        gathered.records.push({ offset: moved, size, filterMask });
      }
      gathered.runs.push(bytes);
      gathered.bytes += bytes.length;
      if (gathered.bytes >= RUN_BYTES) await this.flush();
    }
  }

  private async write(slab: Slab, values: readonly Unstored[]): Promise<void> {
    const { dataset, axis, chunks } = this;
    const pieces = await storeAll(dataset.ctx, values);
    const bytes = pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
    // A sparse dataset stays so. An earlier source's last chunk may have anything past its end.
    const blank = repeated(blankOf(dataset), dataset.datatype.size);
    const isBlank =
      slab[axis].start % chunks[axis] === 0 &&
      !holdsAddresses(dataset.datatype) &&
      dataset.fill.defined &&
      dataset.fill.fillTime !== FILL_TIME.never &&
      blank.equals(bytes.subarray(0, blank.length)) &&
      Buffer.compare(bytes.subarray(blank.length), bytes.subarray(0, -blank.length)) === 0;
    if (!isBlank) await writeElements(dataset, slab, { bytes }, { added: true });
  }
}
