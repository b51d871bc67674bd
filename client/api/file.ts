import { H5CoordError } from "../../shared/errors.ts";
import { show } from "../../shared/hdf5/types/numbers.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { OpenMode } from "../blocks/open-options.ts";
import { Binding } from "./binding.ts";
import { Group } from "./group.ts";
import type { OpenFile } from "./open-file.ts";
import { checkWaitOptions } from "./options.ts";

/** An open HDF5 file, and its root group. */
export class File extends Group {
  /** The file's real path. */
  readonly filename: string;
  /** As given to `open`. */
  readonly mode: OpenMode;

  /** @internal */
  constructor(file: OpenFile, mode: OpenMode) {
    super(new Binding(file));
    this.filename = file.blocks.path;
    this.mode = mode;
  }

  /**
   * Runs the callback's calls as one: all or nothing, and unseen by others until the end. It gets the root
   * group, must reach every object of this file from there, and may run again.
   */
  async transaction<T>(callback: (root: Group) => T | Promise<T>, options?: WaitOptions): Promise<T> {
    checkWaitOptions(options);
    if (typeof callback !== "function") {
      throw new H5CoordError("INVALID_ARGUMENT", `transaction takes a function, not ${show(callback)}`);
    }
    const { file } = this.binding;
    const run = (): Promise<T> =>
      file.transaction((scope) => callback(new Group(new Binding(file, scope))), options);
    return file.admit(0, run, options);
  }

  /**
   * Gives the whole file as of one moment, for reading, while writers go on. Close it when done: until then, the space
   * of what they delete or overwrite is kept. Closing this file closes it too.
   */
  async snapshot(options?: WaitOptions): Promise<File> {
    checkWaitOptions(options);
    return new File(await this.binding.file.snapshot(options), "r");
  }

  /** Afterwards other HDF5 programs see all that this client committed. Fails with `DUMP_BLOCKED` if one of them is in the way. */
  async flush(options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    const { file } = this.binding;
    file.assertOpen();
    file.assertOutsideTransaction();
    return file.blocks.flush(options);
  }

  /** Waits for the calls made so far, flushes and closes. `flushed` is false if the file will be brought up to date later. */
  async close(options?: WaitOptions): Promise<{ flushed: boolean }> {
    checkWaitOptions(options);
    return this.binding.file.close(options);
  }

  /** Closes the file. */
  override async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}
