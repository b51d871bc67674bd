// Sends requests again until they are answered. Each is made so that a repeat does no harm.
import { type Clock, sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { ignore, waitFor, type WaitOptions } from "../../shared/wait.ts";
import type { Connection } from "../session/connection.ts";

const PAUSE_MS = 250;
/** How long a coordinator that is connected, but cannot use its journal, is asked again. */
const MAX_REFUSAL_MS = 15_000;

/** What an attempt gives when it wants another. */
export const AGAIN = Symbol("again");

export function closedError(): H5CoordError {
  return new H5CoordError("CLOSED", "The client is closed");
}

export class ServiceRequester {
  readonly connection: Connection;
  readonly clock: Clock;
  closed = false;

  constructor(connection: Connection) {
    this.connection = connection;
    this.clock = connection.env.clock;
  }

  /** Calls `send` only while connected, and never again once it has settled or the options have given it up. */
  async persist<T>(what: string, options: WaitOptions, send: () => Promise<T | typeof AGAIN>): Promise<T> {
    const { clock, connection } = this;
    let wanted = true;
    const repeat = async (): Promise<T> => {
      for (let refusedMs = 0; wanted && !this.closed;) {
        if (!connection.connected) {
          await connection.ready();
          continue;
        }
        try {
          const result = await send();
          if (result !== AGAIN) return result;
        } catch (error) {
          if (hasCode(error, "CONNECTION_LOST")) continue;
          if (!hasCode(error, "NOT_ACTIVE") || (refusedMs += PAUSE_MS) > MAX_REFUSAL_MS) throw error;
          await sleep(clock, PAUSE_MS);
        }
      }
      throw closedError();
    };
    try {
      return await waitFor(clock, options, what, repeat);
    } finally {
      wanted = false;
    }
  }

  /** For what nobody waits for, and what the next connection will say anyway. It keeps no process alive. */
  inBackground(send: () => Promise<unknown>): void {
    if (this.closed || !this.connection.connected) return;
    send().catch((error: unknown) => {
      if (hasCode(error, "NOT_ACTIVE")) this.clock.after(4 * PAUSE_MS, () => this.inBackground(send), true);
    });
  }

  /** For giving something up. Waits a while for the answer, then leaves the rest to `inBackground`. Never fails. */
  async giveUp(timeoutMs: number, type: string, fields: object): Promise<void> {
    const { connection } = this;
    await this.persist(type, { timeoutMs }, () => connection.request(type, fields)).then(ignore, () =>
      this.inBackground(() => connection.request(type, fields, true)),
    );
  }
}
