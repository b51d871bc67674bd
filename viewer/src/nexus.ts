// What a NeXus plot needs of a group that is still being written.
import type { Description, GroupDescription } from "../../cli/view/messages.ts";

export function namesIn({ attributes }: GroupDescription, attribute: string): string[] {
  const value = attributes.find(({ name }) => name === attribute)?.value;
  return [value].flat().filter((name) => typeof name === "string");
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
  if (signal?.kind !== "dataset" || !signal.shape?.length || signal.maxShape[0] === signal.shape[0])
    return undefined;

  const signals = [signalName, ...namesIn(group, "auxiliary_signals")];
  // A scatter plot has several axes along its one dimension.
  const axes = namesIn(group, "axes").slice(0, signal.shape.length === 1 ? undefined : 1);
  const related = [...signals, ...signals.map((name) => `${name}_errors`), "errors", ...axes].filter(exists);
  if (!related.includes(member)) return undefined;
  const lengthOf = (name: string): number => {
    const found = describe(name);
    return (found.kind === "dataset" ? found.shape?.[0] : undefined) ?? Infinity;
  };
  const rows = Math.min(...related.map(lengthOf));
  const holdsBinEdges = axes.includes(member) && lengthOf(member) === rows + 1 && !isOpenForWriting;
  return holdsBinEdges ? undefined : rows;
}
