// How a lane deals with others who want its object: by errands where those work, and else by locking first.
import type { Batch, Contention } from "./batch.ts";
import { Errand } from "./errand.ts";
import type { Job } from "./job.ts";
import type { Membership } from "./membership.ts";
import type { StagedExtent } from "./staging.ts";

/** Errands go on for this many batches after the last sign of others. */
const ERRANDS_ALONE = 16;
/** After one that could not be sent or was declined, this many batches do without. */
const BATCHES_WITHOUT = 32;

export class Rivalry {
  private contention?: Contention;
  private errandsLeft = ERRANDS_ALONE;
  private pause = 0;
  /** Errands leave the cache behind, so the refusal that follows them is no sign of others. */
  private lastWasErrand = false;

  constructor(contention?: Contention) {
    this.contention = contention;
  }

  get offersErrand(): boolean {
    return this.errandsLeft > 0 && this.pause === 0;
  }

  async run(batch: Batch): Promise<void> {
    const offered = (batch.offersErrand = this.offersErrand);
    await batch.run(offered ? undefined : this.contention);
    this.contention = batch.contention;
    this.noteOthers(batch.metOthers && (batch.sentErrand || !this.lastWasErrand));
    this.lastWasErrand = batch.sentErrand;
    this.pause = offered && !batch.sentErrand ? BATCHES_WITHOUT : Math.max(0, this.pause - 1);
  }

  /** Sends a job's errand with no attempt around it, which halves a lone call's cost. Gives whether that settled it. */
  async sendAlone(membership: Membership, job: Job): Promise<boolean> {
    const session = membership.current;
    if (!session) return false;
    const held: StagedExtent[] = [];
    const errand = new Errand((extent) => extent.tryHold(session.pool) && held.push(extent) > 0);
    let settled = true;
    try {
      const outcome = job.alone?.(errand);
      if (!outcome) return (settled = false);
      const reply = await errand.send(membership, session);
      if (reply.status === "declined") {
        this.pause = BATCHES_WITHOUT;
        return (settled = false);
      }
      this.contention = undefined;
      this.noteOthers(reply.shared);
      this.lastWasErrand = true;
      job.outcome = outcome();
      job.finish();
    } catch (error) {
      job.fail(error);
    } finally {
      for (const extent of held) {
        // Also where the outcome is unknown, since the file may have the space by now.
        extent.spent ||= settled;
        extent.release();
      }
    }
    return true;
  }

  private noteOthers(met: boolean): void {
    this.errandsLeft = met ? ERRANDS_ALONE : Math.max(0, this.errandsLeft - 1);
  }
}
