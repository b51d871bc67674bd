// Named, durable allocators.
//
// A change is journaled with its outcome, so one that is sent again is answered and not repeated. Outcomes
// are kept under a registration of the session. Once that is forgotten, changes that name it are refused.
import type { z } from "zod";
import { H5CoordError } from "../../shared/errors.ts";
import { type ChangeReply, spaceRequests, type SpacesStatus } from "../../shared/protocol/spaces.ts";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import type { Peer, Reply, RequestHandler, Service, ServiceContext } from "../core/service.ts";
import { Ledger } from "./ledger.ts";
import { type SpaceAllocator, type SpaceChange, type SpaceEntry, SpaceState } from "./space-state.ts";
import { checkLimit, LISTED, quote } from "./wording.ts";

/** How long the outcomes of a client that is away are kept. */
const REMEMBER_MS = 3_600_000;
const SWEEP_MS = 10_000;

type SpaceFields<Type extends keyof typeof spaceRequests> = z.output<(typeof spaceRequests)[Type]>;

export class SpaceService implements Service {
  readonly name = "spaces";
  readonly handlers: Service["handlers"];
  private readonly context: ServiceContext;
  private readonly ledger: Ledger<SpaceEntry>;
  private readonly counters = { allocations: 0, frees: 0 };
  /** Registered sessions that have not been heard on an open connection, longest away first, with the time. */
  private readonly awaySince = new Map<string, number>();
  private state = new SpaceState();
  private freeRanges = 0;
  private time = 0;
  private sweptAt = 0;

  constructor(context: ServiceContext) {
    this.context = context;
    const ledger = (this.ledger = new Ledger(context, this.name, {
      restore: (entries) => this.restore(entries),
      snapshot: () => [...this.state.snapshot()],
    }));
    const schemas = spaceRequests;
    this.handlers = {
      "space.open": ledger.handler(schemas["space.open"], "read", this.open.bind(this)),
      "space.eoa": ledger.handler(schemas["space.eoa"], "read", (_peer, { space }, reply) =>
        ledger.answer(reply, { eoa: this.space(space).allocator.eoa }),
      ),
      "space.register": ledger.handler(schemas["space.register"], "write", (peer, _fields, reply) =>
        ledger.answer(reply, { registration: this.register(peer) }),
      ),
      "space.allocate": ledger.handler(
        schemas["space.allocate"],
        "write",
        this.once(this.allocate.bind(this)),
      ),
      "space.free": ledger.handler(schemas["space.free"], "write", this.once(this.free.bind(this))),
      "space.delete": ledger.handler(
        schemas["space.delete"],
        "write",
        this.once((_space, change) => this.write({ type: "delete", ...change })),
      ),
      "space.forget": ledger.handler(schemas["space.forget"], "write", (peer, _fields, reply) => {
        this.forget(peer.session);
        ledger.answer(reply, {});
      }),
    };
  }

  start(): Promise<void> {
    return this.ledger.start();
  }

  disconnected({ session }: Peer): void {
    if (this.state.registrations.has(session)) this.markAway(session);
  }

  tick(elapsedMs: number): void {
    this.ledger.tick(elapsedMs);
    this.time += elapsedMs;
    if (!this.ledger.rested || this.time - this.sweptAt < SWEEP_MS) return;
    const previous = this.sweptAt;
    this.sweptAt = this.time;
    for (const [session, since] of this.awaySince) {
      const { process } = this.state.registrations.get(session)!;
      const died = since >= previous && this.context.env.processes.isDead(process);
      if (died || this.time - since > REMEMBER_MS) this.forget(session);
    }
  }

  status(): SpacesStatus {
    const all = [...this.state.spaces.values()];
    const spaces = all
      .slice(0, LISTED)
      .map(({ name, allocator }) => ({ name, eoa: allocator.eoa, free: allocator.freeBytes }));
    return { spaces, count: all.length, ...this.counters, ...this.ledger.status() };
  }

  idle(): boolean {
    return this.ledger.idle;
  }

  stop(): Promise<void> {
    return this.ledger.stop();
  }

  private open(peer: Peer, fields: SpaceFields<"space.open">, reply: Reply<{ space: number }>): void {
    const { name, alignment = 1, maxAddress = Number.MAX_SAFE_INTEGER } = fields;
    if (!this.state.byName.has(name)) {
      if (peer.access !== "write") {
        throw new H5CoordError(
          "READ_ONLY",
          `There is no space ${quote(name)}, and the token allows reading only`,
        );
      }
      checkLimit(this.state.spaces.size + 1, SERVICE_LIMITS.spaces, "There may be # spaces. Delete some.");
      this.write({ type: "space", id: this.state.lastId + 1, name, alignment, maxAddress, eoa: 0 });
    }
    const { id, allocator } = this.state.byName.get(name)!;
    for (const setting of ["alignment", "maxAddress"] as const) {
      const stored = allocator.settings[setting];
      if ((fields[setting] ?? stored) === stored) continue;
      throw new H5CoordError(
        "SETTINGS_CONFLICT",
        `The space ${quote(name)} has the ${setting} ${stored}, not ${fields[setting]}. Leave the option out.`,
      );
    }
    this.ledger.answer(reply, { space: id }, () => this.state.spaces.has(id));
  }

