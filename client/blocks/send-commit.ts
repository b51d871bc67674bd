// A client's own commit, sent until it is answered.
import { H5CoordError, hasCode, isInterruption } from "../../shared/errors.ts";
import type { CommitRequest, FileCalls } from "../../shared/protocol/files.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import type { Membership } from "./membership.ts";

export type CommitFields = Omit<CommitRequest, "receipts">;
export type CommitReply = FileCalls["commit"]["reply"];

/** With any error but `OUTCOME_UNKNOWN`, it was not applied. */
export async function sendCommit(
  membership: Membership,
  number: number,
  fields: CommitFields,
  reservation: Reservation,
): Promise<CommitReply> {
  let fault: H5CoordError | undefined;
  try {
    for (let sent = false; ; sent = true) {
      const session =
        membership.current ??
        (await (sent ? membership.join().catch(membership.unknownOutcome) : membership.join()));
      if (session.reservation !== reservation)
        return sent ? membership.unknownOutcome("The file was closed meanwhile") : { status: "outdated" };
      const receipt = { member: membership.id, number, ack: membership.ack };
      try {
        const reply = await session.call("commit", { receipts: [receipt], ...fields });
        if (fault && reply.status === "outdated") throw fault;
        return reply;
      } catch (error) {
        if (hasCode(error, "CLOSED") && (session.ended || membership.closed))
          membership.unknownOutcome(error);
        if (!isInterruption(error)) throw error;
        fault ??= session.fault;
      }
    }
  } finally {
    membership.settle(number);
  }
}
