import fc from "fast-check";
import { expect, test } from "vitest";
import { FreeList } from "../../shared/extents.ts";
import { Overlay } from "../../shared/overlay.ts";
import { RangeMap } from "../../shared/range-map.ts";
import { SortedMap } from "../../shared/sorted-map.ts";

const SPAN = 2000;
const place = fc.nat(SPAN - 1);
const SEEDED = { seed: 20_261, numRuns: 30 };

test("a SortedMap answers like a sorted list, while stretches of keys come and go", () => {
  const steps = fc.array(fc.tuple(fc.boolean(), place, fc.nat(400), fc.integer({ min: 1, max: 3 }), place), {
    minLength: 20,
    maxLength: 40,
  });
  fc.assert(
    fc.property(steps, (list) => {
      const map = new SortedMap();
      const model = new Map();
      for (const [round, [adds, first, length, stride, probe]] of list.entries()) {
        for (let key = first; key < first + length; key += stride) {
          for (const each of [map, model]) {
            if (adds) each.set(key, round);
            else each.delete(key);
          }
        }
        const sorted = [...model].toSorted((a, b) => a[0] - b[0]);
        expect(map.size).toBe(model.size);
        expect(map.between(-Infinity, Infinity)).toEqual(sorted);
        for (const at of [probe, first, first + length]) {
          expect(map.get(at)).toBe(model.get(at));
          expect(map.before(at)).toEqual(sorted.findLast(([key]) => key < at));
          expect(map.from(at)).toEqual(sorted.find(([key]) => key >= at));
          expect(map.between(at, at + 200)).toEqual(sorted.filter(([key]) => key >= at && key < at + 200));
        }
      }
    }),
    SEEDED,
  );
});

test("a RangeMap holds the newest byte at each address, and nothing in its gaps", () => {
  const steps = fc.array(fc.tuple(fc.nat(3), place, fc.nat(30), place, fc.nat(60)), {
    minLength: 400,
    maxLength: 500,
  });
  fc.assert(
    fc.property(steps, (list) => {
      const map = new RangeMap();
      const model = new Uint8Array(SPAN + 100);
      for (const [round, [kind, address, length, from, count]] of list.entries()) {
        const bytes = Uint8Array.from({ length }, (_, at) => (kind === 0 ? 0 : 1 + ((round + at) % 255)));
        if (kind === 0) map.delete(address, length);
        else map.set(address, bytes);
        model.set(bytes, address);
        const seen = Buffer.alloc(count);
        for (const [start, part] of map.within(from, count)) seen.set(part, start - from);
        expect(seen.equals(model.subarray(from, from + count))).toBe(true);
        expect(map.overlaps(from, count)).toBe(seen.some(Boolean));
      }
      expect(map.size).toBe(model.filter(Boolean).length);
    }),
    SEEDED,
  );
});

test("a FreeList hands out the smallest extent that fits, and the lowest of those", () => {
  const steps = fc.array(fc.tuple(place, fc.integer({ min: 1, max: 8 }), fc.integer({ min: 1, max: 12 })), {
    minLength: 200,
    maxLength: 300,
  });
  fc.assert(
    fc.property(steps, (list) => {
      const free = new FreeList();
      for (const [address, size, wanted] of list) {
        free.subtract(address, size);
        free.add(address, size);
        const fitting = free.toArray().filter((extent) => extent[1] >= wanted);
        const total = fitting.reduce((sum, extent) => sum + extent[1], 0);
        expect([free.offers(Math.max(total, 1), wanted), free.offers(total + 1, wanted)]).toEqual([
          total > 0,
          false,
        ]);
        expect(free.take(wanted, 1)).toBe(fitting.toSorted((a, b) => a[1] - b[1])[0]?.[0]);
      }
    }),
    SEEDED,
  );
});

test("an Overlay has the newest byte or source at each address, in as few redirects as can be", () => {
  const steps = fc.array(
    fc.tuple(fc.nat(2), fc.nat(200), fc.integer({ min: 1, max: 30 }), fc.nat(1), fc.nat(200)),
    {
      minLength: 100,
      maxLength: 200,
    },
  );
  const spread = (overlay) => {
    const found = Array(300).fill(0);
    for (const [address, bytes] of overlay.bytes.toArray())
      bytes.forEach((byte, at) => (found[address + at] -= byte));
    for (const [address, length, source] of overlay.redirects.toArray())
      for (let at = 0; at < length; at++) found[address + at] += source + at;
    return found;
  };
  fc.assert(
    fc.property(steps, (list) => {
      const overlay = new Overlay();
      const model = Array(300).fill(0);
      for (const [round, [kind, address, length, far, probe]] of list.entries()) {
        const source = address + 1000 * (1 + far);
        if (kind === 0) overlay.write(address, new Uint8Array(length).fill(1 + round));
        else if (kind === 1) overlay.redirect(address, length, source);
        else overlay.delete(address, length);
        for (let at = 0; at < length; at++) model[address + at] = [-1 - round, source + at, 0][kind];
        const part = Overlay.decode(Overlay.of([[probe, 40]], [overlay]).encode());
        expect(spread(part)).toEqual(model.map((value, at) => (at >= probe && at < probe + 40 ? value : 0)));
        expect(overlay.redirects.size).toBe(model.filter((value) => value > 0).length);
        expect(overlay.redirects.count).toBe(
          model.filter((value, at) => value > 0 && model[at - 1] !== value - 1).length,
        );
      }
    }),
    { ...SEEDED, numRuns: 10 },
  );
});
