// The journaled state of teams. Entries say what members did, and applying them in order decides the rest.
//
// A team is in one round at a time: round 0 is the join, and each collective call is another. No member can
// be more than one round behind, so the result of the last round is all that a resent call can need.
import type { ProcessId } from "../../shared/environment.ts";
import type { WireError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { Collective, RoundReply } from "../../shared/protocol/teams.ts";
import { list, quote, ranksText } from "./wording.ts";

export interface MemberId {
  session: string;
  /** The session's own number for this membership. */
  member: number;
}

export interface Identity extends MemberId {
  client: string;
  process: ProcessId;
  rank: number;
  patienceMs: number;
}

interface RoundProgress {
  /** Its call in the open round, and the value that came with it. */
  call?: Collective;
  bytes?: Uint8Array;
  /** What the last round gave it, if that was a split. */
  place?: RoundReply["place"];
}

export interface TeamMember extends Identity, RoundProgress {
  team: TeamRecord;
}

interface TeamFields {
  name: string;
  size: number;
  /** The open round. */
  round: number;
  broken?: WireError;
  /** The values of the last round. */
  bytes?: Uint8Array;
  lengths?: number[];
}

export interface TeamRecord extends TeamFields {
  /** Those that are still there, by rank. */
  readonly members: Map<number, TeamMember>;
  /** Those that have made their call in the open round, and the size of their values. */
  callers: TeamMember[];
  calledBytes: number;
}

export type TeamEntry =
  | ({ type: "join"; name: string; size: number } & Identity)
  | ({ type: "call"; call: Collective; bytes?: Uint8Array } & MemberId)
  | ({ type: "break"; error: WireError } & MemberId)
  | ({ type: "gone"; why: string } & MemberId)
  // In a snapshot, each team is followed by its members.
  | ({ type: "team" } & TeamFields)
  | ({ type: "member" } & Identity & RoundProgress);

/** Calls match when their texts are equal. */
function signature(call: Collective, quoted: (name: string) => string): string {
  if (call.kind === "broadcast") return `broadcast(root ${call.root})`;
  if (call.kind === "allocate") return `allocate(${quoted(call.space)}, ${call.size})`;
  return `${call.kind}()`;
}

export function callText(call: Collective | undefined): string {
  return call ? signature(call, quote) : "join()";
}

export function missingRanks({ size, round, members }: TeamRecord): number[] {
  const hasCome = (rank: number): boolean => (round === 0 ? members.has(rank) : !!members.get(rank)?.call);
  return Array.from({ length: size }, (_, rank) => rank).filter((rank) => !hasCome(rank));
}

/** Such as "ranks 0, 2 called barrier(); rank 1 called allGather()". */
export function callsText({ round, members, callers }: TeamRecord): string {
  const byCall = new Map<string, number[]>();
  for (const { call, rank } of round === 0 ? members.values() : callers) {
    const text = callText(call);
    if (!byCall.has(text)) byCall.set(text, []);
    byCall.get(text)!.push(rank);
  }
  return list(
    Array.from(byCall, ([text, ranks]) => `${ranksText(ranks)} called ${text}`),
    "; ",
  );
}

function identityOf({ session, member, client, process, rank, patienceMs }: Identity): Identity {
  return { session, member, client, process, rank, patienceMs };
}

/** A copy, since a view would keep a whole frame or journal in memory. */
function own(bytes: Uint8Array | undefined): Uint8Array | undefined {
  return bytes && new Uint8Array(bytes);
}

export class TeamState {
  readonly teams = new Set<TeamRecord>();
  /** A name matters only until the team is complete or broken. Then it is free for the next team. */
  readonly forming = new Map<string, TeamRecord>();
  readonly sessions = new Map<string, Map<number, TeamMember>>();
  memberCount = 0;
  keptBytes = 0;
  private latest?: TeamRecord;

  find({ session, member }: MemberId): TeamMember | undefined {
    return this.sessions.get(session)?.get(member);
  }

  /** Gives the team that the entry concerns. */
  apply(entry: TeamEntry): TeamRecord {
    if (entry.type === "team") {
      const { name, size, round, broken, lengths } = entry;
      return (this.latest = this.addTeam({ name, size, round, broken, lengths, bytes: own(entry.bytes) }));
    }
    if (entry.type === "member") {
      const member = this.addMember(this.latest!, entry);
      member.place = entry.place;
      if (entry.call) this.noteCall(member, entry.call, entry.bytes);
      return member.team;
    }
    if (entry.type === "join") {
      const team =
        this.forming.get(entry.name) ?? this.addTeam({ name: entry.name, size: entry.size, round: 0 });
      this.addMember(team, entry);
      if (team.members.size === team.size) this.finishRound(team);
      return team;
    }
    const member = this.find(entry)!;
    if (entry.type === "call") this.call(member, entry.call, entry.bytes);
    else if (entry.type === "break") this.breakTeam(member.team, entry.error);
    else this.remove(member, entry.why);
    return member.team;
  }

  *snapshot(): Generator<TeamEntry> {
    for (const { name, size, round, broken, bytes, lengths, members } of this.teams) {
      yield { type: "team", name, size, round, broken, bytes, lengths };
      for (const member of members.values()) {
        yield {
          type: "member",
          ...identityOf(member),
          call: member.call,
          bytes: member.bytes,
          place: member.place,
        };
      }
    }
  }

  private addTeam(fields: TeamFields): TeamRecord {
    const team: TeamRecord = { ...fields, members: new Map(), callers: [], calledBytes: 0 };
    this.teams.add(team);
    if (team.round === 0 && !team.broken) this.forming.set(team.name, team);
    this.keptBytes += team.bytes?.length ?? 0;
    return team;
  }

  private addMember(team: TeamRecord, identity: Identity): TeamMember {
    const member: TeamMember = { ...identityOf(identity), team };
    team.members.set(member.rank, member);
    if (!this.sessions.has(member.session)) this.sessions.set(member.session, new Map());
    this.sessions.get(member.session)!.set(member.member, member);
    this.memberCount++;
    return member;
  }

  private remove(member: TeamMember, why: string): void {
    const { team, session, rank, client } = member;
    if (!team.broken) {
      const calls = callsText(team);
      const message = `rank ${rank} (${quote(client)}) ${why}${calls && `; ${calls}`}`;
      this.breakTeam(team, { code: "TEAM_BROKEN", message });
    }
    team.members.delete(rank);
    const memberships = this.sessions.get(session)!;
    memberships.delete(member.member);
    if (memberships.size === 0) this.sessions.delete(session);
    this.memberCount--;
    if (team.members.size > 0) return;
    this.teams.delete(team);
    this.keptBytes -= team.bytes?.length ?? 0;
  }

  private noteCall(member: TeamMember, call: Collective, bytes: Uint8Array | undefined): void {
    member.call = call;
    member.bytes = own(bytes);
    member.team.callers.push(member);
    member.team.calledBytes += bytes?.length ?? 0;
    this.keptBytes += bytes?.length ?? 0;
  }

  private call(member: TeamMember, call: Collective, bytes: Uint8Array | undefined): void {
    const { team } = member;
    this.noteCall(member, call, bytes);
    if (signature(call, String) !== signature(team.callers[0].call!, String)) {
      this.breakTeam(team, {
        code: "TEAM_MISMATCH",
        message: `in collective call ${team.round}, ${callsText(team)}`,
      });
    } else if (team.callers.length === team.size) this.finishRound(team);
  }

  private finishRound(team: TeamRecord): void {
    const callers = team.callers.toSorted((a, b) => a.rank - b.rank);
    const values = callers.flatMap(({ bytes }) => (bytes ? [bytes] : []));
    this.keptBytes += team.calledBytes - (team.bytes?.length ?? 0);
    team.bytes = values.length > 0 ? Buffer.concat(values) : undefined;
    team.lengths = team.bytes && values.map(({ length }) => length);
    for (const member of callers) member.place = undefined;
    this.split(team, callers);
    this.closeRound(team);
    team.round++;
  }

  private split(parent: TeamRecord, callers: TeamMember[]): void {
    const byColor = new Map<number, { member: TeamMember; key: number; number: number }[]>();
    for (const member of callers) {
      const { call } = member;
      if (call?.kind !== "split" || call.color === null) continue;
      if (!byColor.has(call.color)) byColor.set(call.color, []);
      byColor.get(call.color)!.push({ member, key: call.key, number: call.member });
    }
    for (const [color, group] of byColor) {
      const name = `${parent.name}/${color}`.slice(-LIMITS.nameLength);
      const team = this.addTeam({ name, size: group.length, round: 1 });
      for (const [rank, { member, number }] of group.sort((a, b) => a.key - b.key).entries()) {
        this.addMember(team, { ...identityOf(member), member: number, rank });
        member.place = { name, rank, size: team.size };
      }
    }
  }

  private breakTeam(team: TeamRecord, error: WireError): void {
    team.broken = error;
    this.closeRound(team);
  }

  private closeRound(team: TeamRecord): void {
    if (team.round === 0) this.forming.delete(team.name);
    for (const member of team.callers) member.call = member.bytes = undefined;
    this.keptBytes -= team.calledBytes;
    team.callers = [];
    team.calledBytes = 0;
  }
}
