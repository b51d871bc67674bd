// Which connection dumps a file, and how one is found when there is none.
import { H5CoordError } from "../../shared/errors.ts";
import type { DumpCalls } from "../../shared/protocol/dumps.ts";
import type { Peer, Reply } from "../core/service.ts";

/** A dumper that has been silent for this long is replaced, so that the next is at work within five seconds. */
const SILENCE_MS = 3500;
const SUMMON_AGAIN_MS = 3000;
const LONG_VACANCY_MS = 10_000;
/** An idle dumper is sent to look at its file this often. */
const IDLE_MS = 2000;

type DumperTask = DumpCalls["nextTask"]["reply"];

export class DumperLease {
  peer?: Peer;
  private readonly path: string;
  private readonly startOwn?: () => void;
  private asking?: Reply<DumperTask>;
  private askedMs = 0;
  private vacantMs = 0;
  private summonInMs = 0;
  private summons = 0;

  /** With `startOwn`, only the coordinator's own process dumps. */
  constructor(path: string, startOwn: (() => void) | undefined) {
    this.path = path;
    this.startOwn = startOwn;
  }

  get isAsking(): boolean {
    return this.asking !== undefined;
  }

  get isLongVacant(): boolean {
    return this.vacantMs > LONG_VACANCY_MS;
  }

  take(peer: Peer): void {
    if (this.peer || (this.startOwn && !peer.internal)) {
      throw new H5CoordError("FILE_IN_USE", `${this.path} has a dumper already`);
    }
    this.peer = peer;
    this.vacantMs = 0;
  }

  /** One that has resigned offers itself again, so no other need be started. */
  vacate(resigned: boolean): void {
    this.peer = this.asking = undefined;
    this.summonInMs = resigned ? SUMMON_AGAIN_MS : 0;
  }

  /** Has a dumper started, here or by one of the clients, unless that was tried just now. */
  summon(clients: readonly Peer[]): void {
    if (this.summonInMs > 0) return;
    const able = clients.filter((peer) => peer.connected && peer.access === "write");
    const awake = able.filter((peer) => peer.silentMs < SUMMON_AGAIN_MS);
    const chosen = awake.length > 0 ? awake : able;
    if (this.startOwn) this.startOwn();
    else if (chosen.length > 0)
      chosen[this.summons++ % chosen.length].notify({ type: "needDumper", path: this.path });
    else return;
    this.summonInMs = SUMMON_AGAIN_MS;
  }

  ask(reply: Reply<DumperTask>): void {
    this.asking?.ok({ task: "none" });
    this.asking = reply;
    this.askedMs = 0;
  }

  /** Has an idle dumper look at its file at once. */
  hurry(): void {
    this.askedMs = IDLE_MS;
  }

  assign(task: DumperTask["task"]): void {
    if (task === "none" && this.askedMs < IDLE_MS) return;
    this.asking?.ok({ task });
    this.asking = undefined;
  }

  /** Gives the error for those who wait, once the lease has been empty for long. */
  tick(elapsedMs: number): H5CoordError | undefined {
    this.askedMs += elapsedMs;
    this.summonInMs -= elapsedMs;
    if (this.peer && !this.peer.internal && this.peer.silentMs > SILENCE_MS)
      this.peer.drop("the dumper fell silent");
    if (!this.peer) this.vacantMs += elapsedMs;
    if (!this.isLongVacant) return undefined;
    return new H5CoordError(
      "DUMP_BLOCKED",
      `No dumper has come for ${this.path}. Clients start one; why it failed is in the log in their H5COORD_HOME.`,
    );
  }
}
