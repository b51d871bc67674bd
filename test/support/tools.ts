// The outside programs that judge our files. `.ci/tools` installs them.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const toolchain = (name, bin) => ({ name, bin, python: `${bin}/python3`, h5dump: `${bin}/h5dump` });

/** Also has Debian's plugins for Bitshuffle, bzip2, LZ4 and ZFP. */
export const hdf5Old = toolchain("HDF5 1.10", "/usr/bin");
/** Also has netCDF4, xarray, hdf5plugin and h5fuse. */
export const hdf5Middle = toolchain("HDF5 1.14", inProject(".tools/hdf5-1.14/bin"));
export const hdf5New = toolchain("HDF5 2", inProject(".tools/hdf5-2/bin"));
export const hdf5NewWithPlugins = toolchain("HDF5 2 with hdf5plugin", inProject(".tools/hdf5-2-plugins/bin"));
export const judges = [hdf5Old, hdf5New];
export const newestNode = inProject(".tools/newest-node/bin/node");

/** Runs a judge's program and gives what it printed. */
export async function runTool(program, args, options = {}) {
  if (!existsSync(program)) throw new Error(`${program} is missing. Run .ci/tools to install it.`);
  return (await promisify(execFile)(program, args, { maxBuffer: 1 << 28, ...options })).stdout.toString();
}

/** Runs Python code with `sys.argv[1:]` set to `args`. */
export function runPython(judge, code, ...args) {
  return runTool(judge.python, ["-c", code, ...args]);
}

/** A folder of public sample files that is no part of the project, or undefined when it is not there. */
export function sampleFolder(name) {
  const folder = `${process.env.H5COORD_SAMPLES ?? inProject("../shared")}/${name}`;
  if (existsSync(folder)) return folder;
  console.warn(
    `No sample files in ${folder}: the tests on them do not run. H5COORD_SAMPLES names their parent.`,
  );
  return undefined;
}
