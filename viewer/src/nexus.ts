// What a NeXus plot needs of a group that is still being written.
import type { Description, GroupDescription } from "../../cli/view/messages.ts";

export function namesIn({ attributes }: GroupDescription, attribute: string): string[] {
  const value = attributes.find(({ name }) => name === attribute)?.value;
  return [value].flat().filter((name) => typeof name === "string");
}

function mayGrow(description: Description): boolean {
  return description.kind === "dataset" && description.maxShape[0] !== description.shape?.[0];
}

/**
 * How many rows of a member to plot. The signal, its errors and its axis are appended one after the other, and H5Web
 * refuses them while their lengths differ, so each is cut to the shortest. Undefined for all rows.
 */
export function plottedRows(
  group: GroupDescription,
  member: string,
  describe: (name: string) => Description,
  isOpenForWriting: boolean,
): number | undefined {
  const [signalName] = namesIn(group, "signal");
  const exists = (name: string): boolean => group.members.some((each) => each.name === name);
  const signal = exists(signalName) ? describe(signalName) : undefined;
  if (signal?.kind !== "dataset" || !signal.shape?.length || !mayGrow(signal)) return undefined;

  const signals = [signalName, ...namesIn(group, "auxiliary_signals")];
  const [rank, named] = [signal.shape.length, namesIn(group, "axes")];
  // A scatter plot has several axes along its one dimension. Fewer names than dimensions do not tell which is the first's.
  const axes = rank === 1 ? named : named.length === rank ? named.slice(0, 1) : [];
  const related = [...signals, ...signals.map((name) => `${name}_errors`), "errors", ...axes].filter(exists);
  if (!related.includes(member)) return undefined;
  const lengthOf = (name: string): number => {
    const found = describe(name);
    return (found.kind === "dataset" ? found.shape?.[0] : undefined) ?? Infinity;
  };
  const rows = Math.min(...related.map(lengthOf));
  // One that cannot grow will never catch up, and cutting the others to it would hide their rows for good.
  if (related.some((name) => lengthOf(name) < signal.shape![0] && !mayGrow(describe(name)))) return undefined;
  const holdsBinEdges = axes.includes(member) && lengthOf(member) === rows + 1 && !isOpenForWriting;
  return holdsBinEdges ? undefined : rows;
}
