// What a workload on one shared file consists of. `runFileWorkload` adds the clients, the faults and the checks.
import type { FileOptions, OpenMode } from "../../client/blocks/open-options.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { Call, History } from "../check/history.ts";
import type { SimProcess } from "../world/process.ts";
import type { SeededRandom } from "../world/random.ts";
import type { StockReaders } from "./stock-readers.ts";
import type { StockFormat } from "./stock-views.ts";

export interface WorkloadHandle {
  flush(): Promise<void>;
  close(): Promise<{ flushed: boolean }>;
}

/** One call of one client. */
export interface Turn<File> {
  readonly file: File;
  readonly process: SimProcess;
  readonly call: Call;
  /** Above 0, and never used before. */
  readonly id: number;
  /** Now and then it has a time-out. */
  readonly wait: WaitOptions;
  /** For an action that is more than one call. */
  readonly history: History;
  readonly readers: StockReaders;
}

export interface Action<File> {
  readonly name: string;
  readonly weight: number;
  readonly readOnly?: boolean;
  /** It writes in place. A client that vanishes meanwhile keeps the file open until it is written off. */
  readonly pins?: boolean;
  readonly needsDumper?: boolean;
  /** Tells the call what it reads and writes. The writes come first where they can, since it may be killed. */
  run(turn: Turn<File>): Promise<void>;
}

export interface Workload<File extends WorkloadHandle> extends StockFormat {
  readonly actions: readonly Action<File>[];
  /** Makes the file before the clients start. Without this they race to create it. */
  create?(process: SimProcess, options: FileOptions): Promise<void>;
  open(process: SimProcess, mode: OpenMode, options: FileOptions): Promise<File>;
  /** Reads the whole model at one moment. Gives the count of bytes in use, if it can tell. */
  readAll(file: File, call: Call): Promise<number | undefined>;
  /** Runs last, with the finished file and the call that read it. */
  conclude?(bytes: Buffer, last: Call): Promise<void>;
}

/** Thrown in a transaction, to roll it back. */
export class ChangeOfMind extends Error {}

export const ID_STEP = 1 << 16;

/** Numbers that tell which call wrote them, and where each belongs. */
export function pattern(id: number, length: number): Int32Array {
  const values = new Int32Array(length);
  for (let index = 0; index < length; index++) values[index] = id * ID_STEP + index;
  return values;
}

/** The id of a whole pattern, 0 for zeros, and NaN for anything else. */
export function idOf(values: Int32Array, start = 0, length = values.length): number {
  const first = values[start];
  const step = first === 0 ? 0 : 1;
  for (let index = 1; index < length; index++)
    if (values[start + index] !== first + step * index) return Number.NaN;
  return first % ID_STEP === 0 ? first / ID_STEP : Number.NaN;
}

/** A run that does much of a few things finds other bugs than one that does a little of all. */
export function withRandomWeights<File>(random: SeededRandom, actions: Action<File>[]): Action<File>[] {
  return actions.map((action) => ({ ...action, weight: action.weight * random.pick([0.05, 1, 1, 4]) }));
}
