import { File } from "../../client/api/file.ts";
import { OpenFile } from "../../client/api/open-file.ts";
import { readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import { MemoryBlocks } from "./memory-blocks.ts";

/** The public `File` on a new file in memory, or on a copy of these bytes. The options are MemoryBlocks'. */
export async function memoryFile(bytes?, options = {}) {
  const blocks = new MemoryBlocks(bytes, options);
  const geometry = await blocks.view((tx) => readGeometry(tx, blocks.path));
  return { file: new File(new OpenFile(blocks, geometry, options), blocks.writable ? "r+" : "r"), blocks };
}
