// Keeps a member's changes in call order across connections: none goes out on a session before those that precede it.
import { type Deferred, deferred } from "../../shared/wait.ts";
import type { Session } from "./session.ts";

export interface SendTurn {
  sentOn?: Session;
  /** Resolves when it has been sent, or has left. */
  progress?: Deferred<void>;
}

export class SendOrder {
  private readonly unanswered = new Set<SendTurn>();
  /** The session that the latest was sent on, and how many of the unanswered ones were. */
  private session: Session | undefined;
  private sent = 0;

  enter(): SendTurn {
    const turn = {};
    this.unanswered.add(turn);
    return turn;
  }

  /** Undefined once it may go out. Otherwise wait, and ask again. */
  blocker(turn: SendTurn, session: Session): Promise<void> | undefined {
    if (session.ended || (session === this.session && this.sent === this.unanswered.size - 1))
      return undefined;
    for (const earlier of this.unanswered) {
      if (earlier === turn) break;
      if (earlier.sentOn !== session) return (earlier.progress ??= deferred()).promise;
    }
    return undefined;
  }

  send(turn: SendTurn, session: Session): void {
    if (!session.ended && turn.sentOn !== session) {
      this.sent = session === this.session ? this.sent + 1 : 1;
      this.session = turn.sentOn = session;
    }
    this.wake(turn);
  }

  leave(turn: SendTurn): void {
    this.unanswered.delete(turn);
    if (turn.sentOn && turn.sentOn === this.session) this.sent--;
    this.wake(turn);
  }

  private wake(turn: SendTurn): void {
    turn.progress?.resolve();
    turn.progress = undefined;
  }
}
