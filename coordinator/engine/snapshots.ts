// The snapshots that the engine holds for clients with no HDF5 code, one for each member. Whether the file is live or
// at rest, one outlasts its connection, and ends when its holder is dead or silent.
import type { Processes } from "../../shared/environment.ts";
import { H5CoordError, snapshotEnded } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { SnapshotRead } from "../../shared/protocol/operations.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import { ignore } from "../../shared/wait.ts";
import type { Peer } from "../core/service.ts";
import type { Reading } from "./reading.ts";

interface Held {
  readonly snapshot: Snapshot;
  readonly reading: Reading;
  /** The connection that asked last. */
  peer: Peer;
  silentMs: number;
}

/** A guest reaches no snapshot of another file, whichever member it names. */
function keyOf({ scope }: Peer, member: string): string {
  return scope ? `${member} ${scope.path}` : member;
}

export class HeldSnapshots {
  private readonly byMember = new Map<string, Held>();

  get count(): number {
    return this.byMember.size;
  }

  /** A request that is sent again takes the first one's place. */
  async take(peer: Peer, member: string, reading: Reading): Promise<{ end: number }> {
    const key = keyOf(peer, member);
    const snapshot = await reading.use(async () => {
      await this.drop(key);
      const taken = await reading.reader.snapshot();
      const refusal = this.refusal(peer, key);
      if (refusal) {
        await taken.close();
        throw refusal;
      }
      this.byMember.set(key, { snapshot: taken, reading: reading.retain(), peer, silentMs: 0 });
      return taken;
    });
    return { end: await snapshot.size() };
  }

  async read(peer: Peer, { member, address, length, direct }: SnapshotRead): Promise<{ bytes: Uint8Array }> {
    const key = keyOf(peer, member);
    const held = this.byMember.get(key);
    if (!held) throw snapshotEnded();
    Object.assign(held, { peer, silentMs: 0 });
    const { snapshot, reading } = held;
    try {
      if (direct) return { bytes: await snapshot.corrections(length > 0 ? [[address, length]] : []) };
      const into = Buffer.alloc(length);
      await reading.use(() => snapshot.read([{ address, into }]));
      return { bytes: into };
    } catch (error) {
      throw this.byMember.get(key) === held ? error : snapshotEnded();
    }
  }

  end(peer: Peer, member: string): Promise<void> {
    return this.drop(keyOf(peer, member));
  }

  async endAll(): Promise<void> {
    await Promise.all(Array.from(this.byMember.keys(), (key) => this.drop(key).catch(ignore)));
  }

  tick(elapsedMs: number, processes: Processes): void {
    for (const [key, held] of this.byMember) {
      held.silentMs += elapsedMs;
      const { connected, process } = held.peer;
      if (held.silentMs > LIMITS.snapshotLeaseMs || (!connected && processes.isDead(process)))
        this.drop(key).catch(ignore);
    }
  }

  private async drop(key: string): Promise<void> {
    const held = this.byMember.get(key);
    this.byMember.delete(key);
    await held?.snapshot.close().finally(() => held.reading.release());
  }

  /** A late snapshot must never replace one that its holder reads already. */
  private refusal(peer: Peer, key: string): H5CoordError | undefined {
    if (!peer.connected || this.byMember.has(key)) return snapshotEnded();
    if (this.count < LIMITS.snapshots) return undefined;
    return new H5CoordError("LIMIT_EXCEEDED", `A coordinator holds ${LIMITS.snapshots} snapshots for Python`);
  }
}
