import "../shared/node/unbundled.ts";

export { H5CoordError, type ErrorCode } from "../shared/errors.ts";
export type { WaitOptions } from "../shared/wait.ts";
export type { BlockFile, BlockTransaction } from "./blocks/block-file.ts";
export type { Frontiers } from "../shared/protocol/files.ts";
export type { Durability, FileOptions, OpenMode } from "./blocks/open-options.ts";
export * from "./api/index.ts";
export * from "./services/index.ts";
export * from "../shared/storage/index.ts";
