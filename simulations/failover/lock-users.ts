// Named locks and a space across failovers: one lock is held throughout, one is passed around, and the space counts.
// A newcomer goes to each new active member at once, while the others may still be with the deposed one.
import { type Client, connectClient } from "../../client/services/client.ts";
import type { Lock } from "../../client/services/lock.ts";
import type { Space } from "../../client/services/space.ts";
import { hasCode } from "../../shared/errors.ts";
import { deferred } from "../../shared/wait.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import type { GroupDeployment } from "./group.ts";

const HOUR_MS = 3_600_000;
const MIN_TURNS = 3;

/** A group that has never been reached is not waited for. */
async function connectPatiently(process: SimProcess): Promise<Client> {
  for (;;) {
    try {
      return await connectClient(process.env, undefined, { reconnectTimeoutMs: HOUR_MS });
    } catch (error) {
      if (!hasCode(error, "UNREACHABLE")) throw error;
      await process.sleep(500);
    }
  }
}

/** Starts the clients. The result lets them finish, and waits for their checks. */
export function startLockUsers(world: World, group: GroupDeployment): () => Promise<unknown> {
  let working = true;
  let latest: { lock: Lock; process: SimProcess } | undefined;
  let highestToken = 0;
  let counted = 0;
  let newcomerCounts = deferred();

  async function count(space: Space): Promise<void> {
    const before = counted;
    const start = await space.allocate(1);
    world.check(start >= before, `The range at ${start} was given after the one at ${before - 1}`);
    counted = Math.max(counted, start + 1);
  }

  async function readCount(space: Space): Promise<void> {
    const before = counted;
    const end = await space.getEoa();
    world.check(end >= before, `A stale read: the space ends at ${end}, after ${before} was acknowledged`);
  }

  async function takeTurn(client: Client, process: SimProcess): Promise<void> {
    const lock = await client.lock("passing");
    if (!lock.signal.aborted) {
      world.check(lock.token > highestToken, `The fencing token ${lock.token} follows ${highestToken}`);
      world.check(!latest?.process.alive || latest.lock.signal.aborted, "Two clients hold one lock");
      highestToken = lock.token;
      latest = { lock, process };
      world.count("lock turns");
    }
    await process.sleep(world.random.scale(1, 300));
    if (latest?.lock === lock) latest = undefined;
    await lock.release();
  }

  async function work(process: SimProcess): Promise<void> {
    const client = await connectPatiently(process);
    const name = `held by ${process.env.processes.self.pid}`;
    const held = await client.lock(name, { leaseMs: HOUR_MS });
    const space = await client.space("count");
    for (let turn = 0; working || turn < MIN_TURNS; turn++) {
      await takeTurn(client, process);
      await count(space);
      // A read is most likely to be stale just after a newcomer's change.
      await Promise.race([process.sleep(world.random.scale(100, 5000)), newcomerCounts.promise]);
      await readCount(space);
    }
    world.check(await held.isHeld(), "A held lock was lost in a failover");
    world.check((await client.tryLock(name, { independent: true })) === null, "A held lock was given again");
    await client.close();
  }

  async function visit(process: SimProcess): Promise<void> {
    const client = await connectPatiently(process);
    await count(await client.space("count"));
    newcomerCounts.resolve();
    newcomerCounts = deferred();
    await takeTurn(client, process);
    await client.close();
  }

  const users = [1, 2].map((number) =>
    world.run(`locker-${number}`, work, { host: "host-1", variables: group.variables }),
  );
  group.onActive = (variables) => {
    if (working) users.push(world.run(`newcomer-${users.length - 1}`, visit, { host: "host-2", variables }));
  };
  return () => {
    working = false;
    return Promise.all(users);
  };
}
