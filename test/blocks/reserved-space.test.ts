// How much a handle reserves ahead, and what becomes of space that arrives too late for its attempt.
import { expect, test } from "vitest";
import { Attempt } from "../../client/blocks/attempt.ts";
import { Stale } from "../../shared/transactions/buffered-transaction.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";

const MIB = 2 ** 20;

/** A reservation whose coordinator hands out space from the end, and grants none ahead. */
function newReservation() {
  let end = 0;
  return new Reservation({ alignment: 1, threshold: 1 }, async ({ size }) => ({
    address: (end += size) - size,
  }));
}

async function orderAfter(sizes) {
  const reservation = newReservation();
  for (const size of sizes) await reservation.take(size, "raw");
  return reservation.order();
}

const chunks = (count) => Array.from({ length: count }, () => MIB);

test.each([
  [16, 1],
  [47, 2],
  [1000, 16],
])("after %i large chunks of one size, %i are reserved ahead", async (taken, ahead) => {
  expect(await orderAfter(chunks(taken))).toEqual([{ kind: "raw", total: ahead * MIB, least: MIB }]);
});

test("large chunks are not reserved ahead while they are few, or differ in size", async () => {
  expect(await orderAfter(chunks(15))).toBeUndefined();
  expect(await orderAfter([...chunks(100), MIB + 1])).toBeUndefined();
});

const lost = new Error("The coordinator is lost");

test.each([
  ["is stale", (attempt) => (attempt.stale = true), Stale],
  ["failed", (attempt) => (attempt.failure = lost), lost],
  ["ended", (attempt) => attempt.stop(), "The transaction is over"],
])("space that arrives after its attempt %s goes back to the reservation", async (_, interrupt, error) => {
  const reservation = newReservation();
  const attempt = new Attempt({}, { reservation }, true);
  const allocating = attempt.allocate(100, "raw");
  interrupt(attempt);
  await expect(allocating).rejects.toThrow(error);
  attempt.log.rollBack();
  expect(reservation.empty()).toEqual([[0, 100]]);
});
