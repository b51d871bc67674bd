// The descriptions of objects that the page has read. Like H5Web's own stores, it throws a promise for those it lacks.
import { type Description, type FileState, stringify } from "../../cli/view/messages.ts";
import { fetchDescriptions, messageOf } from "./requests.ts";

/** Of the objects that only a badge or a NeXus default depends on, each refresh reads so many. */
const BACKGROUND_PATHS = 64;
const MAX_KEPT = 50_000;

interface Entry {
  description: Description;
  text: string;
  /** The file's version when it was asked for. A failed request has none. */
  version?: string;
  askedAt: number;
}

export class Descriptions {
  private readonly state: () => FileState;
  private readonly entries = new Map<string, Entry>();
  private readonly loading = new Map<string, Promise<void>>();
  /** Those wanted by one render go in one request. */
  private batch: { paths: string[]; done: Promise<void> } | undefined;
  /** What has been drawn since the last `forgetUses`: in full, or as a name and an icon. */
  private readonly used = new Set<string>();
  private readonly listed = new Set<string>();

  constructor(state: () => FileState) {
    this.state = state;
  }

  /** It is kept up to date from now on. */
  get(path: string): Description {
    this.used.add(path);
    return this.list([path])[0];
  }

  /** Only those that cannot be read yet are kept up to date. */
  list(paths: string[]): Description[] {
    const missing = paths.filter((path) => !this.entries.has(path));
    if (missing.length > 0) throw Promise.all(new Set(missing.map((path) => this.load(path))));
    return paths.map((path) => {
      const { description } = this.entries.get(path)!;
      (description.kind === "unresolved" ? this.used : this.listed).add(path);
      return description;
    });
  }

  /** Tells whether any has changed. */
  refresh(foreground: ReadonlySet<string>): Promise<boolean> {
    const { version } = this.state();
    const stale = [...this.entries].filter(
      ([path, entry]) => this.used.has(path) && entry.version !== version,
    );
    const background = stale
      .filter(([path]) => !foreground.has(path))
      .sort(([, a], [, b]) => a.askedAt - b.askedAt);
    const chosen = [
      ...stale.filter(([path]) => foreground.has(path)),
      ...background.slice(0, BACKGROUND_PATHS),
    ];
    return this.fetch(chosen.map(([path]) => path));
  }

  /** Before a render of the whole page. */
  forgetUses(): void {
    if (this.entries.size > MAX_KEPT) {
      for (const path of this.entries.keys())
        if (!this.used.has(path) && !this.listed.has(path)) this.entries.delete(path);
    }
    this.used.clear();
    this.listed.clear();
  }

  private load(path: string): Promise<void> {
    const known = this.loading.get(path);
    if (known) return known;
    this.batch ??= { paths: [], done: Promise.resolve().then(() => this.loadBatch()) };
    this.batch.paths.push(path);
    this.loading.set(path, this.batch.done);
    return this.batch.done;
  }

  private async loadBatch(): Promise<void> {
    const { paths } = this.batch!;
    this.batch = undefined;
    await this.fetch(paths).catch((error: unknown) => {
      for (const path of paths) this.store(path, { kind: "unresolved", problem: messageOf(error) });
    });
    for (const path of paths) this.loading.delete(path);
  }

  private async fetch(paths: string[]): Promise<boolean> {
    const { version } = this.state();
    const found = await fetchDescriptions(paths);
    return paths.map((path, i) => this.store(path, found[i], version)).includes(true);
  }

  private store(path: string, description: Description, version?: string): boolean {
    const [before, text] = [this.entries.get(path), stringify(description)];
    const isSame = before?.text === text;
    this.entries.set(path, {
      description: isSame ? before.description : description,
      text,
      version,
      askedAt: performance.now(),
    });
    return !isSame;
  }
}
