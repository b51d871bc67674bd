/** A request to fill `into` from `address` on. */
export interface ReadRequest {
  address: number;
  into: Uint8Array;
}

/** A request to store `bytes` from `address` on. */
export interface WriteRequest {
  address: number;
  bytes: Uint8Array;
}

/** One flat run of bytes. Calls may overlap in time; the requests of one write do not overlap in space. */
export interface Storage {
  /** Gives, for each request, how many of its leading bytes exist. Bytes that do not exist read as zero. */
  read(requests: readonly ReadRequest[]): Promise<number[]>;
  /** Grows the storage as needed. */
  write(requests: readonly WriteRequest[]): Promise<void>;
  size(): Promise<number>;
  /** Cuts the storage, or extends it with zeros. */
  truncate(size: number): Promise<void>;
  /** Makes what was written before the call survive a power cut. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

/** One logical file dealt over `count` subfiles, `size` bytes at a time. */
export interface Stripes {
  count: number;
  size: number;
}
