import { invariant } from "../../errors.ts";
import { corrupt, roundUp, setUint, unsupported } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { MAX_BLOCK_SIZE, readBlock, visitOnce } from "./blocks.ts";
import {
  type Chunk,
  continuationPrefix,
  decodeChunk,
  decodePrefix,
  encodeChunk,
  encodePrefix,
  hasLongPrefix,
  HeaderFlag,
  type HeaderStyle,
  MAX_PREFIX,
  MAX_ROOM,
  messageSize,
  roomIn,
  SHORTEST_HEADER,
  truncateChunk,
} from "./header-chunks.ts";
import {
  DEFAULT_MAX_COMPACT,
  forbidsWriting,
  type HeaderMessage,
  isKnownType,
  MessageFlag,
  MessageType,
  type NewMessage,
} from "./messages.ts";
import { type HeaderOptions, layOutHeader, ORDER_FLAGS, toBody, toMessage } from "./new-header.ts";
import { type HeaderTimes, noteChange, readTimes, setStoredTimes, storedTimes } from "./times.ts";

/** The room that a new continuation chunk, or one that was cut down, has beyond its messages. */
const CONTINUATION_SPARE = 128;

/**
 * An object's header, of either version. Its first chunk never moves. Every edit is written at once, and
 * edits of one object must not overlap in time.
 */
export class ObjectHeader {
  readonly ctx: Context;
  readonly address: number;
  /** Up to this many attributes stay in the header. */
  readonly maxCompactAttributes: number;
  private style: HeaderStyle;
  private chunks: Chunk[];

  private constructor(
    ctx: Context,
    style: HeaderStyle,
    chunks: Chunk[],
    maxCompactAttributes = DEFAULT_MAX_COMPACT,
  ) {
    this.ctx = ctx;
    this.address = chunks[0].address;
    this.style = style;
    this.chunks = chunks;
    this.maxCompactAttributes = maxCompactAttributes;
  }

  /** The header at `address`: the same instance throughout an attempt. */
  static load(ctx: Context, address: number): Promise<ObjectHeader> {
    let header = ctx.headers.get(address) as Promise<ObjectHeader> | undefined;
    if (header === undefined) {
      header = ObjectHeader.read(ctx, address, address);
      ctx.headers.set(address, header);
    }
    return header;
  }

  /** Reads a header afresh, as a part of `object`. */
  static async read(ctx: Context, object: number, address: number): Promise<ObjectHeader> {
    const what = `the object header at ${address}`;
    let start = await ctx.tx.read(object, address, SHORTEST_HEADER);
    if (hasLongPrefix(start)) start = await ctx.tx.read(object, address, MAX_PREFIX);
    const prefix = decodePrefix(start, ctx, what);
    const first = await readBlock(ctx, object, address, prefix.chunkSize, what);
    const chunks = [decodeChunk(prefix, address, first, prefix.size, what)];
    const seen = new Set([address]);
    let total = first.length;
    for (const chunk of chunks) {
      for (const link of chunk.messages) {
        if (link.flags & MessageFlag.failIfUnknown && !isKnownType(link.type)) {
          throw unsupported(`${what} has a message of the unknown type ${link.type} that readers must know.`);
        }
        if (link.type !== MessageType.continuation) continue;
        const reader = new Reader(link.body, ctx, what);
        const next = reader.definedAddress();
        const size = reader.length();
        visitOnce(seen, next, what);
        total += size;
        if (total > MAX_BLOCK_SIZE) throw corrupt(what, "is impossibly large");
        const bytes = await readBlock(ctx, object, next, size, what);
        if (prefix.version === 2) new Reader(bytes, ctx, what).signature("OCHK");
        chunks.push({ ...decodeChunk(prefix, next, bytes, prefix.version === 1 ? 0 : 4, what), link });
      }
    }
    return new ObjectHeader(ctx, prefix, chunks, prefix.maxCompactAttributes);
  }

