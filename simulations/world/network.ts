// Connections are ordered streams, as over TCP: frames come late, or stop coming, but never out of order.
import type { Cancel, Channel } from "../../shared/environment.ts";
import { H5CoordError, invariant } from "../../shared/errors.ts";
import { ignore } from "../../shared/wait.ts";
import type { SimProcess } from "./process.ts";
import type { World } from "./world.ts";

/** A frame, or why the connection ended. */
type Delivery = Uint8Array | string;

/** One end of a simulated connection. */
export class SimChannel implements Channel {
  onFrame: Channel["onFrame"] = ignore;
  onClose: (reason: string) => void = ignore;
  readonly process: SimProcess;
  /** The other end. */
  peer!: SimChannel;
  open = true;
  /** While true, nothing that is sent to this end arrives, not even the other's close. */
  deaf = false;
  private readonly network: SimNetwork;
  private readonly inbox: Delivery[] = [];
  private readonly forgetProcess: Cancel;
  private lastArrival = 0;
  private holding = false;

  /** @internal */
  constructor(network: SimNetwork, process: SimProcess) {
    this.network = network;
    this.process = process;
    this.forgetProcess = process.onEnd(() => this.close());
    this.keepAlive(true);
    network.channels.add(this);
  }

  send(frame: Uint8Array): void {
    if (!this.open) return;
    this.process.world.faults.step(this.process, this);
    // Like the buffers of `ws`, the copy is not aligned.
    const copy = Buffer.allocUnsafe(frame.length + 1).subarray(1);
    copy.set(frame);
    this.peer.expect(copy);
  }

  buffered(): number {
    return 0;
  }

  keepAlive(on: boolean): void {
    if (this.holding === (on && this.open)) return;
    this.holding = !this.holding;
    this.process.holds += this.holding ? 1 : -1;
  }

  close(): void {
    if (!this.open) return;
    this.shut();
    this.peer.expect("the other side closed");
    this.process.after(0, () => this.onClose("closed"));
  }

  /** Resets this end: what is on its way here is lost, and it learns so after a moment. */
  reset(): void {
    this.inbox.fill("connection reset");
    this.deaf = false;
    this.expect("connection reset");
    this.deaf = true;
  }

  /** Holds back for `ms` whatever is sent to this end from now on. */
  stall(ms: number): void {
    this.lastArrival = Math.max(this.lastArrival, this.process.world.now + ms);
  }

  private expect(delivery: Delivery): void {
    if (this.deaf || !this.open) return;
    const { world } = this.process;
    const arrival = world.now + this.network.transitMs(this.peer.process, this.process);
    this.lastArrival = Math.max(this.lastArrival, arrival);
    this.inbox.push(delivery);
    this.process.after(this.lastArrival - world.now, () => this.deliver(), false);
  }

  private deliver(): void {
    const delivery = this.inbox.shift()!;
    if (!this.open) return;
    if (typeof delivery !== "string") {
      for (const observe of this.network.observers) observe(this, delivery);
      return this.onFrame(delivery);
    }
    this.shut();
    this.onClose(delivery);
  }

  private shut(): void {
    this.open = false;
    this.keepAlive(false);
    this.forgetProcess();
    this.network.channels.delete(this);
  }
}

interface SimListener {
  process: SimProcess;
  accept: (channel: Channel) => void;
}

/** The network between all hosts, and the sockets within each. */
export class SimNetwork {
  /** Every end that is open. */
  readonly channels = new Set<SimChannel>();
  /** Each sees every frame, just before the end that receives it does. */
  readonly observers: ((receiver: SimChannel, frame: Uint8Array) => void)[] = [];
  /** Whether local coordinators take guests from other hosts. */
  hasGuests = false;
  private readonly world: World;
  private readonly listeners = new Map<string, SimListener>();
  private readonly isolatedUntil = new Map<string, number>();

  /** @internal */
  constructor(world: World) {
    this.world = world;
  }

  /** The process that listens at the URL, if any does. */
  listenerAt(url: string): SimProcess | undefined {
    return this.listeners.get(url)?.process;
  }

  /** Nothing passes between this host and the others for `ms`. What was sent meanwhile arrives afterwards. */
  isolate(host: string, ms: number): void {
    const until = Math.max(this.world.now + ms, this.isolatedUntil.get(host) ?? 0);
    this.isolatedUntil.set(host, until);
    this.world.trace("fault", `${host} is cut off`).until = until;
  }

  /** How long a message would take from now, with any delay or partition. */
  transitMs(from: SimProcess, to: SimProcess): number {
    const { world, isolatedUntil } = this;
    if (from.host === to.host) return world.delay(world.pace.networkMs / 4, from);
    const until = Math.max(isolatedUntil.get(from.host.name) ?? 0, isolatedUntil.get(to.host.name) ?? 0);
    return Math.max(0, until - world.now) + world.delay(world.pace.networkMs, from);
  }

  /** @internal */
  listen(process: SimProcess, url: string, accept: SimListener["accept"]): Cancel {
    if (!process.alive) return ignore;
    invariant(!this.listeners.has(url), `one listener at ${url}`);
    const listener = { process, accept };
    this.listeners.set(url, listener);
    process.holds++;
    const stop = (): void => {
      if (this.listeners.get(url) !== listener) return;
      this.listeners.delete(url);
      process.holds--;
    };
    process.onEnd(stop);
    return stop;
  }

  /** @internal Like a WebSocket handshake, it needs the listening process to run. */
  connect(client: SimProcess, url: string, timeoutMs: number): Promise<Channel> {
    return new Promise((resolve, reject) => {
      let over = false;
      const refuse = (why: string): void => {
        if (over) return;
        over = true;
        stopTimer();
        reject(new H5CoordError("UNREACHABLE", `Cannot connect to ${url}: ${why}`));
      };
      const stopTimer = client.after(timeoutMs, () => refuse(`no answer within ${timeoutMs} ms`));
      const listener = this.listeners.get(url);
      if (!listener) return void client.after(this.world.pace.networkMs, () => refuse("connection refused"));
      const server = listener.process;
      const forgetServer = server.onEnd(() => client.after(0, () => refuse("connection reset"), false));
      server.after(this.transitMs(client, server), () => {
        forgetServer();
        if (over || !client.alive) return;
        const [near, far] = [new SimChannel(this, client), new SimChannel(this, server)];
        [near.peer, far.peer] = [far, near];
        const answerMs = this.transitMs(server, client);
        client.after(answerMs, () => {
          if (over) return near.close();
          over = true;
          stopTimer();
          resolve(near);
        });
        near.stall(answerMs + 0.001);
        listener.accept(far);
      });
    });
  }
}
