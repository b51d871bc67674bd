// Files that one program has written often differ in nothing but their rows. A check depends only on the bytes that it
// reads, so a file that has the same bytes in all those places needs no check of its own.
import type { Context } from "../../../shared/hdf5/context.ts";
import { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import type { Contribution } from "./agreement.ts";
import type { OpenSource } from "./open-source.ts";
import { placesOf } from "./places.ts";

/** Enough for the few lengths that the files of one job usually have. */
const KEPT = 64;

interface Precedent {
  readonly geometry: string;
  readonly pieces: readonly { start: number; end: number; bytes: Buffer }[];
  readonly contribution: Contribution;
}

/** What the superblock says, but for the file's length. */
function geometryOf(ctx: Context): string {
  const { offsetSize, lengthSize, base, root, groupLeafK, groupInternalK, chunkK, sharedTable } = ctx;
  return [
    offsetSize,
    lengthSize,
    base,
    root,
    groupLeafK,
    groupInternalK,
    chunkK,
    sharedTable?.address,
    sharedTable?.count,
  ].join();
}

function joinedRanges(ranges: [number, number][]): [number, number][] {
  const joined: [number, number][] = [];
  for (const [start, end] of ranges.sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

/** The same, with values that are read from another file. */
function movedTo({ ctx, source }: OpenSource, { file, parts, differences }: Contribution): Contribution {
  const moved = ({ header, description, shape, layout }: StoredDataset): StoredDataset =>
    new StoredDataset(header.within(ctx), description, shape, layout);
  return {
    file: { name: source.name, realPath: source.realPath, tree: file.tree },
    // Spelled out, since a spread is slow enough to show among thousands of small files.
    parts: parts.map((part) => {
      if (!part) return undefined;
      const { dataset, datatype, shape, rows, convertTimes, outdates, places } = part;
      return { dataset: moved(dataset), datatype, shape, rows, convertTimes, outdates, places };
    }),
    differences,
  };
}

export class Precedents {
  /** The latest first. */
  private readonly known: Precedent[] = [];

  /** Its tree is that of the earlier file, and good only for paths and addresses. */
  find(source: OpenSource): Contribution | undefined {
    const bytes = source.image?.bytes;
    if (!bytes) return undefined;
    const geometry = geometryOf(source.ctx);
    const found = this.known.find(
      (precedent) =>
        precedent.geometry === geometry &&
        precedent.pieces.every(
          ({ start, end, bytes: known }) => end <= bytes.length && known.compare(bytes, start, end) === 0,
        ),
    );
    return found && movedTo(source, found.contribution);
  }

  async remember({ image, ctx }: OpenSource, check: () => Promise<Contribution>): Promise<Contribution> {
    if (!image) return check();
    const reads = (image.reads = []);
    let contribution: Contribution;
    try {
      contribution = await check();
      for (const part of contribution.parts) if (part) part.places = await placesOf(part.dataset);
    } finally {
      image.reads = undefined;
    }
    // Where such a link leads depends on the file's folder too.
    if ([...contribution.file.tree.links.values()].some(({ kind }) => kind === "external"))
      return contribution;
    const pieces = joinedRanges(reads).map(([start, end]) => ({
      start,
      end,
      bytes: image.bytes.subarray(start, end),
    }));
    this.known.unshift({ geometry: geometryOf(ctx), pieces, contribution });
    this.known.splice(KEPT);
    return contribution;
  }

  forget(): void {
    this.known.length = 0;
  }
}
