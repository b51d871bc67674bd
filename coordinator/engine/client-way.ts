// Which way the bulk bytes go of a client with no HDF5 code. It knows little of its file system, and nothing of subfiles.
import { type DataWay, dataWay, TO_SUBFILE_HOSTS } from "../../shared/data-way.ts";
import type { ProcessId } from "../../shared/environment.ts";
import { hostOf, isSameHost, type Mount } from "../../shared/hosts.ts";
import type { DataFile } from "../../shared/storage/data-file.ts";

export type StatedCache = "coherent" | "bypassed" | "unknown" | "absent";

function mountOfClient(own: Mount, process: ProcessId, cache: StatedCache): Mount | undefined {
  if (cache === "absent") return undefined;
  const host = hostOf(process);
  if (cache === "unknown" && (own.local || (own.coherent && isSameHost(host, own.host))))
    return { ...own, host };
  const bypassesCache = cache === "bypassed";
  const fileSystem = bypassesCache
    ? "NFS"
    : own.coherent && cache === "unknown"
      ? "its file system"
      : own.fileSystem;
  return { host, fileSystem, coherent: cache === "coherent", bypassesCache };
}

/** `own` is from where the coordinator sees the file. */
export function wayOfClient(
  own: Mount,
  process: ProcessId,
  cache: StatedCache,
  { stripes, places }: DataFile,
): DataWay {
  if (places) return TO_SUBFILE_HOSTS;
  const found = dataWay(mountOfClient(own, process, cache), own, true);
  return stripes && found.way === "direct"
    ? { way: "concentrator", why: "Python does not open subfiles" }
    : found;
}
