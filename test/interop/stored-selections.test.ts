import { expect, test } from "vitest";
import { blockAt, decodeSelection, encodeSelection } from "../../shared/hdf5/structures/stored-selection.ts";
import { hdf5New, judges, runPython } from "../support/tools.ts";

const FAR = 2 ** 33;
const slabs = (...hyperslabs) => ({ kind: "hyperslabs", hyperslabs });
const strided = (count, block) => slabs({ start: [1, 2], stride: [5, 7], count, block });
const common = [
  { kind: "all" },
  { kind: "none" },
  {
    kind: "points",
    points: [
      [5, 1],
      [0, 3],
    ],
  },
  slabs(blockAt([1, 2], [3, 4])),
  slabs(blockAt([0, 0], [1, 2]), blockAt([4, 1], [2, 5])),
  slabs(blockAt([FAR, 2], [3, 4])),
  strided([Infinity, 3], [2, 3]),
  slabs({ start: [1, 2], stride: [1, 7], count: [1, 3], block: [Infinity, 3] }),
  strided([FAR, 3], [2, 3]),
];
const sinceHdf5112 = [
  {
    kind: "points",
    points: [
      [FAR, 1],
      [0, 3],
    ],
  },
  slabs(blockAt([0, 0], [1, 2]), blockAt([FAR, 1], [2, 5])),
];

// A serialized dataspace is its extent and then its selection, whose "all" takes 16 bytes.
const DECODE_AND_ENCODE = `
import h5py, sys
extent = h5py.h5s.create_simple((2**40, 100)).encode()[:-16]
for ours in sys.argv[1:]:
    print(h5py.h5s.decode(extent + bytes.fromhex(ours)).encode()[len(extent):].hex())`;

test.each(judges)("$name reads our selections, and we read them as it writes them", async (judge) => {
  const selections = judge === hdf5New ? [...common, ...sinceHdf5112] : common;
  const ours = selections.map((selection) => encodeSelection(selection).toString("hex"));
  const theirs = (await runPython(judge, DECODE_AND_ENCODE, ...ours)).trim().split("\n");
  expect(theirs.map((hex) => decodeSelection(Buffer.from(hex, "hex"), "a test"))).toEqual(selections);
});
