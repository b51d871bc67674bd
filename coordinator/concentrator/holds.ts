// The shared flock of a file at rest, which a concentrator holds for a reader that does not have the file.
import { isThereNow } from "../../shared/disk-io.ts";
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import { DataReader, type Writers } from "../../shared/transactions/reader.ts";
import { ignore } from "../../shared/wait.ts";
import type { Peer } from "../core/service.ts";
import { handleEnded } from "./handle.ts";

export class Holds {
  private readonly env: Environment;
  private readonly peer: Peer;
  private readonly path: string;
  private readonly inode: string;
  private readonly releases = new Map<string, () => void>();
  /** A descriptor of its own, since the lock belongs to that. */
  private opening?: Promise<{ data: DataFile; reader: DataReader }>;
  private isUnjoined = false;
  private closed = false;

  constructor(env: Environment, peer: Peer, path: string, inode: string) {
    this.env = env;
    this.peer = peer;
    this.path = path;
    this.inode = inode;
  }

  /** Undefined for a file that has an owner, which the client must join. */
  async take(format: FileFormat, unjoined: boolean): Promise<string | undefined> {
    if (this.releases.size >= LIMITS.snapshots)
      throw new H5CoordError("LIMIT_EXCEEDED", `A client may hold a file ${LIMITS.snapshots} times`);
    const { reader } = await (this.opening ??= this.open(format));
    this.isUnjoined ||= unjoined;
    return new Promise((resolve, reject) => {
      const hold = async (): Promise<void> => {
        if (this.closed) throw handleEnded();
        const id = this.env.random.hex(8);
        resolve(id);
        await new Promise<void>((release) => this.releases.set(id, release));
      };
      reader.view(hold).catch((error: unknown) => {
        if (hasCode(error, "OWNED_ELSEWHERE")) resolve(undefined);
        else reject(this.closed ? handleEnded() : error);
      });
    });
  }

  confirm(id: string, release: boolean): void {
    const end = this.releases.get(id);
    if (!end) throw new H5CoordError("SNAPSHOT_ENDED", `The concentrator no longer holds ${this.path}`);
    if (!release) return;
    this.releases.delete(id);
    end();
  }

  hasFolder(): Promise<boolean> {
    return isThereNow(this.env.disk, ownerFolder(this.path));
  }

  releaseAll(): void {
    for (const id of this.releases.keys()) this.confirm(id, true);
  }

  close(): void {
    this.closed = true;
    this.releaseAll();
    this.opening?.then(({ data }) => data.storage.close()).catch(ignore);
  }

  private async open(format: FileFormat): Promise<{ data: DataFile; reader: DataReader }> {
    const { env, path, inode } = this;
    try {
      const data = await openDataFile(env, path, { writable: false });
      const file = { env, path, data, storage: data.storage, inode, format };
      return { data, reader: new DataReader(file, this.writers()) };
    } catch (error) {
      this.opening = undefined;
      throw error;
    }
  }

  /** The client joins them by itself. */
  private writers(): Writers {
    const owned = (): never => {
      throw new H5CoordError("OWNED_ELSEWHERE", `${this.path} has an owner`);
    };
    return {
      isJoined: () => false,
      mayLoadJournal: () => this.peer.access === "write",
      redirects: true,
      join: async () => {
        if (!this.isUnjoined) owned();
        this.isUnjoined = false;
        return undefined;
      },
      leave: owned,
      view: owned,
      snapshot: owned,
    };
  }
}
