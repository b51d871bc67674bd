// A handle's raw I/O. It goes straight to the file, or through a concentrator, as the file's present owner has decided.
import { sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode, isInterruption } from "../../shared/errors.ts";
import type { ReadRequest, Storage, Stripes, WriteRequest } from "../../shared/storage/storage.ts";
import { assertStripesAgree } from "../../shared/storage/striped/settings.ts";
import { ignore } from "../../shared/wait.ts";
import { Relay } from "../concentrator/relay.ts";
import { DEFAULT_RECONNECT_MS } from "../session/connection.ts";
import type { Membership } from "./membership.ts";
import type { Session } from "./session.ts";

const PAUSE_MS = 20;

/** How a handle gets at its file when it needs no owner's concentrator: by itself, or through that of its `serve`. */
export type OwnWay = { relay: Relay } | { openDirect: () => Promise<Storage> };

export class RoutedStorage implements Storage {
  /** Whether a reader holds the file at rest, and so reads it with no owner. */
  isAtRest = (): boolean => false;
  private readonly membership: Membership;
  private readonly own: OwnWay;
  private direct?: Storage;
  private opening?: Promise<Storage>;
  /** Each with the count of its calls that are under way. */
  private readonly relays = new Map<Session, { relay: Relay; calls: number }>();
  /** Since when every try of a concentrator has been interrupted, counted in pauses. */
  private failingMs = 0;
  private closed = false;

  constructor(membership: Membership, own: OwnWay) {
    this.membership = membership;
    this.own = own;
  }

  read(requests: readonly ReadRequest[]): Promise<number[]> {
    return this.reading((storage) => storage.read(requests));
  }

  size(): Promise<number> {
    return this.reading((storage) => storage.size());
  }

  /** After `CONNECTION_LOST`, the bytes must go to other space. */
  write(requests: readonly WriteRequest[]): Promise<void> {
    if (this.membership.isRelayed) return this.writeRelayed(requests);
    return this.directly((storage) => storage.write(requests));
  }

  /** A concentrator has synced each write before its answer. */
  async sync(): Promise<void> {
    await this.direct?.sync();
  }

  truncate(size: number): Promise<void> {
    return this.directly((storage) => storage.truncate(size));
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const { relay } of this.relays.values()) relay.close();
    if ("relay" in this.own) this.own.relay.close();
    await (this.direct ?? (await this.opening?.catch(ignore)))?.close();
  }

  /** Opens the file, unless the handle has no need to, and checks the stripes that were asked for. */
  async prepare(stripes: Partial<Stripes> | undefined): Promise<void> {
    const { membership, own } = this;
    if ("openDirect" in own && !membership.isRelayed) return this.directly(async () => {});
    if (stripes === undefined) return;
    const stored = await this.reading(async (from) => (from instanceof Relay ? from.describe() : undefined));
    if (stored) assertStripesAgree(membership.env, membership.path, stripes, stored.stripes);
  }

  private directly<T>(call: (storage: Storage) => Promise<T>): Promise<T> {
    if (this.direct) return call(this.direct);
    const { own } = this;
    if ("relay" in own)
      return Promise.reject(new H5CoordError("UNSUPPORTED", "This host does not have the file"));
    this.opening ??= own.openDirect().then(
      (storage) => (this.direct = storage),
      (error: unknown) => {
        this.opening = undefined;
        throw error;
      },
    );
    return this.opening.then(call);
  }

  private reading<T>(call: (from: Pick<Storage, "read" | "size">) => Promise<T>): Promise<T> {
    return "relay" in this.own || this.membership.isRelayed ? this.readRelayed(call) : this.directly(call);
  }

  private async readRelayed<T>(call: (from: Pick<Storage, "read" | "size">) => Promise<T>): Promise<T> {
    const { membership, own } = this;
    for (;;) {
      try {
        if ("relay" in own) return await this.paced(() => call(own.relay));
        // With no owner any more, whatever began under one fails its validation.
        const session = membership.current ?? (this.isAtRest() ? undefined : await membership.tryJoin());
        return await (session?.isRelayed ? this.relayed(session, call) : this.directly(call));
      } catch (error) {
        if (!isInterruption(error)) throw error;
      }
    }
  }

  private async writeRelayed(requests: readonly WriteRequest[]): Promise<void> {
    const { membership } = this;
    const { reservation } = membership.last!;
    const session = membership.current ?? (await membership.join());
    if (session.reservation !== reservation)
      throw new H5CoordError("CONNECTION_LOST", "The reserved space has lapsed");
    if (!session.isRelayed) return this.write(requests);
    return this.relayed(session, (relay) =>
      relay.write(requests, session.joined.run, (ranges) => reservation.abandon(ranges)),
    );
  }

  /** A session has a connection of its own to its coordinator's concentrator, so that nothing waits for a former owner. */
  private async relayed<T>(session: Session, call: (relay: Relay) => Promise<T>): Promise<T> {
    const { env, path, id: member, writable: writes } = this.membership;
    if (this.closed) throw new H5CoordError("CLOSED", `${path} has been closed`);
    const use = this.relays.get(session) ?? {
      relay: new Relay(env, session.route, { path, inode: session.joined.inode, member, writes }),
      calls: 0,
    };
    const retire = (): void => {
      use.relay.disconnect();
      if (use.calls > 0) return;
      use.relay.close();
      this.relays.delete(session);
    };
    this.relays.set(session, use);
    session.onEnd = retire;
    use.calls++;
    try {
      return await this.paced(() =>
        call(use.relay).catch((error: unknown) => {
          if (this.closed || !hasCode(error, "CLOSED")) throw error;
          throw new H5CoordError("CONNECTION_LOST", "The coordinator has let go of the file");
        }),
      );
    } finally {
      use.calls--;
      if (session.ended) retire();
    }
  }

  /** The caller tries again after an interruption, but not at once and not for ever. */
  private async paced<T>(call: () => Promise<T>): Promise<T> {
    const { env, path } = this.membership;
    try {
      const result = await call();
      this.failingMs = 0;
      return result;
    } catch (cause) {
      if (!isInterruption(cause)) throw cause;
      const waitedMs = this.failingMs;
      const pauseMs = Math.min(PAUSE_MS + waitedMs / 4, 1000);
      await sleep(env.clock, pauseMs);
      // Calls that wait side by side count once.
      this.failingMs = Math.max(this.failingMs, waitedMs + pauseMs);
      if (waitedMs < DEFAULT_RECONNECT_MS) throw cause;
      this.failingMs = 0;
      throw new H5CoordError("UNREACHABLE", `The connections to the concentrator of ${path} keep ending`, {
        cause,
      });
    }
  }
}
