// Small changes to an HDF5 object that many clients want at once, done in the coordinator's process. Clients import
// only the types.
import * as z from "zod";
import { LIMITS } from "../limits.ts";
import { bytes, type Calls, count, randomId } from "./session.ts";

const text = z.string().min(1).max(LIMITS.pathLength);

const lengths = z.array(count).min(1).max(32);

/** A box of elements, and where the member has stored its chunks, in C order. Without `within` it is appended. */
const placement = z.object({
  within: z.object({ shape: lengths, start: lengths }).optional(),
  counts: lengths,
  chunks: z.array(z.tuple([count, count])).min(1),
});

export type Placement = z.output<typeof placement>;

export const errandRequests = {
  /** Committed under the member's own receipt, whole or not at all. */
  errand: z.object({
    member: randomId,
    number: count,
    ack: count,
    /** The object, and when it was found. */
    at: z.object({
      address: count,
      path: text,
      mark: z.object({ life: z.string().max(32), seq: count }).optional(),
    }),
    /** Paths from that group to new objects. `bytes` is the change list that makes those. */
    links: z.array(z.tuple([text, count])).optional(),
    /** The path from that group to a new object. `bytes` is its header, and it has nothing outside that. */
    header: text.optional(),
    /** The shape of rows for that dataset's end. `bytes` has them as they are stored. */
    rows: lengths.optional(),
    placements: z.array(placement).min(1).optional(),
    bytes,
  }),
  /** The member sends no more. */
  endErrands: z.object({ member: randomId }),
};

export type ErrandRequest = z.output<typeof errandRequests.errand>;

export type ErrandReply =
  /** `value` is the first row's index, or the header's address. `shared` is whether another member sent the object's last errand. */
  | { status: "accepted"; at: number; value: string; shared: boolean }
  /** It was not applied, for whatever reason. The client finds that out by doing the work itself. */
  | { status: "declined" };

export type ErrandCalls = Calls<typeof errandRequests, { errand: ErrandReply; endErrands: object }>;
