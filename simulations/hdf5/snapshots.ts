// Clients take snapshots, keep them while others write, and read them piece by piece. All that one snapshot shows is
// read by one call of the history, which ends when the snapshot has been taken.
import { hasCode, messageOf } from "../../shared/errors.ts";
import { checkFile, type CheckResult } from "../../shared/hdf5/check/check-file.ts";
import { LIMITS } from "../../shared/limits.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import type { Call } from "../check/history.ts";
import type { Action, Turn } from "../files/workload.ts";
import type { World } from "../world/world.ts";
import { type OpenHdf5File, readAttribute, readItem, readSheet, readTable } from "./actions.ts";
import type { WorkloadGroup, WorkloadSnapshot } from "./api.ts";
import { readWithLibhdf5, useLibhdf5 } from "./libhdf5.ts";
import type { FileLayout } from "./model.ts";

/** A holder renews its lease a few times within it, by a clock that may drift. */
const MIN_SILENCE_MS = 0.7 * LIMITS.snapshotLeaseMs;
const PAST_THE_LEASE_MS = 1.2 * LIMITS.snapshotLeaseMs;
const CONNECTION_FAULTS = ["cut", "halfOpen", "loseReply", "stall", "partition", "pause", "block"] as const;

/** One snapshot, and what has been read of it. */
class Holder {
  private readonly world: World;
  private readonly layout: FileLayout;
  private readonly snapshot: WorkloadSnapshot;
  private readonly call: Call;
  private readonly pieces: [address: number, bytes: Buffer][] = [];
  /** The addresses at which two reads have differed. */
  private readonly changed: number[] = [];

  constructor(world: World, layout: FileLayout, snapshot: WorkloadSnapshot, call: Call) {
    this.world = world;
    this.layout = layout;
    this.snapshot = snapshot;
    this.call = call;
  }

  async readSomething(): Promise<void> {
    const { random } = this.world;
    const { root, size } = this.snapshot;
    if (root && random.chance(0.6)) await this.readObject(root);
    else {
      const address = random.int(0, size - 1);
      await this.readBytes(address, Math.min(size - address, Math.ceil(random.scale(1, size))));
    }
    this.world.count("snapshot reads");
  }

  async judgeImage(): Promise<void> {
    const world: World = this.world;
    const { label } = this.call;
    const bytes = await this.readBytes(0, this.snapshot.size);
    const { faults, end, free } = await checkFile(new MemoryStorage(bytes), "the image");
    world.check(faults.length === 0, `The image of ${label} fails its check: ${faults.join(" ")}`);
    // Only a file at rest lists free space. Writers who come later use it, and nothing in the image leads there.
    this.assertUnchanged(free);
    // A power cut in a first open can leave zeros past the stored end, and a file at rest is shown with all its bytes.
    const isPadded = this.snapshot.isAtRest && world.faults.seen("powerCut") && end < bytes.length;
    world.check(
      isPadded ? bytes.subarray(end).every((byte) => byte === 0) : end === bytes.length,
      `The image of ${label} has ${bytes.length} bytes, and says ${end}`,
    );
    const { refusal } = useLibhdf5(bytes, "a", () => {});
    world.check(!refusal, `libhdf5 refuses to write the image of ${label}: ${refusal}`);
    world.check(readWithLibhdf5(bytes, this.layout, this.call), `libhdf5 refuses the image of ${label}`);
    world.count("snapshot images");
  }

  private assertUnchanged(free: CheckResult["free"]): void {
    const at = this.changed.find(
      (at) => !free.some(({ address, size }) => at >= address && at < address + size),
    );
    if (at !== undefined) this.world.fail(`The image of ${this.call.label} has changed at ${at}`);
  }

  private async readObject(root: WorkloadGroup): Promise<unknown> {
    const { call } = this;
    const { random } = this.world;
    const { series, grid, items, attributes } = this.layout;
    return random.pick([
      () => readTable(root, random.pick([...series, grid]), call),
      () => readItem(root, random.pick(items), call),
      () => readAttribute(root, random.pick(attributes), call),
      () => readSheet(root, call),
    ])();
  }

  private async readBytes(address: number, length: number): Promise<Buffer> {
    const bytes = Buffer.alloc(length, "unread");
    await this.snapshot.read(address, bytes);
    for (const [start, earlier] of this.pieces) {
      const [from, to] = [Math.max(start, address), Math.min(start + earlier.length, address + length)];
      if (from >= to || bytes.compare(earlier, from - start, to - start, from - address, to - address) === 0)
        continue;
      for (let at = from; at < to; at++)
        if (bytes[at - address] !== earlier[at - start]) this.changed.push(at);
    }
    if (this.snapshot.isAtRest === false) this.assertUnchanged([]);
    this.pieces.push([address, bytes]);
    return bytes;
  }
}

/** Gives a test for whether a snapshot that is taken from now on may have ended by itself. */
function watchForEnd(world: World): () => boolean {
  const { faults, counts, now: began } = world;
  const { coordinators, "changes of owner": owners } = counts;
  return () =>
    counts.coordinators !== coordinators ||
    (counts["changes of owner"] !== owners && faults.seen()) ||
    // A coordinator whose journal fails loads the file afresh.
    faults.seen("diskFull", "ioError", "failedSync") ||
    (world.now - began > MIN_SILENCE_MS && faults.seen("pause", "block", "partition", "halfOpen", "stall"));
}

async function hold(
  layout: FileLayout,
  { file, process, history, readers, id }: Turn<OpenHdf5File>,
): Promise<void> {
  const { world } = process;
  const { random } = world;
  const mayHaveEnded = watchForEnd(world);
  const call = history.begin(process, `take snapshot #${id}`);
  const leave = readers.enter(process);
  let snapshot: WorkloadSnapshot | undefined;
  try {
    snapshot = await file.root.takeSnapshot();
    call.finish("done");
    if (snapshot.isAtRest === false) leave();
    world.count(snapshot.isAtRest ? "snapshots at rest" : "snapshots");
    const holder = new Holder(world, layout, snapshot, call);
    const restMs = random.scale(5, 3000);
    for (let left = random.int(0, 5); left > 0; left--) {
      await holder.readSomething();
      await process.sleep(random.chance(0.01) ? PAST_THE_LEASE_MS : restMs * random.scale(0.3, 2));
    }
    await holder.judgeImage();
    // The file's close, or the end of the process, must end one that is forgotten.
    if (snapshot.isAtRest === false && random.chance(0.15)) snapshot = undefined;
  } catch (error) {
    // A concentrator holds a file at rest only for as long as the connection lasts.
    const isHoldLost =
      messageOf(error).includes("no longer holds") && world.faults.seen(...CONNECTION_FAULTS);
    if (!hasCode(error, "SNAPSHOT_ENDED") || !(isHoldLost || mayHaveEnded())) throw error;
    world.count("snapshots ended");
  } finally {
    if (call.outcome !== "done") call.finish("failed");
    await snapshot?.close();
    leave();
  }
}

export function snapshotAction(layout: FileLayout, weight: number): Action<OpenHdf5File> {
  return {
    name: "hold a snapshot",
    weight,
    readOnly: true,
    needsDumper: true,
    run: (turn) => hold(layout, turn),
  };
}
