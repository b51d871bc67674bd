// h5coord concat
import { posix } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { File } from "../../../client/api/index.ts";
import { untilSnapshotLasts } from "../../../client/api/snapshots.ts";
import { nodeEnvironment } from "../../../client/session/node-environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../../shared/errors.ts";
import { useThreads } from "../../../shared/hdf5/datasets/filters/codec-threads.ts";
import { showShape } from "../../../shared/hdf5/datasets/selection.ts";
import { printableLines } from "../../../shared/terminal.ts";
import { ignore } from "../../../shared/wait.ts";
import { isBlankFile, isUnwritten, locationOf, reading, writing } from "../files.ts";
import { interruptible } from "../interrupt.ts";
import { counted, print, withProgress } from "../output.ts";
import {
  findSource,
  listSources,
  matchRecords,
  naming,
  notMadeBy,
  showAdded,
  type Source,
} from "../source-list.ts";
import { compareRoot, compareSource, type Contribution, NeedsFinerUnits } from "./agreement.ts";
import { type Checked, Destination, Overtaken, type Progress } from "./destination.ts";
import { tooManyChunks } from "./index-size.ts";
import { Inspection, someOf } from "./inspection.ts";
import { type Choices, planLayout } from "./layout.ts";
import { type Model, readModel, refineTimes } from "./model.ts";
import { openSource, type OpenSource } from "./open-source.ts";
import { Precedents } from "./precedents.ts";
import { parseConcatRecord, readRecordText, rowsOf } from "./record.ts";
import { type Attributed, Tree } from "./tree.ts";

/** Each commit rewrites the record of all sources, which must fit in it. */
const MAX_SOURCES = 100_000;
/** A commit takes sources until it has so many bytes or datasets of them. */
const BATCH = { bytes: 32 * 2 ** 20, datasets: 2048 };
/** Small sources stay in memory from their check until they are added, up to this many bytes. */
const HELD_BYTES = 128 * 2 ** 20;

/** Once so many sources have passed, the destination is opened, so that its coordinator starts while the rest is checked. */
const EARLY_SOURCES = 4;
const BUSY_MS = 2;

export interface ConcatOptions extends Choices {
  readonly jobs?: number;
  readonly ignoreAttribute?: string[];
}

function choicesOf(options: ConcatOptions): Choices {
  const paths = (given?: string[]): string[] | undefined =>
    given?.map((path) => posix.resolve("/", path)).sort();
  const { dimension, stack, newDimension, only, exclude, once, perSource } = options;
  return {
    dimension,
    stack,
    newDimension,
    only: paths(only),
    exclude: paths(exclude),
    once: paths(once),
    perSource: paths(perSource),
  };
}

class Concatenation {
  private readonly env = nodeEnvironment();
  private readonly name: string;
  private readonly realPath: string;
  private readonly ignored: ReadonlySet<string>;
  private readonly signal: AbortSignal;
  private readonly finerUnits: ReadonlyMap<string, string>;
  private choices: Choices;
  private model: Model | undefined;
  private progress: Progress = { text: undefined, sources: [] };
  private readonly held = new Map<Source, Checked>();
  private readonly precedents = new Precedents({
    whole: (opened, root) => this.compare(opened, root),
    root: (file) => compareRoot(this.model as Model, file),
  });
  private readonly sizes = new Map<Source, number>();
  private firstTree: Tree | undefined;
  private inspection: Inspection | undefined;
  private room = HELD_BYTES;
  /** It falls when sources have too many chunks to share a commit. */
  private batchLimit = Infinity;
  private pausedAt = 0;
  private isOver = false;
  /** How many sources it has added. */
  added = 0;

  constructor(
    name: string,
    realPath: string,
    options: ConcatOptions,
    finerUnits: ReadonlyMap<string, string>,
    signal: AbortSignal,
  ) {
    this.name = name;
    this.realPath = realPath;
    this.choices = choicesOf(options);
    this.ignored = new Set(options.ignoreAttribute);
    this.finerUnits = finerUnits;
    this.signal = signal;
  }

