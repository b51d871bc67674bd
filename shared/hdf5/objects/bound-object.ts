// An object together with a way to run steps on it. Work of several commits, such as a copy, is written against this.
import type { ObjectId } from "../../transactions/transaction.ts";
import type { WaitOptions } from "../../wait.ts";
import type { Context } from "../context.ts";
import type { HeapContext } from "../types/global-heap.ts";
import type { Hdf5File } from "./hdf5-file.ts";
import type { Target } from "./target.ts";

export type ObjectStep<T> = (ctx: HeapContext, address: number) => Promise<T>;

export interface BoundObject extends Target {
  view<T>(step: ObjectStep<T>, options?: WaitOptions): Promise<T>;
  /** Without a queue, the step has a commit of its own. */
  update<T>(step: ObjectStep<T>, options?: WaitOptions, queue?: ObjectId): Promise<T>;
  /** Binds an object that a step on this one has found or made. */
  reach(ctx: Context, address: number, path: string): BoundObject;
  root(): BoundObject;
}

/** An object whose steps are all a part of one running operation. */
export function bindWithin(ctx: HeapContext, file: Hdf5File, address: number, path: string): BoundObject {
  return {
    file,
    address,
    path,
    position: undefined,
    view: (step) => step(ctx, address),
    update: (step) => step(ctx, address),
    reach: (_, other, way) => bindWithin(ctx, file, other, way),
    root: () => bindWithin(ctx, file, ctx.root, "/"),
  };
}
