import { crc32 } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeJournal, encodeBatch, encodeHeader } from "../../coordinator/journal/local-format.ts";
import { unpackRecords } from "../../coordinator/journal/records.ts";
import { bytes, texts } from "./contract.ts";

function build(batches, salt = 0x11223344) {
  let file = encodeHeader(salt);
  const ends = batches.map((records, sequence) => {
    file = Buffer.concat([file, ...encodeBatch({ salt, sequence, position: file.length }, records, true)]);
    return file.length;
  });
  return { file, ends };
}

function outcome(file) {
  try {
    return texts(decodeJournal(file, "j").records);
  } catch (error) {
    return error.code ?? error;
  }
}

const sample = [bytes("a", "b"), bytes("c"), bytes("d", "e")];

test("format 1 stays as it is", () => {
  const stored =
    "894835434a0d0a1a01000000443322116670824b44332211000000000100000009000000f0941f1f55893a1901" +
    "00000001000000614433221101000000010000000e0000002ed9f1e1d0ab3de60200000002000000000000006263";
  expect(build([bytes("a"), bytes("bc", "")]).file.toString("hex")).toBe(stored);
  expect(outcome(Buffer.from(stored, "hex"))).toEqual(["a", "bc", ""]);
});

test("a newer format is told from a damaged version", () => {
  const { file } = build(sample);
  file.writeUInt32LE(2, 8);
  expect(outcome(file)).toBe("JOURNAL_DAMAGED");
  file.writeUInt32LE(crc32(file.subarray(0, 16)), 16);
  expect(outcome(file)).toBe("NEWER_FORMAT");
});

test("every flipped bit is damage, or a torn tail if it is in the last batch", () => {
  const { file, ends } = build(sample);
  for (let bit = 0; bit < 8 * file.length; bit++) {
    const copy = Buffer.concat([file, Buffer.alloc(64)]);
    copy[bit >> 3] ^= 1 << (bit & 7);
    expect(outcome(copy)).toEqual(bit >> 3 < ends[1] ? "JOURNAL_DAMAGED" : ["a", "b", "c"]);
  }
});

test("a file that is cut short gives whole batches, and never less than the first", () => {
  const { file, ends } = build(sample);
  for (let length = 0; length <= file.length; length++) {
    const whole = ends.filter((end) => end <= length).length;
    expect(outcome(file.subarray(0, length))).toEqual(
      whole ? texts(sample.slice(0, whole).flat()) : "JOURNAL_DAMAGED",
    );
  }
});

test("stale bytes of an earlier file are a tail, even when they are in the right place", () => {
  const { file, ends } = build(sample, 1);
  build(sample, 2).file.copy(file, ends[0], ends[0]);
  expect(outcome(file)).toEqual(["a", "b"]);
});

test("a torn batch that holds a copy of its own journal is still a tail", () => {
  const { file } = build([...sample, [build(sample).file]]);
  expect(outcome(file.subarray(0, -1))).toEqual(["a", "b", "c", "d", "e"]);
});

test("a tail that is full of what batches start with is read in one pass", () => {
  const { file } = build(sample, 0x01010101);
  expect(outcome(Buffer.concat([file, Buffer.alloc(100_000, 1)]))).toHaveLength(5);
});

test("random damage gives a typed error or whole batches from the start", () => {
  const batches = fc.array(fc.array(fc.string({ maxLength: 40 }), { maxLength: 4 }), {
    minLength: 1,
    maxLength: 6,
  });
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(40), fc.uint8Array({ maxLength: 40 })), {
    minLength: 1,
    maxLength: 3,
  });
  const property = fc.property(batches, edits, (batches, edits) => {
    let { file } = build(batches.map((batch) => bytes(...batch)));
    for (const [where, removed, inserted] of edits) {
      const at = where % (file.length + 1);
      const gone = removed % 2 ? removed : inserted.length;
      file = Buffer.concat([file.subarray(0, at), inserted, file.subarray(at + gone)]);
    }
    const allowed = batches.map((_, index) => batches.slice(0, index + 1).flat());
    expect(["JOURNAL_DAMAGED", ...allowed]).toContainEqual(outcome(file));
  });
  fc.assert(property, { seed: 2, numRuns: 3000 });
});

test("a table of lengths that passed its checksum still cannot reach outside its batch", () => {
  const words = fc.array(fc.oneof(fc.nat(12), fc.nat(2 ** 32 - 1)), { maxLength: 8 });
  const property = fc.property(words, (words) => {
    const body = Buffer.from(Uint32Array.from(words).buffer);
    const records = [];
    const fits =
      words.length > words[0] &&
      words.slice(1, 1 + words[0]).reduce((a, b) => a + b, 4 + 4 * words[0]) === body.length;
    expect(unpackRecords(body, records)).toBe(fits);
    expect(records.length).toBeLessThanOrEqual(words.length);
  });
  fc.assert(property, { seed: 3, numRuns: 3000 });
});
