import type { ExtentTuple } from "../../shared/extents.ts";
import type { FileSpaceStatus, FileStatus } from "../../shared/protocol/file-status.ts";
import type { Epoch } from "./epoch.ts";
import type { OwnedFile } from "./owned-file.ts";
import type { FileState } from "./state.ts";
import { isEngine } from "./writers.ts";

const SLICES = 64;

function spaceStatus({
  allocator,
  live,
  writers,
  stamps,
  active,
  frozen,
  pinnedFreed,
  held,
}: FileState): FileSpaceStatus {
  const [eoa, eoma, metadataLeft, eosda, smallDataLeft] = allocator.frontier;
  const width = Math.max(1, Math.ceil(eoa / SLICES));
  const map = Array.from({ length: Math.ceil(eoa / width) }, () => ({ free: 0, reserved: 0, held: 0 }));
  const draw = (part: "free" | "reserved" | "held", extents: ExtentTuple[]): number => {
    for (const [address, size] of extents) {
      for (let slice = Math.floor(address / width); size > 0 && slice * width < address + size; slice++) {
        map[slice][part] += Math.min(address + size, (slice + 1) * width) - Math.max(address, slice * width);
      }
    }
    return extents.reduce((sum, [, size]) => sum + size, 0);
  };
  return {
    eoa,
    eoma,
    eosda,
    live: live.total,
    free: draw("free", [...allocator.freeExtents(), [eoma, metadataLeft], [eosda, smallDataLeft]]),
    reserved: draw(
      "reserved",
      [...writers.values()].flatMap((writer) => writer.reserved.toArray()),
    ),
    held: draw(
      "held",
      [stamps, active.freed, frozen.freed, pinnedFreed, held].flatMap((set) => set.toArray()),
    ),
    map,
  };
}

export function fileStatus({ path, dumps, lease }: OwnedFile, { file, roster }: Epoch): FileStatus {
  const { state } = file;
  const writers = [...state.writers]
    .filter(([id]) => !isEngine(id))
    .map(([id, writer]) => {
      const { name, process, description, evicted, reserved } = writer;
      const { host, pid } = process;
      return {
        client: name,
        host,
        pid,
        ...description,
        writable: true,
        evicted,
        connected: roster.members.has(id),
        reservedBytes: reserved.total,
        changes: file.changeCounts.get(writer) ?? 0,
        data: roster.members.get(id)?.data,
      };
    });
  const readers = [...roster.members.values()]
    .filter((member) => !member.writable)
    .map(({ name, data, peer: { process, description } }) => {
      return {
        client: name,
        host: process.host,
        pid: process.pid,
        ...description,
        writable: false,
        connected: true,
        reservedBytes: 0,
        data,
      };
    });
  return {
    path,
    format: state.facts.format,
    durability: state.facts.durability,
    members: [...writers, ...readers],
    locks: file.locks.status(),
    commits: state.seq - file.loadedAt,
    dirtyBytes: [state.active, state.frozen].reduce(
      (sum, { dirty }) => sum + dirty.bytes.size + dirty.redirects.size,
      0,
    ),
    dumps: dumps.confirmed,
    dumper: lease.peer?.name,
    blocker: dumps.blocker?.message,
    journalBytes: file.journal.size,
    space: spaceStatus(state),
  };
}
