// Which hosts may write one file together.
import { dirname } from "node:path";
import type { Environment, ProcessId } from "./environment.ts";
import { H5CoordError } from "./errors.ts";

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
}

export function hostOf({ host, realm }: ProcessId): Host {
  return { name: host, boot: realm.split(" ")[0] };
}

export function isSameHost(one: Host, other: Host): boolean {
  return one.name === other.name && one.boot === other.boot;
}

export async function mountOf(env: Environment, path: string): Promise<Mount> {
  const { name, coherent, local } = await env.disk.fileSystem(dirname(path));
  return { host: hostOf(env.processes.self), fileSystem: name, coherent, local };
}

/** Where another process must have the file, to see what this one writes and never to undo it. */
export async function sharingWith(
  env: Environment,
  path: string,
  other: ProcessId,
): Promise<"anywhere" | "cluster" | "nowhere"> {
  const [ours, theirs] = [hostOf(env.processes.self), hostOf(other)];
  if (isSameHost(ours, theirs)) return "anywhere";
  const { local, coherent } = await env.disk.fileSystem(dirname(path));
  if (local) return ours.boot === theirs.boot ? "anywhere" : "nowhere";
  return coherent ? "cluster" : "nowhere";
}

/** Every open file has a dumper that writes it, so a member anywhere else makes a second host. That goes for a reader too, whose cache would be stale. */
export function assertMayWriteTogether(path: string, dumper: Mount, writer: Mount | undefined): void {
  if (!writer || isSameHost(dumper.host, writer.host)) return;
  const unfit = [writer, dumper].find(({ coherent }) => !coherent);
  if (!unfit) return;
  throw new H5CoordError(
    "UNSUPPORTED",
    `${path} is written from ${dumper.host.name}, so its writers cannot be joined from ${writer.host.name}: on ` +
      `${unfit.fileSystem}, one host may miss or overwrite what another has written. Write from one host, or keep ` +
      `the file on Lustre, GPFS or CephFS.`,
  );
}
