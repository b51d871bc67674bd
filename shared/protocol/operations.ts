// The messages of the engine, and the parts from which operations build the schemas of their arguments. Clients
// import only the types.
import * as z from "zod";
import { LIMITS, OPERATION_LIMITS } from "../limits.ts";
import { fileRequests } from "./files.ts";
import { bytes, count, randomId } from "./session.ts";

/** A type of elements. A string is a NumPy spelling, and an enumeration's values are in decimal. */
export type WireDtype =
  | string
  | { text: "utf-8" | "ascii"; size: number | null }
  | { fields: [name: string, dtype: WireDtype, offset: number][]; size: number }
  | { enum: [name: string, value: string][]; base: string }
  | { array: WireDtype; shape: number[] }
  | { vlen: WireDtype }
  | { opaque: string; size: number }
  | { reference: "object" | "region" }
  | { unsupported: string };

const MAX_RANK = 32;
const text = z.string();
const size = z.int().positive();
const shape: z.ZodType<readonly number[]> = z.array(count).max(MAX_RANK);
/** For each axis a start, a count and a step. */
const slab = z.array(count).max(3 * MAX_RANK);
const slabs = z.array(slab).max(OPERATION_LIMITS.parts);
/** A datatype message, or a `WireDtype` where the values go by columns. It is checked as it is parsed. */
const dtype = z.unknown();
const bound = z.int().nullable();
const selection = z
  .array(z.union([z.int(), z.null(), z.object({ start: bound, stop: bound, step: size })]))
  .max(MAX_RANK);

/** An object, and a moment at which it was at that address. A dataset may add the signature and the settled chunks that it had. */
const target = z.object({
  address: count,
  path: text,
  /** The commit position: an open period's id, and a commit's number in it. */
  mark: z.object({ life: text.max(64), seq: count }).nullish(),
  signature: count.nullish(),
  /** The sender has made it anonymous, and never linked it. */
  unlinked: z.boolean().nullish(),
  chunks: shape.nullish(),
});

/** Values for a dataset: stored pieces first, for each of `blocks` or of `chunks`, then elements for each slab. */
const content = z.object({
  slabs,
  /** The offsets of whole chunks, with a mask for one that has skipped filters which others pass. */
  chunks: z
    .array(z.union([shape, z.object({ offset: shape, filterMask: z.uint32() })]))
    .max(OPERATION_LIMITS.parts),
  /** Slabs of a contiguous dataset whose values lie packed in a piece. */
  blocks: slabs,
  /** Is added to every row number. */
  origin: count,
  /** In a transaction: so many elements of the one slab came in earlier messages. */
  held: count.optional(),
  /** The message has no slab, but so many more elements of the one to come. */
  hold: count.optional(),
});

/** What a resize has added. From `known` up to `before` lie rows that others had added unseen, as do those from `after` on. */
const room = z.object({ known: shape, before: shape, after: shape, isFresh: z.boolean() });

const attribute = z.object({ name: text, dtype, shape: shape.nullable() });

const plan = z.object({
  dtype,
  /** The committed datatype that the dataset uses, which must be that dtype. */
  namedType: target.nullish(),
  shape: shape.nullable(),
  /** Whether its values come in one piece, so that it needs no chunks for their sake. */
  hasData: z.boolean(),
  /** Those of `createDataset` that choose chunks and filters. */
  options: z.record(
    text.regex(/^(maxShape|chunks|compression(Level|Options)?|scaleOffset|shuffle|fletcher32)$/),
    z.unknown(),
  ),
});

/** What a copy leaves out, and what it takes along. */
const copyChoices = z.partialRecord(
  z.enum(["shallow", "withoutAttrs", "expandSoft", "expandExternal", "expandRefs", "materialize"]),
  z.boolean(),
);

export const argumentSchemas = {
  copyChoices,
  z,
  text,
  count,
  dtype,
  flag: z.boolean().nullish(),
  shape,
  lengths: z.array(count.nullable()).max(MAX_RANK),
  room,
  slab,
  slabs,
  selection,
  target,
  content,
  attribute,
  plan,
};

