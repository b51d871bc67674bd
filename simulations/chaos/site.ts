// Where a round's processes run, and what can happen to them there besides a writer's death.
import type { SeededRandom } from "../world/random.ts";
import type { BackupTally } from "./backups.ts";
import type { Program } from "./program.ts";

export const FILE_NAME = "run.h5";

export interface Tally {
  kills: Record<"writer" | "coordinator" | "dumper", number>;
  /** Those of the killed writers that ran Python. */
  pythonKills: number;
  pauses: number;
  hosts: { killed: number; cutOff: number; jobsEnded: number };
  acknowledged: number;
  changes: number;
  backups: BackupTally;
}

export interface Place {
  host?: string;
  /** A command that runs a program there. */
  prefix: string[];
}

export interface Writer extends Place {
  program: Program;
  isPython: boolean;
  acknowledged: number;
  paused: boolean;
}

/** A round, as its site sees it. */
export interface Victims {
  readonly random: SeededRandom;
  readonly tally: Tally;
  readonly writers: ReadonlySet<Writer>;
  kill(writers: Iterable<Writer>): Promise<void>;
}

export interface Site {
  readonly name: string;
  readonly dataFolder: string;
  /** Python needs a coordinator that reaches the file. */
  readonly takesPython: boolean;
  start(onFailure: (error: Error) => void): Promise<void>;
  placeForWriter(random: SeededRandom): Place;
  /** For backups and the last recovery, which come to no harm. */
  safePlace(): Place;
  harm(victims: Victims, writer: Writer): Promise<void>;
  /** Whether, after this reading of `performance.now()`, a pause has gone on for longer than a snapshot waits. */
  hasStalledSince(time: number): boolean;
  /** Leaves nothing running. */
  stop(): Promise<void>;
}
