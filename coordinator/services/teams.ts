// Teams: requests, who waits for which answer, and when a member counts as dead.
import type { z } from "zod";
import { type ErrorCode, H5CoordError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import {
  type RoundReply,
  teamRequests,
  type TeamsStatus,
  type TeamStatus,
} from "../../shared/protocol/teams.ts";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import type { Peer, Reply, Service, ServiceContext } from "../core/service.ts";
import { Ledger } from "./ledger.ts";
import {
  callsText,
  callText,
  missingRanks,
  type TeamEntry,
  type TeamMember,
  type TeamRecord,
  TeamState,
} from "./team-state.ts";
import { checkLimit, LISTED, quote, ranksText } from "./wording.ts";

/** A running client whose connection closes is back well within this time. */
const RETURN_MS = 5000;

type TeamRequestFields<Type extends keyof typeof teamRequests> = z.output<(typeof teamRequests)[Type]>;

/** What is known of a session that has members. */
interface Presence {
  peer?: Peer;
  /** Since it was last heard, or since the coordinator started. */
  quietMs: number;
  /** Since its connection closed. One that we ended for silence, or by a restart, says nothing of the client. */
  closedMs?: number;
}

/** The calls that wait for a team's open round. */
interface Gathering {
  round: number;
  since: number;
  replies: Map<TeamMember, { reply: Reply<RoundReply>; call: string }>;
}

export class TeamService implements Service {
  readonly name = "teams";
  readonly handlers: Service["handlers"];
  readonly servesWhileDraining = ["team.attend", "team.leave"];
  private readonly context: ServiceContext;
  private readonly ledger: Ledger<TeamEntry>;
  private readonly presences = new Map<string, Presence>();
  private readonly gatherings = new Map<TeamRecord, Gathering>();
  private state = new TeamState();
  private time = 0;

  constructor(context: ServiceContext) {
    this.context = context;
    const ledger = (this.ledger = new Ledger(context, this.name, {
      restore: (entries) => this.restore(entries),
      snapshot: () => [...this.state.snapshot()],
    }));
    this.handlers = {
      "team.join": ledger.handler(teamRequests["team.join"], "write", this.join.bind(this)),
      "team.call": ledger.handler(teamRequests["team.call"], "write", this.call.bind(this)),
      "team.timeout": ledger.handler(teamRequests["team.timeout"], "write", this.timeOut.bind(this)),
      "team.leave": ledger.handler(teamRequests["team.leave"], "write", (peer, { member }, reply) =>
        this.leave(peer, (number) => number === member, reply),
      ),
      "team.attend": ledger.handler(teamRequests["team.attend"], "write", (peer, { members }, reply) => {
        const kept = new Set(members);
        this.leave(peer, (number) => !kept.has(number), reply);
      }),
    };
  }

  start(): Promise<void> {
    return this.ledger.start();
  }

  disconnected(peer: Peer): void {
    const presence = this.presences.get(peer.session);
    if (!presence) return;
    presence.peer = undefined;
    presence.closedMs = peer.silentMs > LIMITS.silenceMs ? undefined : 0;
  }

  tick(elapsedMs: number): void {
    this.ledger.tick(elapsedMs);
    this.time += elapsedMs;
    if (!this.ledger.ready) return;
    for (const [session, presence] of this.presences) {
      presence.quietMs = presence.peer?.silentMs ?? presence.quietMs + elapsedMs;
      if (presence.closedMs !== undefined) presence.closedMs += elapsedMs;
      const members = this.state.sessions.get(session);
      if (members && this.ledger.rested) this.checkAlive([...members.values()], presence);
      // Kept a little longer, since a failed write can bring its members back.
      else if (!members && (presence.closedMs ?? presence.quietMs) > 2 * RETURN_MS)
        this.presences.delete(session);
    }
  }

  status(): TeamsStatus {
    const teams = [...this.state.teams].slice(0, LISTED).map((team) => this.describe(team));
    return { teams, count: this.state.teams.size, ...this.ledger.status() };
  }

  idle(): boolean {
    return this.ledger.idle;
  }

  stop(): Promise<void> {
    return this.ledger.stop();
  }

  private join(peer: Peer, fields: TeamRequestFields<"team.join">, reply: Reply<RoundReply>): void {
    const id = this.hear(peer, fields.member);
    if (!this.state.find(id)) {
      const { name, size, rank, patienceMs } = fields;
      if (rank >= size) throw new H5CoordError("INVALID_ARGUMENT", `A team of ${size} has no rank ${rank}`);
      this.checkNewMember(peer, fields.member);
      const forming = this.state.forming.get(name);
      if (forming && forming.size !== size) {
        const [first] = forming.members.values();
        const sizes = `with size ${forming.size}, and rank ${rank} (${quote(peer.name)}) with size ${size}`;
        this.breakTeam(first, "TEAM_MISMATCH", `${callsText(forming)} ${sizes}`);
        throw failure(forming, "join()");
      }
      const competitor = forming?.members.get(rank);
      if (competitor) {
        throw new H5CoordError(
          "EXISTS",
          `Rank ${rank} of the team ${quote(name)} is taken by ${quote(competitor.client)}. Give each process its own rank, and each job its own name.`,
        );
      }
      this.write({
        type: "join",
        ...id,
        client: peer.name,
        process: peer.process,
        name,
        size,
        rank,
        patienceMs,
      });
    }
    this.await(this.state.find(id)!, 0, "join()", reply);
  }

  private call(peer: Peer, fields: TeamRequestFields<"team.call">, reply: Reply<RoundReply>): void {
    const { round, call } = fields;
    const id = this.hear(peer, fields.member);
    const member = this.state.find(id);
    if (!member) {
      const why = "this member has left, or was out of contact for too long";
      throw new H5CoordError("TEAM_BROKEN", `${callText(call)} cannot complete: ${why}`);
    }
    const { team } = member;
    if (round === 0 || round > team.round || round < team.round - 1) {
      throw new H5CoordError("PROTOCOL", `The team is in round ${team.round}, not ${round}`);
    }
    if (round === team.round && !team.broken && !member.call) {
      const hasValue = call.kind === "allGather" || (call.kind === "broadcast" && call.root === member.rank);
      const bytes = hasValue ? (fields.bytes ?? new Uint8Array()) : undefined;
      if (call.kind === "split" && call.color !== null) this.checkNewMember(peer, call.member);
      const excess = this.excess(team, bytes?.length ?? 0);
      if (excess)
        this.breakTeam(member, "LIMIT_EXCEEDED", `the value of rank ${member.rank} is too large: ${excess}`);
      else this.write({ type: "call", ...id, call, bytes });
    }
    this.await(member, round, callText(call), reply);
  }

  private timeOut(peer: Peer, fields: TeamRequestFields<"team.timeout">, reply: Reply<object>): void {
    const member = this.state.find(this.hear(peer, fields.member));
    if (member?.team.round === fields.round) {
      const { team, rank } = member;
      const missing = `${ranksText(missingRanks(team))} never came`;
      this.breakTeam(
        member,
        "TEAM_BROKEN",
        `${missing} in the time that rank ${rank} allowed; ${callsText(team)}`,
      );
    }
    reply.ok({});
  }

  private leave(peer: Peer, which: (member: number) => boolean, reply: Reply<object>): void {
    const { session } = this.hear(peer, 0);
    const leaving = [...(this.state.sessions.get(session)?.keys() ?? [])].filter(which);
    for (const member of leaving) this.write({ type: "gone", session, member, why: "left" });
    this.ledger.answer(this.repeatable(reply), {});
  }

  /** Notes that the session is there, and gives the id of one of its members. */
  private hear(peer: Peer, member: number): { session: string; member: number } {
    this.presences.set(peer.session, { peer, quietMs: 0 });
    return { session: peer.session, member };
  }

  private checkNewMember({ session }: Peer, number: number): void {
    const mine = this.state.sessions.get(session) ?? new Map<number, TeamMember>();
    checkLimit(mine.size + 1, SERVICE_LIMITS.teamsPerClient, "A client may be in # teams. Leave some.");
    checkLimit(this.state.memberCount + 1, SERVICE_LIMITS.members, "All teams together may have # members");
    for (const { member, call } of mine.values()) {
      if (member === number || (call?.kind === "split" && call.member === number)) {
        throw new H5CoordError("PROTOCOL", `The member number ${number} is in use`);
      }
    }
  }

  /** The limit that a value of this length would pass. */
  private excess({ size, calledBytes }: TeamRecord, length: number): string | undefined {
    const { valueBytes, gatheredBytes, deliveredBytes, keptValueBytes } = SERVICE_LIMITS;
    const most = Math.min(gatheredBytes, Math.floor(deliveredBytes / size));
    if (length > valueBytes) return `a value may have ${valueBytes} bytes`;
    if (calledBytes + length > most)
      return `the values of one call in a team of ${size} may have ${most} bytes`;
    if (length > 0 && this.state.keptBytes + length > keptValueBytes) {
      return `the values of all teams may have ${keptValueBytes} bytes`;
    }
    return undefined;
  }

  private checkAlive(members: TeamMember[], { peer, quietMs, closedMs = 0 }: Presence): void {
    const dead = !peer && this.context.env.processes.isDead(members[0].process);
    for (const { session, member, patienceMs } of members) {
      const gone = (why: string): void => this.write({ type: "gone", session, member, why });
      if (dead) gone("died");
      else if (closedMs > RETURN_MS) gone("died or lost its connection");
      else if (quietMs > patienceMs) gone(`was silent for over ${patienceMs} ms`);
    }
  }

  private breakTeam({ session, member, team }: TeamMember, code: ErrorCode, message: string): void {
    if (!team.broken) this.write({ type: "break", session, member, error: { code, message } });
  }

  private write(entry: TeamEntry): void {
    const team = this.state.apply(entry);
    this.ledger.add(entry);
    const gathering = this.gatherings.get(team);
    if (!gathering || (gathering.round === team.round && !team.broken)) return;
    this.gatherings.delete(team);
    for (const [member, { call, reply }] of gathering.replies)
      this.await(member, gathering.round, call, reply);
  }

  /** Answers now if the round is over, and otherwise when it is. */
  private await(member: TeamMember, round: number, call: string, reply: Reply<RoundReply>): void {
    const { team, place } = member;
    if (round < team.round) {
      return this.ledger.answer(this.repeatable(reply), { bytes: team.bytes, lengths: team.lengths, place });
    }
    if (team.broken) {
      const error = failure(team, call);
      const { fail } = this.repeatable(reply);
      return this.ledger.answer({ ok: () => reply.fail(error), fail }, undefined);
    }
    if (!this.gatherings.has(team))
      this.gatherings.set(team, { round, since: this.time, replies: new Map() });
    this.gatherings.get(team)!.replies.set(member, { reply, call });
  }

  /** After a failed write the client sends its request again, so that the members stay in step. */
  private repeatable<Result>(reply: Reply<Result>): { ok: (result: Result) => void; fail: () => void } {
    return { ok: (result) => reply.ok(result), fail: () => reply.fail(this.ledger.unavailable()) };
  }

  private describe(team: TeamRecord): TeamStatus {
    const { name, size, members, round, broken, callers } = team;
    const status = {
      name,
      size,
      present: members.size,
      rounds: Math.max(0, round - 1),
      broken: broken?.message,
    };
    if (broken || (round > 0 && callers.length === 0)) return status;
    const waitedMs = Math.round(this.time - (this.gatherings.get(team)?.since ?? this.time));
    return {
      ...status,
      waiting: { call: callText(callers[0]?.call), missing: missingRanks(team), waitedMs },
    };
  }

  private restore(entries: TeamEntry[]): void {
    for (const { replies } of this.gatherings.values()) {
      for (const { reply } of replies.values()) reply.fail(this.ledger.unavailable());
    }
    this.gatherings.clear();
    this.state = new TeamState();
    for (const entry of entries) this.state.apply(entry);
    for (const session of this.state.sessions.keys()) {
      if (!this.presences.has(session)) this.presences.set(session, { quietMs: 0 });
    }
  }
}

function failure({ name, broken }: TeamRecord, call: string): H5CoordError {
  return new H5CoordError(
    broken!.code,
    `${call} of the team ${quote(name)} cannot complete: ${broken!.message}`,
  );
}
