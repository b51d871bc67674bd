// Looks into a running coordinator now and then, for what no client can see.
import type { Coordinator } from "../../coordinator/core/coordinator.ts";
import type { FileStatus, ObjectLockStatus } from "../../shared/protocol/file-status.ts";
import type { SimProcess } from "../world/process.ts";

const FRAMES_PER_AUDIT = 12;

function clash(first: ObjectLockStatus, second: ObjectLockStatus): number | undefined {
  return first.write.find((object) => second.write.includes(object) || second.read.includes(object));
}

function faultOf({ locks, space }: FileStatus): string | undefined {
  const held = locks.filter((group) => group.held);
  for (const first of held) {
    for (const second of held) {
      const object = first === second ? undefined : clash(first, second);
      if (object !== undefined) return `${first.client} and ${second.client} both hold object ${object}`;
    }
  }
  const { eoa, live, free, reserved, held: freed } = space;
  if (live >= 0 && live + free + reserved + freed === eoa) return undefined;
  return `its space does not add up: ${JSON.stringify({ eoa, live, free, reserved, freed })}`;
}

/** Fails the run if two clients hold conflicting locks on a file's objects, or its space is counted twice. */
export function auditCoordinator(process: SimProcess, coordinator: Coordinator): void {
  const { world } = process;
  world.count("coordinators");
  let frames = 0;
  let counted = 0;
  world.network.observers.push((receiver) => {
    if (receiver.process !== process || ++frames % FRAMES_PER_AUDIT !== 0) return;
    const status = coordinator.status();
    const { operations } = status.engine as { operations: number };
    if (operations > counted) world.count("engine operations", operations - counted);
    counted = operations;
    for (const file of (status.files ?? []) as FileStatus[]) {
      world.count("audits");
      const fault = faultOf(file);
      if (fault) world.fail(`In ${file.path}, ${fault}`);
    }
  });
}
