// Judges the file as a program without h5coord would find it: before each dump, after each power cut, and while a
// stock reader has it open.
import { posix } from "node:path";
import { messageOf } from "../../shared/errors.ts";
import type { Stripes } from "../../shared/storage/storage.ts";
import { subfileNames } from "../../shared/storage/striped/config.ts";
import type { Call, History, Values } from "../check/history.ts";
import type { World } from "../world/world.ts";

export const STOCK_READER = "stock reader";

/** A file, and how it is read without h5coord. */
export interface StockFormat {
  readonly path: string;
  /** Whether readers refuse a file whose dump was cut short. */
  readonly marksHalfDumps: boolean;
  /** Reads the whole model from the file's bytes. False if the reader refuses to open it. */
  readBytes(bytes: Buffer, call: Call): boolean;
}

export class StockViews {
  private readonly world: World;
  private readonly history: History;
  readonly format: StockFormat;
  private readonly stripes: Stripes | undefined;
  private flushed: Call[] = [];
  private last: { bytes: Buffer; flushed: Call[]; seen?: Values } | undefined;

  constructor(history: History, format: StockFormat, stripes: Stripes | undefined) {
    this.world = history.world;
    this.history = history;
    this.format = format;
    this.stripes = stripes;
    this.world.files.dumpObservers.push((path) => path === format.path && this.look());
    this.world.powerCutObservers.push(() => this.look());
  }

  /** From now on, every view must show these commits. */
  noteFlush(commits: readonly Call[]): void {
    if (commits.length > 0) this.flushed = [...this.flushed, ...commits];
  }

  /** The logical file. Striped ones are fused here, and not by the code under test. */
  bytes(): Buffer {
    const { files } = this.world;
    const { path } = this.format;
    if (!this.stripes) return files.readFile(path);
    const { count, size } = this.stripes;
    const names = subfileNames(
      { stub: posix.basename(path), inode: String(files.find(path)!.number) },
      count,
    );
    const subfiles = names.map((name, index) => files.readFile(posix.join(this.folderOf(name, index), name)));
    const fused = Buffer.alloc(
      count * size * Math.ceil(Math.max(...subfiles.map(({ length }) => length)) / size),
    );
    let end = 0;
    subfiles.forEach((subfile, index) => {
      for (let offset = 0; offset < subfile.length; offset += size) {
        const address = offset * count + index * size;
        end = Math.max(end, address + subfile.copy(fused, address, offset, offset + size));
      }
    });
    return fused.subarray(0, end);
  }

  private folderOf(name: string, index: number): string {
    const { files, concentrators } = this.world;
    const folder = posix.dirname(this.format.path);
    if (concentrators.length === 0) return folder;
    const config = files.readFile(`${folder}/${name.replace(/_\d+_of_\d+$/, ".config")}`).toString();
    const { hostname } = new URL(concentrators[index % concentrators.length]);
    return `/${hostname}/subfiles/${/concentrators=1 (\w+)/.exec(config)![1]}`;
  }

  /** Gives what a reader finds, if it opens the file. */
  look(): Values | undefined {
    const { world, format, flushed } = this;
    const { faults } = world;
    if (!world.files.exists(format.path)) return undefined;
    const mayBeHalfDumped = faults.seen("kill", "powerCut", "diskFull", "ioError", "failedSync");
    if (mayBeHalfDumped && !format.marksHalfDumps) return undefined;
    const bytes = this.bytes();
    if (this.last?.flushed === flushed && this.last.bytes.equals(bytes)) return this.last.seen;
    this.last = { bytes, flushed };
    const call = this.history.begin({ name: STOCK_READER }, "look");
    // It may be of any age, but must show what was flushed.
    call.start = 0;
    call.after = flushed;
    try {
      const opened = format.readBytes(bytes, call);
      if (opened) this.last.seen = call.reads;
      call.finish(opened ? "done" : "failed", opened ? undefined : "refused");
      world.count(opened ? "stock views" : "stock views refused");
      if (!opened && !mayBeHalfDumped)
        world.fail("A stock reader refuses the file, though no dump was cut short");
    } catch (error) {
      world.fail(`A stock reader opens the file and finds it damaged: ${messageOf(error)}`);
    }
    return this.last.seen;
  }
}
