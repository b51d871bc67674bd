// Named locks: exclusion, fencing tokens, order of arrival, deadlocks, and locks that outlast the coordinator.
import type { Client } from "../../client/services/client.ts";
import type { Lock, LockOptions } from "../../client/services/lock.ts";
import { hasCode } from "../../shared/errors.ts";
import type { WantedLock } from "../../shared/protocol/locks.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { Cast } from "./cast.ts";

const NAMES = ["a", "b", "c", "d"];
const HOUR_MS = 3_600_000;
/** Without faults, requests that are made this far apart arrive in order. */
const ARRIVAL_MS = 20;

interface SeenRequest {
  process: SimProcess;
  wants: WantedLock[];
  madeAt: number;
  /** The highest token that anyone had seen by then. */
  floor: number;
}

interface SeenGrant extends SeenRequest {
  lock: Lock;
  calm: boolean;
  inUse: boolean;
}

function conflict(first: SeenRequest, second: SeenRequest): boolean {
  return first.wants.some(({ name, mode }) =>
    second.wants.some((other) => other.name === name && (mode === "write" || other.mode === "write")),
  );
}

function textOf({ wants }: SeenRequest): string {
  return wants.map(({ name, mode }) => `${mode} ${name}`).join(", ");
}

/** Judges each grant against all that clients have seen before. */
class Grants {
  private readonly cast: Cast;
  private readonly all: SeenGrant[] = [];
  private highestToken = 0;

  constructor(cast: Cast) {
    this.cast = cast;
  }

  request(process: SimProcess, wants: WantedLock[]): SeenRequest {
    return { process, wants, madeAt: this.cast.world.now, floor: this.highestToken };
  }

  add(request: SeenRequest, lock: Lock): SeenGrant {
    const world: World = this.cast.world;
    const grant = { ...request, lock, calm: this.cast.calm, inUse: true };
    const who = `${request.process.name} (${textOf(request)}, token ${lock.token})`;
    world.check(!lock.signal.aborted, `${who} was given a lock that may be lost already`);
    world.check(lock.token > request.floor, `The token of ${who} is not above the earlier ${request.floor}`);
    for (const other of this.all) {
      const competitor = `${other.process.name} (${textOf(other)}, token ${other.lock.token})`;
      world.check(other.lock.token !== lock.token, `${who} and ${competitor} have one token`);
      if (!conflict(grant, other)) continue;
      const holds = other.inUse && other.process.alive && !other.lock.signal.aborted;
      world.check(!holds, `${who} and ${competitor} hold their locks at once`);
      world.check(lock.token > other.lock.token, `${who} trusts a lock that has passed on to ${competitor}`);
      const overtaken = grant.calm && grant.madeAt + ARRIVAL_MS < other.madeAt;
      world.check(!overtaken, `${competitor} overtook ${who}`);
    }
    this.all.push(grant);
    this.highestToken = Math.max(this.highestToken, lock.token);
    world.count("lock grants");
    return grant;
  }
}

interface LockHabits {
  turnsLeft: number;
  tasks: number;
  names: string[];
  /** The share of turns that ask for a second group while they hold the first. */
  nesting: number;
  cancellation: number;
}

class LockUser {
  private readonly cast: Cast;
  private readonly grants: Grants;
  private readonly process: SimProcess;
  private readonly habits: LockHabits;

  constructor(cast: Cast, grants: Grants, process: SimProcess, habits: LockHabits) {
    this.cast = cast;
    this.grants = grants;
    this.process = process;
    this.habits = habits;
  }

  async run(): Promise<void> {
    const { cast, process, habits } = this;
    const world: World = cast.world;
    await using client = await cast.connect(process);
    const own = `kept by ${process.env.processes.self.pid}`;
    const kept = await client.lock(own, { leaseMs: HOUR_MS }).catch((error: unknown) => cast.excuse(error));
    const task = async (): Promise<void> => {
      while (habits.turnsLeft-- > 0) {
        await this.takeTurn(client, habits.names, false);
        await process.sleep(world.random.scale(1, 200));
      }
    };
    await Promise.all(Array.from({ length: habits.tasks }, task));
    const held = kept && (await kept.isHeld().catch((error: unknown) => cast.excuse(error)));
    world.check(held !== false, `${process.name} lost a lock within its lease`);
  }

  private choose(names: string[]): WantedLock[] {
    const { random } = this.cast.world;
    const first = random.pick(names);
    return names
      .filter((name) => name === first || random.chance(0.15))
      .map((name) => ({ name, mode: random.chance(0.35) ? "read" : "write" }));
  }

  private async takeTurn(client: Client, names: string[], nested: boolean): Promise<void> {
    const { cast, process, habits } = this;
    const { world } = cast;
    const request = this.grants.request(process, this.choose(names));
    const options: LockOptions = {
      ...cast.cancellation(process, habits.cancellation),
      leaseMs: world.random.pick([1000, 4000, 4000, 15_000]),
      independent: !nested,
    };
    const way = world.random.pick(["withLock", "withLock", "lock", "lock", "tryLock"] as const);
    // Between the tasks of one client, only withLock tells which request a holder waits for.
    const mayNest = !nested && (way === "withLock" || habits.tasks === 1);
    const use = (lock: Lock): Promise<void> => this.hold(client, request, lock, mayNest);
    try {
      if (way === "withLock") return await client.withLock(request.wants, use, options);
      await using lock = await client[way](request.wants, options);
      if (lock) await use(lock);
    } catch (error) {
      process.trace("call", `${way} ${textOf(request)} fails: ${String(error)}`);
      if (nested && hasCode(error, "DEADLOCK")) world.count("deadlocks");
      else if (!cast.calm && hasCode(error, "LOCK_LOST")) world.count("lost locks");
      else cast.excuse(error, options);
    }
  }

  private async hold(client: Client, request: SeenRequest, lock: Lock, mayNest: boolean): Promise<void> {
    const { process, habits } = this;
    const { world } = process;
    const grant = this.grants.add(request, lock);
    const span = process.trace("lock", `holds ${textOf(request)}, token ${lock.token}`);
    await process.sleep(world.random.scale(1, world.random.chance(0.05) ? 8000 : 300));
    const others = habits.names.filter((name) => !lock.names.includes(name));
    if (mayNest && others.length > 0 && world.random.chance(habits.nesting)) {
      await this.takeTurn(client, others, true);
    }
    if (this.cast.calm && lock.signal.aborted) world.fail(`${process.name} lost a lock, with no fault`);
    grant.inUse = false;
    span.until = world.now;
  }
}

export async function runLocks(world: World): Promise<void> {
  const { random } = world;
  const cast = new Cast(world);
  const grants = new Grants(cast);
  const names = NAMES.slice(0, random.int(1, NAMES.length));
  const nesting = random.pick([0, 0.2, 0.6]);
  let turns = 0;
  const users = Array.from({ length: random.int(2, 4) }, (_, index) => {
    const habits = {
      turnsLeft: random.int(4, 10),
      tasks: random.pick([1, 1, 2, 3]),
      names,
      nesting,
      cancellation: random.pick([0, 0, 0.3]),
    };
    turns += habits.turnsLeft;
    const main = (process: SimProcess): Promise<void> => new LockUser(cast, grants, process, habits).run();
    return world.supervise(`client-${index + 1}`, cast.placement(), main).done;
  });
  await cast.underFaults(2 * turns, Promise.all(users));
  await cast.inspect("taking every lock", async (client) => {
    await client.withLock(names, async () => {
      const { waiting } = (await client.status()).locks;
      world.check(waiting === 0, `${waiting} requests wait although their clients have gone`);
    });
  });
}
