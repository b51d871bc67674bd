// A dataset as one attempt at an operation finds it in its header.
import { invariant } from "../../errors.ts";
import { lookup3 } from "../bytes/checksum.ts";
import { corrupt, unsupported } from "../bytes/fields.ts";
import { type HeaderMessage, MessageFlag, MessageType } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import { decodeDataspace, withShape } from "../types/dataspace.ts";
import type { Datatype } from "../types/datatype.ts";
import { decodeDatatype } from "../types/datatype-message.ts";
import type { HeapContext } from "../types/global-heap.ts";
import type { Filter } from "./filters/codec.ts";
import { Pipeline } from "./filters/pipeline.ts";
import { decodeFill, decodeOldFill, type Fill, FILL_TIME } from "./messages/fill-value.ts";
import { decodeFilters } from "./messages/filter-pipeline.ts";
import {
  type ChunkedLayout,
  decodeLayout,
  encodeLayout,
  type Layout,
  type WritableLayout,
} from "./messages/layout.ts";
import { product, sameNumbers, type Slab } from "./selection.ts";

/** What never changes in a dataset's life, apart from provisional chunks. */
export interface Traits {
  readonly datatype: Datatype;
  readonly maxShape: readonly (number | null)[];
  readonly chunks: readonly number[] | null;
  /** Whether a write may still change the chunk shape. */
  readonly provisional: boolean;
  readonly filters: readonly Filter[];
  readonly fill: Fill;
}

/** The traits that a handle keeps between operations, and the messages that they came from. */
export interface Description extends Traits {
  readonly messages: readonly (Uint8Array | undefined)[];
  readonly pipeline: Pipeline;
}

/** The messages of a description, in the order of `messages`. */
const DESCRIBING = [
  MessageType.datatype,
  MessageType.filters,
  MessageType.fillValue,
  MessageType.oldFillValue,
];

/** The version 1 B-tree stores a chunk's size in 32 bits. */
export const MAX_CHUNK_BYTES = 2 ** 32 - 1;

export function pipelineOf({ datatype, chunks, filters }: Omit<Traits, "fill">, threads: boolean): Pipeline {
  return new Pipeline(filters, product(chunks ?? []) * datatype.size, threads);
}

/** Spelled out, since a spread with overrides is slow enough to show in the cost of creating a dataset. */
export function descriptionOf(
  { datatype, maxShape, chunks, provisional, filters }: Omit<Traits, "fill">,
  fill: Fill,
  messages: Description["messages"],
  pipeline: Pipeline,
): Description {
  return { datatype, maxShape, chunks, provisional, filters, fill, messages, pipeline };
}

/** The description of the same dataset after its provisional chunks have changed. */
export function withChunks(
  before: Description,
  chunks: readonly number[],
  provisional: boolean,
): Description {
  const traits = { ...before, chunks, provisional };
  return descriptionOf(traits, before.fill, before.messages, pipelineOf(traits, before.pipeline.threads));
}

/** The chunk shape that a handle may count on. */
export function settledChunks({ chunks, provisional }: Traits): number[] | undefined {
  return chunks && !provisional ? [...chunks] : undefined;
}

const signatures = new WeakMap<Description, number>();

/** A checksum of the description without its chunk shape, which is the same in every process and at all times. */
export function signatureOf(description: Description): number {
  let signature = signatures.get(description);
  if (signature !== undefined) return signature;
  const { messages, maxShape, chunks } = description;
  const bodies = DESCRIBING.map((_, index) => {
    const body = messages[index] ?? new Uint8Array(0);
    // A header that is rewritten may pad its messages differently.
    return body.subarray(0, body.findLastIndex((byte) => byte !== 0) + 1);
  });
  const sizes = JSON.stringify([maxShape, chunks !== null, bodies.map(({ length }) => length)]);
  signatures.set(description, (signature = lookup3(Buffer.concat([Buffer.from(sizes), ...bodies]))));
  return signature;
}

/** What an element that was never written reads as. Undefined for zeros. */
export function blankOf({ fill }: Traits): Uint8Array | undefined {
  return fill.fillTime === FILL_TIME.never ? undefined : fill.value;
}

function describe(
  header: ObjectHeader,
  messages: Description["messages"],
  { maxShape, chunks, provisional }: Pick<Traits, "maxShape" | "chunks" | "provisional">,
  threads: boolean,
): Description {
  const { ctx } = header;
  const [datatypeBody, filtersBody, fillBody, oldFillBody] = messages;
  if (!datatypeBody) throw corrupt("a dataset", "has no datatype");
  const datatype = decodeDatatype(datatypeBody);
  const fill = fillBody ? decodeFill(fillBody, ctx) : decodeOldFill(oldFillBody, ctx);
  if (fill.value && fill.value.length !== datatype.size) throw corrupt("a fill value", "has the wrong size");
  const filters = filtersBody && chunks ? decodeFilters(filtersBody, ctx) : [];
  const traits = { datatype, maxShape, chunks, provisional, filters };
  return descriptionOf(traits, fill, messages, pipelineOf(traits, threads));
}

/** Undefined for a shared message. The others need no waiting, which shows in the cost of an append. */
function ownBody({ flags, body }: HeaderMessage): Buffer | undefined {
  return flags & MessageFlag.shared ? undefined : body;
}

function sameBytes(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  if (!a || !b) return a === b;
  // A header that is rewritten may pad its messages differently.
  for (let at = Math.min(a.length, b.length) - 1; at >= 0; at--) if (a[at] !== b[at]) return false;
  return true;
}

