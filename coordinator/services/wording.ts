// Parts of messages that several services need.
import { H5CoordError } from "../../shared/errors.ts";

/** How many locks, spaces or teams the status lists. */
export const LISTED = 1000;
const QUOTED_LENGTH = 100;
const MAX_PARTS = 16;

export function quote(name: string): string {
  return JSON.stringify(name.length > QUOTED_LENGTH ? `${name.slice(0, QUOTED_LENGTH)}…` : name);
}

/** Joins the parts, and cuts a long list short. */
export function list(parts: readonly string[], separator: string): string {
  const more = parts.length - MAX_PARTS;
  return (more > 0 ? [...parts.slice(0, MAX_PARTS), `and ${more} more`] : parts).join(separator);
}

/** Such as "rank 3" or "ranks 0-2, 5". */
export function ranksText(ranks: readonly number[]): string {
  const runs: [first: number, last: number][] = [];
  for (const rank of ranks.toSorted((a, b) => a - b)) {
    const run = runs.at(-1);
    if (run?.[1] === rank - 1) run[1] = rank;
    else runs.push([rank, rank]);
  }
  const parts = runs.map(([first, last]) => {
    return first === last ? `${first}` : `${first}${last === first + 1 ? ", " : "-"}${last}`;
  });
  return `${ranks.length === 1 ? "rank" : "ranks"} ${list(parts, ", ")}`;
}

/** Refuses a `count` over the limit. `rule` has # in place of the limit. */
export function checkLimit(count: number, limit: number, rule: string): void {
  if (count > limit) throw new H5CoordError("LIMIT_EXCEEDED", rule.replace("#", String(limit)));
}