  async run(sources: readonly Source[]): Promise<void> {
    if (!(await isUnwritten(this.name))) await this.readDestination();
    const missing = await this.missingOf(sources);
    if (missing.length === 0) return;
    await this.inspect(missing.slice(0, EARLY_SOURCES));
    const inspected = this.inspect(missing.slice(EARLY_SOURCES));
    inspected.catch(ignore);
    const addAll = (file: File): Promise<void> => inspected.then(() => this.addAll(file, missing));
    await writing(this.name, addAll).finally(() => (this.isOver = true));
    for (const warning of this.inspection?.warnings ?? []) this.env.warn(warning);
  }

  /** What has become of each dataset. */
  get summary(): string {
    const { members, growing } = this.model as Model;
    const lines = growing.flatMap(({ path, treatment, traits }, index) => {
      const rows = rowsOf(this.progress.sources, index);
      const shape = treatment === "stack" ? [rows, ...traits.shape] : traits.shape.with(treatment, rows);
      return traits.isBare
        ? []
        : [{ how: treatment === "stack" ? "stacked" : "joined", text: `${path} ${showShape(shape)}` }];
    });
    for (const { path, treatment, traits } of members)
      if (treatment === "once" && traits && !traits.isBare) lines.push({ how: "kept once", text: path });
    return ["joined", "stacked", "kept once"]
      .map((how) => [how, lines.filter((line) => line.how === how).map(({ text }) => text)] as const)
      .map(([how, texts]) => (texts.length > 0 ? `  ${how}: ${someOf(texts)}\n` : ""))
      .join("");
  }

  private readDestination(): Promise<void> {
    const { name, realPath, choices, ignored } = this;
    return reading(name, async (file) => {
      const found = await file.binding.read(async (ctx) => {
        const text = await readRecordText(ctx);
        const record = parseConcatRecord(text, name);
        if (!record) {
          // That is all that a concat leaves which is killed before its first commit.
          if (await isBlankFile(ctx)) return undefined;
          throw notMadeBy("concat", name);
        }
        const { sources, ...layout } = record;
        const model = await readModel({ name, realPath, tree: await Tree.read(ctx) }, layout, ignored, true);
        return { model, progress: { text, sources } };
      });
      if (!found) return;
      ({ model: this.model, progress: this.progress } = found);
      this.choices = found.model.layout.choices;
      if (["{}", JSON.stringify(this.choices)].includes(JSON.stringify(choices))) return;
      throw new H5CoordError(
        "SETTINGS_CONFLICT",
        `${name} was made with other options, ${JSON.stringify(this.choices)}. Give none to go on with those, or name a new destination.`,
      );
    });
  }

