// Random operations on a file and on a plain model, which libhdf5's reading of the file must then equal.
import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { BACKENDS } from "../support/backends.ts";
import { readTree } from "../support/libhdf5.ts";
import { apply, asTree, emptyGroup, operations } from "./model.ts";

const seed = Number(process.env.SEED ?? 1);

function withoutDtypes({ dtype: _dtype, members, ...rest }) {
  if (!members) return rest;
  return {
    ...rest,
    members: Object.fromEntries(Object.entries(members).map(([name, node]) => [name, withoutDtypes(node)])),
  };
}

/** The most levels that any structure of each kind has, going by the signatures in the file. */
function levels(bytes) {
  const most = (signature, measure) =>
    Math.max(...[...bytes.toString("latin1").matchAll(signature)].map(({ index }) => measure(index)));
  return {
    names: most(/BTHD/g, (at) => 1 + bytes.readUInt16LE(at + 12)),
    chunks: most(/TREE/g, (at) => 1 + bytes[at + 5]),
    heap: most(/FHIB/g, (at) => (bytes.readUInt32LE(at + 13) > 0 ? 3 : 2)),
  };
}

describe.each(BACKENDS)("%s", (_, newFile) => {
  /** Gives the finished file. */
  async function play(history) {
    const { file, checked } = await newFile();
    let model = emptyGroup();
    for (const operation of history) model = await apply(file, model, operation);
    const bytes = await checked();
    deepStrictEqual(withoutDtypes(await readTree(bytes)), asTree(model));
    return bytes;
  }

  test("many short histories", async () => {
    const histories = fc.array(operations(30), { minLength: 30, maxLength: 60 });
    const numRuns = Number(process.env.RUNS ?? 12);
    await fc.assert(
      fc.asyncProperty(histories, async (history) => {
        await play(history);
      }),
      { seed, numRuns, endOnFailure: true },
    );
  });

  test("one history on structures that are three levels deep", async () => {
    const common = { at: 0, to: 0, n: 0 };
    const large = [
      { ...common, kind: "manyMembers", count: 2600 },
      { ...common, kind: "manyAttributes", count: 1000 },
      { ...common, kind: "dataset", name: "rows", at: 2 },
      { ...common, kind: "append", count: 4200 },
      { ...common, kind: "link", name: "#kept" },
    ];
    const bytes = await play([...large, ...fc.sample(operations(200), { seed, numRuns: 60 })]);
    expect(levels(bytes)).toEqual({ names: 3, chunks: 3, heap: 3 });
  });
});
