// One member's tries at joining a local coordinator of another host, user or container.
//
// A try at the owner alternates with one at the member's own coordinator, which takes the file over if the owner is
// gone. So the member need not know which of the two is the case.
import { withFile } from "../../shared/disk-io.ts";
import { assertOwnerMayRun, isOwedCommits } from "../../shared/dumper/liveness.ts";
import { guestsIdOf, type OwnerRecord, readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { H5CoordError, hasCode, isInterruption, messageOf } from "../../shared/errors.ts";
import { type Invitation, PORTS_VARIABLE, type Reach } from "../../shared/protocol/invitation.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { ignore } from "../../shared/wait.ts";
import { DEFAULT_RECONNECT_MS } from "../session/connection.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { guestRoute, OwnerOutOfReach } from "../session/guest-route.ts";
import type { Route } from "../session/route.ts";
import { knock, readInvitation, urlOf } from "./invitation.ts";

/** Short, since an owner that is gone is often silent. It doubles for one that is only busy. */
const FIRST_DIAL_MS = 1000;
const MAX_DIAL_MS = 4000;
/** How long a recovery waits, which has nothing to do while an owner runs. A folder may lag as long behind a `chmod`. */
const SHORT_PATIENCE_MS = 3000;
/** How long a member waits for an owner that it has never reached. It is longer than a take-over. */
const FIRST_PATIENCE_MS = 20_000;

const TRIES_ALONE = 3;
/** An owner tries anew at each knock, so regrets that come of a passing fault are not repeated so often. */
const REFUSALS = 3;
const OTHER_WAY_TO_READ = "Other HDF5 programs can read what has been written to the file so far.";

/** What keeps the member from the present owner. */
interface Obstacle {
  readonly ownerId: string;
  readonly host: string;
  /** Whether it has answered our last knock, and so is running. */
  isRunning?: boolean;
  mayKnock?: boolean;
  port?: number;
  /** Why it takes no guests, in its own words. */
  regrets?: string;
  /** How many knocks in a row it has answered with those. */
  refusals: number;
  /** Why the last try at its addresses failed. */
  cause?: string;
  failedDials: number;
}

export class Visit {
  /** The open period in which it was last joined. A member that has been in waits longer for an owner that it cannot reach. */
  joinedPeriod?: string;
  private readonly env: ClientEnvironment;
  private readonly path: string;
  private obstacle?: Obstacle;
  private lastTry: "owner" | "own" | undefined;
  private lastOwnerId?: string;
  /** The owner that the record named when a coordinator of ours said that the file is another's. */
  private refusedFor?: string;
  private began = 0;
  private writes = false;

  constructor(env: ClientEnvironment, path: string) {
    this.env = env;
    this.path = path;
  }

  /** Starts the tries of one `open`. */
  begin(writes: boolean): void {
    this.writes = writes;
    this.began = this.env.clock.now();
    this.refusedFor = this.obstacle = this.lastTry = undefined;
  }

  /** Undefined where the next try is at a coordinator of our own. `seemsOurs` is whether the record names one. */
  async next(record: OwnerRecord | undefined, seemsOurs: boolean): Promise<Route | undefined> {
    const ownerId = (this.lastOwnerId = guestsIdOf(record));
    const isOwnersTurn = this.lastTry !== "owner" && (!seemsOurs || this.refusedFor === ownerId);
    if (ownerId !== this.obstacle?.ownerId) this.obstacle = undefined;
    const route = record && isOwnersTurn ? await this.routeTo(record) : undefined;
    this.lastTry = route ? "owner" : "own";
    // The invitations follow a `chmod` only after a moment.
    if (route && this.writes && this.joinedPeriod === undefined) await this.assertMayWrite();
    return route;
  }

  /** Gives whether another try may succeed after that failure. Throws where it knows better why none will. */
  async goesOn(error: unknown, writes: boolean): Promise<boolean> {
    const { env, path, obstacle } = this;
    const waitedMs = env.clock.now() - this.began;
    if (this.lastTry === "owner") {
      this.noteFailedDial(error);
      return isInterruption(error);
    }
    const isDenied = hasCode(error, "PERMISSION_DENIED");
    if (isDenied && waitedMs < SHORT_PATIENCE_MS && (await this.mayLagBehindFile())) return true;
    if (isDenied ? this.writes : !hasCode(error, "OWNED_ELSEWHERE")) return false;
    this.refusedFor = this.lastOwnerId;
    // The file may have been finished, or have passed to another owner, since this try began.
    const record = await readOwnerRecord(env.disk, path).catch(ignore);
    const isOwed = record && !this.writes && (await isOwedCommits(env.disk, path, record, this.joinedPeriod));
    if (isOwed && isDenied) await assertOwnerMayRun(env, path, record, error);
    const hasNoWayIn =
      isDenied ||
      (record ? guestsIdOf(record) : this.lastOwnerId) === undefined ||
      (obstacle?.mayKnock === false && obstacle.cause === undefined);
    if (hasNoWayIn && !isOwed) return false;
    const isRecovery = this.writes && !writes;
    const patienceMs = this.joinedPeriod === undefined ? FIRST_PATIENCE_MS : DEFAULT_RECONNECT_MS;
    const isHopeless = obstacle !== undefined && obstacle.refusals >= REFUSALS;
    if (!isHopeless && waitedMs < (isRecovery ? SHORT_PATIENCE_MS : patienceMs)) return true;
    const problem = obstacle && this.describe(obstacle);
    if (!this.writes) {
      // The last dump would lack commits that have been acknowledged.
      const why = problem ?? (obstacle ? this.describeSilence(obstacle.host) : messageOf(error));
      throw new H5CoordError("UNREACHABLE", `${why} ${OTHER_WAY_TO_READ}`);
    }
    if (problem === undefined) return false;
    throw new H5CoordError(isRecovery ? "OWNED_ELSEWHERE" : "UNREACHABLE", problem);
  }

  /** Tries the owner alone, which is on that host. */
  async only<T>(record: OwnerRecord, host: string, ask: (route: Route) => Promise<T>): Promise<T> {
    for (let tries = 0; tries < TRIES_ALONE; tries++) {
      const route = await this.routeTo(record);
      try {
        if (route) return await ask(route);
      } catch (error) {
        if (!this.noteFailedDial(error)) throw error;
      }
    }
    const problem = this.obstacle && this.describe(this.obstacle);
    throw new H5CoordError("UNREACHABLE", problem ?? this.describeSilence(host));
  }

  private describeSilence(host: string): string {
    const why =
      this.obstacle?.mayKnock === false && this.obstacle.cause === undefined
        ? "takes no requests until somebody who may write the file has joined it"
        : 'does not answer. If it is gone, opening the file for writing or "h5coord recover" takes over';
    return `${this.path} is open on ${host}, whose coordinator ${why}.`;
  }

  /** Gives whether the error is one. */
  private noteFailedDial(error: unknown): boolean {
    if (!this.obstacle || !(error instanceof OwnerOutOfReach)) return false;
    this.obstacle.cause = error.message;
    this.obstacle.failedDials++;
    return true;
  }

  /** Undefined unless the owner is known to run. */
  private describe(obstacle: Obstacle): string | undefined {
    if (!obstacle.isRunning) return undefined;
    const { host, port, regrets, cause } = obstacle;
    const owned = `${this.path} is open on ${host}, whose coordinator`;
    if (regrets !== undefined) return `${owned} cannot let others join. ${regrets}`;
    if (cause === undefined) return undefined;
    const here = this.env.processes.self.host;
    return (
      `${owned} runs and listens on port ${port}, but ${here} cannot connect to it (${cause}). A firewall or a ` +
      `container's network is probably in the way. Allow TCP from ${here} to ${host}; if only some ports are open, ` +
      `set ${PORTS_VARIABLE}=FIRST-LAST for all jobs. Or run "h5coord serve" where all hosts reach it, and set H5COORD_URL.`
    );
  }

  private async routeTo({ owner, folderInode }: OwnerRecord): Promise<Route | undefined> {
    const { env, path } = this;
    if (owner.kind !== "local" || !owner.guests || env.processes.isDead(owner.process)) return undefined;
    // A copy of the folder would lead to the original's owner.
    if ((await env.disk.status(ownerFolder(path)))?.inode !== folderInode) return undefined;
    const door = { file: path, ownerId: owner.guests.id };
    const obstacle = (this.obstacle ??= {
      ownerId: door.ownerId,
      host: owner.process.host,
      failedDials: 0,
      refusals: 0,
    });
    const reach: Reach = owner.guests.network === env.network.id?.() ? "loopback" : "network";
    const fits = (found: typeof invitation): found is Invitation =>
      found !== undefined && "token" in found && (reach === "loopback" || found.reach === reach);
    let invitation = await readInvitation(env, door);
    if (!fits(invitation) || obstacle.failedDials > 0) {
      const answer = await knock(env, door, reach);
      obstacle.mayKnock = answer !== "forbidden";
      obstacle.isRunning = answer === "answered";
      invitation = await readInvitation(env, door);
    }
    obstacle.regrets = invitation && "regrets" in invitation ? invitation.regrets : undefined;
    obstacle.refusals = obstacle.isRunning && obstacle.regrets !== undefined ? obstacle.refusals + 1 : 0;
    if (!fits(invitation)) return undefined;
    const { addresses, port, token, certificate } = invitation;
    obstacle.port = port;
    const urls = (reach === "loopback" ? ["127.0.0.1"] : addresses).map((address) => urlOf(address, port));
    const dialMs = Math.min(
      FIRST_DIAL_MS * 2 ** obstacle.failedDials,
      obstacle.isRunning ? MAX_DIAL_MS : 2 * FIRST_DIAL_MS,
    );
    return guestRoute(env, { urls, token, certificate }, dialMs);
  }

  /** A file that is missing may be made. */
  private assertMayWrite(): Promise<void> {
    return withFile(this.env.disk, this.path, "write", async () => {}).catch((error: unknown) => {
      if (!hasCode(error, "NOT_FOUND")) throw error;
    });
  }

  /** Whether the folder is another user's, who may not have given it the file's permissions yet. */
  private async mayLagBehindFile(): Promise<boolean> {
    const { disk, processes } = this.env;
    try {
      const folder = await disk.permissions?.of(ownerFolder(this.path));
      if (!folder || folder.uid === processes.account?.().uid) return false;
      await this.assertMayWrite();
      return true;
    } catch (error) {
      if (hasCode(error, "PERMISSION_DENIED", "NOT_FOUND")) return false;
      throw error;
    }
  }
}
