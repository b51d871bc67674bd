// Runs the errands of Node clients. Each file that gets any is opened here once, for as long as they keep coming.
import { LRUCache } from "lru-cache";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { Change, decodeChanges, writtenBytes } from "../../shared/protocol/changes.ts";
import type { ErrandReply, ErrandRequest } from "../../shared/protocol/errands.ts";
import type { Receipt } from "../../shared/protocol/files.ts";
import { ignore } from "../../shared/wait.ts";
import { Attempt } from "../blocks/attempt.ts";
import type { Mark } from "../blocks/interface.ts";
import type { Durability } from "../blocks/open-options.ts";
import type { Connection } from "../connection.ts";
import { Binding } from "../hdf5/api/binding.ts";
import type { OpenFile } from "../hdf5/api/open-file.ts";
import { openHdf5 } from "../hdf5/api/open.ts";
import { parsePath } from "../hdf5/api/paths.ts";
import { addLink } from "../hdf5/api/relink.ts";
import { appendStored } from "../hdf5/datasets/appender.ts";
import { placeChunks } from "../hdf5/datasets/chunk-errands.ts";
import type { HeapContext } from "../hdf5/types/global-heap.ts";
import { loadDataset } from "./call.ts";

/** A member that has sent nothing for this long keeps the file open here no longer. */
const IDLE_MS = 1000;
const OBJECTS_REMEMBERED = 256;
const UNKNOWN_MARK: Mark = { life: "none", seq: 0 };

/** The file that a member has joined. */
export interface JoinedFile {
  readonly path: string;
  readonly life: string;
  readonly durability: Durability;
}

interface Post {
  readonly key: string;
  readonly opening: Promise<OpenFile>;
  file?: OpenFile;
  /** Who sent each object's last errand. */
  readonly lastSenders: LRUCache<number, string>;
  users: number;
}

/** Takes over the change list that makes a member's new objects. */
function adopt(attempt: Attempt, guest: number, list: Uint8Array): void {
  for (const change of decodeChanges(list)) {
    const { kind, object, address, length } = change;
    if (kind === Change.write) attempt.write(object, address, writtenBytes(list, change));
    else if (kind === Change.keep) attempt.note(kind, guest, address, length);
    else if (kind >= Change.create) attempt.note(kind, object, address, length);
    else throw new H5CoordError("PROTOCOL", "An errand only makes new objects");
  }
}

async function perform(
  ctx: HeapContext,
  binding: Binding,
  request: ErrandRequest,
): Promise<[value: string, Mark]> {
  const { member, number, ack, at, links = [], header, rows, placements, bytes } = request;
  const attempt = ctx.tx;
  if (!(attempt instanceof Attempt))
    throw new H5CoordError("UNSUPPORTED", "A file with a user block takes no errands");
  const receipt: Receipt = { member, number, ack, value: "0" };
  const guest = attempt.vouch(receipt);
  if (rows || placements) {
    // Only the sender could tell its dataset from a later one at the same path and address.
    if ((await attempt.standing(at.address, at.mark ?? UNKNOWN_MARK)) !== "live")
      throw new H5CoordError("NOT_FOUND", "The dataset may have been replaced");
    const dataset = await loadDataset(ctx, binding);
    receipt.value = String(dataset.shape[0]);
    if (rows) await appendStored(dataset, rows, bytes);
    for (const placement of placements ?? [])
      await placeChunks(dataset, placement, (address, size) =>
        attempt.keepFor(guest, at.address, address, size),
      );
  } else if (header !== undefined) {
    const address = await attempt.allocate(bytes.length, "metadata");
    attempt.create(address);
    attempt.write(address, address, bytes);
    await addLink(binding, ctx, parsePath(header), async () => ({ kind: "hard", address }));
    receipt.value = String(address);
  } else adopt(attempt, guest, bytes);
  for (const [path, address] of links)
    await addLink(binding, ctx, parsePath(path), async () => ({ kind: "hard", address }));
  return [receipt.value as string, attempt.mark];
}

export class ErrandRunner {
  accepted = 0;
  private readonly connection: Connection;
  private readonly posts = new Map<string, Post>();
  private readonly senders = new Map<string, { post: Post; running: number; idleMs: number }>();
  private readonly closings = new Set<Promise<void>>();

  constructor(connection: Connection) {
    this.connection = connection;
  }

  get idle(): boolean {
    return this.senders.size === 0 && this.closings.size === 0;
  }

  /** Fails only with `OUTCOME_UNKNOWN`. */
  async run(joined: JoinedFile, request: ErrandRequest): Promise<ErrandReply> {
    const { member, at } = request;
    let sender = this.senders.get(member);
    if (!sender) this.senders.set(member, (sender = { post: this.use(joined), running: 0, idleMs: 0 }));
    const { post } = sender;
    const shared = (post.lastSenders.get(at.address) ?? member) !== member;
    post.lastSenders.set(at.address, member);
    sender.running++;
    try {
      const file = (post.file ??= await post.opening);
      const binding = new Binding(file, undefined, { ...at, mark: at.mark ?? UNKNOWN_MARK });
      const [value, { seq }] = await binding.call(0, () =>
        binding.add(0, (ctx) => perform(ctx, binding, request)),
      );
      this.accepted++;
      return { status: "accepted", at: seq, value, shared };
    } catch (error) {
      if (hasCode(error, "OUTCOME_UNKNOWN")) throw error;
      return { status: "declined" };
    } finally {
      sender.running--;
      sender.idleMs = 0;
    }
  }

  /** Once it resolves, the file is open here only if others send errands. */
  async end(member: string): Promise<void> {
    const post = this.senders.get(member)?.post;
    this.senders.delete(member);
    if (post && --post.users === 0) {
      this.posts.delete(post.key);
      const closing: Promise<void> = post.opening
        .then((file) => file.close({ timeoutMs: 0 }))
        .then(ignore, ignore)
        .finally(() => this.closings.delete(closing));
      this.closings.add(closing);
    }
    await Promise.all(this.closings);
  }

  tick(elapsedMs: number): void {
    for (const [member, sender] of this.senders) {
      if (sender.running === 0 && (sender.idleMs += elapsedMs) > IDLE_MS) void this.end(member);
    }
  }

  async stop(): Promise<void> {
    this.connection.close();
    await Promise.all([...this.closings, ...Array.from(this.senders.keys(), (member) => this.end(member))]);
  }

  private use({ path, life, durability }: JoinedFile): Post {
    const key = `${life} ${path}`;
    let post = this.posts.get(key);
    if (!post) {
      const { connection } = this;
      const options = { coordinator: { connection }, durability, externalLinks: false };
      const opening = openHdf5(connection.env, path, "r+", options).then(({ binding }) => binding.file);
      this.posts.set(
        key,
        (post = { key, opening, lastSenders: new LRUCache({ max: OBJECTS_REMEMBERED }), users: 0 }),
      );
    }
    post.users++;
    return post;
  }
}
