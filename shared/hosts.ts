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
}

export function hostOf({ host, realm }: ProcessId): Host {
  return { name: host, boot: realm.split(" ")[0] };
}

export function isSameHost(one: Host, other: Host): boolean {
  return one.name === other.name && one.boot === other.boot;
}

/** `writer` is the process that will write the file, where this one only acts for it. */
export async function mountOf(env: Environment, path: string, writer = env.processes.self): Promise<Mount> {
  const { name, coherent } = await env.disk.fileSystem(dirname(path));
  return { host: hostOf(writer), fileSystem: name, coherent };
}

/** Every open file has a dumper that writes it, so a writer anywhere else makes a second host. */
export function assertMayWriteTogether(path: string, dumper: Mount, writer: Mount | undefined): void {
  if (!writer || isSameHost(dumper.host, writer.host)) return;
  const unfit = [writer, dumper].find(({ coherent }) => !coherent);
  if (!unfit) return;
  throw new H5CoordError(
    "UNSUPPORTED",
    `${path} is written from ${dumper.host.name}, so it cannot also be written from ${writer.host.name}: on ` +
      `${unfit.fileSystem}, one host may overwrite what another has written. Write from one host, or keep the file ` +
      `on Lustre, GPFS or CephFS.`,
  );
}
