import { H5CoordError } from "../../shared/errors.ts";
import { checkOptions, checkWaitOptions } from "../../shared/options.ts";
import type { LocksStatus } from "../../shared/protocol/locks.ts";
import type { Status } from "../../shared/protocol/session.ts";
import type { SpacesStatus } from "../../shared/protocol/spaces.ts";
import type { TeamsStatus } from "../../shared/protocol/teams.ts";
import { ignore, waitFor, type WaitOptions } from "../../shared/wait.ts";
import type { BlockFile } from "../blocks/block-file.ts";
import { FILE_OPTION_TYPES, type FileOptions, type OpenMode } from "../blocks/open-options.ts";
import { Connection } from "../session/connection.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { configuredUrl, type Credentials, routeTo } from "../session/route.ts";
import { checkName, invalid } from "./arguments.ts";
import { placeOf } from "./launcher-place.ts";
import type { Lock, LockNames, LockOptions } from "./lock.ts";
import { LockClient } from "./lock-client.ts";
import { closedError, ServiceRequester } from "./requester.ts";
import { type Space, SpaceClient, type SpaceOptions } from "./space.ts";
import { type JoinOptions, Team } from "./team.ts";
import { TeamClient } from "./team-client.ts";

/** How long `close` waits for the coordinator. What it could not give back runs out by itself. */
const FAREWELL_MS = 4000;

/** Options of `connect`. */
export interface ConnectOptions extends WaitOptions, Credentials {
  /** Shown in `status` and in error messages. Default: the host and pid. */
  name?: string;
  /** The lease of this client's locks. Default 4000. */
  leaseMs?: number;
  /** How long a call waits for a coordinator that is down before it fails with `UNREACHABLE`. Default 60,000. */
  reconnectTimeoutMs?: number;
}

/** What `h5coord status --json` prints. */
export interface CoordinatorStatus extends Status {
  locks: LocksStatus;
  spaces: SpacesStatus;
  teams: TeamsStatus;
}

/** A session with a coordinator. It reconnects by itself, and keeps the process alive only while a call waits. */
export class Client implements AsyncDisposable {
  /** @internal */
  readonly connection: Connection;
  readonly #requester: ServiceRequester;
  readonly #locks: LockClient;
  readonly #spaces: SpaceClient;
  readonly #teams: TeamClient;
  /** Those still being opened too. */
  readonly #files = new Set<Promise<BlockFile>>();
  #closing?: Promise<void>;

  private constructor(connection: Connection, leaseMs?: number) {
    this.connection = connection;
    this.#requester = new ServiceRequester(connection);
    this.#locks = new LockClient(this.#requester, leaseMs);
    this.#spaces = new SpaceClient(this.#requester);
    this.#teams = new TeamClient(this.#requester);
  }

  /** @internal */
  static over(connection: Connection, leaseMs?: number): Client {
    return new Client(connection, leaseMs);
  }

  /** The name under which others see this client. */
  get name(): string {
    return this.connection.name;
  }

  /** Waits for a lock, or a group of locks, in order of arrival. Tasks of this client exclude each other too. */
  async lock(names: LockNames, options: LockOptions = {}): Promise<Lock> {
    return (await this.#locks.lock(names, options, true))!;
  }

  /** Gives null where `lock` would have to wait. */
  tryLock(names: LockNames, options: LockOptions = {}): Promise<Lock | null> {
    return this.#locks.lock(names, options, false);
  }

  /** Holds the lock while `use` runs. Fails with `LOCK_LOST` if it may not have been held to the end. */
  withLock<T>(names: LockNames, use: (lock: Lock) => T | Promise<T>, options: LockOptions = {}): Promise<T> {
    return this.#locks.withLock(names, use, options);
  }

  /** Opens the space of that name, and creates it if there is none. */
  space(name: string, options: SpaceOptions = {}): Promise<Space> {
    return this.#spaces.open(name, options);
  }

  /** Resolves once all ranks have joined the team of that name. */
  async join(name: string, options: JoinOptions = {}): Promise<Team> {
    checkOptions("join", options, { size: "any", rank: "any", patienceMs: "any" });
    return Team.join(this.#teams, name, placeOf(this.connection.env, options), options);
  }

  /** Opens a file of any format, for transactions on its bytes. */
  async openBlocks(path: string, mode: OpenMode = "r", options: FileOptions = {}): Promise<BlockFile> {
    checkOptions("openBlocks", options, FILE_OPTION_TYPES);
    if (this.#closing) throw closedError();
    const opening = import("../blocks/block-file.ts").then(({ openBlockFile }) =>
      openBlockFile(this.connection.env, path, mode, { ...options, coordinator: this }),
    );
    const forget = (): void => void this.#files.delete(opening);
    this.#files.add(opening);
    opening.then((file) => file.closed).then(forget, forget);
    return opening;
  }

  /** Clients, locks and their waiters, spaces, teams and files. */
  async status(options: WaitOptions = {}): Promise<CoordinatorStatus> {
    checkWaitOptions(options);
    const ask = (): Promise<Status> => this.connection.status();
    return (await this.#requester.persist("Asking for the status", options, ask)) as CoordinatorStatus;
  }

  /** Closes its block files, then releases its locks and leaves its teams. Calls that still wait fail. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    const closings = Array.from(this.#files, (opening) => opening.then((file) => file.close(), ignore));
    const outcomes = closings.length > 0 ? await Promise.allSettled(closings) : [];
    this.#requester.closed = true;
    const farewells = Promise.allSettled([this.#locks.close(), this.#spaces.close(), this.#teams.close()]);
    await waitFor(this.#requester.clock, { timeoutMs: FAREWELL_MS }, "Closing", () => farewells).catch(
      ignore,
    );
    this.connection.close();
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** `connect`, in any environment. `firstWaitMs` takes the place of `reconnectTimeoutMs` for the first connection. */
export async function connectClient(
  env: ClientEnvironment,
  url: string | readonly string[] | undefined,
  options: ConnectOptions = {},
  firstWaitMs?: number,
): Promise<Client> {
  checkOptions("connect", options, {
    name: "any",
    leaseMs: "any",
    reconnectTimeoutMs: "any",
    token: "any",
    ca: "any",
    stateFolder: "any",
    isHearsay: "any",
  });
  const { name, leaseMs, reconnectTimeoutMs } = options;
  const target = url ?? configuredUrl(env);
  if (target === undefined) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      'No coordinator is named. Pass its URL or set H5COORD_URL; "local" serves the processes of this user on this host only.',
    );
  }
  if (name !== undefined) checkName("A client's name", name);
  if (reconnectTimeoutMs !== undefined && !(reconnectTimeoutMs >= 0)) {
    throw invalid("reconnectTimeoutMs", "a number from 0 up", reconnectTimeoutMs);
  }
  const connection = new Connection(env, routeTo(env, target, options), {
    name,
    reconnectTimeoutMs,
    firstWaitMs,
  });
  try {
    const client = Client.over(connection, leaseMs);
    await waitFor(env.clock, options, "Connecting", () => connection.ready());
    return client;
  } catch (error) {
    connection.close();
    throw error;
  }
}
