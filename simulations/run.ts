import "../shared/node/no-maglev.ts";

import { checkSettings } from "../shared/options.ts";
import { launcherFor } from "./coordinators.ts";
import { traceMessages } from "./report/messages.ts";
import { type FaultKind, formatFaults, parseFaults } from "./world/fault-list.ts";
import type { TraceEvent } from "./world/trace.ts";
import { type Failure, World } from "./world/world.ts";

/** A workload with its checks. */
export interface Scenario {
  readonly name: string;
  /** One line, for `--list`. */
  readonly description?: string;
  /** Its share of the seeds when no scenario is named. Default 1. */
  readonly weight?: number;
  /** @internal It is stuck after this many steps without a call or a fault. Heartbeats would keep it going for minutes. */
  readonly maxIdleSteps?: number;
  /** Starts processes and faults, waits for them, and checks the outcome. It fails by throwing. */
  run(world: World): Promise<void>;
}

/** How to run a scenario. */
export interface RunOptions {
  /** Any whole number from 0 up. */
  seed: number;
  /** Puts every message and disk call in the trace. The run itself stays the same. */
  detailed?: boolean;
  /** The kinds of fault to allow. By default the seed picks some. */
  faults?: readonly FaultKind[];
  /** These faults and no others, written as a result's `faultList` is. */
  faultList?: string;
}

/** What came of one seed. */
export interface RunResult {
  scenario: string;
  seed: number;
  /** Undefined when the run passed. */
  failure: Failure | undefined;
  events: TraceEvent[];
  virtualMs: number;
  steps: number;
  /** How often each kind of fault struck. */
  faults: Partial<Record<FaultKind, number>>;
  /** The conditions and strikes of this run, such as `delay,kill@57:writer-1`, or `none`. */
  faultList: string;
  counts: Record<string, number>;
}

/** Runs one seed of a scenario. Run one at a time: a rejection that nobody handles fails every run under way. */
export async function simulate(scenario: Scenario, options: RunOptions): Promise<RunResult> {
  checkSettings("simulate", options, {
    seed: "any",
    detailed: "boolean",
    faults: "any",
    faultList: "any",
  });
  const list = options.faultList === undefined ? undefined : parseFaults(String(options.faultList));
  const world = new World({ ...options, list, maxIdleSteps: scenario.maxIdleSteps, launcherFor });
  if (world.detailed) traceMessages(world);
  const failure = await world.play(() => scenario.run(world));
  return {
    scenario: scenario.name,
    seed: options.seed,
    failure,
    events: world.events,
    virtualMs: world.now,
    steps: world.scheduler.steps,
    faults: world.faults.struck,
    faultList: formatFaults(world.faults.list),
    counts: world.counts,
  };
}
