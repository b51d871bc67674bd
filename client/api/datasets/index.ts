export {
  Dataset,
  type Dimension,
  type ReadOptions,
  type ReadResult,
  type WriteChunkOptions,
  type WriteOptions,
} from "./dataset.ts";
export type { Compression, FilterOptions } from "../../../shared/hdf5/datasets/filter-options.ts";
export type { Filter } from "../../../shared/hdf5/datasets/filters/codec.ts";
export type { FillTime } from "../../../shared/hdf5/datasets/messages/fill-value.ts";
export type { FollowOptions, Rows } from "./follow.ts";
export type { DatasetOptions } from "../../../shared/hdf5/datasets/options.ts";
export type { Fields } from "../../../shared/hdf5/datasets/scattered/fields.ts";
export type { ElementSelection, IndexList } from "../../../shared/hdf5/datasets/scattered/picks.ts";
export { type Selection, type Slice, slice } from "../../../shared/hdf5/datasets/selection.ts";
export type { StoredChunk } from "../../../shared/hdf5/datasets/stored-chunks.ts";
export type { ResizeOptions } from "./reshape.ts";