  /** Makes a new object, with a link count of one. */
  static async create(
    ctx: Context,
    messages: readonly NewMessage[],
    options: HeaderOptions = {},
  ): Promise<ObjectHeader> {
    const { style, chunk } = layOutHeader(ctx, messages, options);
    chunk.address = await ctx.tx.allocate(chunk.size, "metadata");
    const header = new ObjectHeader(ctx, style, [chunk]);
    ctx.tx.create(header.address);
    ctx.headers.set(header.address, Promise.resolve(header));
    header.save(chunk);
    return header;
  }

  /** For reading: the header of another file, which is known to have the same bytes there. */
  within(ctx: Context): ObjectHeader {
    return new ObjectHeader(ctx, this.style, this.chunks, this.maxCompactAttributes);
  }

  get version(): 1 | 2 {
    return this.style.version;
  }

  get tracksAttributeOrder(): boolean {
    return (this.style.flags & HeaderFlag.tracksOrder) !== 0;
  }

  get indexesAttributeOrder(): boolean {
    return (this.style.flags & HeaderFlag.indexesOrder) !== 0;
  }

  get kind(): "group" | "dataset" | "datatype" | undefined {
    if (this.find(MessageType.linkInfo) ?? this.find(MessageType.symbolTable)) return "group";
    if (!this.find(MessageType.datatype)) return undefined;
    return this.find(MessageType.dataspace) ? "dataset" : "datatype";
  }

  /** All but null and continuation messages. */
  get messages(): HeaderMessage[] {
    return this.chunks.flatMap(({ messages }) =>
      messages.filter(({ type }) => type !== MessageType.continuation),
    );
  }

  /** How many hard links, and uses as a committed datatype, lead here. */
  get linkCount(): number {
    if (this.version === 1) return this.chunks[0].prefix.readUInt32LE(4);
    const message = this.find(MessageType.linkCount);
    return message ? new Reader(message.body, this.ctx, "a link count", 1).u32() : 1;
  }

  /** Whether libhdf5 would destroy this header by changing it, or has. `assertEditable` mends that. */
  get hasBadNulls(): boolean {
    return this.chunks.some((chunk) => chunk.hasBadNulls);
  }

  get times(): HeaderTimes | undefined {
    return readTimes(this.style, this.chunks);
  }

  get storedTimes(): Buffer | undefined {
    return storedTimes(this.style, this.chunks);
  }

  setStoredTimes(times: Buffer): void {
    this.save(setStoredTimes(this.chunks, times));
  }

  /** Follows a change of the object's attributes, members or shape. */
  touch(): void {
    const chunk = this.ctx.now && noteChange(this.style, this.chunks, this.ctx.now);
    if (chunk) this.save(chunk);
  }

  /** The bodies of the null messages that have a note of ours. Any change to its chunk drops a note. */
  get notes(): Buffer[] {
    return this.chunks.flatMap(({ note }) => note ?? []);
  }

  find(type: number): HeaderMessage | undefined {
    for (const { messages } of this.chunks) {
      for (const message of messages) if (message.type === type) return message;
    }
    return undefined;
  }

  all(type: number): HeaderMessage[] {
    const found: HeaderMessage[] = [];
    for (const { messages } of this.chunks) {
      for (const message of messages) if (message.type === type) found.push(message);
    }
    return found;
  }

  extents(): Extent[] {
    return this.chunks.map(({ address, size }) => ({ address, size }));
  }

  /**
   * Precedes every change to the object. Fails if an unknown message forbids that, marks those that ask to be
   * told, and mends long runs of null messages.
   */
  assertEditable(): void {
    for (const chunk of this.chunks) {
      if (chunk.hasBadNulls) this.save(chunk);
      for (const message of chunk.messages) {
        if (isKnownType(message.type)) continue;
        if (forbidsWriting(message)) {
          throw unsupported(
            `This object has a message of the unknown type ${message.type} that writers must know, ` +
              "so it can only be read. Copy it to get one that can be changed.",
          );
        }
        if (message.flags & MessageFlag.markIfUnknown && !(message.flags & MessageFlag.wasUnknown)) {
          message.flags |= MessageFlag.wasUnknown;
          this.save(chunk);
        }
      }
    }
  }