  private register({ session, process }: Peer): number {
    const { registrations } = this.state;
    this.awaySince.delete(session);
    if (!registrations.has(session)) {
      const [longestAway] = this.awaySince.keys();
      if (registrations.size >= SERVICE_LIMITS.rememberedClients && longestAway) this.forget(longestAway);
      this.write({ type: "register", id: this.state.lastId + 1, session, process });
    }
    return registrations.get(session)!.id;
  }

  /** Makes a change take effect once, however often it is sent. */
  private once<Request extends SpaceFields<"space.delete">>(
    perform: (space: SpaceAllocator, change: SpaceChange, request: Request) => void,
  ): RequestHandler<Request, ChangeReply> {
    return ({ session }, request, reply) => {
      const { sequence, floor, space } = request;
      const registration = this.state.registrations.get(session);
      if (registration?.id !== request.registration) return this.ledger.answer(reply, { forgotten: true });
      this.awaySince.delete(session);
      const { outcomes } = registration;
      if (!outcomes.has(sequence)) {
        const [oldest] = outcomes.keys();
        const rule = "A client may have # changes to spaces unanswered";
        if (oldest >= floor) checkLimit(outcomes.size + 1, SERVICE_LIMITS.outcomesPerClient, rule);
        const { allocator } = this.space(space);
        const before = allocator.freeExtentCount;
        perform(this.space(space), { session, sequence, floor, space, start: 0 }, request);
        this.freeRanges += (this.state.spaces.has(space) ? allocator.freeExtentCount : 0) - before;
      }
      const isJournaled = (): boolean =>
        this.state.registrations.get(session)?.outcomes.has(sequence) === true;
      this.ledger.answer(reply, { start: outcomes.get(sequence)! }, isJournaled);
    };
  }

  private allocate(
    { name, allocator }: SpaceAllocator,
    change: SpaceChange,
    { size }: SpaceFields<"space.allocate">,
  ): void {
    const { alignment, maxAddress } = allocator.settings;
    if (size % alignment !== 0 || allocator.eoa % alignment !== 0) this.checkRoomForGap();
    try {
      change.start = allocator.allocate(size, "raw");
    } catch (cause) {
      if (!(cause instanceof H5CoordError) || cause.code !== "OUT_OF_SPACE") throw cause;
      const message = `The space ${quote(name)} has no free range of ${size} below its maxAddress, ${maxAddress}`;
      throw new H5CoordError("OUT_OF_SPACE", message);
    }
    this.counters.allocations++;
    this.state.remember(change);
    this.ledger.add({ type: "allocate", ...change, size, eoa: allocator.eoa });
  }

  private free(
    { name, allocator }: SpaceAllocator,
    change: SpaceChange,
    { start, size }: SpaceFields<"space.free">,
  ): void {
    if (!allocator.isAllocated(start, size)) {
      throw new H5CoordError(
        "INVALID_EXTENT",
        `Cannot free ${size} from ${start} in the space ${quote(name)}: some of it is free already or was never allocated`,
      );
    }
    const joinsLeft = start > 0 && !allocator.isAllocated(start - 1, 1);
    if (!joinsLeft && allocator.isAllocated(start + size, 1)) this.checkRoomForGap();
    this.counters.frees++;
    this.write({ type: "free", ...change, start, size });
  }

  private checkRoomForGap(): void {
    const rule =
      "All spaces together may have # separate free ranges. Free their neighbours, or delete a space.";
    checkLimit(this.freeRanges + 1, SERVICE_LIMITS.freeRanges, rule);
  }

  private space(id: number): SpaceAllocator {
    const space = this.state.spaces.get(id);
    if (!space)
      throw new H5CoordError("NOT_FOUND", "The space has been deleted. client.space() makes a new one.");
    return space;
  }

  private forget(session: string): void {
    this.awaySince.delete(session);
    if (this.state.registrations.has(session)) this.write({ type: "forget", session });
  }

  private markAway(session: string): void {
    if (!this.awaySince.has(session)) this.awaySince.set(session, this.time);
  }

  private write(entry: SpaceEntry): void {
    this.state.apply(entry);
    this.ledger.add(entry);
  }

  private restore(entries: SpaceEntry[]): void {
    const state = (this.state = new SpaceState());
    for (const entry of entries) state.apply(entry);
    this.freeRanges = 0;
    for (const { allocator } of state.spaces.values()) this.freeRanges += allocator.freeExtentCount;
    for (const session of this.awaySince.keys())
      if (!state.registrations.has(session)) this.awaySince.delete(session);
    for (const session of state.registrations.keys()) this.markAway(session);
  }
}
