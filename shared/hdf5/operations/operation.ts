// What an entry in the table of operations is, and what it works with.
import type * as z from "zod";
import type { ExtentTuple } from "../../extents.ts";
import type { ArgumentSchemas, WireTarget } from "../../protocol/operations.ts";
import type { ByteRange } from "../../range-map.ts";
import type { ObjectId } from "../../transactions/transaction.ts";
import type { FollowUp } from "../objects/hdf5-file.ts";
import type { Target } from "../objects/target.ts";
import type { Unstored } from "../types/addresses.ts";
import type { Datatype } from "../types/datatype.ts";
import type { HeapContext } from "../types/global-heap.ts";

/** The bulk of a call, which its operation takes in order. */
export interface Payload {
  /** A dtype in the arguments. */
  datatype(dtype: unknown): Datatype;
  elements(type: Datatype, count: number): Unstored;
  /** Makes the next piece of stored bytes a part of the object, and gives where it lies. */
  piece(object: ObjectId): Promise<{ address: number; size: number }>;
}

/** One run of an operation. */
export interface OperationCall {
  readonly ctx: HeapContext;
  /** The object that it is called on, which is known to be there. */
  readonly at: Target;
  readonly payload: Payload;
  /** Another object that its arguments name. Null is the root group. */
  locate(target: WireTarget | null): Target;
  /** Absent in a user's transaction, where all must happen in one commit. */
  readonly followUp?: (work: FollowUp) => void;
  /** The committed bytes in these extents of the whole file that no dump has written. Only the engine knows them. */
  readonly undumped?: (object: ObjectId, extents: readonly ExtentTuple[]) => ByteRange[] | undefined;
}

/** A change's is kept as JSON with its commit. `bytes` go in the answer's bulk part. */
export interface Result {
  bytes?: Uint8Array;
}

export interface OperationDefinition<Args, Outcome> {
  readonly changes: boolean;
  /** Whether it is quick where its payload is small, so that others may wait to share its commit. */
  readonly short?: boolean;
  /** A function, so that clients need not load the library of schemas. */
  readonly args: (schemas: ArgumentSchemas) => z.ZodType<Args>;
  readonly run: (call: OperationCall, args: Args) => Promise<Outcome>;
}

export function view<Args, Outcome extends object>(
  entry: Pick<OperationDefinition<Args, Outcome>, "args" | "run">,
): OperationDefinition<Args, Outcome> {
  return { ...entry, changes: false };
}

export function change<Args, Outcome extends object>(
  entry: Omit<OperationDefinition<Args, Outcome>, "changes">,
): OperationDefinition<Args, Outcome> {
  return { ...entry, changes: true };
}
