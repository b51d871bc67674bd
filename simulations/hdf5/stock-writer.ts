// One client opens and closes a file again and again. After each crash, libhdf5 tries to write it before h5coord is back.
import * as h5 from "h5wasm";
import { openHdf5 } from "../../client/api/open.ts";
import { recoverFile } from "../../client/blocks/recover.ts";
import { hasCode } from "../../shared/errors.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { deploy } from "../deployment.ts";
import type { FaultKind } from "../world/faults.ts";
import type { Inode } from "../world/inode.ts";
import { cutPowerInDumps } from "../world/power-cuts.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { useLibhdf5 } from "./libhdf5.ts";

export const PATH = "/data/run.h5";
const CRASHES: readonly FaultKind[] = ["kill", "powerCut"];
export const DISK_FAULTS: readonly FaultKind[] = ["diskFull", "ioError", "failedSync"];
const STEPS_PER_OPEN_PERIOD = 130;
const WORK_MS = 900_000;
/** Few writes add, move or remove the guard. */
const GUARD_WRITES = 4;
/** For the guard, or for the missing end of a dump. A torn header may as well have let it in. */
const PLANNED_REFUSAL = /fail if unknown|truncated file/;

/** The guard goes into a root header of either version, with or without room, or into a new superblock extension. */
const STYLES: readonly h5.FileOptions[] = [
  { libver: ["earliest", "latest"] },
  { libver: ["earliest", "latest"] },
  { libver: ["earliest", "latest"], track_order: true },
  { libver: ["v108", "latest"] },
  { libver: ["latest", "latest"] },
];

class Scene {
  /** Whether a stock reader may have kept the guard out. Until the next dump, commits then have no protection. */
  private exposed = false;
  private readerIsIn = false;
  private readonly world: World;
  /** The root's attributes that must be there, or must not. One whose last call has no known outcome is left out. */
  private readonly expected = new Map<string, boolean>();
  private count = 0;
  private openPeriodsLeft: number;

  constructor(world: World, openPeriods: number) {
    this.world = world;
    this.openPeriodsLeft = openPeriods;
  }

  create(): void {
    const { random, files } = this.world;
    const style = random.pick(STYLES);
    this.world.trace("note", `libhdf5 makes the file: ${JSON.stringify(style)}`);
    const fill = (file: h5.File): void => {
      for (let left = random.pick([0, 1, 3, 7]); left > 0; left--) this.addWithLibhdf5(file);
    };
    files.writeFile(PATH, useLibhdf5(Buffer.alloc(0), "w", fill, style).bytes);
  }

  /** It is there before the first open. */
  async read(process: SimProcess): Promise<void> {
    const file = await process.env.disk.open(PATH, "read");
    this.exposed = this.readerIsIn = file.tryLock("shared");
    process.onEnd(() => (this.readerIsIn = false));
  }

  async write(process: SimProcess): Promise<void> {
    for (; this.openPeriodsLeft > 0; this.openPeriodsLeft--) {
      await despiteDisk(process, async () => {
        const file = await openHdf5(process.env, PATH, "a");
        try {
          for (let left = this.world.random.int(0, 4); left > 0; left--) {
            await this.change(file.attrs);
            this.tryWithoutLock();
            if (this.world.random.chance(0.5)) continue;
            const wasAlone = !this.readerIsIn;
            await file.flush();
            if (wasAlone) this.exposed = false;
          }
        } finally {
          await file.close();
        }
      });
    }
  }

  /** Takes no time, as if nothing were started again until it has ended. */
  tryAfterCrash(): void {
    const { world } = this;
    const inode = world.files.find(PATH) as Inode | undefined;
    if (!inode || inode.locks.size > 0 || this.exposed) return;
    const before = world.files.readFile(PATH);
    const { refusal, bytes } = useLibhdf5(before, "a", (file) => this.addWithLibhdf5(file));
    world.trace("note", refusal ? "is refused" : "writes the file", "stock writer");
    world.count(refusal ? "stock writes refused" : "stock writes");
    if (refusal && !PLANNED_REFUSAL.test(refusal)) world.fail(`Only damage keeps libhdf5 out: ${refusal}`);
    if (!bytes.equals(before)) world.files.writeFile(PATH, bytes);
  }

