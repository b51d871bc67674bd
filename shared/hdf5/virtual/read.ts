// Reading a virtual dataset in a client. Each source file is read as of one moment of its own.
import { H5CoordError } from "../../errors.ts";
import { unsupported } from "../bytes/fields.ts";
import { externalAccess } from "../datasets/external-files.ts";
import { readElements } from "../datasets/read-elements.ts";
import { copyToStored, repeated, runsOf, slabMapping } from "../datasets/runs.ts";
import { countsOf, type Slab, slabSize, wholeSlab } from "../datasets/selection.ts";
import { blankOf, StoredDataset } from "../datasets/stored-dataset.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import { liftValues, storeValues } from "../types/addresses.ts";
import { holdsAddresses, holdsReferences, usesHeap, withSizes } from "../types/datatype.ts";
import { asBuffer } from "../types/numbers.ts";
import { conversionBetween } from "./convert.ts";
import { type Part, type Question, questionsOf, VirtualExtent, wrongRank } from "./extent.ts";
import { nameOf, readMappings } from "./mappings.ts";
import { withMemoryHeap } from "./memory-heap.ts";
import { SourceFiles, type View } from "./sources.ts";
import { type Window, windowsIn } from "./windows.ts";

const MAX_NESTING = 16;

/** A virtual dataset that is being read, perhaps for another. */
interface Level {
  readonly view: View;
  readonly dataset: StoredDataset;
  readonly extent: VirtualExtent;
  readonly depth: number;
}

/** The wanted elements of a window, packed. */
type Piece = readonly [Window, Buffer];

export interface VirtualSettings {
  /** For many reads in turn: sources are read from snapshots, and heap ids hold only until the next read. */
  readonly streams?: boolean;
  readonly onMissing?: (source: string) => void;
}

function wantedOf(window: Window, elements: Buffer, size: number): Buffer {
  if ("to" in window) return elements;
  const { runs, step } = window;
  const wanted = Buffer.allocUnsafe(
    size * runs.reduce((sum, count, at) => (at % 3 === 2 ? sum + count : sum), 0),
  );
  for (let at = 0, done = 0; at < runs.length; at += 3) {
    const [length, count] = step === 1 ? [runs[at + 2] * size, 1] : [size, runs[at + 2]];
    for (let index = 0, from = runs[at] * size; index < count; index++, from += step * size)
      done += elements.copy(wanted, done, from, from + length);
  }
  return wanted;
}

function place([window, elements]: Piece, values: Buffer, shape: readonly number[], size: number): void {
  if ("to" in window) return copyToStored(runsOf(slabMapping(window.to, shape, size)), values, elements);
  const { runs } = window;
  for (let at = 0, done = 0; at < runs.length; at += 3)
    done += elements.copy(values, runs[at + 1] * size, done, done + runs[at + 2] * size);
}

/** As in libhdf5, a nested dataset's sources are converted straight to the type of the outermost one. */
class VirtualRead {
  readonly heap: ReturnType<typeof withMemoryHeap>;
  private readonly top: StoredDataset;
  private readonly home: Hdf5File;
  private readonly files: SourceFiles;
  private readonly settings: VirtualSettings;

  constructor(home: Hdf5File, top: StoredDataset, files: SourceFiles, settings: VirtualSettings) {
    this.heap = withMemoryHeap(top.ctx);
    this.top = top;
    this.home = home;
    this.files = files;
    this.settings = settings;
  }

  async open(view: View, dataset: StoredDataset, depth: number): Promise<Level> {
    if (depth > MAX_NESTING) {
      const message = `A virtual dataset in ${view.file.path} leads through over ${MAX_NESTING} others, or in a circle`;
      throw new H5CoordError("LIMIT_EXCEEDED", message);
    }
    const mappings = await readMappings(dataset);
    const reaches: number[] = [];
    for (const question of questionsOf(mappings)) reaches.push(await this.answer(view, question, depth));
    return { view, dataset, extent: new VirtualExtent(mappings, dataset.shape, reaches), depth };
  }

  async read(level: Level, slab: Slab, values: Buffer): Promise<void> {
    const { view, dataset, extent } = level;
    values.fill(dataset.fill.value ? await this.converted(view, dataset, dataset.fill.value, "") : 0);
    for (const part of extent.partsIn(slab)) {
      // Nothing is placed until the source's view has proved true.
      const pieces = await this.files.use(view, part, (inner, source) =>
        this.piecesOf(level, part, inner, source, slab),
      );
      if (!pieces) this.settings.onMissing?.(`${part.file}:${part.path}`);
      for (const piece of pieces ?? []) place(piece, values, countsOf(slab), this.top.datatype.size);
    }
  }

