import type { FileFormat } from "./file-format.ts";

/** A file of which h5coord knows nothing but its length. */
export const rawFormat: FileFormat = { name: "raw", initialBytes: () => new Uint8Array(0) };
