import fc from "fast-check";
import { expect, test } from "vitest";
import { H5CoordError } from "../../shared/errors.ts";
import { Change, ChangeWriter, decodeChanges } from "../../shared/protocol/changes.ts";
import { decodeFrame, encodeFrame } from "../../shared/protocol/frame.ts";
import { greetedClient } from "../server/raw-client.ts";
import { startServer } from "../services/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { bytesOf, newClient } from "./support.ts";

const list = new ChangeWriter()
  .add(Change.read, 5, 9)
  .write(5, 100, bytesOf(30, 7))
  .add(Change.free, 5, 200, 8)
  .finish();
const frame = encodeFrame([
  {
    type: "commit",
    id: 1,
    receipts: [{ member: "0123abcd", number: 1, ack: 1 }],
    run: "0123abcd",
    bytes: list,
  },
  { type: "read", id: 2, ranges: [[2 ** 40, 4]] },
]);

/** The sample with some bytes changed, and cut anywhere or not at all. */
function damaged(sample) {
  const edits = fc.array(fc.tuple(fc.nat(sample.length - 1), fc.nat(255)), { minLength: 1, maxLength: 6 });
  return fc.tuple(edits, fc.option(fc.nat(sample.length), { freq: 2 })).map(([changes, cut]) => {
    const bytes = Buffer.from(sample);
    for (const [at, value] of changes) bytes[at] = value;
    return bytes.subarray(0, cut ?? undefined);
  });
}

test.each([
  ["frame", decodeFrame, frame],
  ["change list", decodeChanges, list],
])("a damaged %s decodes or gives PROTOCOL", (_, decode, sample) => {
  const outcomes = new Set();
  const decodes = (bytes) => {
    try {
      expect(decode(bytes).length).toBeLessThanOrEqual(bytes.length);
      outcomes.add("decoded");
    } catch (error) {
      if (!(error instanceof H5CoordError)) throw error;
      outcomes.add(error.code);
    }
  };
  fc.assert(fc.property(fc.oneof(damaged(sample), fc.uint8Array()), decodes), { seed: 1, numRuns: 10_000 });
  expect(outcomes).toEqual(new Set(["decoded", "PROTOCOL"]));
});

test("a small frame that claims a huge array, map or string is refused", () => {
  for (const header of ["ddffffffff", "91dfffffffff", "91dbffffffff", "91".repeat(200_000)]) {
    const bytes = Buffer.from(`00000000${header}`, "hex");
    bytes.writeUInt32LE(bytes.length - 4);
    expect(() => decodeFrame(bytes)).toThrow(expect.objectContaining({ code: "PROTOCOL" }));
  }
});

test("commits of random entries get answers, and leave a file that can be finished", async () => {
  const root = scratchFolder();
  const path = `${root}/custom.bin`;
  const server = await startServer({ root });
  const file = await (await newClient(server)).openBlocks(path, "a", { durability: "process" });
  await file.setEoa(300);
  const { ask } = await greetedClient(server);
  const member = "0123abcd";
  const { run } = await ask({ type: "open", path, member, mode: "r+", format: "raw", settings: {} });
  await ask({ type: "reserve", member, kind: "raw", size: 300 });

  const entry = fc.tuple(fc.integer({ min: 0, max: 14 }), fc.nat(2), fc.nat(700), fc.nat(40));
  const outcomes = new Set();
  let number = 0;
  for (const entries of fc.sample(fc.array(entry, { minLength: 1, maxLength: 3 }), {
    seed: 2,
    numRuns: 1500,
  })) {
    const out = new ChangeWriter();
    for (const [kind, object, address, length] of entries) {
      if (kind === Change.write) out.write(object, address, bytesOf(length, 1));
      else out.add(kind, object, address, length);
    }
    const answer = await ask({
      type: "commit",
      receipts: [{ member, number: ++number, ack: number }],
      run,
      bytes: out.finish(),
    });
    outcomes.add(answer.status ?? answer.code);
  }
  expect(outcomes).toEqual(new Set(["accepted", "refused", "INVALID_EXTENT", "PROTOCOL"]));
  expect(await file.close()).toEqual({ flushed: true });
  expect(await ask({ type: "close", member })).toMatchObject({ flushed: true, finished: true });
});
