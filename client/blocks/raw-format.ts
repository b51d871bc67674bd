import type { FileFormat } from "../../shared/dumper/file-format.ts";

/** A file of which h5coord knows nothing but its length. */
export const rawFormat: FileFormat = { name: "raw", initialBytes: () => new Uint8Array(0) };
