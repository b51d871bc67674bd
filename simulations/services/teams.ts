// Teams: every collective call gives what MPI's would, and where MPI would hang, an error names the rank.
import { isDeepStrictEqual } from "node:util";
import type { Client } from "../../client/services/client.ts";
import type { Team } from "../../client/services/team.ts";
import { hasCode, messageOf } from "../../shared/errors.ts";
import type { FaultKind } from "../world/faults.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { Cast, DISK_FAULTS } from "./cast.ts";

const KINDS = ["barrier", "broadcast", "allGather", "split", "allocate"] as const;
const PATIENCE_MS = 30_000;
const RANGE = 10;
/** These can keep a member away for too long. A team must ride out the others, and the coordinator's death. */
const BREAKING_FAULTS: readonly FaultKind[] = [
  "pause",
  "block",
  "partition",
  "stall",
  "halfOpen",
  ...DISK_FAULTS,
];

interface TeamStep {
  kind: (typeof KINDS)[number];
  root: number;
  /** By rank, for a split. */
  colors: number[];
  keys: number[];
  /** How many members have begun it. */
  entered: number;
  /** What an allocation gave. */
  start?: number;
}

/** One member that does not keep to the script. */
interface Misfit {
  rank: number;
  at: number;
  does: "never comes" | "leaves" | "makes another call";
}

class TeamJob {
  readonly steps: TeamStep[];
  readonly size: number;
  private readonly cast: Cast;
  private readonly name: string;
  private readonly misfit: Misfit | undefined;
  /** The starts of the ranges of all jobs. */
  private readonly starts: Set<number>;
  private bereaved = false;

  constructor(cast: Cast, name: string, starts: Set<number>) {
    const { random } = cast.world;
    const size = random.int(1, 5);
    const perRank = (most: number): number[] => Array.from({ length: size }, () => random.int(0, most));
    this.cast = cast;
    this.name = name;
    this.starts = starts;
    this.size = size;
    this.steps = Array.from({ length: random.int(2, 8) }, () => {
      return {
        kind: random.pick(KINDS),
        root: random.int(0, size - 1),
        colors: perRank(1),
        keys: perRank(2),
        entered: 0,
      };
    });
    if (size === 1 || random.chance(0.7)) return;
    const does = random.pick(["never comes", "leaves", "makes another call"] as const);
    this.misfit = { rank: random.int(0, size - 1), at: random.int(0, this.steps.length - 1), does };
  }

  async run(): Promise<void> {
    const { cast, misfit } = this;
    const { world } = cast;
    if (misfit)
      world.trace("note", `in ${this.name}, rank ${misfit.rank} ${misfit.does} at step ${misfit.at}`);
    const ranks = Array.from({ length: this.size }, (_, rank) => rank);
    const members = ranks
      .filter((rank) => misfit?.rank !== rank || misfit.does !== "never comes")
      .map((rank) => world.spawn(`rank-${rank}`, cast.placement(), (process) => this.member(process, rank)));
    for (const member of members) member.onEnd((ending) => (this.bereaved ||= ending === "killed"));
    await Promise.all(members.map(({ ended }) => ended));
  }

  private async member(process: SimProcess, rank: number): Promise<void> {
    const { cast, misfit, size } = this;
    const world: World = cast.world;
    await using client = await cast.connect(process);
    try {
      const team = await client.join(this.name, { rank, size, patienceMs: PATIENCE_MS });
      for (const [at, step] of this.steps.entries()) {
        await process.sleep(world.random.scale(1, 200));
        if (misfit?.rank === rank && misfit.at === at) {
          if (misfit.does === "leaves") return await team.leave();
          await (step.kind === "barrier" ? team.allGather(0) : team.barrier());
          world.fail(`A call of rank ${rank} completed that no other member made`);
        }
        const call = process.trace("call", `${step.kind} in ${this.name}`);
        await this.perform(client, team, at).finally(() => (call.until = world.now));
        world.count("collective calls");
      }
    } catch (error) {
      process.trace("call", `fails: ${messageOf(error)}`);
      this.judgeFailure(error);
    }
  }

  private async perform(client: Client, team: Team, at: number): Promise<void> {
    const world: World = this.cast.world;
    const { rank, size } = team;
    const step = this.steps[at];
    const { kind, root, colors, keys } = step;
    const ranks = Array.from({ length: size }, (_, each) => each);
    const valueOf = (member: number): string => `${this.name}, step ${at}, rank ${member}`;
    const expect = (actual: unknown, expected: unknown): void =>
      world.check(
        isDeepStrictEqual(actual, expected),
        () => `${kind} gave rank ${rank} ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`,
      );
    step.entered++;
    if (kind === "barrier") await team.barrier();
    else if (kind === "broadcast") expect(await team.broadcast(valueOf(rank), root), valueOf(root));
    else if (kind === "allGather") expect(await team.allGather(valueOf(rank)), ranks.map(valueOf));
    else if (kind === "split") {
      const peers = ranks.filter((each) => colors[each] === colors[rank]).sort((a, b) => keys[a] - keys[b]);
      await using part = await team.split(colors[rank], keys[rank]);
      expect([part.rank, await part.allGather(rank)], [peers.indexOf(rank), peers]);
    } else {
      const start = await team.allocate(await client.space("ids"), RANGE);
      world.check(
        step.start !== undefined || !this.starts.has(start),
        `The range at ${start} was given twice`,
      );
      this.starts.add(start);
      expect(start, (step.start ??= start));
    }
    world.check(
      step.entered === size,
      `${kind} let rank ${rank} go on when ${step.entered} of ${size} had come`,
    );
  }

  private judgeFailure(error: unknown): void {
    const { cast, misfit } = this;
    const world: World = cast.world;
    if (this.bereaved || cast.slow || world.faults.seen(...BREAKING_FAULTS)) {
      // TIMEOUT is for a join whose time ran out while the coordinator could not say who is missing.
      if (!hasCode(error, "TEAM_BROKEN", "TIMEOUT", ...(misfit ? (["TEAM_MISMATCH"] as const) : [])))
        cast.excuse(error);
      return world.count("teams broken by faults");
    }
    if (!misfit || !hasCode(error, misfit.does === "makes another call" ? "TEAM_MISMATCH" : "TEAM_BROKEN"))
      throw error;
    const named = new RegExp(`rank ${misfit.rank} (called|never came|\\("rank-${misfit.rank}"\\) left)`);
    world.check(
      named.test(messageOf(error)),
      `The error does not name rank ${misfit.rank}: ${messageOf(error)}`,
    );
    world.count("hangs explained");
  }
}

export async function runTeams(world: World): Promise<void> {
  const cast = new Cast(world);
  const starts = new Set<number>();
  const jobs = Array.from(
    { length: world.random.int(1, 4) },
    (_, index) => new TeamJob(cast, `job-${index}`, starts),
  );
  const calls = jobs.reduce((sum, { size, steps }) => sum + size * steps.length, 0);
  const runAll = async (): Promise<void> => {
    for (const job of jobs) await job.run();
  };
  await cast.underFaults(calls, runAll());
  await cast.inspect("forgetting the teams", async (client, process) => {
    await (await client.join("last", { rank: 0, size: 1 })).leave();
    while ((await client.status()).teams.count > 0) await process.sleep(1000);
  });
}
