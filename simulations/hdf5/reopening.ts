// A file goes through many open periods, each of which hands out the space that earlier ones have freed. libhdf5 adds to
// it between them, and tries to after crashes. Each closed file must list as free just what is.
import type * as h5 from "h5wasm";
import { openHdf5 } from "../../client/api/open.ts";
import { hasCode } from "../../shared/errors.ts";
import { checkFile, type CheckResult } from "../../shared/hdf5/check/check-file.ts";
import { ownerRecordPath } from "../../shared/protocol/owner.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { deploy } from "../deployment.ts";
import { idOf, pattern } from "../files/workload.ts";
import type { Inode } from "../world/inode.ts";
import { cutPowerInDumps } from "../world/power-cuts.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { useLibhdf5 } from "./libhdf5.ts";
import { spacedFile, type SpaceStyle } from "./spaced-file.ts";
import { despiteDisk, DISK_FAULTS, finishFile, PATH } from "./stock-writer.ts";

type File = Awaited<ReturnType<typeof openHdf5>>;

const STEPS_PER_OPEN_PERIOD = 250;
const WORK_MS = 900_000;
/** The last open periods have no faults, so that no space may be lost in them. */
const CALM_PERIODS = 2;
/** About how many holes and writes a close makes. */
const CLOSING_WRITES = 10;
/** A closed file with less free space than this has no record. */
const UNRECORDED_BYTES = 1024;
/** Taking the space for libhdf5's list changes its length, so there may be no block that it fills exactly. */
const LIST_SLACK_BYTES = 32;
const LENGTHS = [3, 100, 128, 1500, 3000, 6000];
const STAMP = /h5coord[^]{25}/g;
const STYLES: readonly (SpaceStyle | h5.FileOptions)[] = [
  { libver: ["earliest", "latest"] },
  { libver: ["v108", "latest"] },
  { libver: ["latest", "latest"] },
  { persists: true },
  { persists: false, pageSize: 512 },
  { persists: true, pageSize: 512 },
  { persists: true, pageSize: 8192 },
];

interface Item {
  /** The one client that changes it. */
  readonly owner: number;
  readonly length: number;
  /** The patterns that it may have, with 0 for none. There are several after a call with no known outcome. */
  ids: number[];
}

function total(extents: CheckResult["free"]): number {
  return extents.reduce((sum, { size }) => sum + size, 0);
}

/** How many bytes of a closed file are neither in use nor listed, and whether any are listed. */
async function spaceOf(bytes: Uint8Array): Promise<{ lost: number; hasFree: boolean }> {
  const { extents, free, end } = await checkFile(new MemoryStorage(bytes), PATH);
  return { lost: end - total(extents) - total(free), hasFree: free.length > 0 };
}

/** Collects the file as each open period finds it, which is how its first dump does. */
function watchOpenings({ files }: World): Map<string, Uint8Array> {
  const found = new Map<string, Uint8Array>();
  files.dumpObservers.push((path) => {
    if (path !== PATH) return;
    const { life } = JSON.parse(files.readFile(ownerRecordPath(PATH)).toString()) as { life: string };
    if (!found.has(life)) found.set(life, files.readFile(PATH));
  });
  return found;
}

class Scene {
  private readonly world: World;
  private readonly style: Partial<SpaceStyle> & h5.FileOptions;
  private readonly items = new Map<string, Item>();
  private lastId = 0;

  constructor(world: World) {
    this.world = world;
    const style = world.random.pick(STYLES);
    this.style = style;
    world.trace("note", `the file: ${JSON.stringify(style)}`);
    const bytes =
      "persists" in style ? spacedFile(style) : useLibhdf5(Buffer.alloc(0), "w", () => {}, style).bytes;
    world.files.writeFile(PATH, bytes);
  }

  write(process: SimProcess, owner: number): Promise<void> {
    const { random } = this.world;
    return despiteDisk(process, async () => {
      const file = await openHdf5(process.env, PATH, "r+");
      try {
        // It is left to the close to end it.
        if (random.chance(0.2)) await file.snapshot().catch(unlessPassing);
        for (let left = random.int(0, 5); left > 0; left--) await this.change(file, owner);
      } finally {
        await file.close();
      }
    });
  }

  /** Gives whether libhdf5 got in. */
  addWithLibhdf5(): boolean {
    const { files, random } = this.world;
    if ((files.find(PATH) as Inode).locks.size > 0) return false;
    // With persistent space in such small pages, libhdf5's close can loop for ever, on files of its own too.
    if (this.style.persists && this.style.pageSize === 512) return false;
    const before = files.readFile(PATH);
    const { refusal, bytes } = useLibhdf5(before, "a", (file) => {
      const [id, length] = [++this.lastId, random.pick(LENGTHS)];
      file.create_dataset({ name: `${id}`, data: pattern(id, length) });
      if (random.chance(0.2)) file.create_attribute(`${id}`, id);
      this.items.set(`${id}`, { owner: 0, length, ids: [id] });
      this.world.count("stock writes");
    });
    if (!bytes.equals(before)) files.writeFile(PATH, bytes);
    return !refusal;
  }