  private async answer(view: View, { file, path, axis }: Question, depth: number): Promise<number> {
    const named = (block: number): Pick<Part, "file" | "path"> => ({
      file: nameOf(file, block),
      path: nameOf(path, block),
    });
    if (axis === null) {
      let count = 0;
      while (await this.files.use(view, named(count), async () => true)) count++;
      return count;
    }
    const shape = await this.files.use(view, named(0), async (inner, source) =>
      source.layout.kind === "virtual"
        ? (await this.open(inner, source, depth + 1)).extent.shape
        : source.shape,
    );
    if (shape && axis >= shape.length) throw wrongRank(named(0), shape);
    return shape?.[axis] ?? 0;
  }

  private async piecesOf(
    outer: Level,
    part: Part,
    view: View,
    source: StoredDataset,
    slab: Slab,
  ): Promise<Piece[]> {
    const { size } = this.top.datatype;
    const name = `${part.file}:${part.path}`;
    const nested =
      source.layout.kind === "virtual" ? await this.open(view, source, outer.depth + 1) : undefined;
    const shape = nested?.extent.shape ?? source.shape;
    const read = async (inside: Slab, last: boolean): Promise<Buffer> => {
      if (nested) {
        const values = Buffer.allocUnsafeSlow(slabSize(inside) * size);
        await this.read(nested, inside, values);
        return values;
      }
      const stored = await readElements(source, inside, { last, external: externalAccess(view.file) });
      return this.converted(view, source, stored, name);
    };
    const pieces: Piece[] = [];
    for (const window of windowsIn(part, shape, slab)) {
      // A part's only window is the last thing read in a view that was opened for it.
      const last =
        "to" in window && view.isOwn === true && view !== outer.view && !holdsAddresses(source.datatype);
      const inside = window.from.map(({ start, count, step }, axis) => ({
        start,
        step,
        count: Math.max(0, Math.min(count, Math.ceil((shape[axis] - start) / step))),
      }));
      let elements = await read(inside, last);
      if (slabSize(inside) < slabSize(window.from)) {
        // A source that has not grown that far yet reads as its own fill value.
        const blank = await this.converted(
          view,
          source,
          blankOf(source) ?? new Uint8Array(source.datatype.size),
          name,
        );
        const padded = repeated(blank, slabSize(window.from) * size);
        if (elements.length > 0)
          place(
            [{ from: [], to: wholeSlab(countsOf(inside)) }, elements],
            padded,
            countsOf(window.from),
            size,
          );
        elements = padded;
      }
      pieces.push([window, wantedOf(window, elements, size)]);
    }
    return pieces;
  }

  private async converted(
    { file, ctx }: View,
    source: StoredDataset,
    stored: Uint8Array,
    name: string,
  ): Promise<Buffer> {
    const { heap, top } = this;
    const isHome = file.path === this.home.path;
    const convert = conversionBetween(
      isHome ? source.datatype : withSizes(source.datatype, heap),
      top.datatype,
      name,
    );
    if (!holdsAddresses(source.datatype))
      return asBuffer(convert(stored === source.fill.value ? Uint8Array.from(stored) : stored));
    if (isHome) return asBuffer(stored);
    if (holdsReferences(source.datatype))
      throw unsupported(`The source ${name} holds references, which mean nothing outside its file`);
    const to = { offsetSize: heap.offsetSize, lengthSize: heap.lengthSize, retarget: () => undefined };
    return asBuffer(await storeValues(heap, await liftValues(ctx, source.datatype, stored, to)));
  }
}

/** Gives `use` the dataset with its present shape, and so that `readElements` reads it from its sources. */
export async function withSources<T>(
  file: Hdf5File,
  stored: StoredDataset,
  use: (dataset: StoredDataset) => Promise<T>,
  settings: VirtualSettings = {},
): Promise<T> {
  const files = new SourceFiles(settings.streams ?? false);
  try {
    const read = new VirtualRead(file, stored, files, settings);
    const level = await read.open({ file, ctx: stored.ctx }, stored, 0);
    const { header, description, nullSpace, layout, datatype } = stored;
    const dataset = new StoredDataset(header, description, nullSpace ? null : level.extent.shape, layout);
    if (usesHeap(datatype)) dataset.ctx = read.heap;
    // Reads take turns, or one could close a source's file under another.
    let last = Promise.resolve();
    dataset.readSources = (slab, values) =>
      (last = last.then(() => {
        if (settings.streams) read.heap.forget();
        return read.read(level, slab, values);
      }));
    return await use(dataset);
  } finally {
    await files.close();
  }
}
