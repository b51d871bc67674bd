import { hasCode, messageOf } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import { corrupt } from "../bytes/fields.ts";
import type { Context, Extent } from "../context.ts";
import { datasetExtents } from "../datasets/extents.ts";
import { referencesIn, UnlinkedObjects } from "../objects/unlinked.ts";
import { listLinks } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { readStoredSpace } from "../structures/space/stored-space.ts";
import { type FileStart, fileExtents, readFileStart } from "../structures/superblock.ts";
import { structureExtents, usedTypes } from "../structures/unlink.ts";
import { checkNetcdf } from "./check-netcdf.ts";
import { checkValues } from "./check-values.ts";
import { heapExtents } from "./heap-extents.ts";

/** Bytes in use, by their absolute address. */
export interface OwnedExtent extends Extent {
  /** The path of the object, or a description. */
  readonly owner: string;
}

/** What `checkFile` found. */
export interface CheckResult {
  /** Damage. The file is sound if there is none. */
  readonly faults: string[];
  /** What could not be checked, and irregularities that only waste space. */
  readonly notes: string[];
  /** In address order. */
  readonly extents: OwnedExtent[];
  /** The free space that the file has stored. */
  readonly free: OwnedExtent[];
  /** The stored end of the file, or its true end where libhdf5 has not closed it. */
  end: number;
  /** Whether libhdf5 has not closed it, and would refuse it or miss a part of it. That is not among the faults. */
  unclosed: boolean;
  objects: number;
}

/** An object that something leads to. */
interface Reached {
  readonly path: string;
  links: number;
  /** The datasets and attributes that have it as their datatype. */
  uses: number;
  /** Whether a reference has led to it, and no link from the root does. */
  isUnlinked?: boolean;
  storedLinks?: number;
}

const MAX_OVERLAPS = 100;
const MAX_PATH_SHOWN = 1000;

/**
 * Verifies a file at rest: every structure that links and references lead to, checksums, the order of B-trees, link
 * counts, that filtered chunks decode, and that no two extents overlap or lie beyond the end. It fails only on what is not an HDF5 file
 * that we can read, and on I/O errors.
 */
export async function checkFile(
  storage: Storage,
  path: string,
  { decodesChunks = true } = {},
): Promise<CheckResult> {
  const check = new Check(decodesChunks);
  const { result } = check;
  const start = await readFileStart(storage, path).catch((error) => {
    if (!hasCode(error, "CORRUPT")) throw error;
    result.faults.push(messageOf(error));
    return undefined;
  });
  if (!start) return result;

  const { ctx, superblock } = start;
  const size = await storage.size();
  result.end = superblock.end ?? size;
  if (superblock.end === undefined)
    result.faults.push("The file was left in the middle of a dump. Recover it.");
  if (result.end > size && !superblock.marked)
    result.faults.push(`The file is truncated: it has ${size} of ${result.end} bytes.`);
  if (ctx.base > 0) result.extents.push({ address: 0, size: ctx.base, owner: "the user block" });
  await check.attempt("the superblock", async () =>
    check.claim(ctx, "the superblock", await fileExtents(start)),
  );
  await check.visitAll(ctx);
  if (!superblock.marked) await check.visitFreeSpace(start);
  if (superblock.marked) {
    const stored = result.end;
    // Its writer may have added to it meanwhile.
    result.end = trueEnd(result.extents, stored, await storage.size());
    result.unclosed = superblock.superblockVersion === 3 || result.end !== stored;
  }
  check.compareExtents();
  if (result.faults.length === 0) await check.attempt("netCDF's dimensions", () => checkNetcdf(ctx, result));
  return result;
}

/** libhdf5 writes a large chunk piece by piece, so the last one may reach past the file's length. */
function trueEnd(extents: readonly Extent[], stored: number, length: number): number {
  if (length < stored) return length;
  return extents.reduce(
    (end, { address, size }) => (address < length ? Math.max(end, address + size) : end),
    length,
  );
}

class Check {
  readonly result: CheckResult = {
    faults: [],
    notes: [],
    extents: [],
    free: [],
    end: 0,
    unclosed: false,
    objects: 0,
  };
  private readonly reached = new Map<number, Reached>();
  private readonly unvisited = new Map<number, Reached>();
  /** For each address that a reference has, the object that holds one. */
  private readonly referred = new Map<number, string>();
  private readonly collections = new Set<number>();
  private readonly decodesChunks: boolean;

  constructor(decodesChunks: boolean) {
    this.decodesChunks = decodesChunks;
  }

