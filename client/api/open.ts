import { basename, dirname, resolve } from "node:path";
import { createdFiles } from "../../shared/hdf5/objects/track-order.ts";
import { hdf5Format, readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import { ignore } from "../../shared/wait.ts";
import type { CoordinatorChoice } from "../blocks/discovery.ts";
import type { Blocks } from "../blocks/interface.ts";
import { lateGiveUp, openFile } from "../blocks/open.ts";
import { FILE_OPTION_TYPES, type FileOptions, type OpenMode } from "../blocks/open-options.ts";
import type { Client } from "../services/client.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { Binding } from "./binding.ts";
import { File } from "./file.ts";
import { OpenFile } from "./open-file.ts";
import { checkOptions, type OptionTypes } from "./options.ts";

/** Options of `open`. */
export interface OpenOptions extends FileOptions {
  /** A URL or a connected client. By default `H5COORD_URL`, else the file's owner, else the local coordinator. */
  coordinator?: string | Client;
  /** Whether look-ups follow external links, into files that are then opened for reading. Default true. */
  externalLinks?: boolean;
  /** Whether datasets may read raw data from the other files that they name. Default false. */
  externalStorage?: boolean;
  /** Whether a new file keeps members and attributes in creation order, as netCDF needs. Default false. */
  trackOrder?: boolean;
}

type OpenFileOptions = Omit<OpenOptions, "coordinator"> & { coordinator?: CoordinatorChoice };

const OPTION_TYPES: OptionTypes<OpenFileOptions> = {
  ...FILE_OPTION_TYPES,
  coordinator: "any",
  externalLinks: "boolean",
  externalStorage: "boolean",
  trackOrder: "boolean",
};

/** As libhdf5 does, looks beside the linking file for one whose absolute path is out of date. */
async function openLinked(parent: Blocks, name: string, options: OpenFileOptions): Promise<OpenFile> {
  const { env } = parent;
  const folder = dirname(parent.path);
  const named = resolve(folder, name);
  const path = (await env.disk.status(named)) ? named : resolve(folder, basename(name));
  return attach(env, path, "r", {
    wrapStorage: options.wrapStorage,
    externalStorage: options.externalStorage,
  });
}

async function attach(
  env: ClientEnvironment,
  path: string,
  mode: OpenMode,
  options: OpenFileOptions,
): Promise<OpenFile> {
  const { externalLinks = true, externalStorage = false, trackOrder, ...fileOptions } = options;
  const blocks = await openFile(env, path, mode, hdf5Format, fileOptions);
  try {
    const { signal, timeoutMs } = options;
    const geometry = await blocks.view((tx) => readGeometry(tx, blocks.path), { signal, timeoutMs });
    const file = new OpenFile(blocks, geometry, {
      externalStorage,
      openLinked: externalLinks ? (name) => openLinked(blocks, name, options) : undefined,
    });
    if (mode === "w" || mode === "x") createdFiles.add(file);
    if (trackOrder && blocks.writable) {
      await new Binding(file).perform("trackOrder", {}, { wait: { signal, timeoutMs } });
    }
    return file;
  } catch (error) {
    await blocks.close().catch(ignore);
    throw lateGiveUp(error, path, mode);
  }
}

/** `open`, in any environment. */
export async function openHdf5(
  env: ClientEnvironment,
  path: string,
  mode: OpenMode,
  options: OpenFileOptions = {},
): Promise<File> {
  checkOptions("open", options, OPTION_TYPES);
  return new File(await attach(env, path, mode, options), mode);
}
