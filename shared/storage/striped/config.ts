// The names of a set's files, and the text of its config file, as HDF5's Subfiling driver has them.
import { basename } from "node:path";
import { H5CoordError, newerFormat } from "../../errors.ts";
import type { Stripes } from "../storage.ts";
import { isWithin, MAX_STRIPES } from "./settings.ts";
import type { Placement } from "./subfile-hosts.ts";

const PLACEMENT_VERSION = 1;

/** The stub's base name and inode, as they were when the set was named. */
export interface SetName {
  stub: string;
  /** HDF5's own test sets have none. */
  inode?: string;
}

export interface Config {
  stripes: Stripes;
  /** Where the stub and the subfiles were when it was written. Either may be relative or absent. */
  stubPath?: string;
  subfileFolder?: string;
  /** Whether it gives h5fuse those paths, so that h5fuse on a copy of the set would overwrite the original. */
  misleads?: boolean;
  /** Present where the subfiles lie at concentrators. */
  placement?: Placement;
}

function stem({ stub, inode }: SetName): string {
  return inode === undefined ? `${stub}.subfile` : `${stub}.subfile_${inode}`;
}

export function sameName(a: SetName, b: SetName): boolean {
  return a.stub === b.stub && a.inode === b.inode;
}

export function configName(name: SetName): string {
  return `${stem(name)}.config`;
}

export function subfileNames(name: SetName, count: number): string[] {
  const digits = String(count).length;
  return Array.from(
    { length: count },
    (_, i) => `${stem(name)}_${String(i + 1).padStart(digits, "0")}_of_${count}`,
  );
}

/** The set that a config file's name stands for. Undefined for any other file. */
export function parseConfigName(fileName: string): SetName | undefined {
  const match = /^(.+)\.subfile(?:_(\d+))?\.config$/.exec(fileName);
  return match ? { stub: match[1], inode: match[2] } : undefined;
}

/**
 * HDF5's keys hold no folders, so h5fuse works in the folder in which it is run, and a copied config cannot lead
 * it to the original. The whole paths have keys of our own, which must come first: h5fuse takes every line after
 * `subfile_dir` for a subfile.
 */
export function encodeConfig(
  name: SetName,
  { stripes, stubPath, subfileFolder, placement }: Config & { stubPath: string; subfileFolder: string },
): Buffer {
  const lines = [
    `stripe_size=${stripes.size}`,
    "aggregator_count=1",
    `subfile_count=${stripes.count}`,
    `h5coord_stub=${stubPath}`,
    `h5coord_subfiles=${subfileFolder}`,
    ...(placement
      ? [`h5coord_concentrators=${PLACEMENT_VERSION} ${placement.id} ${placement.urls.join()}`]
      : []),
    `hdf5_file=${basename(stubPath)}`,
    "subfile_dir=.",
    ...subfileNames(name, stripes.count),
  ];
  return Buffer.from(`${lines.join("\n")}\n`);
}

function decodePlacement(line: string | undefined, path: string): Placement | undefined {
  if (line === undefined) return undefined;
  const version = Number.parseInt(line);
  if (version > PLACEMENT_VERSION) throw newerFormat(`The list of concentrators in ${path}`, version);
  const match = /^1 ([0-9a-f]{16}) (\S+)$/.exec(line.trim());
  if (match) return { id: match[1], urls: match[2].split(",") };
  throw new H5CoordError("CORRUPT", `In ${path}, the line must be "h5coord_concentrators=1 FOLDER URL,URL"`);
}

export function decodeConfig(text: string, path: string): Config {
  const value = (key: string): string | undefined => new RegExp(`^\uFEFF?${key}=(.*)$`, "m").exec(text)?.[1];
  const number = (key: string, max: number): number => {
    if (isWithin(Number(value(key)), max)) return Number(value(key));
    throw new H5CoordError(
      "CORRUPT",
      `The config file ${path} needs a line "${key}=N", with N from 1 to ${max}`,
    );
  };
  return {
    stripes: {
      count: number("subfile_count", MAX_STRIPES.count),
      size: number("stripe_size", MAX_STRIPES.size),
    },
    stubPath: value("h5coord_stub") ?? value("hdf5_file"),
    subfileFolder: value("h5coord_subfiles") ?? value("subfile_dir"),
    misleads: value("h5coord_stub") === undefined,
    placement: decodePlacement(value("h5coord_concentrators"), path),
  };
}
