// The members for which this coordinator's concentrator writes.
//
// A concentrator that is stopped in the middle of a write may finish it at any later time, also after its coordinator
// has been deposed. So it is entered in the journal, as a writer of its own for each such member. What the member has
// reserved when it leaves passes to that writer, and comes back when the concentrator is done or is proven dead.
import type { ProcessId } from "../../shared/environment.ts";
import type { LoadedFile } from "./loaded-file.ts";
import { relayIdOf } from "./writers.ts";

export class Relays {
  private readonly file: LoadedFile;
  private readonly process: ProcessId;
  /** How many writes are under way, by member. */
  private readonly writes = new Map<string, number>();

  constructor(file: LoadedFile, process: ProcessId) {
    this.file = file;
    this.process = process;
  }

  get isWriting(): boolean {
    return this.writes.size > 0;
  }

  has(member: string): boolean {
    return this.file.state.writers.has(this.idFor(member));
  }

  /** The member must learn the epoch's id only once the journal has this. */
  add(member: string): void {
    if (this.has(member)) return;
    this.file.record({
      type: "join",
      member: this.idFor(member),
      name: "concentrator",
      process: this.process,
    });
  }

  beginWrite(member: string): void {
    this.writes.set(member, (this.writes.get(member) ?? 0) + 1);
  }

  endWrite(member: string): void {
    const left = this.writes.get(member)! - 1;
    if (left > 0) this.writes.set(member, left);
    else this.writes.delete(member);
    this.dismiss(member);
  }

  /** Does nothing while the member is there, or a write of its is under way. */
  dismiss(member: string): void {
    if (this.has(member) && !this.writes.has(member) && !this.file.state.writers.has(member))
      this.file.removeWriter(this.idFor(member));
  }

  private idFor(member: string): string {
    return relayIdOf(this.file.epochId, member);
  }
}
