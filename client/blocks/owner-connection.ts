// The connection of one member to the coordinator that owns its file: finding that, and sending it an `open`.
import { type Cancel, sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode, isInterruption, messageOf } from "../../shared/errors.ts";
import { type Origin, originOf } from "../../shared/origin.ts";
import type { FileCalls, Joined, OpenRequest } from "../../shared/protocol/files.ts";
import { ignore } from "../../shared/wait.ts";
import { type Connection, DEFAULT_RECONNECT_MS } from "../session/connection.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { ConnectionUse, Finder } from "./discovery.ts";

/** How long two coordinators may take to agree which of them owns a file. */
const OWNER_PATIENCE_MS = 3000;
const MAX_PAUSE_MS = 250;

export type JoinTerms = Omit<OpenRequest, "member" | "origin"> & {
  member?: string;
  /** Whether the path is one of the coordinator's host, so that what this host has there does not count. */
  remote?: boolean;
};

export interface OpeningMember {
  readonly env: ClientEnvironment;
  readonly id: string;
  readonly path: string;
}

export class OwnerConnection {
  /** Whether an `open` has been sent. Until then, `close` keeps it from ever being. */
  asked = false;
  closed = false;
  private readonly member: OpeningMember;
  private readonly finder: Finder;
  private readonly listen: (connection: Connection) => Cancel[];
  private use?: ConnectionUse;
  private listeners: Cancel[] = [];

  /** `listen` is called for each connection that is tried, and its listeners are cancelled when that is let go. */
  constructor(member: OpeningMember, finder: Finder, listen: (connection: Connection) => Cancel[]) {
    this.member = member;
    this.finder = finder;
    this.listen = listen;
  }

  get connection(): Connection | undefined {
    return this.use?.connection;
  }

  close(): void {
    this.closed = true;
    this.switchTo(undefined);
  }

  /** Calls `begin` in the turn of the answer. Gives undefined if the member was not joined. */
  async open<T>(
    { remote, ...terms }: JoinTerms,
    begin: (connection: Connection, joined: Joined) => T,
  ): Promise<T | undefined> {
    const { visit } = this.finder;
    visit?.begin(terms.mode !== "r");
    const { clock } = this.member.env;
    let refusedView: string | undefined;
    for (let round = 0, waitedMs = 0; ; round++) {
      let origin: Origin | undefined;
      try {
        this.assertOpen();
        const use = await this.finder.find();
        this.switchTo(use);
        this.assertOpen();
        const mayPass = use.moveOn !== undefined && !use.isOwner;
        if (mayPass && (await this.isOfAnotherInstallation(use.connection))) {
          use.moveOn?.();
          continue;
        }
        if (!use.connection.connected) await use.connection.ready();
        origin = remote
          ? { account: this.member.env.processes.account?.() }
          : await originOf(this.member.env, this.member.path, use.moveOn !== undefined);
        this.assertOpen();
        this.asked = true;
        const reply = await use.connection.calls<FileCalls>()("open", {
          ...terms,
          member: this.member.id,
          origin,
        });
        // Or it would keep the file open for as long as others use the connection.
        if (this.closed && reply.joined) this.dismiss(use.connection);
        this.assertOpen();
        if (!reply.joined) return undefined;
        if (visit) visit.joinedPeriod = reply.life;
        if (use.connection.connected) return begin(use.connection, reply);
      } catch (error) {
        const isContested =
          (await visit?.goesOn(error, terms.mode !== "r" && terms.format !== undefined)) ||
          (!this.finder.fixed && hasCode(error, "OWNED_ELSEWHERE") && waitedMs < OWNER_PATIENCE_MS);
        if (hasCode(error, "PATH_MISMATCH")) {
          // The file may have been replaced after we looked, so a refusal counts when it is repeated.
          const view = JSON.stringify(origin?.view);
          if (view !== refusedView) refusedView = view;
          else if (this.use?.moveOn) this.use.moveOn();
          else throw error;
        } else if (!isContested && !isInterruption(error)) throw error;
        if (waitedMs > DEFAULT_RECONNECT_MS) {
          throw new H5CoordError(
            "UNREACHABLE",
            `No coordinator can serve ${this.member.path}: ${messageOf(error)}`,
          );
        }
      }
      const pauseMs = Math.min(2 ** round, MAX_PAUSE_MS);
      waitedMs += pauseMs;
      await sleep(clock, pauseMs);
    }
  }

  /** Such a coordinator is joined where it has the file, and is given none: it may lack what we need, or our fixes. */
  private async isOfAnotherInstallation(connection: Connection): Promise<boolean> {
    try {
      await connection.ready();
    } catch (error) {
      if (hasCode(error, "PROTOCOL")) return true;
      throw error;
    }
    const build = this.member.env.launcher.build();
    return build !== undefined && connection.build !== build;
  }

  private assertOpen(): void {
    if (!this.closed) return;
    this.switchTo(undefined);
    throw new H5CoordError("CLOSED", `${this.member.path} has been closed`);
  }

  dismiss(connection: Connection): void {
    connection.request("close", { member: this.member.id }, true).catch(ignore);
  }

  private switchTo(use: ConnectionUse | undefined): void {
    for (const cancel of this.listeners) cancel();
    this.use?.release();
    this.use = use;
    this.listeners = use ? this.listen(use.connection) : [];
  }
}
