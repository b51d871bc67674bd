// libhdf5's persistent free-space managers. Each is a header and a list of sections, grouped by size.
import type { SpaceKind } from "../../../allocation.ts";
import { alignDown, type ExtentTuple } from "../../../extents.ts";
import type { FreePiece } from "../../../free-space.ts";
import { corrupt, widthFor } from "../../bytes/fields.ts";
import type { Sizes } from "../../bytes/sizes.ts";
import { Writer } from "../../bytes/writer.ts";
import type { Context } from "../../context.ts";
import { readChecked } from "../blocks.ts";
import { managerHeaderSize } from "../fractal-free-space.ts";
import { FILE_OBJECT } from "../shared-messages.ts";
import type { StoredSpace } from "./free-record.ts";
import type { SpaceInfo } from "./space-info.ts";

const WHAT = "a free-space manager of the file";
const FILE_CLIENT = 1;
/** Places among the managers of the file space information. In a paged file, those before `large` have small sections. */
const Slot = { metadata: 0, raw: 2, globalHeap: 3, large: 6 } as const;
const SectionClass = { simple: 0, small: 1, large: 2 } as const;
/** libhdf5 makes its managers for addresses and sizes of 63 bits. */
const ADDRESS_BITS = 63;
const FIELD_BYTES = 8;
const LARGEST_SECTION = Buffer.from("ffffffffffffff7f", "hex");

/** Whether managers that we write suit this file. Narrow lengths cannot hold their largest size. */
export function takesManagers(info: SpaceInfo, { lengthSize }: Sizes): boolean {
  return info.managers.length > 0 && info.version > 0 && lengthSize >= FIELD_BYTES;
}

/** `end` is the file's. Fails with `CORRUPT` where the managers are damaged, or older than the file. */
export async function readManagers(ctx: Context, info: SpaceInfo, end: number): Promise<StoredSpace> {
  const space: StoredSpace = { pieces: [], blocks: [] };
  const { settledEnd, managers, version } = info;
  // Early releases store the end from before the managers, which then begin there.
  const isSettled = settledEnd === end || (settledEnd !== undefined && managers.includes(settledEnd));
  if (version > 0 && !isSettled && managers.some((address) => address !== undefined))
    throw corrupt(WHAT, "was not stored when the file was last written");
  for (const [slot, address] of managers.entries()) {
    if (address === undefined) continue;
    const isRaw = slot === Slot.raw || slot === Slot.globalHeap;
    const kind = info.pageSize && slot < Slot.large ? (isRaw ? "raw" : "metadata") : undefined;
    await readManager(ctx, address, kind, space);
  }
  return space;
}

async function readManager(
  ctx: Context,
  address: number,
  kind: SpaceKind | undefined,
  { pieces, blocks }: StoredSpace,
): Promise<void> {
  const size = managerHeaderSize(ctx);
  const header = await readChecked(ctx, FILE_OBJECT, { address, size }, "FSHD", WHAT);
  if (header.u8() !== FILE_CLIENT) throw corrupt(WHAT, "is a heap's");
  const total = header.length();
  header.skip(ctx.lengthSize);
  const count = header.length();
  header.skip(ctx.lengthSize + 6);
  const addressWidth = Math.ceil(header.u16() / 8);
  const sizeWidth = header.bytes(ctx.lengthSize).findLastIndex((byte) => byte !== 0) + 1;
  const [list, used, allocated] = [header.address(), header.length(), header.length()];
  blocks.push([address, size]);
  if (list === undefined) return;
  blocks.push([list, allocated]);
  if (count === 0) return;

  const reader = await readChecked(ctx, FILE_OBJECT, { address: list, size: used }, "FSSE", WHAT);
  if (reader.address() !== address) throw corrupt(WHAT, "has the sections of another");
  let [left, sum] = [count, 0];
  while (left > 0) {
    const [alike, sectionSize] = [reader.uint(widthFor(count)), reader.uint(sizeWidth)];
    for (let section = 0; section < alike; section++, left--, sum += sectionSize) {
      pieces.push([reader.uint(addressWidth), sectionSize, kind]);
      reader.skip(1);
    }
  }
  if (left < 0 || sum !== total) throw corrupt(WHAT, "has sections that do not add up");
}

/** The sections of each manager that is needed, by its slot. */
export function sectionsOf(pieces: readonly FreePiece[], pageSize?: number): Map<number, ExtentTuple[]> {
  const managers = new Map<number, ExtentTuple[]>();
  const add = (slot: number, address: number, end: number): void => {
    if (end <= address) return;
    if (!managers.has(slot)) managers.set(slot, []);
    managers.get(slot)!.push([address, end - address]);
  };
  for (const [address, size, kind] of pieces) {
    const end = address + size;
    if (!pageSize) add(Slot.raw, address, end);
    // libhdf5 would let a large block grow into the start of a page that has others.
    else if (!kind) add(Slot.large, address, alignDown(end, pageSize));
    else
      for (let page = alignDown(address, pageSize); page < end; page += pageSize)
        add(Slot[kind], Math.max(address, page), Math.min(end, page + pageSize));
  }
  return managers;
}

export function listSize({ offsetSize }: Sizes, sections: readonly ExtentTuple[]): number {
  const sizes = new Set(sections.map(([, size]) => size)).size;
  return (
    9 + offsetSize + sizes * (widthFor(sections.length) + FIELD_BYTES) + sections.length * (FIELD_BYTES + 1)
  );
}

/** Where a manager's two blocks lie. */
export interface ManagerPlace {
  readonly slot: number;
  readonly header: number;
  readonly list: number;
}

export function writeManager(
  ctx: Context,
  { slot, header, list }: ManagerPlace,
  sections: readonly ExtentTuple[],
  isPaged: boolean,
): void {
  const { length: count } = sections;
  const type = SectionClass[!isPaged ? "simple" : slot === Slot.large ? "large" : "small"];
  const bySize = new Map<number, number[]>();
  for (const [address, size] of sections.toSorted((one, other) => one[1] - other[1])) {
    if (!bySize.has(size)) bySize.set(size, []);
    bySize.get(size)!.push(address);
  }
  const body = new Writer(ctx).signature("FSSE").u8(0).address(header);
  for (const [size, addresses] of bySize) {
    body.uint(addresses.length, widthFor(count)).u64(size);
    for (const address of addresses) body.u64(address).u8(type);
  }
  const bytes = body.checksum().finish();
  ctx.tx.write(FILE_OBJECT, list, bytes);

  const fields = new Writer(ctx).signature("FSHD").u8(0).u8(FILE_CLIENT);
  for (const sum of [sections.reduce((total, [, size]) => total + size, 0), count, count, 0])
    fields.length(sum);
  fields.u16(Object.keys(SectionClass).length).u16(80).u16(120).u16(ADDRESS_BITS);
  fields.bytes(LARGEST_SECTION).zeros(ctx.lengthSize - FIELD_BYTES);
  // libhdf5 fails on a list that is smaller than its block, so the rest of a larger block stays unused.
  fields.address(list).length(bytes.length).length(bytes.length);
  ctx.tx.write(FILE_OBJECT, header, fields.checksum().finish());
}