const transaction = z.object({ number: count, writes: z.boolean() });

/** What every operation's message has beside its `args`. */
export const operationFields = {
  member: randomId,
  /** Absent for the root group. `made` is the number of an earlier change, whose new object is meant. */
  at: z.union([target, z.object({ made: count, path: text })]).nullish(),
  /** For a change outside a transaction, as in a commit's receipt. */
  number: count.optional(),
  ack: count.optional(),
  /** The number of an earlier change. This one happens only if that has. */
  after: count.optional(),
  /** Makes it a part of that transaction, which starts with its first part. */
  transaction: transaction.optional(),
  /** Stored bytes: an address and a size in the member's reserved space, or the size of a piece in `bytes`. */
  pieces: z
    .array(z.union([z.tuple([count, size]), size]))
    .max(OPERATION_LIMITS.parts)
    .optional(),
  /** Whether dtypes and elements are as NumPy has them, rather than as files do. */
  columns: z.boolean().optional(),
  bytes: bytes.optional(),
};

/** What the engine asks of a client that lends files, each of which has a number. */
export type LenderQuestion =
  | { ask: "read"; file: number; address: number; length: number }
  | { ask: "find"; file: number; name: string; kind: "source" | "link" }
  | { ask: "open"; path: string }
  | { ask: "close"; file: number };

/** The count of bytes that were read, the number of a file that was opened, or where a name was found. */
const lenderAnswer = z.union([count, z.object({ folder: text, name: text, realPath: text }), z.null()]);

export const engineRequests = {
  /** For a client with no HDF5 code, in place of `open`. */
  open: fileRequests.open.omit({ format: true, settings: true, mount: true, relays: true }).extend({
    /** What the client knows of its host's cache of the file. With `absent`, it does not have the file. */
    cache: z.enum(["coherent", "bypassed", "unknown", "absent"]).default("unknown"),
    /** Whether the client goes to an owner that has invited it. */
    visits: z.boolean().optional(),
    /** The id of an owner that a reader may not ask for an invitation. Without one, it gets the last dump. */
    unreachableOwner: randomId.optional(),
    /** The open period in which a reader has been a guest. It never gets the last dump of that one. */
    joinedLife: randomId.optional(),
  }),
  end: z.object({ member: randomId, transaction, commit: z.boolean() }),
  /** `file` is the path of the file that the client lends as number 0, and no `address` is its root group. */
  import: z.object({
    ...operationFields,
    args: z.object({
      file: text,
      address: count.nullable(),
      path: text,
      to: text,
      options: copyChoices,
      /** In a transaction: an earlier request has built the copy, and this one links it. */
      isBuilt: z.boolean(),
    }),
  }),
  /** With no `answers`, the client takes its files back. */
  supply: z.object({
    member: randomId,
    answers: z.array(lenderAnswer).max(OPERATION_LIMITS.parts).nullable(),
    bytes: bytes.optional(),
  }),
  snapshot: z.object({ member: randomId }),
  /** With `direct`, the client has read the range from the file, and asks what to replace. */
  readSnapshot: z.object({
    member: randomId,
    address: count,
    length: count.max(LIMITS.snapshotReadBytes),
    direct: z.boolean(),
  }),
};

export type ArgumentSchemas = typeof argumentSchemas;
export type OperationRequest = z.output<z.ZodObject<typeof operationFields>> & { args: unknown };
export type ImportRequest = z.output<typeof engineRequests.import>;
export type Supply = z.output<typeof engineRequests.supply>;
export type LenderAnswer = z.output<typeof lenderAnswer>;
export type SnapshotRead = z.output<typeof engineRequests.readSnapshot>;
export type WireTarget = z.output<typeof target>;
export type WireTransaction = z.output<typeof transaction>;
export type WireContent = z.output<typeof content>;
export type WireAttribute = z.output<typeof attribute>;
export type WireRoom = z.output<typeof room>;
export type WirePlan = z.output<typeof plan>;
