// The "file space info" message of the superblock extension: how libhdf5 allocates in a file, and where it keeps free space.
import { corrupt, setAddress } from "../../bytes/fields.ts";
import { Reader } from "../../bytes/reader.ts";
import { type HeaderMessage, MessageFlag, MessageType } from "../messages.ts";
import type { ObjectHeader } from "../object-header.ts";

const WHAT = "the file space information";
const PAGED_STRATEGY = 1;
const OLD_PERSISTENT_STRATEGY = 1;
/** By the version of the message. */
const MANAGER_COUNTS = [6, 12];
const MIN_PAGE_SIZE = 512;

export interface SpaceInfo {
  readonly message: HeaderMessage;
  /** 0 is that of HDF5 1.10.0 alone. */
  readonly version: number;
  /** Only if the file allocates in pages. */
  readonly pageSize?: number;
  /** How many bytes at a page's end libhdf5 takes without looking whether they are free. No release stores any but 0. */
  readonly pageEndThreshold: number;
  /** Where the file ended when the managers were stored. HDF5 1.10.1 and its next releases hand out all that lies beyond. */
  readonly settledEnd?: number;
  /** The free-space managers' headers, by what they are for. It is empty unless free space is persistent. */
  readonly managers: readonly (number | undefined)[];
  /** Where in the message's body the managers are. */
  readonly managersAt: number;
}

/** HDF5 1.8 marks the message when it edits a file. Later releases then ignore it, and so do we. */
export function readSpaceInfo(extension: ObjectHeader | undefined): SpaceInfo | undefined {
  const message = extension?.find(MessageType.fileSpaceInfo);
  if (!extension || !message || message.flags & MessageFlag.wasUnknown) return undefined;
  const reader = new Reader(message.body, extension.ctx, WHAT);
  const version = reader.version(0, 1);
  const strategy = reader.u8();
  const persists = version === 0 ? strategy === OLD_PERSISTENT_STRATEGY : reader.u8() !== 0;
  reader.skip(extension.ctx.lengthSize);
  const [size, pageEndThreshold, settledEnd] =
    version === 0 ? [0, 0, undefined] : [reader.length(), reader.u16(), reader.address()];
  const pageSize = version > 0 && strategy === PAGED_STRATEGY ? size : undefined;
  if (pageSize !== undefined && pageSize < MIN_PAGE_SIZE) throw corrupt(WHAT, "has an impossible page size");
  const managersAt = reader.position;
  const managers = Array.from({ length: persists ? MANAGER_COUNTS[version] : 0 }, () => reader.address());
  return { message, version, pageSize, pageEndThreshold, settledEnd, managers, managersAt };
}

/** For a file with persistent free space: names these managers and no others, in a file that ends at `end`. */
export function setManagers(
  extension: ObjectHeader,
  info: SpaceInfo,
  managers: ReadonlyMap<number, number>,
  end: number,
): Promise<void> {
  const { offsetSize } = extension.ctx;
  const body = Buffer.from(info.message.body);
  if (info.version > 0) setAddress(body, info.managersAt - offsetSize, offsetSize, end);
  for (const slot of info.managers.keys())
    setAddress(body, info.managersAt + slot * offsetSize, offsetSize, managers.get(slot));
  return extension.replace(info.message, body);
}
