import fc from "fast-check";
import { expect, test } from "vitest";
import {
  addressOf,
  logicalLength,
  placeOf,
  subfileLength,
} from "../../shared/storage/striped/address-map.ts";

const stripesUpTo = (count, size) =>
  fc.record({ count: fc.integer({ min: 1, max: count }), size: fc.integer({ min: 1, max: size }) });

test("the map is that of dealing the bytes out one by one", () => {
  const property = fc.property(stripesUpTo(7, 9), fc.nat(200), (stripes, length) => {
    const lengths = Array(stripes.count).fill(0);
    let subfile = 0;
    let room = stripes.size;
    for (let address = 0; address < length; address++) {
      expect(placeOf(stripes, address)).toEqual({ subfile, offset: lengths[subfile], room });
      expect(addressOf(stripes, subfile, lengths[subfile]++)).toBe(address);
      if (--room === 0) [subfile, room] = [(subfile + 1) % stripes.count, stripes.size];
    }
    expect(lengths.map((_, i) => subfileLength(stripes, i, length))).toEqual(lengths);
    expect(logicalLength(stripes, lengths)).toBe(length);
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
});

test("it is exact up to the largest safe address", () => {
  const property = fc.property(stripesUpTo(16_384, 2 ** 40), fc.maxSafeNat(), (stripes, address) => {
    const [a, n, s] = [address, stripes.count, stripes.size].map(BigInt);
    const { subfile, offset } = placeOf(stripes, address);
    expect([subfile, offset]).toEqual([Number((a / s) % n), Number((a / s / n) * s + (a % s))]);
    expect(addressOf(stripes, subfile, offset)).toBe(address);
  });
  fc.assert(property, { seed: 6, numRuns: 2000 });
});
