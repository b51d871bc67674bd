// The Python package's connection, on which it has one file open. It follows `_channel.py`.
import { dirname } from "node:path";
import { Relay } from "../../client/concentrator/relay.ts";
import { REMOTE_VARIABLE } from "../../client/concentrator/remote-files.ts";
import type { ClientEnvironment } from "../../client/session/environment.ts";
import { Link } from "../../client/session/link.ts";
import { configuredUrl, type Route, routeTo } from "../../client/session/route.ts";
import type { DataWay } from "../../shared/data-way.ts";
import { sleep } from "../../shared/environment.ts";
import { fromWireError, H5CoordError, hasCode, messageOf, type WireError } from "../../shared/errors.ts";
import { type Message, PROTOCOL_VERSION } from "../../shared/protocol/frame.ts";
import { ignore } from "../../shared/wait.ts";
import { openDirectly, type PythonDisk, relayed } from "./disk.ts";

const PATIENCE_MS = 10_000;
const RECONNECT_MS = 60_000;
const MAX_PAUSE_MS = 400;

/** The call, or the transaction, changed nothing and must start anew. */
export class Again extends Error {}

export function isInterruption(error: unknown): boolean {
  return hasCode(error, "NOT_ACTIVE", "CONNECTION_LOST", "OUTCOME_UNKNOWN", "OWNED_ELSEWHERE");
}

export class PythonChannel {
  readonly env: ClientEnvironment;
  readonly member: string;
  readonly durability: string;
  link: Link | undefined;
  disk: PythonDisk | undefined;
  openPeriod: unknown;
  /** Grows whenever the coordinator has forgotten the member. */
  membership = 0;
  /** Why the coordinator let go of the file on the last connection, if that was a failure. */
  fault: H5CoordError | undefined;
  readonly path: string;
  private readonly route: Route;
  private readonly session: string;
  private readonly relays: boolean;
  private mode: string;
  private attempt = 0;

  constructor(env: ClientEnvironment, path: string, mode: string, durability: string, relays = true) {
    this.relays = relays;
    this.env = env;
    this.path = path;
    this.mode = mode;
    this.durability = durability;
    this.member = env.random.hex(16);
    this.session = env.random.hex(16);
    this.route = routeTo(env, configuredUrl(env) ?? "local");
  }

  async connected(): Promise<Link> {
    if (this.link?.ended) {
      this.drop();
      throw new Again();
    }
    const { clock } = this.env;
    // A pause of this process is no reason to give up.
    for (let round = 0, waitedMs = 0; !this.link; round++) {
      const began = clock.now();
      // Python blocks meanwhile, so its process does not end.
      const stopHolding = clock.after(2 ** 31 - 1, ignore);
      try {
        await this.open().finally(stopHolding);
      } catch (error) {
        if (!isInterruption(error) && !hasCode(error, "UNREACHABLE")) throw error;
        if (waitedMs > RECONNECT_MS) throw new H5CoordError("UNREACHABLE", messageOf(error));
        await sleep(clock, Math.min(MAX_PAUSE_MS, 10 * 2 ** round));
        waitedMs += Math.min(clock.now() - began, PATIENCE_MS);
      }
    }
    return this.link;
  }

  /** One that commits nothing. */
  async request(type: string, fields: object): Promise<Message> {
    const link = await this.connected();
    return link.request(type, { member: this.member, ...fields }, false).catch((error: unknown) => {
      if (!isInterruption(error)) throw error;
      this.drop();
      throw this.fault ?? new Again();
    });
  }

  drop(): void {
    this.link?.end(new H5CoordError("CONNECTION_LOST", "The client dropped the connection"));
    this.disk?.close().catch(ignore);
    this.link = this.disk = undefined;
  }

  private async cache(): Promise<string> {
    if (this.env.variable(REMOTE_VARIABLE)) return "absent";
    const traits = await this.env.disk.fileSystem(dirname(this.path)).catch(ignore);
    if (traits?.bypassesCache) return "bypassed";
    return traits?.coherent && !traits.local ? "coherent" : "unknown";
  }

  private async diskFor(opened: Message, writes: boolean): Promise<PythonDisk | undefined> {
    const { env, route, path, member } = this;
    if ((opened.data as DataWay).way === "direct") return openDirectly(env, path, writes, this.durability);
    if (!this.relays) return undefined;
    const relay = new Relay(env, route, { path, inode: opened.inode as string, member, writes });
    return relayed(relay, opened.run as string, (error) => {
      this.drop();
      throw isInterruption(error) || hasCode(error, "CLOSED") ? new Again() : error;
    });
  }

  private async open(): Promise<void> {
    const { env, route, member, path, mode, durability, session } = this;
    const cache = await this.cache();
    const attempt = ++this.attempt;
    const socket = await route.connect((attempt - 1) % route.size, PATIENCE_MS);
    const onEvent = ({ type, error }: Message): void => {
      if (type === "detached") this.fault = error ? fromWireError(error as WireError) : undefined;
    };
    const link = new Link(env.clock, socket, PATIENCE_MS, { onEvent, onEnd: ignore });
    try {
      const process = env.processes.self;
      const name = `${process.host}:${process.pid} (Python)`;
      const hello = { protocol: PROTOCOL_VERSION, token: route.token(), name, session, attempt, process };
      await link.request("hello", hello, false);
      const opened = await link.request("hdf5.open", { member, path, mode, durability, cache }, false);
      if (mode !== "r") this.mode = "r+";
      if (!opened.resumed || opened.life !== this.openPeriod) this.membership++;
      this.openPeriod = opened.life;
      this.fault = undefined;
      this.disk = await this.diskFor(opened, mode !== "r");
      // Python's next request would find that out, but a link that has ended answers none.
      if (link.ended)
        throw new H5CoordError("CONNECTION_LOST", "The connection ended as the file was opened");
      this.link = link;
    } catch (error) {
      link.end(error);
      this.drop();
      throw error;
    }
  }
}
