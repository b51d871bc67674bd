import type { Inode } from "./inode.ts";
import type { World } from "./world.ts";

const MAX_LOOKS = 200;

/**
 * Random faults seldom strike between the writes of a dump and their sync. This cuts the power there up to `count` times,
 * within `maxWrites` writes of a dump's beginning. Gives the function that stops it.
 */
export function cutPowerInDumps(world: World, count: number, maxWrites: number): () => void {
  const { random, pace } = world;
  let left = count;
  world.files.dumpObservers.push((path) => {
    if (left <= 0 || !random.chance(0.4)) return;
    left--;
    const inode = world.files.find(path) as Inode;
    const due = inode.changes + random.int(1, maxWrites);
    // It looks several times within a sync, so it finds the writes that the sync is for.
    const look = (looks: number): void => {
      if (left < 0 || looks === 0) return;
      if (inode.changes < due) return void world.after(pace.syncMs / 4, () => look(looks - 1));
      world.count("power cuts near dumps");
      world.cutPower();
    };
    look(MAX_LOOKS);
  });
  return () => void (left = -1);
}
