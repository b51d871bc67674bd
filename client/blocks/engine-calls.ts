// A change that the engine runs, sent until it is answered.
import { fromWireError, H5CoordError, hasCode, isInterruption, type WireError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { StagedExtent } from "../../shared/transactions/staging.ts";
import type { Blocks } from "./interface.ts";
import type { Membership } from "./membership.ts";
import { SendOrder, type SendTurn } from "./send-order.ts";
import type { Session } from "./session.ts";

/** The outcome of a change that is not to be sent again. Fails with `refusal` if it has not happened. */
async function outcomeOf(
  membership: Membership,
  session: Session,
  number: number,
  refusal: Error,
): Promise<object> {
  const { at, value } = await session.call("receipt", { member: membership.id, number });
  if (at === undefined) throw refusal;
  const outcome = JSON.parse(value ?? "{}") as { error?: WireError };
  if (outcome.error) throw fromWireError(outcome.error);
  return { ...outcome, mark: { life: session.joined.life, seq: at } };
}

type EngineChange = Parameters<Blocks["sendToEngine"]>;

/** With any error but `OUTCOME_UNKNOWN`, a change has not happened. */
export function engineSender(membership: Membership): Blocks["sendToEngine"] {
  const order = new SendOrder();
  return (...change) => {
    const turn = order.enter();
    return sendInTurn(membership, order, turn, change).finally(() => order.leave(turn));
  };
}

async function sendInTurn(
  membership: Membership,
  order: SendOrder,
  turn: SendTurn,
  [type, { at, args }, given, bulk]: EngineChange,
): Promise<object | undefined> {
  let session = membership.current ?? (await membership.join());
  const { reservation } = session;
  const staged = given.filter((piece) => piece instanceof StagedExtent);
  if (!session.joined.engine || staged.some((extent) => extent.reservation !== reservation || extent.spent))
    return undefined;
  const inline: Uint8Array[] = [];
  const pieces = given.map((piece) => {
    if (piece instanceof StagedExtent) return [piece.address, piece.bytes.length];
    inline.push(piece instanceof Uint8Array ? piece : piece.bytes);
    return inline[inline.length - 1].length;
  });
  const bytes = Buffer.concat(inline.length > 0 ? [...inline, ...bulk] : bulk);
  const number = membership.nextNumber();
  const request = {
    member: membership.id,
    number,
    ack: 0,
    at,
    args,
    pieces: pieces.length > 0 ? pieces : undefined,
    bytes,
  };
  let refusal: H5CoordError | undefined;
  try {
    for (let epochs = 1; ;) {
      try {
        for (let earlier; (earlier = order.blocker(turn, session));) await earlier;
        order.send(turn, session);
        request.ack = membership.ack;
        const answer = await (refusal
          ? outcomeOf(membership, session, number, refusal)
          : session.call(type, request));
        const {
          mark: position,
          moved,
          existed,
        } = answer as { mark: { seq: number }; moved?: true; existed?: true };
        for (const extent of staged) extent.spent = !moved && !existed;
        if (membership.current === session) session.cache.learn({ seq: position.seq, dumped: 0 });
        return answer;
      } catch (error) {
        if (hasCode(error, "CLOSED") && session.ended) membership.unknownOutcome(error);
        if (error === refusal || !isInterruption(error)) throw error;
      }
      const former = session;
      session = await membership.join().catch(membership.unknownOutcome);
      if (session.reservation !== reservation) membership.unknownOutcome("The file was closed meanwhile");
      if (session.cache !== former.cache) epochs++;
      refusal ??= former.fault;
      if (epochs > LIMITS.coordinatorsPerCall) refusal ??= membership.keepsEnding();
      if (!session.joined.engine)
        refusal ??= new H5CoordError("UNREACHABLE", `The coordinator can no longer reach ${membership.path}`);
    }
  } catch (error) {
    if (hasCode(error, "OUTCOME_UNKNOWN")) for (const extent of staged) extent.spent = true;
    throw error;
  } finally {
    membership.settle(number);
  }
}
