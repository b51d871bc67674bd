// Open files, as people read them.
import type { FileStatus, ObjectLockStatus } from "../protocol/file-status.ts";
import { bytes, duration, type Table, tableOf } from "./table.ts";

const KINDS = ["used", "reserved", "freed", "free"] as const;
const MAX_OBJECTS = 4;

type Kind = (typeof KINDS)[number];

/** A file from its first byte to the end of its allocated space. */
export interface SpaceMap {
  title: string;
  parts: { kind: Kind; size: number; label: string }[];
}

export function fileProblems({ path, blocker }: FileStatus): string[] {
  if (blocker === undefined) return [];
  return [`${blocker.includes(path) ? "A dump" : `The dump of ${path}`} waits: ${blocker}`];
}

function objects({ read, write }: ObjectLockStatus): string {
  const all = [...write.map((id) => `${id} (write)`), ...read.map((id) => `${id} (read)`)];
  const more = all.length - MAX_OBJECTS;
  return all.slice(0, MAX_OBJECTS).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** One row for all handles of a file on one host that go the same way. */
function wayRows({ path, members }: FileStatus): string[][] {
  const rows = new Map<string, { cells: string[]; handles: number }>();
  for (const { host, data } of members) {
    if (!data) continue;
    const cells = [path, host, data.way, data.why];
    rows.set(cells.join(), { cells, handles: (rows.get(cells.join())?.handles ?? 0) + 1 });
  }
  return Array.from(rows.values(), ({ cells, handles }) => cells.toSpliced(2, 0, String(handles)));
}

export function fileTables(files: FileStatus[]): Table[] {
  const fileRows = files.map((file) => {
    const present = file.members.filter((member) => member.connected).length;
    const away = file.members.length - present;
    return [
      file.path,
      file.durability,
      away > 0 ? `${present} (${away} away)` : String(present),
      String(file.commits),
      bytes(file.dirtyBytes),
      bytes(file.journalBytes),
      bytes(file.space.eoa),
      bytes(file.space.free),
    ];
  });
  const writerRows = files.flatMap(({ path, members }) =>
    members
      .filter(({ writable }) => writable)
      .map(({ client, user = "", host, command = "", job = "", connected, evicted }) => {
        const state = evicted ? "evicted" : connected ? "connected" : "away";
        return [path, client, user, host, command, job, state];
      }),
  );
  const lockRows = files.flatMap(({ path, locks }) =>
    locks.map((lock) => {
      const state = lock.held ? "holds" : `waits for ${lock.waitsFor.join(", ")}`;
      return [path, objects(lock), lock.client, state, duration(lock.ageMs)];
    }),
  );
  const columns = ["Path", "Durability", "#Handles", "#Commits", "#Dirty", "#Journal", "#Size", "#Free"];
  return [
    tableOf("Files", columns, fileRows),
    tableOf("Writers", ["File", "Client", "User", "Host", "Command", "Job", "State"], writerRows),
    tableOf("Bulk data", ["File", "Host", "#Handles", "Way", "Because"], files.flatMap(wayRows)),
    tableOf("Locks in files", ["File", "Objects", "Client", "State", "#For"], lockRows),
  ];
}

/** The status tells how much of each slice is of each kind, but not where in the slice. */
export function spaceMapOf({ path, space }: FileStatus): SpaceMap {
  const runs: { kind: Kind; size: number }[] = [];
  for (const { free, reserved, held } of space.map) {
    const used = Math.max(0, space.eoa / space.map.length - free - reserved - held);
    const sizes = { used: Math.floor(used), reserved, freed: held, free };
    // Going on with the kind that the last slice ended in keeps a range that spans both in one piece.
    const last = runs.at(-1)?.kind;
    for (const kind of KINDS.toSorted((a, b) => Number(b === last) - Number(a === last))) {
      if (sizes[kind] === 0) continue;
      if (runs.at(-1)?.kind === kind) runs.at(-1)!.size += sizes[kind];
      else runs.push({ kind, size: sizes[kind] });
    }
  }
  const share = Math.round((100 * space.live) / (space.eoa || 1));
  return {
    title: `${path}: ${bytes(space.eoa)}, ${share}% used`,
    parts: runs.map((run) => ({ ...run, label: `about ${bytes(Math.round(run.size))} ${run.kind}` })),
  };
}
