import type { OpenMode } from "../blocks/open-options.ts";
import { nodeEnvironment } from "../session/node-environment.ts";
import type { File } from "./file.ts";
import { openHdf5, type OpenOptions } from "./open.ts";

export { type AttributeInfo, type AttributeOptions, Attributes } from "./attributes.ts";
export type { CopyChoices } from "../../shared/hdf5/copy/survey.ts";
export type { CopyStorage } from "../../shared/hdf5/copy/new-storage.ts";
export type { CopyOptions, CopyProgress } from "../../shared/hdf5/copy/copy.ts";
export { File } from "./file.ts";
export { type DatatypeOptions, Group, type GroupOptions, type Hdf5Object, type LinkTo } from "./group.ts";
export type { Handle, Times } from "./handle.ts";
export { NamedType } from "./named-type.ts";
export type { OpenOptions } from "./open.ts";
export type { WalkEntry } from "./group.ts";
export type { LinkValue, WalkOptions } from "./walk.ts";
export * from "./datasets/index.ts";
export type { Dtype, DtypeName, NamedDtype } from "../../shared/hdf5/types/dtype.ts";
export type { Hyperslab } from "../../shared/hdf5/structures/stored-selection.ts";
export { Reference, type Region } from "../../shared/hdf5/types/reference.ts";
export type { VirtualDatasetOptions, VirtualSourceOptions } from "../../shared/hdf5/virtual/create.ts";
export type { VirtualSource } from "../../shared/hdf5/virtual/mappings.ts";
export type { CheckedDtype, ValueOf, ValuesOf } from "../../shared/hdf5/types/typed.ts";
export type { Data, NumericArray, Row, Value, Values } from "../../shared/hdf5/types/values.ts";

/** Opens an HDF5 file, which any number of other processes may have open too. The modes are h5py's. */
export async function open(path: string, mode: OpenMode = "r", options?: OpenOptions): Promise<File> {
  return openHdf5(nodeEnvironment(), path, mode, options);
}
