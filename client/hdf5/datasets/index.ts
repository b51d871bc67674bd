export { Dataset, type ReadOptions, type ReadResult, type WriteChunkOptions } from "./dataset.ts";
export type { Compression, FilterOptions } from "./filter-options.ts";
export type { Filter } from "./filters/codec.ts";
export type { FollowOptions, Rows } from "./follow.ts";
export type { DatasetOptions } from "./options.ts";
export { type Selection, type Slice, slice } from "./selection.ts";
export type { StoredChunk } from "./stored-chunks.ts";
export type { ResizeOptions } from "./reshape.ts";
