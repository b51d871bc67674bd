import type { OpenMode } from "../blocks/open-options.ts";
import { nodeEnvironment } from "../node-environment.ts";
import type { File } from "./api/file.ts";
import { openHdf5, type OpenOptions } from "./api/open.ts";

export { type AttributeInfo, type AttributeOptions, Attributes } from "./api/attributes.ts";
export type { CopyOptions, CopyProgress } from "./api/copy.ts";
export { File } from "./api/file.ts";
export { Group, type GroupOptions, type Hdf5Object, type LinkTo } from "./api/group.ts";
export type { Handle } from "./api/handle.ts";
export { NamedType } from "./api/named-type.ts";
export type { OpenOptions } from "./api/open.ts";
export type { LinkValue, WalkEntry } from "./api/walk.ts";
export * from "./datasets/index.ts";
export type { Dtype, DtypeName } from "./types/dtype.ts";
export { type Hyperslab, Reference, type Region } from "./types/reference.ts";
export type { Data, NumericArray, Row, Value, Values } from "./types/values.ts";

/** Opens an HDF5 file, which any number of other processes may have open too. The modes are h5py's. */
export async function open(path: string, mode: OpenMode = "r", options?: OpenOptions): Promise<File> {
  return openHdf5(nodeEnvironment(), path, mode, options);
}
