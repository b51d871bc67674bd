// One client's memberships of teams, and the exchange of one round with the coordinator.
import { H5CoordError } from "../../shared/errors.ts";
import type { SendRequest } from "../../shared/protocol/requester.ts";
import type { RoundReply, TeamCalls } from "../../shared/protocol/teams.ts";
import { ignore, onGiveUp, type WaitOptions } from "../../shared/wait.ts";
import { closedError, type ServiceRequester } from "./requester.ts";

/** How long a call whose time has run out waits to learn who is missing. */
const EXPLANATION_MS = 2000;
const LEAVE_MS = 4000;

export class TeamClient {
  readonly call: SendRequest<TeamCalls>;
  private readonly requester: ServiceRequester;
  private readonly callInBackground: SendRequest<TeamCalls>;
  private readonly members = new Set<number>();
  private lastMember = 0;

  constructor(requester: ServiceRequester) {
    const { connection } = requester;
    this.requester = requester;
    this.call = connection.calls<TeamCalls>();
    this.callInBackground = connection.calls<TeamCalls>(true);
    connection.on("connected", () => {
      if (this.used)
        requester.inBackground(() => this.callInBackground("team.attend", { members: [...this.members] }));
    });
  }

  newMember(): number {
    this.members.add(++this.lastMember);
    return this.lastMember;
  }

  async leave(member: number): Promise<void> {
    if (this.members.delete(member)) await this.requester.giveUp(LEAVE_MS, "team.leave", { member });
  }

  /** Leaves without waiting. */
  abandon(member: number): void {
    if (this.members.delete(member))
      this.requester.inBackground(() => this.callInBackground("team.leave", { member }));
  }

  /** Refuses a call whose options are malformed or have aborted, before the others can see it. */
  checkOptions(what: string, options: WaitOptions): void {
    onGiveUp(this.requester.clock, options, what, ignore)();
  }

  /** A member whose round fails, however it does, is out of step with the others. So it leaves. */
  async exchange(
    what: string,
    at: { member: number; round: number },
    { signal, timeoutMs }: WaitOptions,
    send: () => Promise<RoundReply>,
  ): Promise<RoundReply> {
    const { requester } = this;
    let isLate = false;
    const sayLate = (): void => requester.inBackground(() => this.callInBackground("team.timeout", at));
    let cancel = ignore;
    try {
      cancel = onGiveUp(requester.clock, { timeoutMs }, what, () => {
        isLate = true;
        sayLate();
      });
      const options = { signal, timeoutMs: timeoutMs === undefined ? undefined : timeoutMs + EXPLANATION_MS };
      return await requester.persist(what, options, () => {
        if (!this.members.has(at.member))
          throw new H5CoordError("CLOSED", `${what} failed: this member has left`);
        const reply = send();
        if (isLate) sayLate();
        return reply;
      });
    } catch (error) {
      this.abandon(at.member);
      throw requester.closed ? closedError() : error;
    } finally {
      cancel();
    }
  }

  async close(): Promise<void> {
    this.members.clear();
    if (this.used && this.requester.connection.connected) await this.call("team.attend", { members: [] });
  }

  private get used(): boolean {
    return this.lastMember > 0 && this.requester.connection.access === "write";
  }
}
