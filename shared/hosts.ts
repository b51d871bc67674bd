// Which hosts may write one file together.
import { dirname } from "node:path";
import type { Environment, ProcessId } from "./environment.ts";

/** One run of one machine. Names can repeat, and a boot is shared by containers that may each have their own mounts. */
export interface Host {
  name: string;
  boot: string;
}

/** From where a process sees a file. */
export interface Mount {
  host: Host;
  fileSystem: string;
  coherent: boolean;
  local?: boolean;
  bypassesCache?: boolean;
}

export function hostOf({ host, realm }: ProcessId): Host {
  return { name: host, boot: realm.split(" ")[0] };
}

export function isSameHost(one: Host, other: Host): boolean {
  return one.name === other.name && one.boot === other.boot;
}

export async function mountOf(env: Environment, path: string): Promise<Mount> {
  const { name, coherent, local, bypassesCache } = await env.disk.fileSystem(dirname(path));
  return { host: hostOf(env.processes.self), fileSystem: name, coherent, local, bypassesCache };
}