  /** Fails if the file's index of shared messages may point at this message, which then has to stay. */
  assertDetached(message: HeaderMessage): void {
    if (this.ctx.sharedTable && message.flags & MessageFlag.shareable) {
      throw unsupported(
        "This change would alter a message that the file's shared message table refers to. " +
          "Copy the object to get one that can be changed, or make the change with libhdf5.",
      );
    }
  }

  async add(message: NewMessage): Promise<void> {
    this.assertEditable();
    await this.place([toMessage(message)]);
  }

  /** Gives a message a new body. It is then neither shared nor constant, so libhdf5 may change it too. */
  async replace(message: HeaderMessage, body: Uint8Array): Promise<void> {
    this.assertEditable();
    this.assertDetached(message);
    const chunk = this.chunkOf(message);
    message.body = toBody(body);
    message.flags &= ~(MessageFlag.shared | MessageFlag.constant);
    if (roomIn(this.style, chunk) >= 0) return this.save(chunk);
    chunk.messages.splice(chunk.messages.indexOf(message), 1);
    this.save(chunk);
    await this.place([message]);
  }

  remove(message: HeaderMessage): void {
    this.assertEditable();
    this.assertDetached(message);
    const chunk = this.chunkOf(message);
    chunk.messages.splice(chunk.messages.indexOf(message), 1);
    if (chunk.messages.length > 0 || !chunk.link) return this.save(chunk);
    this.chunks.splice(this.chunks.indexOf(chunk), 1);
    this.ctx.tx.free(this.address, chunk.address, chunk.size);
    this.remove(chunk.link);
  }

  /** Adds a message for a while. Unlike `add`, it frees nothing and moves little, so that `withdraw` can undo it. */
  async insert(newMessage: NewMessage): Promise<void> {
    const { style, chunks, ctx } = this;
    const message = toMessage(newMessage);
    if (chunks.some((chunk) => roomIn(style, chunk) >= messageSize(style, message.body.length)))
      return this.place([message]);
    const chunk = chunks.length > 1 ? this.interposeChunk() : this.splitFirstChunk();
    chunk.messages.push(message);
    chunk.size = -roomIn(style, chunk);
    chunk.address = await ctx.tx.allocate(chunk.size, "metadata");
    this.save(chunk);
    this.saveLink(chunk);
  }

  /** Removes a message, and its chunk too where the rest of that fits in the place of its continuation message. */
  withdraw(message: HeaderMessage): void {
    const chunk = this.chunkOf(message);
    chunk.messages.splice(chunk.messages.indexOf(message), 1);
    if (!chunk.link) return this.save(chunk);
    const parent = this.chunkOf(chunk.link);
    const messages = parent.messages.flatMap((each) => (each === chunk.link ? chunk.messages : [each]));
    if (roomIn(this.style, { ...parent, messages }) < 0) return this.save(chunk);
    parent.messages = messages;
    this.chunks.splice(this.chunks.indexOf(chunk), 1);
    this.ctx.tx.free(this.address, chunk.address, chunk.size);
    this.save(parent);
  }

  withdrawNotes(): void {
    for (let chunk; (chunk = this.chunks.findLast(({ note }) => note));) {
      const message = toMessage({ type: MessageType.nil, body: Buffer.alloc(0) });
      chunk.messages.push(message);
      this.withdraw(message);
    }
  }

  async setLinkCount(count: number): Promise<void> {
    this.assertEditable();
    if (this.version === 1) {
      setUint(this.chunks[0].prefix, 4, 4, count);
      return this.saveOldPrefix();
    }
    const message = this.find(MessageType.linkCount);
    const body = new Writer(this.ctx, 5).u8(0).u32(count).finish();
    if (message && count === 1) this.remove(message);
    else if (message) await this.replace(message, body);
    else if (count !== 1)
      await this.add({ type: MessageType.linkCount, flags: MessageFlag.neverShare, body });
  }

  /** Rewrites the header in place as version 2, which alone can have dense attributes or track their order. */
  async upgrade(trackAttributeOrder = false): Promise<void> {
    this.assertEditable();
    const { linkCount, messages } = this;
    const [first, ...rest] = this.chunks;
    for (const { address, size } of rest) this.ctx.tx.free(this.address, address, size);
    const widthCode = first.size > 0xff ? 2 : 0;
    this.style = { version: 2, flags: widthCode | (trackAttributeOrder ? ORDER_FLAGS : 0) };
    first.prefix = encodePrefix(this.ctx, this.style.flags, first.size - 10 - (1 << widthCode));
    first.messages = [];
    this.chunks = [first];
    await this.place(messages);
    await this.setLinkCount(linkCount);
  }