  async judge(): Promise<void> {
    const world: World = this.world;
    const bytes = world.files.readFile(PATH);
    const { faults } = await checkFile(new MemoryStorage(bytes), PATH);
    world.check(faults.length === 0, `The finished file fails its check: ${faults.join(" ")}`);
    const { refusal } = useLibhdf5(bytes, "a", ({ attrs }) => {
      for (const [name, present] of this.expected)
        world.check(name in attrs === present, `The attribute ${name} ${present ? "is lost" : "is back"}`);
    });
    world.check(!refusal, `libhdf5 refuses to write the finished file: ${refusal}`);
  }

  private values(): Int32Array {
    return new Int32Array(this.world.random.pick([1, 20, 150, 400]));
  }

  private addWithLibhdf5(file: h5.File): void {
    const name = `stock ${this.count++}`;
    file.create_attribute(name, this.values());
    this.expected.set(name, true);
  }

  /** Changes of the root's header move the guard about. */
  private async change(attrs: Awaited<ReturnType<typeof openHdf5>>["attrs"]): Promise<void> {
    const { random } = this.world;
    const present = [...this.expected.keys()].filter((name) => this.expected.get(name));
    const deleting = present.length > 0 && random.chance(0.35);
    const name = deleting ? random.pick(present) : `ours ${this.count++}`;
    this.expected.delete(name);
    await (deleting ? attrs.delete(name) : attrs.set(name, this.values()));
    this.expected.set(name, !deleting);
    this.world.count("commits");
  }

  /** On a copy, as a program with locking off would find the file just now. */
  private tryWithoutLock(): void {
    if (this.exposed) return;
    const before = this.world.files.readFile(PATH);
    const { refusal, bytes } = useLibhdf5(before, "a", () => {});
    if (!refusal || !bytes.equals(before))
      this.world.fail("libhdf5 writes a file that has just had a commit");
  }
}

export async function despiteDisk(process: SimProcess, work: () => Promise<unknown>): Promise<void> {
  try {
    await work();
  } catch (error) {
    const { faults, random } = process.world;
    const isOfDisk = hasCode(error, "DISK_FULL", "IO_ERROR", "OUTCOME_UNKNOWN", "UNREACHABLE");
    if (!isOfDisk || !faults.seen(...DISK_FAULTS)) throw error;
    await process.sleep(random.scale(1, 2000));
  }
}

/** No crash may have made force necessary. */
export async function finishFile(process: SimProcess): Promise<void> {
  while (process.world.files.exists(ownerFolder(PATH))) {
    await despiteDisk(process, () => recoverFile(process.env, PATH, hdf5Format, {}));
    await process.sleep(5000);
  }
}

export async function runStockWriter(world: World): Promise<void> {
  const { random, faults } = world;
  const { variables } = deploy(world);
  const openPeriods = random.int(2, 5);
  const scene = new Scene(world, openPeriods);
  if (random.chance(0.85)) scene.create();
  if (world.files.exists(PATH) && random.chance(0.15)) {
    world.spawn("stock reader", { spared: true }, async (process) => {
      await scene.read(process);
      await process.sleep(random.scale(500, 4000));
    });
  }
  await world.sleep(100);
  let due = false;
  world.crashObservers.push(() => {
    if (due) return;
    due = true;
    world.after(0, () => {
      due = false;
      if (random.chance(0.8)) scene.tryAfterCrash();
    });
  });
  const only = [...CRASHES, ...DISK_FAULTS.filter((kind) => faults.has(kind))];
  faults.start({ count: random.int(1, 5), steps: openPeriods * STEPS_PER_OPEN_PERIOD, only });
  const stopCuts = cutPowerInDumps(world, random.int(0, 6), GUARD_WRITES);
  const { done } = world.supervise("client", { variables }, (process) => scene.write(process));
  await world.within(WORK_MS, "the client's work", done);
  faults.stop();
  stopCuts();
  const recovery = world.run("operator", finishFile, { variables });
  await world.within(WORK_MS, "the recovery", recovery);
  if (world.files.exists(PATH)) await scene.judge();
}