  /** For a closed file. */
  async judge(): Promise<void> {
    const world: World = this.world;
    const bytes = world.files.readFile(PATH);
    const { faults, notes, free, end } = await checkFile(new MemoryStorage(bytes), PATH);
    const findings = [...faults, ...notes];
    world.check(findings.length === 0, `The closed file fails its check: ${findings.join(" ")}`);
    world.check(end === bytes.length && end % (this.style.pageSize ?? 1) === 0, `The file ends at ${end}`);
    const { refusal } = useLibhdf5(bytes, "a", (file) => {
      const names = file.keys();
      for (const [name, item] of this.items) {
        const id = names.includes(name) ? idOf((file.get(name) as h5.Dataset).value as Int32Array) : 0;
        world.check(item.ids.includes(id), `The dataset ${name} has ${id}, and not ${item.ids.join(" or ")}`);
        item.ids = [id];
      }
    });
    world.check(!refusal, `libhdf5 refuses to write the closed file: ${refusal}`);
    // libhdf5 leaves its own bytes in what it frees.
    for (const { address, size } of this.style.persists || world.faults.seen("failedSync") ? [] : free) {
      const left = bytes.toString("latin1", address, address + size).replace(STAMP, "");
      world.check(left === "\0".repeat(left.length), `Deleted bytes linger in the ${size} at ${address}`);
    }
    if (free.length > 0) world.count("files with free space");
  }

  /** For the file before each of some open periods with no fault, and after the last. */
  async judgeLosses(closedFiles: readonly Uint8Array[]): Promise<void> {
    const world: World = this.world;
    const { style } = this;
    // libhdf5's managers cannot list every part of a page.
    if (style.persists && style.pageSize) return;
    const slack = style.persists ? LIST_SLACK_BYTES : 0;
    const spaces = await Promise.all(closedFiles.map(spaceOf));
    for (const [at, { lost, hasFree }] of spaces.slice(1).entries()) {
      const more = lost - spaces[at].lost;
      const isKept = hasFree ? more >= 0 && more <= slack : more < UNRECORDED_BYTES;
      world.check(isKept, `${more} bytes were lost in an open period with no fault`);
      world.count("leak checks");
    }
  }

  private async change(file: File, owner: number): Promise<void> {
    const { random } = this.world;
    const id = ++this.lastId;
    const present = [...this.items].filter(
      ([, item]) => item.owner === owner && item.ids.length === 1 && item.ids[0] > 0,
    );
    const isNew = present.length === 0 || random.chance(0.5);
    const [name, item] = isNew
      ? [`${id}`, { owner, length: random.pick(LENGTHS), ids: [0] }]
      : random.pick(present);
    const outcome = isNew || random.chance(0.3) ? id : 0;
    const data = pattern(id, item.length);
    this.items.set(name, item);
    item.ids.push(outcome);
    if (isNew)
      await file.createDataset(
        name,
        random.chance(0.7) ? { data } : { data, chunks: [Math.min(700, item.length)] },
      );
    else if (outcome === 0) await file.delete(name);
    else await (await file.dataset(name)).write(null, data);
    item.ids = [outcome];
    this.world.count("commits");
  }
}

function unlessPassing(error: unknown): void {
  if (!hasCode(error, "TIMEOUT", "SNAPSHOT_ENDED")) throw error;
}

export async function runReopening(world: World): Promise<void> {
  const { random, faults } = world;
  const { variables, hosts } = deploy(world);
  const scene = new Scene(world);
  const periods = random.int(2, 4);
  world.crashObservers.push(() => void world.after(0, () => random.chance(0.5) && scene.addWithLibhdf5()));
  const only = (["kill", "powerCut", "cut", ...DISK_FAULTS] as const).filter((kind) => faults.has(kind));
  faults.start({ count: random.int(1, 5), steps: periods * STEPS_PER_OPEN_PERIOD, only });
  const stopCuts = faults.has("powerCut")
    ? cutPowerInDumps(world, random.int(0, 6), CLOSING_WRITES)
    : undefined;
  for (let period = 0; period < periods + CALM_PERIODS; period++) {
    if (period === periods) {
      faults.stop();
      stopCuts?.();
      await world.sleep(1000);
    }
    await scene.judge();
    const openings = period >= periods ? watchOpenings(world) : undefined;
    const clients = Array.from({ length: random.int(1, 2) }, (_, owner) => {
      const where = { host: random.pick(hosts), variables };
      return world.supervise(`client-${owner + 1}`, where, (process) => scene.write(process, owner)).done;
    });
    await world.within(WORK_MS, "the clients' work", Promise.all(clients));
    const operator = world.supervise("operator", { variables }, finishFile);
    await world.within(WORK_MS, "the recovery", operator.done);
    await scene.judge();
    // Clients that miss each other make an open period each.
    if (openings) await scene.judgeLosses([...openings.values(), world.files.readFile(PATH)]);
    if (random.chance(0.4)) scene.addWithLibhdf5();
  }
  await scene.judge();
}