  private chunkOf(message: HeaderMessage): Chunk {
    const chunk = this.chunks.find(({ messages }) => messages.includes(message));
    invariant(chunk, "a message that is edited is in its header");
    return chunk;
  }

  private async place(messages: HeaderMessage[]): Promise<void> {
    const { style, chunks, ctx } = this;
    const needed = messages.reduce((sum, { body }) => sum + messageSize(style, body.length), 0);
    const roomy = chunks.find((chunk) => roomIn(style, chunk) >= needed);
    if (roomy) {
      roomy.messages.push(...messages);
      return this.save(roomy);
    }
    // The last continuation moves to a larger place, so chains stay short however often a header grows.
    const last = chunks.length > 1 ? chunks[chunks.length - 1] : this.splitFirstChunk();
    if (last.size > 0) ctx.tx.free(this.address, last.address, last.size);
    last.messages = last.messages.concat(messages);
    last.size = roundUp(last.size - roomIn(style, last) + CONTINUATION_SPARE, 8);
    last.address = await ctx.tx.allocate(last.size, "metadata");
    this.save(last);
    this.saveLink(last);
  }

  /** Makes a chunk's continuation message, if it has one, say where the chunk now lies. */
  private saveLink({ link, address, size }: Chunk): void {
    if (!link) return;
    link.body = new Writer(this.ctx).address(address).length(size).finish();
    this.save(this.chunkOf(link));
  }

  /** Adds a chunk that has no place yet, and moves into it what must make way for its continuation message. */
  private splitFirstChunk(): Chunk {
    const [first] = this.chunks;
    const body = Buffer.alloc(this.ctx.offsetSize + this.ctx.lengthSize);
    const link = toMessage({ type: MessageType.continuation, body });
    const messages: HeaderMessage[] = [];
    while (roomIn(this.style, first) < messageSize(this.style, body.length)) {
      const evicted = first.messages.pop();
      if (!evicted) throw unsupported("This object's header is too small to be extended. Copy the object.");
      messages.unshift(evicted);
    }
    first.messages.push(link);
    const chunk = { address: 0, size: 0, prefix: continuationPrefix(this.style), messages, stored: 0, link };
    this.chunks.push(chunk);
    return chunk;
  }

  /** Adds a chunk that has no place yet before the last one, and moves that one's continuation message into it. */
  private interposeChunk(): Chunk {
    const onward = this.chunks[this.chunks.length - 1].link;
    invariant(onward, "a later chunk has a continuation message");
    const link = { ...onward };
    const { messages } = this.chunkOf(onward);
    messages[messages.indexOf(onward)] = link;
    const prefix = continuationPrefix(this.style);
    const chunk = { address: 0, size: 0, prefix, messages: [onward], stored: 0, link };
    this.chunks.splice(-1, 0, chunk);
    return chunk;
  }

  private save(chunk: Chunk): void {
    const room = roomIn(this.style, chunk);
    // Only a damaged version 1 header, with messages that are not padded, can fail this.
    if (room < 0) throw corrupt(`the object header at ${this.address}`, "is misaligned");
    if (room > MAX_ROOM) {
      const size = roundUp(chunk.size - room + CONTINUATION_SPARE, 8);
      this.ctx.tx.free(this.address, chunk.address + size, chunk.size - size);
      truncateChunk(this.style, chunk, size);
      this.saveLink(chunk);
    }
    this.ctx.tx.write(this.address, chunk.address, encodeChunk(this.style, chunk));
    if (this.version === 1) this.saveOldPrefix();
  }

  private saveOldPrefix(): void {
    const { prefix } = this.chunks[0];
    const count = this.chunks.reduce((sum, { stored }) => sum + stored, 0);
    setUint(prefix, 2, 2, count);
    this.ctx.tx.write(this.address, this.address, prefix);
  }
}
