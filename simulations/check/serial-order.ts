// A depth-first search for a serial order, after Wing and Gong. It hardly ever has to turn back, since it never
// overwrites a value that a later step still has to see.

export interface Step {
  readonly label: string;
  readonly reads: ReadonlyMap<string, number>;
  readonly writes: ReadonlyMap<string, number>;
  readonly after: readonly Step[];
  readonly start: number;
  /** Infinity for a step that may be left out. */
  readonly end: number;
}

/** One value of one name, with the count of steps, not yet placed, that need it or can bring it about. */
interface ValueVersion {
  readonly name: string;
  readonly value: number;
  readonly register: { current: ValueVersion };
  readonly id: number;
  requiredBy: number;
  readBy: number;
  writtenBy: number;
}

interface SearchNode {
  readonly step: Step;
  readonly required: boolean;
  readonly reads: ValueVersion[];
  readonly writes: ValueVersion[];
  placed: boolean;
}

const MAX_STATES = 200_000;

/** Undefined if there is an order; otherwise what stands in the way of the longest one found. */
export function findSerialOrder(steps: readonly Step[]): string | undefined {
  const search = new Search(steps);
  return search.findImpossibleRead() ?? (search.extend(0) ? undefined : search.obstacle);
}

class Search {
  obstacle = "";
  private readonly nodes: SearchNode[];
  private readonly nodeOf = new Map<Step, SearchNode>();
  private readonly names = new Map<string, Map<number, ValueVersion>>();
  private readonly deadEnds = new Set<string>();
  private versions = 0;
  private deepest = -1;

  constructor(steps: readonly Step[]) {
    const versions = (values: Step["reads"]): ValueVersion[] =>
      Array.from(values, (entry) => this.version(...entry));
    this.nodes = steps.map((step) => {
      const [reads, writes] = [versions(step.reads), versions(step.writes)];
      const node = { step, required: step.end < Infinity, reads, writes, placed: false };
      this.tally(node, 1);
      this.nodeOf.set(step, node);
      return node;
    });
    // What ended first is most likely to have happened first.
    this.nodes.sort((a, b) => a.step.end - b.step.end || 0);
  }

  findImpossibleRead(): string | undefined {
    for (const { step, required, reads } of this.nodes) {
      const unwritten = reads.find(({ value, writtenBy }) => value !== 0 && writtenBy === 0);
      if (required && unwritten) {
        return `${step.label} saw ${unwritten.name} = ${unwritten.value}, which no call that may have succeeded wrote`;
      }
    }
    return undefined;
  }

  extend(depth: number): boolean {
    const waiting = this.nodes.filter((node) => !node.placed);
    if (!waiting[0]?.required) return true;
    const deadline = waiting[0].step.end;
    const due = waiting.filter(({ step }) => step.start < deadline);
    const possible = due.filter((node) => this.isPossible(node));
    // A step that only reads can do no harm by going first.
    const reader = possible.find((node) => node.required && node.writes.length === 0);
    if (reader) return this.tryNext(reader, depth);
    if (this.deadEnds.size > 0 && this.deadEnds.has(this.fingerprint())) return false;
    for (const node of possible) {
      if (!node.required && !node.writes.some(({ readBy }) => readBy > 0)) continue;
      if (!this.staleRead(node) && this.tryNext(node, depth)) return true;
    }
    if (depth > this.deepest) {
      this.deepest = depth;
      this.obstacle = `after ${depth} calls, ${this.whyNot(waiting[0])}`;
    }
    if (this.deadEnds.add(this.fingerprint()).size < MAX_STATES) return false;
    throw new Error(`The search for a serial order gave up ${this.obstacle}`);
  }

  private isPossible({ step, reads }: SearchNode): boolean {
    return (
      reads.every((version) => version.register.current === version) &&
      step.after.every((earlier) => this.nodeOf.get(earlier)?.placed !== false)
    );
  }

  /** A value that the step would overwrite for good, and that another still has to see. */
  private staleRead(node: SearchNode): ValueVersion | undefined {
    for (const version of node.writes) {
      const old = version.register.current;
      const others = old.requiredBy - (node.required && node.reads.includes(old) ? 1 : 0);
      if (old !== version && others > 0 && old.writtenBy === 0) return old;
    }
    return undefined;
  }

  private tryNext(node: SearchNode, depth: number): boolean {
    const before = node.writes.map(({ register }) => register.current);
    for (const version of node.writes) version.register.current = version;
    node.placed = true;
    this.tally(node, -1);
    if (this.extend(depth + 1)) return true;
    this.tally(node, 1);
    node.placed = false;
    for (const version of before) version.register.current = version;
    return false;
  }

  private whyNot(node: SearchNode): string {
    const { label } = node.step;
    const missed = node.reads.find((version) => version.register.current !== version);
    if (missed) return `${label} saw ${missed.name} = ${missed.value}, not ${missed.register.current.value}`;
    const old = this.staleRead(node);
    const reader =
      old && this.nodes.find((other) => other !== node && !other.placed && other.reads.includes(old));
    if (!reader) return `${label} does not show what was flushed before it`;
    return `${label} changed ${old.name}, but ${reader.step.label} saw it unchanged at ${old.value}`;
  }

  private tally({ reads, writes, required }: SearchNode, change: number): void {
    for (const version of writes) version.writtenBy += change;
    for (const version of reads) {
      version.readBy += change;
      if (required) version.requiredBy += change;
    }
  }

  private fingerprint(): string {
    const placed = this.nodes.map((node) => (node.placed ? 1 : 0)).join("");
    return `${placed} ${Array.from(this.names.values(), (all) => all.get(0)!.register.current.id).join()}`;
  }

  private version(name: string, value: number): ValueVersion {
    let all = this.names.get(name);
    if (!all) this.names.set(name, (all = new Map()));
    let version = all.get(value);
    if (!version) {
      const register = value === 0 ? ({} as ValueVersion["register"]) : this.version(name, 0).register;
      version = { name, value, register, id: this.versions++, requiredBy: 0, readBy: 0, writtenBy: 0 };
      register.current ??= version;
      all.set(value, version);
    }
    return version;
  }
}
