// Raw bytes that are written to fresh space before the transaction that makes them visible.
import { allDone } from "../storage/requests.ts";
import type { DataIo } from "./data-io.ts";
import type { Pool } from "./pool.ts";
import type { Staged } from "./transaction.ts";

/** Up to this size, raw bytes ride in the commit. */
export const INLINE_BYTES = 8 * 1024;
const PLACED_TOGETHER = 32;

export class StagedExtent implements Staged {
  readonly bytes: Uint8Array;
  readonly address: number;
  readonly pool: Pool;
  /** Whether a commit has kept it, or may have. */
  spent = false;
  private holders = 1;

  constructor(bytes: Uint8Array, address: number, pool: Pool) {
    this.bytes = bytes;
    this.address = address;
    this.pool = pool;
  }

  tryHold(pool: Pool): boolean {
    if (pool !== this.pool || this.spent || this.holders === 0) return false;
    this.holders++;
    return true;
  }

  release(): void {
    if (--this.holders === 0 && !this.spent) this.pool.give(this.address, this.bytes.length, "raw");
  }
}

/** The caller releases each. */
export async function stageAll(
  pool: Pool,
  io: DataIo,
  pieces: readonly Uint8Array[],
): Promise<StagedExtent[]> {
  const taken: StagedExtent[] = [];
  const place = async (bytes: Uint8Array): Promise<StagedExtent> => {
    const staged = new StagedExtent(bytes, await pool.take(bytes.length, "raw"), pool);
    taken.push(staged);
    return staged;
  };
  try {
    const staged: StagedExtent[] = [];
    for (let first = 0; first < pieces.length; first += PLACED_TOGETHER) {
      staged.push(...(await allDone(pieces.slice(first, first + PLACED_TOGETHER).map(place))));
    }
    const { failures } = io;
    await io.write(staged);
    await io.sync(failures);
    return staged;
  } catch (error) {
    for (const staged of taken) staged.release();
    throw error;
  }
}
