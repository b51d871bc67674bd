import { expect, test } from "vitest";
import { ObjectCache } from "../../coordinator/engine/object-cache.ts";
import { ChangeWriter, decodeChanges } from "../../shared/protocol/changes.ts";

test("a commit renews the bytes that the engine has read, and its other bytes stay out of the cache", () => {
  const cache = new ObjectCache({ state: { seq: 1 }, isStale: () => false });
  const cached = cache.current(100);
  cache.fill(cached, 100, Buffer.from("header"));
  const list = new ChangeWriter()
    .write(100, 104, Buffer.from("ER"))
    .write(100, 5000, Buffer.from("a row"))
    .finish();
  cache.committed(new Map([[100, { cached }]]), list, decodeChanges(list));
  expect(cache.current(100).bytes.toArray()).toEqual([[100, Buffer.from("headER")]]);
});
