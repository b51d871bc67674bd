// Checks every source before anything is written, and notes what the user should be told.
import { holdsReferences } from "../../../shared/hdf5/types/datatype.ts";
import { decodeNumbers } from "../../../shared/hdf5/types/numbers.ts";
import type { Contribution, Part } from "./agreement.ts";
import { assertIndexFits } from "./index-size.ts";
import type { GrowingMember, Model } from "./model.ts";
import { converted, readPart } from "./rows.ts";
import { elementsOf, referentsOf } from "./values.ts";

const SHOWN_NAMES = 8;
const TIMES_AT_ONCE = 4096;

export function someOf(names: readonly string[]): string {
  const more = names.length - SHOWN_NAMES;
  return names.slice(0, SHOWN_NAMES).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

export class Inspection {
  private readonly model: Model;
  private readonly differences = new Set<string>();
  /** The last value of each time coordinate so far. */
  private readonly latest = new Map<string, { name: string; time: number | bigint }>();
  /** For each dataset, the first one that has had as many rows in every source so far. */
  private peers: number[] | undefined;
  private disorder: string | undefined;
  private unevenness: string | undefined;

  constructor(model: Model) {
    this.model = model;
  }

  /** Fails where values cannot be converted, or cannot go in with one commit. */
  async add(contribution: Contribution): Promise<void> {
    const { file, parts, differences } = contribution;
    await assertIndexFits(this.model, contribution);
    const { growing, layout } = this.model;
    for (const difference of differences) this.differences.add(difference);
    for (const [index, part] of parts.entries()) {
      const member = growing[index];
      const { path, traits } = member;
      if (!part || traits.isBare) continue;
      if (part.convertTimes || holdsReferences(traits.datatype)) {
        const referent = referentsOf(file.tree, layout, path, true);
        for await (const bytes of elementsOf(part.dataset))
          await converted(part, bytes, traits.datatype, (target) => (referent(target), target));
      }
      if (traits.dimensions[0]?.[0] === path && traits.units?.includes(" since "))
        await this.followTimes(member, part, file.name);
    }
    this.followLengths(parts, file.name);
  }

  get warnings(): string[] {
    const differing = `These attributes differ between the sources, and are kept as in ${this.model.name}: ${someOf([...this.differences])}.`;
    return [this.differences.size > 0 ? differing : undefined, this.disorder, this.unevenness].filter(
      (text) => text !== undefined,
    );
  }

  private async followTimes(
    { path, traits: { datatype } }: GrowingMember,
    part: Part,
    name: string,
  ): Promise<void> {
    const { shape } = part.dataset;
    if (shape.length !== 1 || shape[0] === 0 || !("precision" in datatype)) return;
    const timesIn = async (start: number, count: number): Promise<ArrayLike<number | bigint>> => {
      const stored = await readPart(part, [{ start, count, step: 1 }]);
      return decodeNumbers(datatype, (await converted(part, stored, datatype, (same) => same)).bytes);
    };
    const head = await timesIn(0, Math.min(shape[0], TIMES_AT_ONCE));
    const tail = head.length < shape[0] ? await timesIn(shape[0] - 1, 1) : head;
    const before = this.latest.get(path);
    if (before && head[0] <= before.time)
      this.disorder ??= `${path} begins in ${name} no later than it ends in ${before.name}. The rows are in the order of the files as they were given.`;
    this.latest.set(path, { name, time: tail[tail.length - 1] });
  }

  /** Without scales, nothing says whether datasets of one length belong together. A task that was killed may leave them uneven. */
  private followLengths(parts: Contribution["parts"], name: string): void {
    const { growing } = this.model;
    const rows = parts.map((part, index) => (growing[index].treatment === "stack" ? NaN : (part?.rows ?? 0)));
    if (!this.peers) {
      const firstWith = new Map(rows.map((count, index) => [count, index] as const).reverse());
      this.peers = rows.map((count, index) => (count > 0 ? (firstWith.get(count) ?? index) : index));
    }
    const { peers } = this;
    const index = rows.findIndex((count, at) => peers[at] !== at && count !== rows[peers[at]]);
    if (index < 0 || this.model.layout.isNetcdf) return;
    const [one, other] = [peers[index], index];
    this.unevenness ??=
      `${growing[one].path} and ${growing[other].path} have ${rows[one]} and ${rows[other]} rows in ${name}, ` +
      "and the same number in the files before it. From there on their rows do not line up.";
  }
}
