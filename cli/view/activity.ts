// Who writes the file, and how fast, from its coordinator's status.
import type { ClientEnvironment } from "../../client/session/environment.ts";
import type { MemberStatus } from "../../shared/protocol/file-status.ts";
import { total } from "../../shared/status/table.ts";
import { statusOf } from "../status.ts";
import type { Activity, Writer } from "./messages.ts";
import type { ViewedFile } from "./viewed-file.ts";

/** All pages share one question to the coordinator in this time. */
const SAMPLE_MS = 900;
/** Rates are means over so many samples. */
const SAMPLES = 4;
const MAX_WRITERS = 6;

interface Sample {
  at: number;
  /** By process. */
  writers: Map<string, Writer & { changes: number }>;
}

function byProcess(members: MemberStatus[]): Sample["writers"] {
  const writers: Sample["writers"] = new Map();
  for (const { writable, client, command, user, host, pid, job, connected, changes = 0 } of members) {
    if (!writable) continue;
    const place = `${user ? `${user}@` : ""}${host}:${pid}${job ? `, job ${job}` : ""}`;
    const before = writers.get(place);
    writers.set(place, {
      program: command ?? client,
      place,
      connected: connected || (before?.connected ?? false),
      changes: changes + (before?.changes ?? 0),
    });
  }
  return writers;
}

export class ActivityMeter {
  private readonly env: ClientEnvironment;
  private readonly file: ViewedFile;
  private samples: Sample[] = [];
  private recent: { until: number; activity: Promise<Activity> } | undefined;

  constructor(env: ClientEnvironment, file: ViewedFile) {
    this.env = env;
    this.file = file;
  }

  read(): Promise<Activity> {
    const { clock } = this.env;
    if (!this.recent || clock.now() > this.recent.until) {
      const recent = {
        until: Infinity,
        activity: this.measure().finally(() => (recent.until = clock.now() + SAMPLE_MS)),
      };
      this.recent = recent as { until: number; activity: Promise<Activity> };
    }
    return this.recent.activity;
  }

  private async members(): Promise<MemberStatus[]> {
    const { path, isRemote } = this.file;
    const mayHaveWriters = async (): Promise<boolean> => isRemote || this.file.isOwned();
    if (!(await mayHaveWriters())) return [];
    const status = await statusOf(this.env, { file: isRemote ? undefined : path }).catch(
      async (error: unknown) => {
        if (await mayHaveWriters()) throw error;
      },
    );
    return status?.files?.find((file) => file.path === path)?.members ?? [];
  }

  private async measure(): Promise<Activity> {
    const now = { writers: byProcess(await this.members()), at: this.env.clock.now() };
    const earlier = this.samples.slice(-SAMPLES);
    this.samples = [...earlier, now];
    const writers = Array.from(now.writers.values(), ({ changes, ...writer }): Writer => {
      // A count starts again when its writer opens the file again.
      const first = earlier.find(
        (sample) => (sample.writers.get(writer.place)?.changes ?? Infinity) <= changes,
      );
      const added = changes - (first?.writers.get(writer.place)?.changes ?? 0);
      return { ...writer, changesPerSecond: first && (1000 * added) / (now.at - first.at) };
    });
    const rateOf = (writer: Writer): number => writer.changesPerSecond ?? 0;
    const fastest = new Set(writers.toSorted((a, b) => rateOf(b) - rateOf(a)).slice(0, MAX_WRITERS));
    return {
      writers: writers.filter((writer) => fastest.has(writer)),
      writerCount: writers.length,
      changesPerSecond: earlier.length > 0 ? total(writers, rateOf) : undefined,
    };
  }
}
