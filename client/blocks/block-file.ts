// A file of any format, with transactions on its bytes.
import { rawFormat } from "../../shared/dumper/raw-format.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { checkWaitOptions } from "../../shared/options.ts";
import type { Frontiers } from "../../shared/protocol/files.ts";
import type { ReadRequest, WriteRequest } from "../../shared/storage/storage.ts";
import { deferred, onGiveUp, waitFor, type WaitOptions } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { BlockTransaction, checkBytes, pagesOf, readPages } from "./block-transaction.ts";
import { invalid } from "./check-options.ts";
import { openFile, type OpenFileOptions } from "./open.ts";
import type { OpenBlocks } from "./open-blocks.ts";
import type { OpenMode } from "./open-options.ts";

export type { BlockTransaction };

/** A file of any format. `Client.openBlocks` opens one. */
export class BlockFile {
  /** The file's real path. */
  readonly path: string;
  /** @internal */
  readonly closed: Promise<void>;
  readonly #blocks: OpenBlocks;
  readonly #onClosed: () => void;

  /** @internal */
  constructor(blocks: OpenBlocks) {
    this.#blocks = blocks;
    this.path = blocks.path;
    ({ promise: this.closed, resolve: this.#onClosed } = deferred());
  }

  /** Runs the callback's calls as one: all or nothing, and unseen by others until the end. It may run again. */
  async transaction<T>(
    callback: (tx: BlockTransaction) => T | Promise<T>,
    options: WaitOptions = {},
  ): Promise<T> {
    checkWaitOptions(options);
    if (typeof callback !== "function") throw invalid("transaction takes a function", callback);
    const blocks = this.#blocks;
    const { signal, timeoutMs } = options;
    return blocks.admit(0, () =>
      blocks[blocks.writable ? "update" : "view"]((tx) => new BlockTransaction(tx).run(callback), {
        signal,
        timeoutMs,
      }),
    );
  }

  /** Reads from the file, with committed metadata laid over it. What was never written reads as zeros. */
  async readRaw(address: number, length: number, options?: WaitOptions): Promise<Uint8Array> {
    if (!Number.isSafeInteger(length) || length < 0)
      throw invalid("A length must be a whole number from 0 up", length);
    const into = new Uint8Array(length);
    await this.readRawVector([{ address, into }], options);
    return into;
  }

  /** As `readRaw`, into the caller's arrays. */
  async readRawVector(requests: readonly ReadRequest[], options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    for (const { address, into } of requests) checkBytes(address, into);
    const blocks = this.#blocks;
    await blocks.admit(0, () =>
      blocks.view((tx) => readPages(tx, requests, blocks.transactions.io.storage), options),
    );
  }

  /** Writes to allocated space directly, and not atomically. Allocate, write, and then commit a pointer to it. */
  writeRaw(address: number, bytes: Uint8Array, options?: WaitOptions): Promise<void> {
    return this.writeRawVector([{ address, bytes }], options);
  }

  /** As `writeRaw`, for ranges that do not overlap. */
  async writeRawVector(requests: readonly WriteRequest[], options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    for (const { address, bytes } of requests) checkBytes(address, bytes);
    const sorted = requests.filter(({ bytes }) => bytes.length > 0).sort((a, b) => a.address - b.address);
    const clash = sorted.find(
      ({ address }, at) => at > 0 && address < sorted[at - 1].address + sorted[at - 1].bytes.length,
    );
    if (clash) throw new H5CoordError("INVALID_ARGUMENT", `Two of the writes overlap at ${clash.address}`);
    const ranges = sorted.flatMap(({ address, bytes }) => pagesOf(address, bytes.length));
    const size = sorted.reduce((sum, { bytes }) => sum + bytes.length, 0);
    await this.#writing(size, () =>
      this.#blocks.transactions.overwrite(async () => ({ requests: sorted, ranges }), options),
    );
  }

  /** The end of the allocated space (`eoa`), and the next free addresses in the metadata and small-data blocks. */
  async getEoa(options: WaitOptions = {}): Promise<Frontiers> {
    checkWaitOptions(options);
    const { membership, io } = this.#blocks.transactions;
    const ask = async (): Promise<Frontiers> => {
      // For a reader, this joins the file's owner if there is one.
      await this.#blocks.view(async () => {});
      if (!membership.writable && !membership.current)
        return { eoa: await io.storage.size(), eoma: 0, eosda: 0 };
      return frontiersOf(await membership.call("getEoa", {}));
    };
    return waitFor(this.#blocks.env.clock, options, "getEoa", () => this.#blocks.admit(0, ask));
  }

  /** Moves the end up, which allocates all before it. It moves down only over free space. */
  async setEoa(eoa: number, options: WaitOptions = {}): Promise<Frontiers> {
    if (!Number.isSafeInteger(eoa) || eoa < 0)
      throw invalid("An address must be a whole number from 0 up", eoa);
    const { transactions } = this.#blocks;
    return this.#movingEnd("setEoa", options, async () => {
      await transactions.giveBack();
      // Freed space is free only once that has been dumped.
      await transactions.membership.call("flush", {});
      return frontiersOf(await transactions.membership.call("setEoa", { eoa }));
    });
  }

  /** Gives back what is left of the metadata and small-data blocks, and of this handle's own reserve. */
  async releaseAggregators(options: WaitOptions = {}): Promise<Frontiers> {
    const { transactions } = this.#blocks;
    return this.#movingEnd("releaseAggregators", options, async () => {
      await transactions.giveBack();
      return frontiersOf(await transactions.membership.call("releaseAggregators", {}));
    });
  }

  /** Afterwards the file itself holds all that this client committed. */
  async flush(options?: WaitOptions): Promise<void> {
    checkWaitOptions(options);
    return this.#blocks.flush(options);
  }

  /** Waits for the calls made so far, flushes and closes. `flushed` is false if the file will be brought up to date later. */
  async close(options?: WaitOptions): Promise<{ flushed: boolean }> {
    checkWaitOptions(options);
    return this.#blocks.close(options).finally(this.#onClosed);
  }

  /** Closes the file. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  /** The call goes on when its caller gives up. */
  #movingEnd(what: string, options: WaitOptions, call: () => Promise<Frontiers>): Promise<Frontiers> {
    checkWaitOptions(options);
    return new Promise((resolve, reject) => {
      const stopWaiting = onGiveUp(this.#blocks.env.clock, options, what, (cause) =>
        reject(
          new H5CoordError("OUTCOME_UNKNOWN", `${cause.message}, and may take effect all the same`, {
            cause,
          }),
        ),
      );
      (async () => this.#writing(0, call))().finally(stopWaiting).then(resolve, reject);
    });
  }

  #writing<T>(bytes: number, call: () => Promise<T>): Promise<T> {
    if (!this.#blocks.writable) throw new H5CoordError("READ_ONLY", `${this.path} is open for reading`);
    return this.#blocks.admit(bytes, call);
  }
}

function frontiersOf({ eoa, eoma, eosda }: Frontiers): Frontiers {
  return { eoa, eoma, eosda };
}

export async function openBlockFile(
  env: ClientEnvironment,
  path: string,
  mode: OpenMode,
  options: OpenFileOptions,
): Promise<BlockFile> {
  return new BlockFile(await openFile(env, path, mode, rawFormat, options));
}
