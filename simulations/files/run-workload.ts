// Runs clients on one file through faults, lets things settle, and makes every check.
import { posix } from "node:path";
import type { FileOptions } from "../../client/blocks/open-options.ts";
import { recoverFile } from "../../client/blocks/recover.ts";
import { rawFormat } from "../../shared/dumper/raw-format.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { decodeFrame } from "../../shared/protocol/frame.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import type { Stripes } from "../../shared/storage/storage.ts";
import { deferred } from "../../shared/wait.ts";
import { History } from "../check/history.ts";
import type { Deployment } from "../deployment.ts";
import type { FaultKind } from "../world/faults.ts";
import { cutPowerInDumps } from "../world/power-cuts.ts";
import type { ProcessOptions, SimProcess } from "../world/process.ts";
import type { SeededRandom } from "../world/random.ts";
import type { World } from "../world/world.ts";
import { FileClient, type Habits, type Stage } from "./client.ts";
import { checkSpace } from "./space.ts";
import { StockReaders } from "./stock-readers.ts";
import { StockViews } from "./stock-views.ts";
import type { Workload, WorkloadHandle } from "./workload.ts";

export interface Plan extends Deployment {
  /** One fault strikes one client, and no call of the others may take over five seconds. */
  oneVictim?: boolean;
  /** Clients hardly rest, and all are after the same objects. */
  rush?: boolean;
  /** Readers are many and stay long, and clients come late. */
  viewers?: boolean;
  /** Does more harm until the clients are done, and resolves when that has passed. */
  meanwhile?: (clientsDone: Promise<unknown>) => Promise<void>;
}

const PROMPT_MS = 5000;
const CLIENT_FAULTS: readonly FaultKind[] = ["kill", "pause", "block", "partition"];
/** Faults are few and each has an end, so work that takes longer never will. */
const WORK_MS = 900_000;
const SETTLE_MS = 200_000;
/** Of the runs that end with a vanished writer, those that sit out its two minutes of grace. */
const PATIENT_SHARE = 0.15;
const STEPS_PER_CALL = 16;
const DUMP_WRITES = 12;
const VICTIM_STEPS = 70;
/** In MessagePack, `granted: true`. */
const GRANT = Buffer.from("granted\xc3", "latin1");

function chooseOptions(random: SeededRandom): FileOptions & { stripes?: Stripes } {
  const options: ReturnType<typeof chooseOptions> = { durability: random.chance(0.8) ? "power" : "process" };
  if (random.chance(0.25))
    options.stripes = { count: random.int(1, 3), size: random.pick([1000, 4096, 16_384]) };
  if (random.chance(0.2)) options.metaBlockSize = options.smallDataBlockSize = random.pick([0, 512]);
  if (random.chance(0.15))
    Object.assign(options, { alignment: random.pick([8, 512]), threshold: random.pick([1, 256]) });
  return options;
}

/** Writes a little and leaves, so that the first snapshots are of a file at rest, and writers come upon them. */
function leaveAtRest<File extends WorkloadHandle>(process: SimProcess, stage: Stage<File>): Promise<void> {
  const habits = { callsLeft: 4, tasks: 1, readOnly: false, lateMs: 0, restMs: 1, cancellation: 0 };
  return new FileClient(stage, process, habits).run();
}

