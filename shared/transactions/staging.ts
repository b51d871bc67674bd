// Raw bytes that are written to fresh space before the transaction that makes them visible.
import { allDone } from "../storage/requests.ts";
import type { DataIo } from "./data-io.ts";
import type { Reservation } from "./reservation.ts";
import type { Staged } from "./transaction.ts";

/** Up to this size, raw bytes go inline in the commit. */
export const INLINE_BYTES = 8 * 1024;
const PLACED_TOGETHER = 32;

export class StagedExtent implements Staged {
  readonly bytes: Uint8Array;
  readonly address: number;
  readonly reservation: Reservation;
  /** Whether a commit has kept it, or may have. */
  spent = false;
  private holders = 1;

  constructor(bytes: Uint8Array, address: number, reservation: Reservation) {
    this.bytes = bytes;
    this.address = address;
    this.reservation = reservation;
  }

  tryHold(reservation: Reservation): boolean {
    if (reservation !== this.reservation || this.spent || this.holders === 0) return false;
    this.holders++;
    return true;
  }

  release(): void {
    if (--this.holders === 0 && !this.spent) this.reservation.give(this.address, this.bytes.length, "raw");
  }
}

/** The caller releases each. */
export async function stageAll(
  reservation: Reservation,
  io: DataIo,
  pieces: readonly Uint8Array[],
): Promise<StagedExtent[]> {
  const taken: StagedExtent[] = [];
  const place = async (bytes: Uint8Array): Promise<StagedExtent> => {
    const staged = new StagedExtent(bytes, await reservation.take(bytes.length, "raw"), reservation);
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
