export type SpaceKind = "metadata" | "raw";

/** How space is handed out. The names follow HDF5's file access properties. */
export interface AllocatorSettings {
  /** Smaller metadata requests are cut from blocks of this size, so that they lie together. Default 2048; 0 is off. */
  metaBlockSize: number;
  /** The same for raw data. Default 2048. */
  smallDataBlockSize: number;
  /** Requests of `threshold` bytes or more start at a multiple of this. Default 1. */
  alignment: number;
  /** Default 1. */
  threshold: number;
  /** No space is handed out past this address. */
  maxAddress: number;
}

/** The settings, with what the file itself fixes. */
export interface SpaceSettings extends AllocatorSettings {
  /** Only for a file that allocates in pages. Those take the place of the two blocks and of the alignment. */
  pageSize?: number;
}

export const DEFAULT_ALLOCATOR_SETTINGS: Readonly<AllocatorSettings> = {
  metaBlockSize: 2048,
  smallDataBlockSize: 2048,
  alignment: 1,
  threshold: 1,
  maxAddress: Number.MAX_SAFE_INTEGER,
};

export function alignmentFor({ alignment, threshold }: AllocatorSettings, size: number): number {
  return size >= threshold ? alignment : 1;
}
