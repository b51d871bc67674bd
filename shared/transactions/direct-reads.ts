// Reading a file that nobody writes, with no coordinator: under its shared flock, and with nothing cached.
import { type DiskFile, type Environment, sleep } from "../environment.ts";
import { H5CoordError } from "../errors.ts";
import { checkRange } from "../storage/requests.ts";
import type { Storage } from "../storage/storage.ts";
import type { Transaction } from "./transaction.ts";

const LOCK_PATIENCE_MS = 2000;

/** Lets code that was written for transactions read a file at rest. */
export function readOnlyTransaction(storage: Pick<Storage, "read">, path = "The file"): Transaction {
  const refuse = (): never => {
    throw new H5CoordError("READ_ONLY", `${path} is open for reading`);
  };
  const tx: Transaction = {
    isFull: false,
    giveWay: () => undefined,
    position: { life: "", seq: 0 },
    async read(_, address, length) {
      checkRange(address, length);
      const into = Buffer.alloc(length);
      await storage.read([{ address, into }]);
      return into;
    },
    async readData(_, requests) {
      const counts = await storage.read(requests);
      const short = requests.find(({ into }, index) => counts[index] < into.length);
      if (short) throw new H5CoordError("CORRUPT", `${path} ends before its data at ${short.address} does`);
    },
    narrow: () => Promise.resolve(),
    liveness: (_, since) => Promise.resolve(since === tx.position ? "live" : "unknown"),
    nested: (operation) => operation(tx),
    write: refuse,
    allocate: refuse,
    put: refuse,
    putObject: refuse,
    putStream: refuse,
    redirect: refuse,
    free: refuse,
    create: refuse,
    retire: refuse,
    touch: refuse,
    onCommit: refuse,
  };
  return tx;
}

/** One flock for all of a handle's reads that run at once. */
export class SharedLock {
  private readonly env: Environment;
  private readonly path: string;
  private readonly anchor: DiskFile;
  private users = 0;

  constructor(env: Environment, path: string, anchor: DiskFile) {
    this.env = env;
    this.path = path;
    this.anchor = anchor;
  }

  get isHeld(): boolean {
    return this.users > 0;
  }

  /** Gives false, and holds nothing, if `isOwned` says so. That is asked with the lock held, or while it is refused. */
  async take(isOwned: () => Promise<boolean>): Promise<boolean> {
    const { clock } = this.env;
    for (
      const began = clock.now();
      this.users === 0 && !this.anchor.tryLock("shared");
      await sleep(clock, 5)
    ) {
      if (await isOwned()) return false;
      if (clock.now() - began < LOCK_PATIENCE_MS) continue;
      const holders = (await this.anchor.lockHolders()).join(", ") || "another program";
      throw new H5CoordError("FILE_IN_USE", `${this.path} is open for writing in ${holders}`);
    }
    this.users++;
    let owned = true;
    try {
      owned = await isOwned();
    } finally {
      if (owned) this.release();
    }
    return !owned;
  }

  /** For one who holds it: keeps it for longer, and gives the way to let go. */
  keep(): () => void {
    this.users++;
    return () => this.release();
  }

  release(): void {
    if (--this.users === 0) this.anchor.unlock();
  }
}
