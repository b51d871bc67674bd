import fc from "fast-check";
import { expect, test } from "vitest";
import { findSerialOrder } from "../../simulations/check/serial-order.ts";

function step(label, start, end, reads = {}, writes = {}, after = []) {
  return {
    label,
    start,
    end,
    reads: new Map(Object.entries(reads)),
    writes: new Map(Object.entries(writes)),
    after,
  };
}

test.each([
  [
    "a stale read",
    [step("A", 1, 2, {}, { x: 1 }), step("B", 3, 4, { x: 0 })],
    /A changed x, but B saw it unchanged/,
  ],
  [
    "a read from the future",
    [step("A", 1, 2, { x: 1 }), step("B", 3, 4, {}, { x: 1 })],
    /A saw x = 1, not 0/,
  ],
  ["a lost update", [step("A", 1, 3, { x: 0 }, { x: 1 }), step("B", 2, 4, { x: 0 }, { x: 2 })], /unchanged/],
  ["write skew", [step("A", 1, 3, { y: 0 }, { x: 1 }), step("B", 2, 4, { x: 0 }, { y: 2 })], /unchanged/],
  [
    "half a transaction",
    [step("A", 1, Infinity, {}, { x: 1, y: 1 }), step("B", 2, 3, { x: 1, y: 0 })],
    /B saw/,
  ],
  ["a value that nobody wrote", [step("A", 1, 2, { x: 7 })], /no call that may have succeeded wrote/],
  ["garbage", [step("A", 1, 2, { x: Number.NaN })], /x = NaN/],
])("no order explains %s", (_, steps, obstacle) => {
  expect(findSerialOrder(steps)).toMatch(obstacle);
});

test("a call of unknown outcome may take effect late or never, but not twice", () => {
  const unknown = step("A", 1, Infinity, {}, { x: 1 });
  const [before, seen] = [step("B", 2, 3, { x: 0 }), step("C", 4, 5, { x: 1 })];
  expect(findSerialOrder([unknown, before])).toBeUndefined();
  expect(findSerialOrder([unknown, before, seen])).toBeUndefined();
  expect(
    findSerialOrder([unknown, seen, step("D", 6, 7, {}, { x: 2 }), step("E", 8, 9, { x: 1 })]),
  ).toBeDefined();
});

test("a stock reader's view may be old, but not older than a flush", () => {
  const write = step("A", 1, 2, {}, { x: 1 });
  expect(findSerialOrder([write, step("S", 0, 3, { x: 0 })])).toBeUndefined();
  expect(findSerialOrder([write, step("S", 0, 3, { x: 0 }, {}, [write])])).toBeDefined();
});

function someOrderWorks(left, state) {
  if (left.every(({ end }) => end === Infinity)) return true;
  return left.some(
    (next) =>
      left.every(({ end }) => end > next.start) &&
      [...next.reads].every(([name, value]) => (state.get(name) ?? 0) === value) &&
      someOrderWorks(
        left.filter((other) => other !== next),
        new Map([...state, ...next.writes]),
      ),
  );
}

test("the search agrees with trying every order", () => {
  const values = fc.dictionary(fc.constantFrom("x", "y"), fc.nat(2), { maxKeys: 2 });
  const length = fc.constantFrom(0.5, 2.5, 6.5, Infinity);
  const verdicts = { true: 0, false: 0 };
  const agrees = fc.property(
    fc.array(fc.tuple(fc.nat(6), length, values, values), { maxLength: 6 }),
    (drawn) => {
      const steps = drawn.map(([start, length, reads, writes]) =>
        step("", start, start + length, reads, writes),
      );
      const expected = someOrderWorks(steps, new Map());
      verdicts[expected]++;
      expect(findSerialOrder(steps) === undefined).toBe(expected);
    },
  );
  fc.assert(agrees, { seed: 1, numRuns: 4000 });
  expect(Math.min(verdicts.true, verdicts.false)).toBeGreaterThan(500);
});
