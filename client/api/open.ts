import { resolve } from "node:path";
import { H5CoordError } from "../../shared/errors.ts";
import { createdFiles } from "../../shared/hdf5/objects/track-order.ts";
import { hdf5Format, readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import { ignore } from "../../shared/wait.ts";
import type { CoordinatorChoice } from "../blocks/discovery.ts";
import type { Blocks } from "../blocks/interface.ts";
import { lateGiveUp, openFile } from "../blocks/open.ts";
import { FILE_OPTION_TYPES, type FileOptions, type OpenMode } from "../blocks/open-options.ts";
import { remoteNames } from "../concentrator/remote-files.ts";
import type { Client } from "../services/client.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { Binding } from "./binding.ts";
import { File } from "./file.ts";
import { type FileSettings, OpenFile } from "./open-file.ts";
import { checkOptions, type OptionTypes } from "./options.ts";
import { findOther } from "./other-files.ts";

/** Options of `open`. */
export interface OpenOptions extends FileOptions {
  /** A URL or a connected client. By default `H5COORD_URL`, else the file's owner, else the local coordinator. */
  coordinator?: string | Client;
  /** Whether external links and virtual datasets may lead into other files, which are opened for reading. Default true. */
  externalLinks?: boolean;
  /** Whether datasets may read raw data from the other files that they name. Default false. */
  externalStorage?: boolean;
  /** Whether a new file keeps members and attributes in creation order, as netCDF needs. Default false. */
  trackOrder?: boolean;
}

type OpenFileOptions = Omit<OpenOptions, "coordinator"> & { coordinator?: CoordinatorChoice };

/** Decides which other files the links and virtual datasets of a file, and of those files, may lead into. */
export interface Confinement {
  /** Fails for a real path that may not be opened. */
  admit(realPath: string): Promise<void>;
}

const OPTION_TYPES: OptionTypes<OpenFileOptions> = {
  ...FILE_OPTION_TYPES,
  coordinator: "any",
  externalLinks: "boolean",
  externalStorage: "boolean",
  trackOrder: "boolean",
};

/** Other files are opened for reading, with this process's own rights. */
function othersOf(
  { env, path: realPath, remote }: Blocks,
  openedAs: string,
  options: OpenFileOptions,
  confinement?: Confinement,
): FileSettings["others"] {
  const { wrapStorage, externalStorage } = options;
  const naming = { realPath, openedAs: resolve(openedAs) };
  const names = remote ? remoteNames(env, remote) : env.disk;
  const where = remote && { coordinator: options.coordinator, remote: true };
  const open = async (path: string): Promise<OpenFile> => {
    await confinement?.admit(path);
    return attach(env, path, "r", { wrapStorage, externalStorage, ...where }, confinement);
  };
  return {
    find: (name, kind) => findOther(names, naming, name, kind),
    async openLinked(name) {
      const place = await findOther(names, naming, name, "link");
      if (place) return open(place.realPath);
      throw new H5CoordError("NOT_FOUND", `${name} does not exist`);
    },
    async open(path, asSnapshot) {
      const file = await open(path);
      try {
        return { root: new Binding(asSnapshot ? await file.snapshot() : file), close: () => file.close() };
      } catch (error) {
        await file.close().catch(ignore);
        throw error;
      }
    },
  };
}

async function attach(
  env: ClientEnvironment,
  path: string,
  mode: OpenMode,
  options: OpenFileOptions & { remote?: boolean },
  confinement?: Confinement,
): Promise<OpenFile> {
  const { externalLinks = true, externalStorage = false, trackOrder, ...fileOptions } = options;
  const blocks = await openFile(env, path, mode, hdf5Format, fileOptions);
  try {
    // A symbolic link may have taken the file's place since it was admitted.
    if (blocks.path !== path) await confinement?.admit(blocks.path);
    if (externalStorage && blocks.remote)
      throw new H5CoordError(
        "UNSUPPORTED",
        `externalStorage needs the folder of ${blocks.path} on this host`,
      );
    const { signal, timeoutMs } = options;
    const geometry = await blocks.view((tx) => readGeometry(tx, blocks.path), { signal, timeoutMs });
    const file = new OpenFile(blocks, geometry, {
      externalStorage,
      others: externalLinks ? othersOf(blocks, path, options, confinement) : undefined,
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
  confinement?: Confinement,
): Promise<File> {
  checkOptions("open", options, OPTION_TYPES);
  return new File(await attach(env, path, mode, options, confinement), mode);
}