function startClients<File extends WorkloadHandle>(
  world: World,
  plan: Plan,
  stage: Stage<File>,
): Promise<unknown> {
  const { random } = world;
  const { variables, hosts, oneVictim = false, viewers = false } = plan;
  const restMs = plan.rush ? 1 : random.scale(1, oneVictim ? 30 : 300);
  const readersComeFirst = viewers && world.files.exists(stage.workload.path);
  let calls = 0;
  const clients = Array.from({ length: random.int(2, 4) }, (_, index) => {
    const readOnly = index > (viewers ? 0 : 1) && random.chance(readersComeFirst ? 0.7 : 0.4);
    const isLate = readersComeFirst ? !readOnly : viewers && random.chance(0.3);
    const habits: Habits = {
      callsLeft: random.int(4, plan.rush ? 16 : 10),
      tasks: random.pick([1, 1, 2, 3]),
      readOnly,
      lateMs: isLate ? random.scale(100, 5000) : 0,
      restMs,
      cancellation: random.chance(0.2) ? 0.15 : 0,
      promptMs: oneVictim && index > 0 ? PROMPT_MS : undefined,
    };
    calls += habits.callsLeft;
    const host = oneVictim ? hosts[Math.min(index, hosts.length - 1)] : random.pick(hosts);
    return world.supervise(`client-${index + 1}`, { host, variables, endsWhenIdle: true }, (process) =>
      new FileClient(stage, process, habits).run(),
    ).done;
  });
  const steps = calls * STEPS_PER_CALL * (plan.rush ? 0.5 : viewers ? 2 : 1);
  const except = [
    ...(plan.except ?? []),
    ...(stage.options.durability === "process" ? (["powerCut"] as const) : []),
  ];
  world.network.observers.push(({ process }, frame) => {
    if (Buffer.from(frame.buffer, frame.byteOffset, frame.length).includes(GRANT))
      world.faults.tempt(process);
  });
  if (oneVictim)
    world.faults.start({ count: 1, steps: VICTIM_STEPS, only: CLIENT_FAULTS, victim: "client-1" });
  else world.faults.start({ count: random.int(1, 6), steps, except });
  const { workload, views, readers } = stage;
  if (random.chance(viewers ? 0.5 : 0.3))
    clients.push(readers.start(workload.path, views, random.chance(0.6)));
  const cuts = workload.marksHalfDumps && world.faults.has("powerCut") ? random.pick([0, 0, 1, 3]) : 0;
  const done = Promise.all(clients).finally(cutPowerInDumps(world, cuts, DUMP_WRITES));
  return plan.meanwhile?.(done) ?? done;
}

/** Fills with the ids of the open periods in which a client has had the file open. */
function joinedOpenPeriods(world: World): ReadonlySet<unknown> {
  const openPeriods = new Set<unknown>();
  world.network.observers.push((_, frame) => {
    if (!Buffer.from(frame.buffer, frame.byteOffset, frame.length).includes("joined")) return;
    for (const { joined, life: openPeriod } of decodeFrame(frame)) if (joined) openPeriods.add(openPeriod);
  });
  return openPeriods;
}

/** The end of an open period gives all space back, and so would hide a leak. This writer keeps one going. */
async function keepOpen<File extends WorkloadHandle>(
  process: SimProcess,
  { workload, options }: Stage<File>,
  until: Promise<void>,
): Promise<void> {
  const unlessFaulty = (error: unknown): undefined => {
    if (!(error instanceof H5CoordError) || !process.world.faults.seen()) throw error;
  };
  const file = await workload.open(process, "a", options).catch(unlessFaulty);
  await until;
  await file?.close().catch(unlessFaulty);
}

/** Opens the file once the faults have stopped. Nothing may fail now, but the coordinator may still be on its way. */
async function readBack<File extends WorkloadHandle>(
  process: SimProcess,
  stage: Stage<File>,
  isFirstOpenPeriod: () => boolean,
): Promise<void> {
  const { workload, options, history } = stage;
  let file: File | undefined;
  while (!file) {
    file = await workload.open(process, "a", options).catch(async (error: unknown) => {
      if (!hasCode(error, "UNREACHABLE")) throw error;
      await process.sleep(500);
      return undefined;
    });
  }
  const call = history.begin(process, "read everything");
  const used = await workload.readAll(file, call);
  call.finish("done");
  // The dumper's next sync reports a write that an earlier one of another process has lost.
  const unlessSyncFailed = (error: unknown): void => {
    if (!hasCode(error, "IO_ERROR") || !process.world.faults.seen("failedSync")) throw error;
  };
  // The engine holds Python's snapshot of a file at rest until its lease ends, if the request to end it was lost.
  const afterLease = async (error: unknown): Promise<void> => {
    if (!hasCode(error, "DUMP_BLOCKED") || !process.world.faults.seen()) throw error;
    await process.sleep(LIMITS.snapshotLeaseMs);
    await file.flush();
  };
  await file.flush().catch(afterLease).catch(unlessSyncFailed);
  await checkSpace(process, workload.path, {
    used: isFirstOpenPeriod() ? used : undefined,
    mayBePinned: stage.pins > 0,
  });
  await file.close().catch(unlessSyncFailed);
}

