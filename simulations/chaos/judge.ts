// Stock h5py says what is in the file.
import { runPython } from "./python.ts";

/** What the writers have said. */
export interface Claims {
  /** The row of each acknowledged id. A batch tells none. */
  rowOfId: Map<number, number | undefined>;
  /** The ids of each writer that makes its changes strictly in order, from `first` and below `end`. */
  sequences: { first: number; end: number }[];
}

/** Prints the ids in `frames`, `singles` and `made`, and then edits the file. */
const READ_IDS = `
import json, sys, h5py, numpy
def whole(frames, ids):
    for start in range(0, len(ids), 256):
        rows = slice(start, start + 256)
        wrong = (frames[rows] != ids[rows, None] + numpy.arange(frames.shape[1])).any(axis=1)
        if wrong.any():
            sys.exit(f"Torn: row {start + wrong.argmax()} of {frames.name} is not the frame of its id")
    return ids.tolist()
with h5py.File(sys.argv[1], "r") as file:
    frames, singles, ids = file["frames"], file["singles"], file["times"][:, 0].astype("int64")
    if len(frames) != len(ids):
        sys.exit(f"Torn: {len(frames)} frames have {len(ids)} timestamps")
    made = sorted(map(int, file.get("made", ())))
    for id in made:
        dataset = file[f"made/{id}"]
        if list(dataset) != [id] or dataset.attrs.get("id") != id:
            sys.exit(f"Torn: {dataset.name} lacks its value or its attribute")
    print(json.dumps([whole(frames, ids), whole(singles, singles[:, 0].astype("int64")), made]))
with h5py.File(sys.argv[1], "r+") as file:
    file.attrs["judged"] = True
`;

/** Fails if that Python has no h5py. */
export async function judgeVersion(python: string): Promise<string> {
  const code = "import h5py; print('h5py', h5py.__version__, 'on HDF5', h5py.version.hdf5_version, end='')";
  return runPython(python, code).catch((error: Error) => {
    throw new Error(
      `${python} cannot judge (${error.message}). Run .ci/tools, or name a Python with h5py by --python.`,
    );
  });
}

/**
 * Fails unless every change is whole, none is there twice, each acknowledged one is in its row, and of each sequence
 * a prefix has happened, in order, and h5py may edit the file. Gives the count of changes.
 */
export async function judge(python: string, path: string, { rowOfId, sequences }: Claims): Promise<number> {
  const lists = JSON.parse(await runPython(python, READ_IDS, path)) as number[][];
  const stored = new Map<number, number>();
  for (const ids of lists) {
    for (const [row, id] of ids.entries()) {
      if (stored.has(id)) throw new Error(`Doubled: change ${id} is in the file twice`);
      stored.set(id, row);
    }
  }
  for (const [id, row] of rowOfId) {
    if (!stored.has(id)) throw new Error(`Lost: change ${id} was acknowledged, and is not in the file`);
    if (row !== undefined && stored.get(id) !== row)
      throw new Error(`Lost: change ${id} was acknowledged in row ${row}, and is in row ${stored.get(id)}`);
  }
  for (const { first, end } of sequences) {
    for (const ids of lists) {
      let previous = -1;
      for (const id of ids.filter((each) => each >= first && each < end)) {
        if (id > first && !stored.has(id - 1))
          throw new Error(`No prefix: change ${id} has happened, and the one before it has not`);
        if (id < previous) throw new Error(`Out of order: change ${id} comes after ${previous}`);
        previous = id;
      }
    }
  }
  return stored.size;
}
