// What operations need of a file, whether they run in a client or in the engine.
import { LRUCache } from "lru-cache";
import type { Environment } from "../../environment.ts";
import type { Transaction } from "../../transactions/transaction.ts";
import { type Geometry, makeContext } from "../context.ts";
import type { Description } from "../datasets/stored-dataset.ts";
import type { Rewrites } from "../rewrites.ts";
import type { HeapContext, HeapCursor } from "../types/global-heap.ts";

const CACHED_DESCRIPTIONS = 1024;

export type FileStep<T> = (ctx: HeapContext) => Promise<T>;

/** Work that follows a call's commit in a commit of its own, and may leave more. */
export type FollowUp = (ctx: HeapContext) => Promise<FollowUp | undefined>;

export interface FileEnvironment extends Pick<Environment, "clock" | "disk" | "warn"> {
  /** Whether work such as compression may run on other threads, which makes its timing unrepeatable. */
  readonly threads: boolean;
}

export class Hdf5File {
  readonly env: FileEnvironment;
  /** The real path. */
  readonly path: string;
  readonly geometry: Geometry & { readonly path: string };
  /** Whether datasets may read raw data from the other files that they name. */
  readonly externalStorage: boolean;
  /** What was last found at each dataset's address, so that its messages are not decoded for every call. */
  readonly descriptions = new LRUCache<number, Description>({ max: CACHED_DESCRIPTIONS });
  /** Where objects were last found by their addresses. It is only a hint. */
  knownPaths = new Map<number, string>();
  /** HDF5 stores a time in 32 bits. */
  private readonly now = (): number => Math.floor(this.env.clock.wall() / 1000) >>> 0;
  /** Only an engine has them. */
  rewrites?: Rewrites;

  constructor(env: FileEnvironment, path: string, geometry: Geometry, externalStorage = false) {
    this.env = env;
    this.path = path;
    this.geometry = { ...geometry, path };
    this.externalStorage = externalStorage;
  }

  context(tx: Transaction, heap?: HeapCursor): HeapContext {
    return Object.assign(makeContext(tx, this.geometry, this.now), {
      heap,
      path: this.path,
      rewrites: this.rewrites,
    });
  }

  /** If the step fails it is rolled back, and a collection that it started with it. */
  async attempt<T>(tx: Transaction, heap: HeapCursor, step: FileStep<T>): Promise<T> {
    const before = heap.current;
    try {
      return await step(this.context(tx, heap));
    } catch (error) {
      heap.current = before;
      throw error;
    }
  }
}
