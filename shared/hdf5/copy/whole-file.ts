// Writes all that a file holds into a new one that is to take its place, with no unused space between.
//
// Unlike a copy of the root group, it keeps the user block, the objects' times, the sizes of addresses, the pages, and
// the names of other files to the letter. It refuses a file that holds anything which the new one would lack.
import { H5CoordError, invariant } from "../../errors.ts";
import { readRange } from "../../storage/requests.ts";
import type { Storage, Stripes } from "../../storage/storage.ts";
import { readOnlyTransaction } from "../../transactions/direct-reads.ts";
import { NewFile } from "../../transactions/new-file.ts";
import type { Context } from "../context.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { bindWithin } from "../objects/bound-object.ts";
import { type FileEnvironment, Hdf5File } from "../objects/hdf5-file.ts";
import { isKnownType, MessageType, type NewMessage } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { readSpaceInfo, setManagers } from "../structures/space/space-info.ts";
import { type FileStart, readFileStart, subfilingMessage } from "../structures/superblock.ts";
import { DEFAULT_K, encodeSuperblock } from "../structures/superblock-fields.ts";
import { usedTypes } from "../structures/unlink.ts";
import type { HeapContext, HeapCursor } from "../types/global-heap.ts";
import { Copier, type CopyStep } from "./steps.ts";
import { type Original, survey } from "./survey.ts";

const PIECE_BYTES = 2 ** 20;

export interface WholeFile {
  readonly env: FileEnvironment;
  /** The real path of the old file, which the new one will have too. */
  readonly path: string;
  readonly from: Storage;
  /** Empty. */
  readonly to: Storage;
  /** Those of `to`. */
  readonly stripes?: Stripes;
}

function wouldLose(what: string, way = "without that"): H5CoordError {
  return new H5CoordError(
    "UNSUPPORTED",
    `${what}, which compacting would lose. Nothing has changed. "h5coord cp" makes a compact copy ${way}.`,
  );
}

function assertKnownMessages(header: ObjectHeader, name: string): void {
  const unknown = header.messages.find(({ type }) => !isKnownType(type));
  if (unknown) throw wouldLose(`${name} has a header message of the unknown type ${unknown.type}`);
}

async function assertKeepable(header: ObjectHeader, name: string): Promise<void> {
  assertKnownMessages(header, name);
  if (header.kind !== "dataset") return;
  const { isExternal, layout, filters } = await StoredDataset.load(header);
  if (isExternal)
    throw wouldLose(`${name} names other files that hold its values`, "of them, with --external-storage");
  if (layout.kind === "chunked" && layout.unfilteredEdges && filters.length > 0)
    throw wouldLose(`${name} has the setting that chunks at its edges skip the filters`);
}

/** Other programs append signatures or archives to a file. */
async function assertNothingPastEnd({ from, path }: WholeFile, end: number): Promise<void> {
  const size = await from.size();
  for (let address = end; address < size; address += PIECE_BYTES) {
    if ((await readRange(from, address, Math.min(PIECE_BYTES, size - address))).some(Boolean))
      throw wouldLose(`${path} has ${size - end} bytes after the end of its HDF5 data`);
  }
}

/** The root comes first. A committed datatype that has lost its name is found through those that use it. */
async function findObjects(file: Hdf5File, ctx: HeapContext): Promise<Map<number, Original>> {
  const root = bindWithin(ctx, file, ctx.root, "/");
  const originals = await survey(root, ctx, true);
  for (const { binding } of originals.values()) {
    const header = await ObjectHeader.read(ctx, binding.address, binding.address);
    await assertKeepable(header, binding.path);
    for (const address of await usedTypes(header)) {
      if (originals.has(address)) continue;
      const type = root.reach(ctx, address, `the datatype of ${binding.path}`);
      originals.set(address, { binding: type, kind: "datatype", links: [], linkCount: 0, isUnlinked: true });
    }
  }
  return originals;
}

function planSteps(copier: Copier, originals: Original[], root: number): CopyStep[] {
  const filled =
    (object: Original): CopyStep =>
    async (from, to) => {
      const bytes = await copier.fill(object)(from, to);
      if (!copier.lostReferences) return bytes;
      throw wouldLose(
        `${object.binding.path} holds references to an object that is deleted or cannot be read`,
        "in which they are null",
      );
    };
  return [
    ...originals
      .toSorted((a, b) => Number(b.kind === "datatype") - Number(a.kind === "datatype"))
      .map((object) => copier.create(object, object.linkCount + Number(object.binding.address === root))),
    ...originals.map(filled),
    ...originals.flatMap((object) => object.links.map((link) => copier.link(object, link))),
  ];
}

/** Gives its address, if the new file needs one. Nothing may be allocated afterwards. */
async function writeExtension(
  { extension }: FileStart,
  stripes: Stripes | undefined,
  ctx: Context,
  target: NewFile,
): Promise<number | undefined> {
  const messages: NewMessage[] = stripes ? [subfilingMessage(stripes, ctx)] : [];
  const space = readSpaceInfo(extension)?.message;
  if (space) messages.push({ type: MessageType.fileSpaceInfo, flags: space.flags, body: space.body });
  if (messages.length === 0) return undefined;
  const header = await ObjectHeader.create(ctx, messages);
  const info = readSpaceInfo(header);
  if (info?.managers.length) await setManagers(header, info, new Map(), target.end - ctx.base);
  return header.address;
}

/** The old file must be sound, and must not change meanwhile. */
export async function rewriteFile(job: WholeFile): Promise<void> {
  const { env, path, from, to, stripes } = job;
  const start = await readFileStart(from, path);
  const { ctx: old, superblock, extension } = start;
  const { base } = old;
  invariant(superblock.end !== undefined, "a sound file has an end");
  if (extension) assertKnownMessages(extension, `The superblock of ${path}`);
  await assertNothingPastEnd(job, superblock.end);
  const source = new Hdf5File(env, path, old);
  const reads = readOnlyTransaction(from, path);
  const originals = await findObjects(source, source.context(reads));

  for (let address = 0; address < base; address += PIECE_BYTES)
    await to.write([
      { address, bytes: await readRange(from, address, Math.min(PIECE_BYTES, base - address)) },
    ]);
  const target = new NewFile(to, base, readSpaceInfo(extension)?.pageSize);
  await target.tx.allocate(encodeSuperblock(old, 0, undefined, 0).length, "metadata");
  // No step looks a path up in the new file, so its root need not be known yet.
  const geometry = { ...old, ...DEFAULT_K, superblockVersion: 2, root: 0, sharedTable: undefined };
  const copy = new Hdf5File(env, path, geometry);
  const heap: HeapCursor = {};
  // Without a clock, no edit changes an object's times.
  const context = (): HeapContext => ({ ...copy.context(target.tx, heap), now: undefined });
  const move = { from: source, to: copy, sourcePath: "/", destinationPath: "/", pathOf: () => undefined };
  const copier = new Copier(move, false);
  copier.replacesFile = true;
  for (const step of planSteps(copier, [...originals.values()], old.root)) {
    await step(source.context(reads), context());
    await target.flushIfDue();
  }
  const extensionAt = await writeExtension(start, stripes, context(), target);
  const root = copier.copies.get(old.root) as number;
  target.tx.write(0, base, encodeSuperblock(old, root, extensionAt, target.end, base));
  await target.finish();
}
