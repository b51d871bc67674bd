// Objects that only references lead to, as Julia's JLD2 stores its values.
//
// A reference is only an address, and the header of a deleted object may still be there. So such an object counts only
// if all of it can be read, and none of its space belongs to an object that a link leads to.
import { hasCode } from "../../errors.ts";
import { corrupt } from "../bytes/fields.ts";
import type { Context, Extent } from "../context.ts";
import { datasetExtents, forEachStoredBlock } from "../datasets/extents.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { listAttributes } from "../structures/attributes.ts";
import { listLinks } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { structureExtents, usedTypes } from "../structures/unlink.ts";
import { liftValues } from "../types/addresses.ts";
import { type Datatype, holdsAddresses, holdsReferences } from "../types/datatype.ts";
import { isExternal } from "../types/reference.ts";
import { parseAttribute } from "./attribute-values.ts";

/** Dimension scales leave these behind when a dataset is deleted, and a copy drops their dead entries. */
const ATTACHMENTS: readonly string[] = ["DIMENSION_LIST", "REFERENCE_LIST"];

/** The objects of its own file that an object's values refer to. It reads the values whose types pass `isRead`. */
async function referredToBy(
  header: ObjectHeader,
  isRead: (type: Datatype) => boolean,
  withAttributes = true,
): Promise<Set<number>> {
  const { ctx } = header;
  const addresses = new Set<number>();
  const collect = async (type: Datatype, bytes: Uint8Array): Promise<void> => {
    if (!isRead(type)) return;
    await liftValues(ctx, type, bytes, {
      offsetSize: ctx.offsetSize,
      lengthSize: ctx.lengthSize,
      retarget(target) {
        if (!isExternal(target)) addresses.add(target.address);
        return undefined;
      },
    });
  };
  for (const raw of withAttributes ? await listAttributes(header) : []) {
    const { datatype, bytes } = parseAttribute(ctx, raw);
    if (!ATTACHMENTS.includes(raw.name)) await collect(datatype, bytes);
  }
  const dataset = header.kind === "dataset" ? await StoredDataset.load(header) : undefined;
  if (dataset && isRead(dataset.datatype)) {
    if (dataset.fill.value) await collect(dataset.datatype, dataset.fill.value);
    await forEachStoredBlock(dataset, (elements) => collect(dataset.datatype, elements));
  }
  return addresses;
}

export function referencesIn(header: ObjectHeader, withAttributes = true): Promise<Set<number>> {
  return referredToBy(header, holdsReferences, withAttributes);
}

/** Tells whether a failure comes of what the file holds. */
function isUnreadable(error: unknown): boolean {
  return hasCode(error, "CORRUPT", "UNSUPPORTED", "LIMIT_EXCEEDED");
}

async function heldBy(header: ObjectHeader): Promise<number[]> {
  const links = header.kind === "group" ? await listLinks(header) : [];
  return (await usedTypes(header)).concat(
    links.flatMap(({ target }) => (target.kind === "hard" ? target.address : [])),
  );
}

async function extentsOf(header: ObjectHeader): Promise<Extent[]> {
  return (await structureExtents(header)).concat(
    header.kind === "dataset" ? await datasetExtents(header) : [],
  );
}

/** One moment of a file. It walks the file only when it is first asked, and its space only for an object that no link leads to. */
export class UnlinkedObjects {
  private linked: Set<number> | undefined;
  /** Of the linked objects, in address order. */
  private extents: Extent[] | undefined;
  private readonly verdicts = new Map<number, boolean>();

  /** `linked` has all that links lead to from the root, where the caller knows that. */
  constructor(linked?: Set<number>) {
    this.linked = linked;
  }

  async isLinked(ctx: Context, address: number): Promise<boolean> {
    return (this.linked ??= await this.walk(ctx)).has(address);
  }

  /** Whether there is an object at the address that no link leads to from the root. */
  async has(ctx: Context, address: number): Promise<boolean> {
    const linked = (this.linked ??= await this.walk(ctx));
    if (linked.has(address)) return false;
    let verdict = this.verdicts.get(address);
    if (verdict === undefined)
      this.verdicts.set(address, (verdict = await this.isWhole(ctx, address, linked)));
    return verdict;
  }

  private async walk(ctx: Context): Promise<Set<number>> {
    const linked = new Set([ctx.root]);
    for (const address of linked) {
      const header = await ObjectHeader.read(ctx, address, address);
      for (const { target } of header.kind === "group" ? await listLinks(header) : [])
        if (target.kind === "hard") linked.add(target.address);
    }
    return linked;
  }

  private async isWhole(ctx: Context, top: number, linked: ReadonlySet<number>): Promise<boolean> {
    const members = new Set([top]);
    try {
      for (const address of members) {
        const header = await ObjectHeader.read(ctx, address, address);
        if (header.kind === undefined || header.linkCount === 0)
          throw corrupt("the object", "has been deleted");
        await referredToBy(header, holdsAddresses);
        for (const extent of await extentsOf(header))
          if (await this.isTaken(ctx, extent, linked)) return false;
        for (const held of await heldBy(header))
          if (!linked.has(held) && !this.verdicts.get(held)) members.add(held);
      }
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      return false;
    }
    for (const address of members) this.verdicts.set(address, true);
    return true;
  }

  private async isTaken(
    ctx: Context,
    { address, size }: Extent,
    linked: ReadonlySet<number>,
  ): Promise<boolean> {
    const extents = (this.extents ??= await this.measure(ctx, linked));
    let [low, high] = [0, extents.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (extents[middle].address < address + size) low = middle + 1;
      else high = middle;
    }
    return low > 0 && extents[low - 1].address + extents[low - 1].size > address;
  }

  private async measure(ctx: Context, linked: ReadonlySet<number>): Promise<Extent[]> {
    const extents: Extent[] = [];
    for (const address of linked) {
      try {
        for (const extent of await extentsOf(await ObjectHeader.read(ctx, address, address)))
          extents.push(extent);
      } catch (error) {
        // The fault is that object's, and whoever reads it is told.
        if (!isUnreadable(error)) throw error;
      }
    }
    return extents.sort((a, b) => a.address - b.address);
  }
}
