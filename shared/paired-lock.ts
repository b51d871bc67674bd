// The lock on an open file is two locks: the flock, which libhdf5 respects, and an fcntl(2) record lock, which
// reaches other hosts on file systems such as GPFS, where the flock does not. Both belong to the open file.

export type LockOperation = "shared" | "exclusive" | "unlock";

/** Neither lock waits: each gives false when another holder is in the way. */
export interface LockCalls {
  flock(operation: LockOperation): boolean;
  recordLock(operation: LockOperation): boolean;
  /** Where it is, a second one would be in its own way. */
  flockIsRecordLock(): boolean;
}

export class PairedLock {
  private readonly calls: LockCalls;
  private readonly writable: boolean;
  private needsRecordLock: boolean | undefined;
  private hasFlock = false;
  private hasRecordLock = false;

  constructor(calls: LockCalls, writable: boolean) {
    this.calls = calls;
    this.writable = writable;
  }

  /** Both or, also after an error, neither. */
  take(mode: "shared" | "exclusive"): boolean {
    let isTaken = false;
    try {
      return (isTaken = (this.hasFlock = this.calls.flock(mode)) && this.takeRecordLock(mode));
    } finally {
      if (!isTaken) this.release();
    }
  }

  release(): void {
    const [hadFlock, hadRecordLock] = [this.hasFlock, this.hasRecordLock];
    this.hasFlock = this.hasRecordLock = false;
    if (hadRecordLock) this.calls.recordLock("unlock");
    if (hadFlock) this.calls.flock("unlock");
  }

  private takeRecordLock(mode: "shared" | "exclusive"): boolean {
    if (!(this.needsRecordLock ??= !this.calls.flockIsRecordLock())) return true;
    // Only a file that is open for writing can have an exclusive record lock.
    return this.calls.recordLock(this.writable ? mode : "shared") && (this.hasRecordLock = true);
  }
}
