export { StorageLayer } from "./layer.ts";
export { MemoryStorage } from "./memory-storage.ts";
export type { ReadRequest, Storage, Stripes, WriteRequest } from "./storage.ts";
export { StorageTrace, type TraceTotals } from "./trace.ts";
