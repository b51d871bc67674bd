// Prometheus metrics, made from one status. Locks, spaces, teams and clients are only counted, since their
// names have no bound.
import { Counter, Gauge, Registry } from "prom-client";
import type { FileStatus } from "../../shared/protocol/file-status.ts";
import type { FullStatus } from "../../shared/status/view.ts";

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

/** The format has no escape for most control characters, and people read it on terminals too. */
function labelOf(path: string): string {
  return path.replace(/[%\p{Cc}\p{Bidi_Control}]/gu, encodeURIComponent);
}

export function metricsOf(status: FullStatus): Promise<string> {
  const { clients, files = [], locks, spaces, teams, group } = status;
  const registry = new Registry();
  const series = (
    name: string,
    help: string,
    label: string,
    values: [string, number | undefined][],
  ): void => {
    const settings = { name, help, labelNames: label ? [label] : [], registers: [registry] };
    const metric = name.endsWith("_total") ? new Counter(settings) : new Gauge(settings);
    for (const [key, value = 0] of values) metric.inc(label ? { [label]: key } : {}, value);
  };
  const one = (name: string, help: string, value: number | undefined): void =>
    series(name, help, "", [["", value]]);
  const perFile = (name: string, help: string, of: (file: FileStatus) => number): void =>
    series(
      name,
      help,
      "file",
      files.map((file) => [labelOf(file.path), of(file)]),
    );
  const services = Object.entries({ locks, spaces, teams });
  const cpu = process.cpuUsage();

  one("h5coord_active", "1 unless it is a standby.", Number(group?.role !== "standby"));
  one("h5coord_clients", "Connected clients.", clients.length);
  one("h5coord_files", "Files that it owns.", files.length);
  perFile("h5coord_file_commits_total", "Commits since it opened the file.", (file) => file.commits);
  perFile("h5coord_file_dirty_bytes", "Committed bytes that no dump has written.", (file) => file.dirtyBytes);
  perFile("h5coord_file_dump_blocked", "1 while something blocks the dump.", (file) =>
    Number(file.blocker !== undefined),
  );
  perFile("h5coord_file_journal_bytes", "The size of the file's journal.", (file) => file.journalBytes);
  perFile("h5coord_file_eoa_bytes", "The end of the file's allocated space.", (file) => file.space.eoa);
  one("h5coord_locks_held", "Groups of named locks that are held.", locks?.held);
  one("h5coord_locks_waiting", "Groups of named locks that are waited for.", locks?.waiting);
  one("h5coord_lock_grants_total", "Grants of named locks.", locks?.grants);
  one("h5coord_lock_expiries_total", "Grants whose lease ran out.", locks?.expiries);
  one("h5coord_lock_deadlocks_total", "Requests that were refused with DEADLOCK.", locks?.deadlocks);
  one("h5coord_spaces", "Named spaces.", spaces?.count);
  one("h5coord_space_allocations_total", "Ranges given out by named spaces.", spaces?.allocations);
  one("h5coord_space_frees_total", "Ranges given back to named spaces.", spaces?.frees);
  one("h5coord_teams", "Teams.", teams?.count);
  series(
    "h5coord_journal_bytes",
    "The size of a service's journal.",
    "service",
    services.map(([name, of]) => [name, of?.journalBytes]),
  );
  series(
    "h5coord_journal_failing",
    "1 while a service's journal cannot be written.",
    "service",
    services.map(([name, of]) => [name, Number(of?.fault !== undefined)]),
  );
  if (group) {
    one("h5coord_etcd_up", "1 while etcd can be used.", Number(group.problem === undefined));
    one("h5coord_terms_total", "How often this member has become active.", group.terms);
    series(
      "h5coord_active_member",
      "1 for the member that is active.",
      "url",
      (group.active?.urls ?? []).map((url) => [url, 1]),
    );
  }
  one("process_cpu_seconds_total", "User and system time.", (cpu.user + cpu.system) / 1e6);
  one("process_resident_memory_bytes", "Resident memory.", process.memoryUsage.rss());
  one(
    "process_start_time_seconds",
    "When the process started, since 1970.",
    Math.round(performance.timeOrigin / 1000),
  );
  return registry.metrics();
}
