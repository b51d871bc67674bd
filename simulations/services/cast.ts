// What the scenarios of locks, spaces and teams share: a coordinator, clients, and which failures a fault excuses.
import { type Client, connectClient } from "../../client/services/client.ts";
import { type ErrorCode, hasCode } from "../../shared/errors.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { deploy, type Deployment } from "../deployment.ts";
import type { FaultKind } from "../world/faults.ts";
import type { ProcessOptions, SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";

export const DISK_FAULTS: readonly FaultKind[] = ["diskFull", "ioError", "failedSync"];
/** Faults are few and each has an end, so work that takes longer never will. */
const WORK_MS = 1_800_000;
const SETTLE_MS = 120_000;
const JOURNAL_WRITE_MS = 1000;
const STEPS_PER_CALL = 8;

export class Cast {
  readonly world: World;
  /** Whether frames and disk calls can be late by seconds although no fault has struck. */
  readonly slow: boolean;
  private readonly deployment: Deployment;

  constructor(world: World) {
    this.world = world;
    this.slow = world.faults.has("delay");
    this.deployment = deploy(world, world.random.pick(["local", "serve", "serve"]));
  }

  /** Whether nothing has gone wrong so far. */
  get calm(): boolean {
    return !this.slow && !this.world.faults.seen();
  }

  placement(): ProcessOptions {
    const { hosts, variables } = this.deployment;
    return { host: this.world.random.pick(hosts), variables, endsWhenIdle: true };
  }

  /** A coordinator that has never been reached is not waited for, so this asks again. */
  async connect(process: SimProcess): Promise<Client> {
    const url = process.env.variable("H5COORD_URL") ?? "local";
    for (;;) {
      try {
        return await connectClient(process.env, url, { name: process.name });
      } catch (error) {
        if (!hasCode(error, "UNREACHABLE", "IO_ERROR", "DISK_FULL")) throw error;
        await process.sleep(500);
      }
    }
  }

  /** Now and then, options that give a call up early. */
  cancellation({ env }: SimProcess, share: number): WaitOptions {
    const { random } = this.world;
    if (!random.chance(share)) return {};
    const ms = random.scale(0.1, 500);
    if (random.chance(0.5)) return { timeoutMs: ms };
    const controller = new AbortController();
    env.clock.after(ms, () => controller.abort(), true);
    return { signal: controller.signal };
  }

  /** Throws the error again, unless the call's options or the faults so far explain it. */
  excuse(error: unknown, { signal, timeoutMs }: WaitOptions = {}): void {
    const codes: ErrorCode[] = [];
    if (timeoutMs !== undefined) codes.push("TIMEOUT", "OUTCOME_UNKNOWN");
    if (signal?.aborted) codes.push("ABORTED", "OUTCOME_UNKNOWN");
    if (this.world.faults.seen()) codes.push("UNREACHABLE", "OUTCOME_UNKNOWN");
    if (this.world.faults.seen(...DISK_FAULTS)) codes.push("IO_ERROR", "DISK_FULL", "NOT_ACTIVE");
    if (!hasCode(error, ...codes)) throw error;
  }

  /** Lets faults strike during about this many calls, and waits until nothing is left of them. */
  async underFaults(calls: number, work: Promise<unknown>): Promise<void> {
    const { world } = this;
    world.faults.start({ count: world.random.int(1, 6), steps: calls * STEPS_PER_CALL });
    await world.within(WORK_MS, "the clients' work", work);
    world.faults.stop();
    // A request shares the fate of a journal write that is under way, which a fault may have struck already.
    if (world.faults.seen(...DISK_FAULTS)) await world.sleep(JOURNAL_WRITE_MS);
    while ([...world.processes].some(({ frozen }) => frozen)) await world.sleep(500);
  }

  /** Runs a last client, for which nothing may fail. */
  inspect(what: string, look: (client: Client, process: SimProcess) => Promise<void>): Promise<void> {
    const main = async (process: SimProcess): Promise<void> => {
      await using client = await this.connect(process);
      await look(client, process);
    };
    return this.world.within(SETTLE_MS, what, this.world.run("inspector", main, this.placement()));
  }
}
