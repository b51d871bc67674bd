// Who keeps dumps out by holding the shared `flock`: stock readers, and snapshots of the file at rest.
import { isDeepStrictEqual } from "node:util";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { STOCK_READER, type StockViews } from "./stock-views.ts";

const SHORT_STAYS = 4;
const LOOKS_PER_STAY = 4;

interface Stay {
  readonly from: number;
  until: number;
}

export class StockReaders {
  private readonly world: World;
  private readonly stays: Stay[] = [];

  constructor(world: World) {
    this.world = world;
  }

  /** The process counts as one until it ends, or the result is called. */
  enter(process: SimProcess): () => void {
    const stay = { from: this.world.now, until: Infinity };
    this.stays.push(stay);
    const leave = (): void => void (stay.until = Math.min(stay.until, this.world.now));
    process.onEnd(leave);
    return leave;
  }

  /** Whether one has had the file open at any time since then. */
  wereInSince(time: number): boolean {
    return this.stays.some(({ until }) => until >= time);
  }

  /** Whether one has had the file open all the time since then. */
  stayedSince(time: number): boolean {
    return this.stays.some(({ from, until }) => from <= time && until === Infinity);
  }

  /** Takes the lock as libhdf5 does: a few times for a moment, or else once, for longer than a flush waits. */
  start(path: string, views: StockViews, staysLong: boolean): Promise<void> {
    const { world } = this;
    const { random } = world;
    let left = staysLong ? 1 : SHORT_STAYS;
    const stay = async (process: SimProcess): Promise<void> => {
      const leave = this.enter(process);
      const reading = process.trace("lock", `reads ${path}`);
      const first = views.look();
      // libhdf5 lets go of a file that it refuses.
      const isRefused = !first && views.format.marksHalfDumps;
      const stayMs = staysLong ? random.scale(3000, 40_000) : random.scale(1, 4000);
      // Most commits come early in a long stay, so the looks begin close together.
      for (let looks = LOOKS_PER_STAY; looks > 0 && !isRefused; looks--) {
        await process.sleep(stayMs / 2 ** looks);
        if (first && !isDeepStrictEqual(first, views.look() ?? first))
          world.fail("The file changed under a stock reader that had it open");
      }
      reading.until = world.now;
      leave();
      if (staysLong && !isRefused) world.count("long stock reads");
    };
    return world.run(STOCK_READER, async (process) => {
      while (left-- > 0) {
        do await process.sleep(random.scale(20, staysLong ? 500 : 2000));
        while (!world.files.exists(path));
        const file = await process.env.disk.open(path, "read").catch(() => undefined);
        while (file && !file.tryLock("shared")) await process.sleep(random.scale(1, 100));
        if (file) await stay(process);
        await file?.close();
      }
    });
  }
}
