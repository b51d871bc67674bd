// Files that one program has written often differ in nothing but their rows. A check depends only on the bytes that it
// reads, so a file that has the same bytes in all those places needs no check of its own. The root's attributes often
// tell the files apart, by a seed or a date, so they are read through a view of their own, and can be checked alone.
import { type Context, makeContext } from "../../../shared/hdf5/context.ts";
import { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { MessageType } from "../../../shared/hdf5/structures/messages.ts";
import { readOnlyTransaction } from "../../../shared/transactions/direct-reads.ts";
import type { Contribution } from "./agreement.ts";
import type { ReadFile } from "./model.ts";
import { FileImage, type OpenSource } from "./open-source.ts";
import { placesOf } from "./places.ts";
import { type Attributed, readAttributed } from "./tree.ts";

const RECENT = 8;
const KEPT_BYTES = 64 * 2 ** 20;
const ABOUT_ATTRIBUTES: readonly number[] = [MessageType.attribute, MessageType.attributeInfo];

interface Piece {
  readonly start: number;
  readonly end: number;
  readonly bytes: Buffer;
}

interface Precedent {
  readonly geometry: string;
  readonly outline: string;
  /** What the check has read, but for the root's header and attributes. */
  readonly pieces: readonly Piece[];
  readonly rootPieces: readonly Piece[];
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

/** What has been read of the image. */
function piecesOf(image: FileImage): Piece[] {
  const ranges = joinedRanges(image.reads ?? []);
  image.reads = undefined;
  return ranges.map(([start, end]) => ({ start, end, bytes: image.bytes.subarray(start, end) }));
}

function hasPieces(bytes: Buffer, pieces: readonly Piece[]): boolean {
  return pieces.every(
    ({ start, end, bytes: known }) => end <= bytes.length && known.compare(bytes, start, end) === 0,
  );
}

/** All of a root but the values of its attributes. */
function outlineOf({ header, attributes }: Attributed): string {
  const messages = header.messages.filter(({ type }) => !ABOUT_ATTRIBUTES.includes(type));
  return JSON.stringify([
    messages.map(({ type, body }) => [type, body.toString("latin1")]),
    [...attributes.keys()],
  ]);
}

export interface Checks {
  whole(source: OpenSource, root: Attributed): Promise<Contribution>;
  /** Gives the attributes that differ and may. */
  root(file: ReadFile): Promise<readonly string[]>;
}

export class Precedents {
  private readonly checks: Checks;
  /** The latest first. */
  private readonly recent: Precedent[] = [];
  /** Without compression, files with as many rows are as long. */
  private readonly byLength = new Map<number, Precedent>();
  private room = KEPT_BYTES;

  constructor(checks: Checks) {
    this.checks = checks;
  }

  /** The tree of the result may be that of an earlier file, and is good only for paths and addresses. */
  async check(source: OpenSource): Promise<Contribution> {
    const { image, ctx } = source;
    if (!image) return this.checks.whole(source, await readAttributed(ctx, ctx.root));
    const geometry = geometryOf(ctx);
    const precedent = [this.byLength.get(image.bytes.length), ...this.recent].find(
      (known) => known?.geometry === geometry && hasPieces(image.bytes, known.pieces),
    );
    if (precedent && hasPieces(image.bytes, precedent.rootPieces))
      return movedTo(source, precedent.contribution);
    const rootImage = new FileImage(image.bytes);
    rootImage.reads = [];
    const root = await readAttributed(makeContext(readOnlyTransaction(rootImage), ctx), ctx.root);
    const outline = outlineOf(root);
    if (precedent?.outline === outline) {
      rootImage.reads = undefined;
      const { file, parts, differences } = movedTo(source, precedent.contribution);
      const own = await this.checks.root({ ...file, tree: file.tree.withRoot(root) });
      return { file, parts, differences: [...new Set([...differences, ...own])] };
    }
    image.reads = [];
    const contribution = await this.checks.whole(source, root);
    for (const part of contribution.parts) if (part) part.places = await placesOf(part.dataset);
    const [pieces, rootPieces] = [piecesOf(image), piecesOf(rootImage)];
    this.remember({ geometry, outline, pieces, rootPieces, contribution }, image.bytes.length);
    return contribution;
  }

  forget(): void {
    this.recent.length = 0;
    this.byLength.clear();
    this.room = KEPT_BYTES;
  }

  private remember(precedent: Precedent, length: number): void {
    const { tree } = precedent.contribution.file;
    // Where such a link leads depends on the file's folder too.
    if ([...tree.links.values()].some(({ kind }) => kind === "external")) return;
    this.recent.unshift(precedent);
    this.recent.splice(RECENT);
    if (this.byLength.has(length)) return;
    if ((this.room -= length + tree.bytes) > 0) this.byLength.set(length, precedent);
  }
}
