// The calls that the HDF5 workload makes. Node's own handles have them, and so have those that stand for Python's.
import type { DatasetOptions } from "../../shared/hdf5/datasets/options.ts";
import type { Selection } from "../../shared/hdf5/datasets/selection.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { WorkloadHandle } from "../files/workload.ts";

export interface WorkloadDataset {
  read(selection?: null, wait?: WaitOptions): Promise<{ data: unknown }>;
  append(rows: Int32Array | string[], wait?: WaitOptions): Promise<number>;
  write(selection: Selection, values: Int32Array | string[] | number, wait?: WaitOptions): Promise<void>;
}

export interface WorkloadGroup {
  readonly attrs: {
    get(name: string): Promise<unknown>;
    set(name: string, values: Int32Array, wait?: WaitOptions): Promise<void>;
    all(): Promise<Record<string, unknown>>;
  };
  dataset(path: string, wait?: WaitOptions): Promise<WorkloadDataset>;
  group(path: string, wait?: WaitOptions): Promise<{ keys(wait?: WaitOptions): Promise<string[]> }>;
  requireDataset(path: string, options: DatasetOptions): Promise<WorkloadDataset>;
  createDataset(path: string, options: { data: Int32Array } & WaitOptions): Promise<unknown>;
  delete(path: string, wait?: WaitOptions): Promise<void>;
  move(from: string, to: string): Promise<void>;
}

export interface WorkloadSnapshot {
  /** Python leaves its objects to h5py, and so has only the image. */
  readonly root?: WorkloadGroup;
  /** Python is not told. */
  readonly isAtRest?: boolean;
  /** Of its image. */
  readonly size: number;
  read(address: number, into: Uint8Array): Promise<unknown>;
  close(): Promise<unknown>;
}

export interface WorkloadFile extends WorkloadGroup, WorkloadHandle {
  takeSnapshot(): Promise<WorkloadSnapshot>;
  transaction(callback: (root: WorkloadGroup) => Promise<void>, wait?: WaitOptions): Promise<void>;
  /** Creates a group and then groups in it, all in flight together, up to the first failure. Only Python has it. */
  createInOrder?(path: string, members: readonly string[]): Promise<void>;
}
