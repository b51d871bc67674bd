// An empty file that allocates in pages or has persistent free space. h5wasm edits such files, but cannot create one.
import { alignUp } from "../../shared/extents.ts";
import { Writer } from "../../shared/hdf5/bytes/writer.ts";
import { encodeChunk } from "../../shared/hdf5/structures/header-chunks.ts";
import { groupMessages } from "../../shared/hdf5/structures/links.ts";
import { MessageFlag, MessageType, type NewMessage } from "../../shared/hdf5/structures/messages.ts";
import { layOutHeader } from "../../shared/hdf5/structures/new-header.ts";
import { encodeSuperblock } from "../../shared/hdf5/structures/superblock-fields.ts";

const SIZES = { offsetSize: 8, lengthSize: 8 };
const SUPERBLOCK_BYTES = 48;
const MANAGERS = 12;

export interface SpaceStyle {
  pageSize?: number;
  persists: boolean;
}

function header(messages: NewMessage[]): Buffer {
  const { style, chunk } = layOutHeader(SIZES, messages, {});
  return encodeChunk(style, chunk);
}

export function spacedFile({ pageSize, persists }: SpaceStyle): Buffer {
  const extension = (end: number): Buffer => {
    const info = new Writer(SIZES).u8(1).u8(pageSize ? 1 : 0);
    info.u8(Number(persists)).length(1);
    info.length(pageSize ?? 4096).u16(0);
    info.address(persists ? end : undefined);
    for (let slot = 0; persists && slot < MANAGERS; slot++) info.address(undefined);
    return header([
      { type: MessageType.fileSpaceInfo, flags: MessageFlag.markIfUnknown, body: info.finish() },
    ]);
  };
  const root = SUPERBLOCK_BYTES + extension(0).length;
  const group = header(groupMessages(SIZES));
  const end = alignUp(root + group.length, pageSize ?? 1);
  return Buffer.concat([encodeSuperblock(SIZES, root, SUPERBLOCK_BYTES, end), extension(end), group], end);
}
