// A whole file at the concentrator of its coordinator, which knows where each member may write.
import { H5CoordError } from "../../shared/errors.ts";
import type { DataFile } from "../../shared/storage/data-file.ts";
import type { Storage, WriteRequest } from "../../shared/storage/storage.ts";
import { epochEnded } from "../files/epoch.ts";
import type { FileService } from "../files/service.ts";
import { type Handle, openForReading } from "./handle.ts";
import type { Holds } from "./holds.ts";
import type { SharedFile } from "./shared-files.ts";

export interface FileTerms {
  path: string;
  inode: string;
  /** The member that it writes for, if any. */
  writer?: string;
}

export class FileHandle implements Handle {
  readonly holds: Holds;
  private readonly files: FileService;
  private readonly shared: SharedFile<DataFile>;
  private readonly terms: FileTerms;

  constructor(files: FileService, shared: SharedFile<DataFile>, holds: Holds, terms: FileTerms) {
    this.files = files;
    this.shared = shared;
    this.holds = holds;
    this.terms = terms;
  }

  use<T>(work: (storage: Storage) => Promise<T>): Promise<T> {
    return this.shared.use(({ storage }) => work(storage));
  }

  async write(requests: readonly WriteRequest[], run: string | undefined): Promise<void> {
    const { path, inode, writer } = this.terms;
    if (writer === undefined) throw openForReading(path);
    const owned = this.files.find(path);
    const epoch = owned?.epoch;
    if (!owned || !epoch || epoch.file.epochId !== run || epoch.file.state.facts.inode !== inode)
      throw epochEnded(path);
    const { file, roster } = epoch;
    const member = file.state.writers.get(writer);
    if (!member || member.evicted || !roster.relays.has(writer)) throw epochEnded(path);
    const outside = requests.find(({ address, bytes }) => !member.reserved.contains(address, bytes.length));
    if (outside) {
      throw new H5CoordError(
        "INVALID_EXTENT",
        `The ${outside.bytes.length} bytes at ${outside.address} are not all reserved by this client`,
      );
    }
    // What only this host's cache has would be lost to a successor on another.
    const sync = file.state.facts.durability === "power" || epoch.mount?.coherent === false;
    roster.relays.beginWrite(writer);
    try {
      await this.shared.write(requests, sync);
    } finally {
      if (owned.epoch === epoch) roster.relays.endWrite(writer);
      owned.advance();
    }
  }

  close(): void {
    this.holds.close();
    this.shared.release();
  }
}
