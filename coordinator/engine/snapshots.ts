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

export class HeldSnapshots {
  private readonly byMember = new Map<string, Held>();

  get count(): number {
    return this.byMember.size;
  }

  /** A request that is sent again takes the first one's place. */
  async take(peer: Peer, member: string, reading: Reading): Promise<{ end: number }> {
    const snapshot = await reading.use(async () => {
      await this.end(member);
      const taken = await reading.reader.snapshot();
      const refusal = this.refusal(peer, member);
      if (refusal) {
        await taken.close();
        throw refusal;
      }
      this.byMember.set(member, { snapshot: taken, reading: reading.retain(), peer, silentMs: 0 });
      return taken;
    });
    return { end: await snapshot.size() };
  }

  async read(peer: Peer, { member, address, length, direct }: SnapshotRead): Promise<{ bytes: Uint8Array }> {
    const held = this.byMember.get(member);
    if (!held) throw snapshotEnded();
    Object.assign(held, { peer, silentMs: 0 });
    const { snapshot, reading } = held;
    try {
      if (direct) return { bytes: await snapshot.corrections(length > 0 ? [[address, length]] : []) };
      const into = Buffer.alloc(length);
      await reading.use(() => snapshot.read([{ address, into }]));
      return { bytes: into };
    } catch (error) {
      throw this.byMember.get(member) === held ? error : snapshotEnded();
    }
  }

  async end(member: string): Promise<void> {
    const held = this.byMember.get(member);
    this.byMember.delete(member);
    await held?.snapshot.close().finally(() => held.reading.release());
  }

  async endAll(): Promise<void> {
    await Promise.all(Array.from(this.byMember.keys(), (member) => this.end(member).catch(ignore)));
  }

  tick(elapsedMs: number, processes: Processes): void {
    for (const [member, held] of this.byMember) {
      held.silentMs += elapsedMs;
      const { connected, process } = held.peer;
      if (held.silentMs > LIMITS.snapshotLeaseMs || (!connected && processes.isDead(process)))
        this.end(member).catch(ignore);
    }
  }

  /** A late snapshot must never replace one that its holder reads already. */
  private refusal(peer: Peer, member: string): H5CoordError | undefined {
    if (!peer.connected || this.byMember.has(member)) return snapshotEnded();
    if (this.count < LIMITS.snapshots) return undefined;
    return new H5CoordError("LIMIT_EXCEEDED", `A coordinator holds ${LIMITS.snapshots} snapshots for Python`);
  }
}