  /** Fails unless the rows will be in the order of the sources. */
  private async missingOf(sources: readonly Source[]): Promise<Source[]> {
    const { name, progress } = this;
    const advice = `Remove ${name} to join all anew, or leave that source out to keep the rows that it had.`;
    const places = await matchRecords(sources, progress.sources, () => advice);
    const misplaced = places.findIndex(
      (place, index) => index > 0 && place !== undefined && (places[index - 1] ?? Infinity) > place,
    );
    if (misplaced > 0) {
      const [early, late] = [sources[misplaced - 1].name, sources[misplaced].name];
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${early} is given before ${late}, but its rows cannot come before those, which ${name} has already. ` +
          `Remove ${name} to join all anew in this order, or give only new sources to add them at the end.`,
      );
    }
    const missing = sources.filter((_, index) => places[index] === undefined);
    if (missing.length + progress.sources.length <= MAX_SOURCES) return missing;
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `One file takes ${MAX_SOURCES} sources. Join them in parts, and then the parts.`,
    );
  }

  /** The first source of a new destination becomes the model. */
  private async compare({ ctx, source }: OpenSource, root: Attributed): Promise<Contribution> {
    const file = {
      name: source.name,
      realPath: source.realPath,
      tree: await Tree.read(ctx, this.choices.exclude, this.firstTree, root),
    };
    this.firstTree ??= file.tree;
    this.room -= file.tree.bytes;
    if (!this.model) {
      this.model = await readModel(file, await planLayout(file.tree, this.choices), this.ignored, false);
      refineTimes(this.model, this.finerUnits);
    }
    return compareSource(this.model, file);
  }

  /** The caller closes it. */
  private async check(source: Source): Promise<Checked> {
    const opened = await openSource(this.env, source);
    try {
      const { file, parts, differences } = await this.precedents.check(opened);
      return { file, parts, differences, opened };
    } catch (error) {
      await opened.close();
      throw error;
    }
  }

  private async inspect(sources: readonly Source[]): Promise<void> {
    const inspectOne = async (source: Source): Promise<void> => {
      const checked = await this.check(source);
      const { opened } = checked;
      this.inspection ??= new Inspection(this.model as Model);
      await this.inspection.add(checked).finally(() => opened.close());
      this.sizes.set(source, opened.size);
      if (opened.image && (this.room -= opened.size) > 0) this.held.set(source, checked);
    };
    for (const source of sources) {
      await this.pause();
      if (this.isOver) return;
      await naming(source.name, () => untilSnapshotLasts(() => inspectOne(source)));
    }
  }

  /** The next sources that share a commit. The more sources the record has, the less often it is rewritten. */
  private nextBatch(sources: readonly Source[], { growing }: Model): Source[] {
    const most = Math.min(
      this.batchLimit,
      Math.max(BATCH.datasets / growing.length, this.progress.sources.length / 32),
    );
    let end = this.added;
    for (let bytes = 0; end < sources.length && bytes < BATCH.bytes && end - this.added < most; end++)
      bytes += this.sizeOf([sources[end]]);
    return sources.slice(this.added, end);
  }

  private sizeOf(sources: readonly Source[]): number {
    return sources.reduce((sum, source) => sum + (this.sizes.get(source) ?? 0), 0);
  }

  private addAll(file: File, sources: readonly Source[]): Promise<void> {
    const model = this.model as Model;
    model.isSettled = true;
    // A new destination is made from the first source's own tree.
    this.precedents.forget();
    const destination = new Destination(file, model, this.progress, this.signal);
    return withProgress(this.sizeOf(sources), async (advance) => {
      while (this.added < sources.length) {
        const batch = this.nextBatch(sources, model);
        try {
          await untilSnapshotLasts(() => this.addBatch(destination, batch));
        } catch (error) {
          if (!hasCode(error, "LIMIT_EXCEEDED")) throw error;
          if (batch.length === 1)
            throw messageOf(error).startsWith("One transaction") ? tooManyChunks(batch[0].name) : error;
          this.batchLimit = Math.floor(batch.length / 2);
          continue;
        }
        this.progress = destination.progress;
        this.added += batch.length;
        for (const source of batch) this.held.delete(source);
        advance(this.sizeOf(batch));
      }
    });
  }

  /** Small files are read without the event loop, which must turn for a signal to be heard and a connection to live. */
  private async pause(): Promise<void> {
    if (performance.now() - this.pausedAt > BUSY_MS) {
      await setImmediate();
      this.pausedAt = performance.now();
    }
    this.signal.throwIfAborted();
  }

  private async addBatch(destination: Destination, sources: readonly Source[]): Promise<void> {
    const batch: Checked[] = [];
    try {
      for (const source of sources) {
        const held = this.held.get(source);
        if (!held) await this.pause();
        // One that was closed after its check may have changed since.
        const checkAgain = async (): Promise<Checked> =>
          this.check(await findSource(source.name, this.realPath));
        batch.push(held ?? (await naming(source.name, checkAgain)));
      }
      await destination.add(batch);
    } finally {
      for (const { opened } of batch) await opened.close();
    }
  }
}

export async function concat(destination: string, names: string[], options: ConcatOptions): Promise<void> {
  if (options.jobs) useThreads(options.jobs);
  const { path: realPath } = await locationOf(destination);
  const sources = await listSources(names, realPath);
  const finerUnits = new Map<string, string>();
  let added = 0;
  const summary = await interruptible(async (signal) => {
    for (;;) {
      const work = new Concatenation(destination, realPath, options, finerUnits, signal);
      try {
        await work.run(sources).finally(() => (added += work.added));
        return work.summary;
      } catch (error) {
        if (error instanceof NeedsFinerUnits) finerUnits.set(error.coarse, error.fine);
        if (error instanceof Overtaken || error instanceof NeedsFinerUnits) continue;
        if (added === 0 || !(error instanceof H5CoordError)) throw error;
        const cause = hasCode(error, "ABORTED") ? "Interrupted." : error.message.replace(/\.?$/, ".");
        throw new H5CoordError(
          error.code,
          `${cause} ${counted(added, "file")} went in. Run the command again to add the rest.`,
          { cause: error },
        );
      }
    }
  });
  await print([showAdded("Joined", added, destination, sources.length - added), printableLines(summary)]);
}