export class StoredDataset {
  readonly header: ObjectHeader;
  ctx: HeapContext;
  description: Description;
  readonly datatype: Datatype;
  readonly maxShape: readonly (number | null)[];
  readonly filters: readonly Filter[];
  readonly fill: Fill;
  /** The null dataspace has no elements. Its shape is taken as [0]. */
  readonly nullSpace: boolean;
  shape: readonly number[];
  layout: Layout;
  /** Fills in a slab of a virtual dataset, once a client has looked at its sources. */
  readSources?: (slab: Slab, values: Buffer) => Promise<void>;

  constructor(
    header: ObjectHeader,
    description: Description,
    shape: readonly number[] | null,
    layout: Layout,
  ) {
    this.header = header;
    this.ctx = header.ctx;
    this.description = description;
    this.datatype = description.datatype;
    this.maxShape = description.maxShape;
    this.filters = description.filters;
    this.fill = description.fill;
    this.nullSpace = shape === null;
    this.shape = shape ?? [0];
    this.layout = layout;
  }

  /** `known` becomes its description, if it still fits. */
  static async load(header: ObjectHeader, known?: Description, threads = false): Promise<StoredDataset> {
    const { ctx } = header;
    const spaceMessage = header.find(MessageType.dataspace);
    const spaceBody =
      spaceMessage && (ownBody(spaceMessage) ?? (await readMessage(header, MessageType.dataspace)));
    const layoutMessage = header.find(MessageType.layout);
    if (!spaceBody || !layoutMessage)
      throw corrupt(`the dataset at ${header.address}`, "has no shape or layout");
    const space = decodeDataspace(spaceBody, ctx);
    const maxShape = space.maxShape ?? [0];
    const layout = decodeLayout(layoutMessage.body, ctx);
    const chunks = layout.kind === "chunked" ? layout.chunks : null;
    const provisional = layout.kind === "chunked" && layout.provisional === true;
    const messages: (Uint8Array | undefined)[] = [];
    for (const type of DESCRIBING) {
      const message = header.find(type);
      messages.push(message && (ownBody(message) ?? (await readMessage(header, type))));
    }
    const isKnown =
      known &&
      messages.every((body, index) => sameBytes(body, known.messages[index])) &&
      sameNumbers(maxShape, known.maxShape) &&
      provisional === known.provisional &&
      sameNumbers(chunks ?? [], known.chunks ?? []);
    const description = isKnown
      ? known
      : describe(header, messages, { maxShape, chunks, provisional }, threads);
    return new StoredDataset(header, description, space.shape, layout);
  }

  get address(): number {
    return this.header.address;
  }

  get chunks(): readonly number[] | null {
    return this.description.chunks;
  }

  get provisional(): boolean {
    return this.description.provisional;
  }

  /** The id that long reads of settled values are validated against. */
  get guard(): number {
    return this.header.address + 1;
  }

  /** The size of all the values. */
  get byteLength(): number {
    return product(this.shape) * this.datatype.size;
  }

  get isExternal(): boolean {
    return this.header.find(MessageType.externalFiles) !== undefined;
  }

  /** The layout, once it is known to agree with the shape and the datatype. */
  storage(): WritableLayout {
    const { layout, shape, maxShape, byteLength } = this;
    if (layout.kind === "virtual") {
      throw unsupported(
        "A virtual dataset has no values, chunks or shape of its own to use or change. Its sources have them.",
      );
    }
    if (layout.kind === "chunked") {
      const fits = shape.every((length, axis) => length <= (maxShape[axis] ?? length));
      if (!fits || layout.chunks.length !== shape.length || layout.elementSize !== this.datatype.size) {
        throw corrupt("a dataset's chunks", "do not agree with its shape and datatype");
      }
      if (this.description.pipeline.chunkBytes > MAX_CHUNK_BYTES) {
        throw unsupported("Chunks of 4 GiB or more are not supported");
      }
      return layout;
    }
    const size = layout.kind === "compact" ? layout.data.length : (layout.size ?? byteLength);
    const stored = layout.kind === "compact" || layout.address !== undefined;
    if (stored && size < byteLength) throw corrupt("a dataset's storage", "is smaller than its values");
    return layout;
  }

  /** Fails unless the values and the shape may be changed. */
  assertEditable(): void {
    this.header.assertEditable();
    if (this.isExternal) {
      throw unsupported("A dataset whose values lie in external files cannot be changed. Copy it first.");
    }
  }

  async setShape(shape: readonly number[]): Promise<void> {
    const message = this.header.find(MessageType.dataspace);
    const body = message && (ownBody(message) ?? (await readMessage(this.header, MessageType.dataspace)));
    invariant(message && body, "a loaded dataset has a dataspace");
    await this.header.replace(message, withShape(body, shape, this.ctx));
    this.header.touch();
    this.shape = shape;
  }

  async setLayout(layout: WritableLayout): Promise<void> {
    const message = this.header.find(MessageType.layout);
    invariant(message, "a loaded dataset has a layout");
    await this.header.replace(message, encodeLayout(layout, this.ctx, this.byteLength));
    this.layout = layout;
  }

  /** Replaces provisional chunks. The caller sees to those that are stored. */
  async setChunks(
    before: ChunkedLayout,
    chunks: readonly number[],
    provisional: boolean,
  ): Promise<ChunkedLayout> {
    invariant(before.provisional, "settled chunks never change");
    const layout = { ...before, chunks, provisional };
    await this.setLayout(layout);
    this.description = withChunks(this.description, chunks, provisional);
    return layout;
  }
}
