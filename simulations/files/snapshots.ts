// Judges the file as a program without h5coord would find it: before each dump, and when a stock reader leaves.
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../shared/errors.ts";
import type { Stripes } from "../../shared/storage/storage.ts";
import { subfileNames } from "../../shared/storage/striped/config.ts";
import type { Call, History, Values } from "../check/history.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import type { Workload, WorkloadHandle } from "./workload.ts";

const STOCK_READER = "stock reader";
const STOCK_READS = 4;

type Format = Pick<Workload<WorkloadHandle>, "path" | "marksHalfDumps" | "readBytes">;

export class Snapshots {
  private readonly world: World;
  private readonly history: History;
  private readonly format: Format;
  private readonly stripes: Stripes | undefined;
  private flushed: Call[] = [];
  /** How many power cuts had struck when the latest finished flush began. */
  private cutsRepaired = 0;
  private last: { bytes: Buffer; flushed: Call[]; seen?: Values } | undefined;

  constructor(history: History, format: Format, stripes: Stripes | undefined) {
    this.world = history.world;
    this.history = history;
    this.format = format;
    this.stripes = stripes;
    this.world.files.dumpObservers.push((path) => path === format.path && this.take());
  }

  /** Call the result when the flush has succeeded. From then on, every snapshot must show these commits. */
  beginFlush(commits: readonly Call[]): () => void {
    const cuts = this.powerCuts;
    return () => {
      if (commits.length === 0) return;
      this.flushed = [...this.flushed, ...commits];
      this.cutsRepaired = Math.max(this.cutsRepaired, cuts);
    };
  }

  /** Takes the shared `flock` now and then, as libhdf5 does, and keeps it for a while. */
  startStockReader(): Promise<void> {
    const { world, format } = this;
    const read = async (process: SimProcess): Promise<void> => {
      await process.sleep(world.random.scale(20, 2000));
      if (!world.files.exists(format.path)) return;
      const file = await process.env.disk.open(format.path, "read");
      if (file.tryLock("shared")) {
        const reading = process.trace("lock", `reads ${format.path}`);
        const before = this.take();
        await process.sleep(world.random.scale(1, 4000));
        reading.until = world.now;
        const after = this.take();
        if (before && after && !isDeepStrictEqual(before, after))
          world.fail("The file changed under a stock reader that had it open");
      }
      await file.close();
    };
    let left = STOCK_READS;
    return world.run(STOCK_READER, async (process) => {
      while (left-- > 0) await read(process);
    });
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
    const subfiles = names.map((name) => files.readFile(posix.join(posix.dirname(path), name)));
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

  private get powerCuts(): number {
    return this.world.faults.struck.powerCut ?? 0;
  }

  /** Gives what a reader finds, if it opens the file. */
  private take(): Values | undefined {
    const { world, format, flushed } = this;
    const { faults } = world;
    // A dump is synced once, at its end, so a power cut can leave any mixture until the journal is replayed.
    if (this.powerCuts > this.cutsRepaired || !world.files.exists(format.path)) return undefined;
    const mayBeHalfDumped = faults.seen("kill", "powerCut", "diskFull", "ioError", "failedSync");
    if (mayBeHalfDumped && !format.marksHalfDumps) return undefined;
    const bytes = this.bytes();
    if (this.last?.flushed === flushed && this.last.bytes.equals(bytes)) return this.last.seen;
    this.last = { bytes, flushed };
    const call = this.history.begin({ name: STOCK_READER }, "snapshot");
    // It may be of any age, but must show what was flushed.
    call.start = 0;
    call.after = flushed;
    try {
      const opened = format.readBytes(bytes, call);
      if (opened) this.last.seen = call.reads;
      call.finish(opened ? "done" : "failed", opened ? undefined : "refused");
      world.count(opened ? "snapshots" : "snapshots refused");
      if (!opened && !mayBeHalfDumped)
        world.fail("A stock reader refuses the file, though no dump was cut short");
    } catch (error) {
      world.fail(`A stock reader opens the file and finds it damaged: ${messageOf(error)}`);
    }
    return this.last.seen;
  }
}
