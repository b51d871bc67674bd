import type { ErrandReply, ErrandRequest, Placement } from "../../shared/protocol/errands.ts";
import type { Staged } from "./interface.ts";
import type { Membership } from "./membership.ts";
import type { Session } from "./session.ts";
import { StagedExtent } from "./staging.ts";

/** These keep an errand's fields far from the limit on one message. */
const MOST_TEXT = 64 * 1024;
const MOST_CHUNKS = 256;

/**
 * What an attempt leaves to the coordinator's process, in place of reading and changing its lane's object. Passing a
 * lock around costs a round trip for each operation, and there they share commits.
 */
export class Errand {
  at?: ErrandRequest["at"];
  readonly links: [path: string, address: number][] = [];
  /** The shape of all the rows together. */
  rows?: number[];
  readonly parts: Uint8Array[] = [];
  placements?: Placement[];
  /** The index that the first row got, or the header's address. Known, like `mark`, once it has been accepted. */
  value = 0;
  readonly mark = { life: "", seq: 0 };
  /** Whether the attempt must run again, the usual way. */
  isVoid = false;
  private readonly hold: (extent: StagedExtent) => boolean;
  private headerPath?: string;
  private text = 0;
  private chunks = 0;
  private placedRows = 0;

  /** `hold` makes staged space a part of the attempt, if it still can be. */
  constructor(hold: (extent: StagedExtent) => boolean) {
    this.hold = hold;
  }

  /** All handles must have found the object at the same moment, since only one is checked. */
  aim(at: ErrandRequest["at"]): void {
    if (this.at && this.at.mark !== at.mark) this.isVoid = true;
    this.at = at;
  }

  link(path: string, address: number): void {
    this.links.push([path, address]);
    if ((this.text += path.length) > MOST_TEXT) this.isVoid = true;
  }

  /** A new object that is all header, and gets its address there. Only for an errand that is sent alone. */
  create(path: string, header: Uint8Array): void {
    this.headerPath = path;
    this.parts.push(header);
  }

  /** Gives the number of rows before these. */
  append(count: number, row: readonly number[], bytes: Uint8Array): number {
    const [before = 0, ...earlier] = this.rows ?? [0, ...row];
    if (earlier.some((length, axis) => length !== row[axis])) this.isVoid = true;
    this.rows = [before + count, ...row];
    this.parts.push(bytes);
    return before;
  }

  /** Gives the number of appended rows before these, or undefined for chunks that are not all in the file. */
  place(box: Omit<Placement, "chunks">, pieces: readonly (Uint8Array | Staged)[]): number | undefined {
    const staged = pieces.filter((piece) => piece instanceof StagedExtent);
    if (staged.length < pieces.length) return undefined;
    if ((this.chunks += staged.length) > MOST_CHUNKS || !staged.every(this.hold)) this.isVoid = true;
    (this.placements ??= []).push({
      ...box,
      chunks: staged.map(({ address, bytes }) => [address, bytes.length]),
    });
    const before = this.placedRows;
    if (!box.within) this.placedRows += box.counts[0];
    return before;
  }

  /** `changes` make the linked objects. Fails only with `OUTCOME_UNKNOWN`. */
  async send(
    membership: Membership,
    { cache, pool }: Pick<Session, "cache" | "pool">,
    changes?: Uint8Array,
  ): Promise<ErrandReply> {
    const { at, links, headerPath: header, rows, placements, parts, mark } = this;
    if (!at || this.isVoid) return { status: "declined" };
    const bytes = changes ?? Buffer.concat(parts);
    const fields = { at, links: links.length > 0 ? links : undefined, header, rows, placements, bytes };
    const reply = await membership.errand(fields, pool);
    if (reply.status === "declined") return reply;
    this.value = Number(reply.value);
    mark.life = cache.life;
    mark.seq = reply.at;
    if (membership.current?.cache === cache) cache.learn({ seq: reply.at, dumped: 0 });
    return reply;
  }
}