  /** Records why a step fails, so that the others still run. */
  async attempt(owner: string, step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      if (hasCode(error, "UNSUPPORTED"))
        this.result.notes.push(`${owner}: not checked in full. ${messageOf(error)}`);
      else if (hasCode(error, "CORRUPT", "LIMIT_EXCEEDED"))
        this.result.faults.push(`${owner}: ${messageOf(error)}`);
      else throw error;
    }
  }

  claim({ base }: Context, owner: string, extents: readonly Extent[]): void {
    for (const { address, size } of extents)
      this.result.extents.push({ address: address + base, size, owner });
  }

  async visitAll(ctx: Context): Promise<void> {
    this.reach(ctx.root, "/").links++;
    await this.visitReached(ctx);
    const unlinked = new UnlinkedObjects(new Set(this.reached.keys()));
    for (const [address, holder] of this.referred) {
      if (this.reached.has(address) || !(await unlinked.has(ctx, address))) continue;
      this.reach(address, `the object at ${address} that ${holder} refers to`).isUnlinked = true;
      await this.visitReached(ctx);
    }
    this.result.objects = this.reached.size;
    const { faults, notes } = this.result;
    for (const { path, links, uses, isUnlinked, storedLinks = links + uses } of this.reached.values()) {
      const stored = `${path}: its link count is ${storedLinks}, but`;
      if (storedLinks < links) faults.push(`${stored} ${links} lead to it.`);
      // JLD2 does not count the uses of a committed datatype, and libhdf5 reads its files.
      else if (storedLinks < links + uses)
        notes.push(`${stored} ${links} lead to it and ${uses} use it as their datatype.`);
      // A count that is too high only keeps an object from being freed; a deleted cycle of groups leaves one.
      else if (storedLinks > links + uses && !isUnlinked) notes.push(`${stored} ${links + uses} lead to it.`);
    }
  }

  /** Damage here is no fault, since the space then only stays unused. Space that is listed and in use is one. */
  async visitFreeSpace({ ctx, superblock, extension }: FileStart): Promise<void> {
    try {
      const header = superblock.superblockVersion < 2 ? await ObjectHeader.load(ctx, ctx.root) : extension;
      const { pieces, blocks } = await readStoredSpace({ ctx, superblock, extension, header });
      const lists = blocks.map(([address, size]) => ({ address, size }));
      this.claim(ctx, "the list of free space", lists);
      for (const [address, size] of pieces)
        this.result.free.push({ address: address + ctx.base, size, owner: "the free space" });
    } catch (error) {
      if (!hasCode(error, "CORRUPT", "UNSUPPORTED")) throw error;
      this.result.notes.push(`The stored free space will not be used. ${messageOf(error)}`);
    }
  }

  compareExtents(): void {
    const { faults, free, end } = this.result;
    const byAddress = (a: Extent, b: Extent): number => a.address - b.address;
    const extents = this.result.extents.sort(byAddress).concat(free).sort(byAddress);
    const limit = faults.length + MAX_OVERLAPS;
    let furthest = { end: 0, owner: "" };
    for (const { address, size, owner } of extents) {
      if (faults.length >= limit) return;
      if (address + size > end)
        faults.push(`${owner}: its ${size} bytes at ${address} pass the end of the file.`);
      else if (address < furthest.end)
        faults.push(`${owner}: its bytes at ${address} overlap ${furthest.owner}.`);
      if (address + size <= end && address + size > furthest.end) furthest = { end: address + size, owner };
    }
  }

  private reach(address: number, path: string): Reached {
    const known = this.reached.get(address);
    if (known) return known;
    const shown = path.length > MAX_PATH_SHOWN ? `...${path.slice(-MAX_PATH_SHOWN)}` : path;
    const object = { path: shown, links: 0, uses: 0 };
    this.reached.set(address, object);
    this.unvisited.set(address, object);
    return object;
  }

  private async visitReached(ctx: Context): Promise<void> {
    for (const [address, object] of this.unvisited)
      await this.attempt(object.path, () => this.visit(ctx, address, object));
    this.unvisited.clear();
  }

  private async visit(ctx: Context, address: number, object: Reached): Promise<void> {
    const { path } = object;
    ctx.headers.clear();
    const header = await ObjectHeader.load(ctx, address);
    if (header.kind === undefined) throw corrupt("the object", "is no group, dataset or datatype");
    object.storedLinks = header.linkCount;
    if (header.hasBadNulls) {
      this.result.faults.push(
        `${path}: its header has over 64 KiB free in one piece, which libhdf5 cannot handle. Run "h5coord recover" to mend it.`,
      );
    }
    await this.attempt(path, async () => {
      for (const { name, target } of header.kind === "group" ? await listLinks(header) : []) {
        if (target.kind === "hard") this.reach(target.address, `${path === "/" ? "" : path}/${name}`).links++;
      }
      for (const type of await usedTypes(header)) this.reach(type, `the datatype of ${path}`).uses++;
      this.claim(ctx, path, await structureExtents(header, true));
    });
    if (header.kind === "dataset") this.claim(ctx, path, await datasetExtents(header));
    await this.attempt(path, () =>
      checkValues(header, this.decodesChunks, (text) => this.result.notes.push(`${path}: ${text}`)),
    );
    const collections = (await heapExtents(header)).filter((extent) => !this.collections.has(extent.address));
    for (const extent of collections) this.collections.add(extent.address);
    this.claim(ctx, "a global heap", collections);
    for (const target of await referencesIn(header))
      if (!this.reached.has(target))
        this.referred.set(target, object.isUnlinked ? "another such object" : path);
  }
}