async function folderGoes(world: World, path: string, withinMs: number): Promise<boolean> {
  const began = world.now;
  while (world.files.exists(ownerFolder(path)) && world.now - began < withinMs) await world.sleep(500);
  return !world.files.exists(ownerFolder(path));
}

/** Writers that vanished with no proof of their death are waited for, or written off as an operator would. */
async function finish(world: World, path: string, mustForce: boolean, where: ProcessOptions): Promise<void> {
  if (await folderGoes(world, path, 1000)) return;
  if (mustForce || (world.faults.seen("kill", "powerCut") && !world.random.chance(PATIENT_SHARE))) {
    const recover = ({ env }: SimProcess): Promise<unknown> =>
      recoverFile(env, path, rawFormat, { force: true });
    await world.within(SETTLE_MS, "the recovery", world.run("operator", recover, where));
    world.count("forced recoveries");
  }
  // The writer of a half-open connection has vanished only once that has been silent for long.
  const gone = await folderGoes(world, path, LIMITS.silenceMs + SETTLE_MS);
  world.check(gone, `Stuck: ${ownerFolder(path)} stays although every client has gone`);
}

/** Waits until nothing is left of the faults, so that the last reader is owed every answer. */
async function outlastFaults(world: World, { disturbedUntil }: Plan): Promise<void> {
  world.faults.stop();
  if (disturbedUntil) await world.sleep(Math.max(0, disturbedUntil() - world.now));
  // A disk call that has failed may not have been answered for yet.
  if (world.faults.seen("diskFull", "ioError", "failedSync")) await world.sleep(1000);
  while ([...world.processes].some(({ frozen }) => frozen)) await world.sleep(500);
}

export async function runFileWorkload<File extends WorkloadHandle>(
  world: World,
  plan: Plan,
  workload: Workload<File>,
): Promise<void> {
  const { files } = world;
  const { path } = workload;
  files.makeFolders(posix.dirname(path));
  const options = chooseOptions(world.random);
  if (world.concentrators.length > 0) options.stripes ??= { count: 3, size: 4096 };
  world.trace("note", `options: ${JSON.stringify(options)}`);
  const history = new History(world);
  const views = new StockViews(history, workload, options.stripes);
  const stage = { workload, options, history, views, readers: new StockReaders(world), nextId: 1, pins: 0 };

  const openPeriods = joinedOpenPeriods(world);
  await world.run("creator", async (process) => workload.create?.(process, options));
  const where = { host: plan.hosts[0], variables: plan.variables };
  if (plan.viewers && world.random.chance(0.2))
    await world.run("first writer", (process) => leaveAtRest(process, stage), {
      ...where,
      endsWhenIdle: true,
    });
  const checked = deferred();
  const idler =
    world.random.chance(0.2) &&
    world.run("idle writer", (process) => keepOpen(process, stage, checked.promise), where);
  await world.within(WORK_MS, "the clients' work", startClients(world, plan, stage));
  await outlastFaults(world, plan);
  const isFirstOpenPeriod = (): boolean => openPeriods.size === 1;
  await world.within(
    SETTLE_MS,
    "the last reader",
    world.run("last reader", (process) => readBack(process, stage, isFirstOpenPeriod), where),
  );
  checked.resolve();
  if (idler) await world.within(SETTLE_MS, "the idle writer's close", idler);
  await finish(world, path, stage.pins > 0 && world.faults.seen(), where);

  const bytes = views.bytes();
  const last = history.begin({ name: "stock reader" }, "read the finished file");
  world.check(workload.readBytes(bytes, last), "A stock reader refuses the finished file");
  last.finish("done");
  await workload.conclude?.(bytes, last);
  history.verify();
}
