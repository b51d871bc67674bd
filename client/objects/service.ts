// The object service: a client of the coordinator that runs the HDF5 code for clients in other languages.
import type { z } from "zod";
import type { ProcessId } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import {
  type Answer,
  type CallFields,
  changeRequests,
  objectRequests,
  type Requests,
  viewRequests,
} from "../../shared/protocol/objects.ts";
import type { Access } from "../../shared/protocol/session.ts";
import { deferred, ignore } from "../../shared/wait.ts";
import { despiteRemoval } from "../blocks/removal.ts";
import type { Connection } from "../connection.ts";
import type { Call, Operations } from "./call.ts";
import { datasetViews } from "./dataset-reads.ts";
import { datasetChanges, planViews } from "./dataset-writes.ts";
import { groupChanges, groupViews } from "./groups.ts";
import { Guest } from "./guest.ts";
import { Hosts } from "./hosts.ts";

/** One connection of a client. */
export interface Caller {
  readonly name: string;
  readonly process: ProcessId;
  readonly access: Access;
}

/** How one type of message, less its prefix, is checked and served. */
export interface Route {
  readonly schema: z.ZodType;
  readonly access: Access;
  serve(caller: Caller, request: never): Promise<Answer>;
}

/** A connection that has sent `open`. Its requests run one at a time. */
interface Visit {
  readonly member: string;
  guest?: Guest;
  /** Settles with its latest request. */
  last: Promise<unknown>;
  busy: boolean;
}

const VIEWS: Operations<Requests<typeof viewRequests>> = { ...groupViews, ...datasetViews, ...planViews };
const CHANGES: Operations<Requests<typeof changeRequests>> = { ...groupChanges, ...datasetChanges };
/** These are short, and so share one lane whatever their objects. */
const ON_METADATA: readonly string[] = ["createGroup", "createDataset", "setAttribute", "deleteAttribute"];
const METADATA_LANE = 0;
/** These have a lane for each dataset. All others have commits of their own. */
const ON_VALUES: readonly string[] = ["write", "append", "resize"];

export class ObjectService {
  readonly routes: Record<string, Route> = {};
  /** The bulk bytes that clients have sent. Whole chunks are not among them. */
  receivedBytes = 0;
  private readonly connection: Connection;
  private readonly hosts: Hosts;
  private readonly visits = new Map<Caller, Visit>();
  /** By member: resolves once no commit from its last connection can follow. */
  private readonly leaving = new Map<string, Promise<void>>();
  private readonly endings = new Set<Promise<void>>();

  constructor(connection: Connection) {
    this.connection = connection;
    this.hosts = new Hosts(connection);
    this.routes.open = {
      schema: objectRequests.open,
      access: "read",
      serve: (...call) => this.open(...call),
    };
    const own = <Type extends keyof typeof objectRequests>(
      type: Type,
      access: Access,
      serve: (guest: Guest, request: Requests<typeof objectRequests>[Type], visit: Visit) => Promise<Answer>,
    ): void => this.route(type, objectRequests[type], access, serve);
    own("end", "read", (guest, request) => guest.end(request));
    own("reserve", "write", (guest, request) => guest.reserve(request));
    own("overwrite", "write", (guest, request) => guest.overwrite(request));
    own("flush", "write", (guest) => guest.flush());
    own("close", "read", (guest, _request, visit) => {
      visit.guest = undefined;
      return guest.close();
    });
    for (const [type, schema] of Object.entries(viewRequests)) {
      this.route(type, schema, "read", (guest, request: CallFields) =>
        guest.view(request, bound(VIEWS, type, request)),
      );
    }
    for (const [type, schema] of Object.entries(changeRequests)) {
      this.route(type, schema, "write", (guest, request: CallFields) =>
        guest.change(request, bound(CHANGES, type, request), laneOf(type, request)),
      );
    }
  }

  get clients(): number {
    return this.visits.size;
  }

  get idle(): boolean {
    return this.visits.size === 0 && this.endings.size === 0;
  }

  disconnected(caller: Caller): void {
    const visit = this.visits.get(caller);
    if (!visit) return;
    this.visits.delete(caller);
    const { promise, resolve } = deferred();
    const { member } = visit;
    this.leaving.set(member, promise);
    const detached = (): void => {
      if (this.leaving.get(member) === promise) this.leaving.delete(member);
      resolve();
    };
    const ending: Promise<void> = visit.last
      .then(() => visit.guest?.detach(detached))
      .finally(detached)
      .finally(() => this.endings.delete(ending));
    this.endings.add(ending);
  }

  /** After the coordinator has ended its connections. */
  async stop(): Promise<void> {
    this.connection.close();
    for (const caller of this.visits.keys()) this.disconnected(caller);
    await Promise.all(this.endings);
  }

  private async open(caller: Caller, request: Requests<typeof objectRequests>["open"]): Promise<Answer> {
    const { member, path, mode } = request;
    if (mode !== "r" && caller.access !== "write") {
      throw new H5CoordError(
        "READ_ONLY",
        `The token allows reading only, so ${path} cannot be opened for writing`,
      );
    }
    if (this.visits.has(caller) || [...this.visits.values()].some((visit) => visit.member === member)) {
      throw new H5CoordError("PROTOCOL", "A connection opens one file, and a member has one connection");
    }
    const visit: Visit = { member, last: Promise.resolve(), busy: false };
    this.visits.set(caller, visit);
    const left = this.leaving.get(member);
    return this.takeTurn(visit, async () => {
      await left;
      const { env } = this.connection;
      const { guest, answer } = await despiteRemoval(env, await env.disk.realPath(path), mode, () => {
        // Or a later try would create or replace the file for nobody.
        if (this.visits.get(caller) !== visit) throw new H5CoordError("CLOSED", "The client has left");
        return Guest.open(this.hosts, { name: caller.name, process: caller.process }, request);
      });
      visit.guest = guest;
      return answer;
    });
  }

  private route<Request>(
    type: string,
    schema: z.ZodType,
    access: Access,
    serve: (guest: Guest, request: Request, visit: Visit) => Promise<Answer>,
  ): void {
    this.routes[type] = {
      schema,
      access,
      serve: async (caller, request: Request & Pick<CallFields, "bytes">) => {
        const visit = this.visits.get(caller);
        if (visit?.busy)
          throw new H5CoordError("PROTOCOL", "A request must wait for the answer to the last one");
        if (!visit?.guest) throw new H5CoordError("CLOSED", "This connection has no file open");
        const { guest } = visit;
        this.receivedBytes += request.bytes?.length ?? 0;
        return this.takeTurn(visit, async () => serve(guest, request, visit));
      },
    };
  }

  private takeTurn(visit: Visit, work: () => Promise<Answer>): Promise<Answer> {
    visit.busy = true;
    const answer = work().finally(() => (visit.busy = false));
    visit.last = answer.catch(ignore);
    return answer;
  }
}

function bound<Table extends object>(
  table: Table,
  type: string,
  request: CallFields,
): (call: Call) => Promise<Answer> {
  const operation = table[type as keyof Table] as (call: Call, request: CallFields) => Promise<Answer>;
  return async (call) => operation(call, request);
}

function laneOf(type: string, { at }: CallFields): number | undefined {
  if (ON_METADATA.includes(type)) return METADATA_LANE;
  return ON_VALUES.includes(type) ? at?.address : undefined;
}
