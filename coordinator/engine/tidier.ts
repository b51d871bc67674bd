// Keeps a file small whose chunks the engine has rewritten. It compresses the chunks that were left open, and before
// the last close it moves chunks from the end of the file into the holes.
//
// 1. Each step is an ordinary commit that changes no value. A crash or a failure between them only leaves a larger file.
// 2. A writer who opens the file meanwhile is let in, and the moves stop.
import { messageOf } from "../../shared/errors.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import type { ChunkStore } from "../../shared/hdf5/datasets/chunk-store.ts";
import { batches } from "../../shared/hdf5/datasets/parallel.ts";
import {
  compressIfOpen,
  findRewritten,
  type Movable,
  movablesPast,
  move,
} from "../../shared/hdf5/datasets/tidying.ts";
import type { Rewrites, Rewritten } from "../../shared/hdf5/rewrites.ts";
import type { Epoch } from "../files/epoch.ts";
import type { OwnedFile } from "../files/owned-file.ts";
import { planCompaction } from "./compaction.ts";
import { Conflict, type Engine, type EngineAttempt } from "./engine.ts";

const MAX_OPEN_BYTES = 32 * 2 ** 20;
/** Moves cost the close another dump, so they must gain this much, and this share of the file. */
const LEAST_GAIN = { bytes: 4096, share: 1 / 16 };
/** The holes that one round leaves can be filled only after a dump, in the next. */
const MAX_ROUNDS = 3;
const COMMIT_BYTES = 16 * 2 ** 20;
const COMMIT_MOVES = 1024;

/** Its address is one in the whole file. */
type Candidate = Movable & { readonly dataset: Rewritten };

export class Tidier {
  private readonly rewrites: Rewrites;
  private readonly engine: Engine;
  private readonly owned: OwnedFile;
  private readonly epoch: Epoch;
  private rounds = 0;

  constructor(engine: Engine, owned: OwnedFile, epoch: Epoch) {
    this.engine = engine;
    this.rewrites = engine.rewrites;
    this.owned = owned;
    this.epoch = epoch;
    this.rewrites.onOpen = () => {
      if (this.rewrites.openBytes > MAX_OPEN_BYTES) this.start(() => this.compressDownTo(MAX_OPEN_BYTES / 2));
    };
  }

  private get leastGain(): number {
    return Math.max(LEAST_GAIN.bytes, LEAST_GAIN.share * this.engine.file.state.allocator.eoa);
  }

  /** For a file that could be finished now. Tells whether it has work to do first. */
  startLastWork(): boolean {
    const { rewrites } = this;
    const { allocator, facts } = this.engine.file.state;
    const mayGain = Math.min(allocator.freeBytes, rewrites.freedBytes) >= this.leastGain;
    // A hole may not suit a chunk where addresses have rules.
    const fitsAnywhere = facts.settings.alignment === 1 && facts.settings.pageSize === undefined;
    if (rewrites.openBytes > 0) this.start(() => this.compressDownTo(0));
    else if (mayGain && fitsAnywhere && this.rounds < MAX_ROUNDS) {
      this.rounds++;
      this.start(() => this.compact());
    }
    return this.epoch.roster.isTidying;
  }

  private start(work: () => Promise<void>): void {
    const { engine, owned, epoch } = this;
    if (epoch.roster.isTidying) return;
    epoch.roster.isTidying = true;
    const run = async (): Promise<void> => {
      try {
        await engine.pause([]);
        await work();
      } catch (error) {
        if (!(error instanceof Conflict) && owned.epoch === epoch)
          engine.env.warn(`${owned.path} stays larger than it need be: ${messageOf(error)}`);
        while (this.rewrites.takeOldestOpen());
        this.rounds = MAX_ROUNDS;
      } finally {
        epoch.roster.isTidying = false;
        owned.advance();
      }
    };
    void run();
  }

  private async compressDownTo(bytes: number): Promise<void> {
    while (this.rewrites.openBytes > bytes) {
      const chunk = this.rewrites.takeOldestOpen()!;
      await this.engine.transact({ members: [], receipts: () => [] }, async (attempt) => {
        const store = await this.find(attempt, chunk);
        if (store) await compressIfOpen(store, chunk.offset);
      });
      await this.engine.pause([]);
    }
  }

  private async compact(): Promise<void> {
    const { engine, rewrites, epoch } = this;
    const { allocator, live } = engine.file.state;
    const candidates = await this.candidatesPast(allocator.eoa - allocator.freeBytes);
    const { moves, gain } = planCompaction(candidates, live, allocator.freeExtents());
    const byDataset = new Map<Rewritten, typeof moves>();
    let moved = 0;
    for (const each of moves) {
      if (!byDataset.has(each.dataset)) byDataset.set(each.dataset, []);
      byDataset.get(each.dataset)?.push(each);
      moved += each.size;
    }
    // A close must not take longer than the rewrites before it did.
    if (gain < this.leastGain || moved > 2 * rewrites.freedBytes) {
      this.rounds = MAX_ROUNDS;
      return;
    }
    engine.reserveExactly(moves.map(({ to, size }): ExtentTuple => [to, size]));
    for (const [dataset, own] of byDataset) {
      for (const batch of batches(own, COMMIT_BYTES, ({ size }) =>
        Math.max(size, COMMIT_BYTES / COMMIT_MOVES),
      )) {
        if (epoch.roster.hasClientWriters) return;
        // A second try would hand the same places to the reservation again.
        await engine.transact({ members: [], receipts: () => [], once: true }, async (attempt) => {
          const store = await this.find(attempt, dataset);
          if (!store) return;
          const { base } = attempt.file.geometry;
          const relative = batch.map((each) => ({ ...each, address: each.address - base }));
          await move(store, relative, ({ to, size, offset }) =>
            attempt.tx.reservation.give(to, size, offset ? "raw" : "metadata"),
          );
        });
      }
    }
  }

  private async candidatesPast(limit: number): Promise<Candidate[]> {
    const found: Candidate[][] = [];
    for (const dataset of Array.from(this.rewrites.datasets.values())) {
      const list = async (attempt: EngineAttempt): Promise<Candidate[]> => {
        const { base } = attempt.file.geometry;
        const store = await this.find(attempt, dataset);
        const movables = store ? await movablesPast(store, limit - base) : [];
        return movables.map(({ address, size, offset }) => ({
          address: address + base,
          size,
          offset,
          dataset,
        }));
      };
      found.push(await this.engine.transact({ members: [] }, list));
      await this.engine.pause([]);
    }
    return found.flat();
  }

  private find({ tx, file }: EngineAttempt, dataset: Rewritten): Promise<ChunkStore | undefined> {
    return findRewritten(file.context(tx), dataset, file.env.threads);
  }
}
