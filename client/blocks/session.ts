// One stretch of a membership: from an answered `open` until the connection ends or the coordinator lets go.
import { H5CoordError, isInterruption } from "../../shared/errors.ts";
import type { FileCalls, Joined } from "../../shared/protocol/files.ts";
import type { SendRequest } from "../../shared/protocol/requester.ts";
import type { Reservation } from "../../shared/transactions/reservation.ts";
import type { Connection } from "../session/connection.ts";
import type { Route } from "../session/route.ts";
import type { Cache } from "./cache.ts";

type SessionCalls = FileCalls & Record<`hdf5.${string}`, { request: object; reply: object }>;

/** Whether opening the file again may help. */
export class Session {
  readonly joined: Joined;
  /** Shared by the sessions of one epoch. */
  readonly cache: Cache;
  /** Shared by sessions for as long as the coordinator remembers the member. */
  readonly reservation: Reservation;
  readonly route: Route;
  /** Whether the member's reads and writes go through a concentrator. */
  readonly isRelayed: boolean;
  ended = false;
  onEnd?: () => void;
  /** Why the coordinator let go, if that was a failure. */
  fault?: H5CoordError;
  private readonly send: SendRequest<SessionCalls>;
  private readonly unanswered = new Set<(error: unknown) => void>();

  constructor(connection: Connection, joined: Joined, cache: Cache, reservation: Reservation) {
    this.send = connection.calls<SessionCalls>();
    this.route = connection.route;
    this.isRelayed = joined.data?.way === "concentrator";
    this.joined = joined;
    this.cache = cache;
    this.reservation = reservation;
  }

  readonly call: SendRequest<SessionCalls> = (type, fields) =>
    new Promise((resolve, reject) => {
      if (this.ended) return reject(interrupted());
      this.unanswered.add(reject);
      this.send(type, fields).then(
        (reply) => {
          this.unanswered.delete(reject);
          resolve(reply);
        },
        (error: unknown) => {
          this.unanswered.delete(reject);
          if (isInterruption(error)) this.end();
          reject(error);
        },
      );
    });

  /** Answers that were read already still count. */
  end(fault?: H5CoordError): void {
    if (!isInterruption(fault)) this.fault ??= fault;
    if (this.ended) return;
    this.ended = true;
    this.onEnd?.();
    queueMicrotask(() => {
      for (const reject of this.unanswered) reject(interrupted());
      this.unanswered.clear();
    });
  }
}

function interrupted(): H5CoordError {
  return new H5CoordError("CONNECTION_LOST", "The coordinator has let go of the file");
}
