// The sources of `concat` and `merge`, and how a destination knows again those that it has.
import { dirname, relative, resolve } from "node:path";
import { REMOTE_VARIABLE } from "../../client/concentrator/remote-files.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import type { FileStat } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { printable } from "../../shared/terminal.ts";
import { ignore } from "../../shared/wait.ts";
import { hasOwner } from "./at-rest.ts";
import { layoutOf, locationOf } from "./files.ts";
import { counted } from "./output.ts";

/** What a destination stores of a source. */
export interface SourceRecord {
  /** From the destination's folder, so that both can be moved together. */
  readonly path: string;
  readonly size: number;
  /** In milliseconds since 1970. Zero where only a concentrator reaches the file. */
  readonly modified: number;
  /** Its inode and when that was made, by which it is known under another name. */
  readonly id: string;
}

export interface Source {
  /** As the user gave it. */
  readonly name: string;
  readonly realPath: string;
  readonly isRemote?: true;
  readonly record: SourceRecord;
}

/** One for all sources, since making it takes longer than looking at a file. */
const env = nodeEnvironment();

/** A file at rest costs two calls. `locate` knows the others, and what to say of them. */
async function statusOf(name: string): Promise<{ realPath: string; status?: FileStat }> {
  const here =
    env.variable(REMOTE_VARIABLE) === "1" ? undefined : await env.disk.realPath(name).catch(ignore);
  const status = here ? await env.disk.status(here) : undefined;
  if (here && status?.kind === "file") return { realPath: here, status };
  const { path, exists, remote } = await locationOf(name);
  if (!exists) throw new H5CoordError("NOT_FOUND", `${name} does not exist`);
  return { realPath: path, status: remote ? undefined : await env.disk.status(path) };
}

/** It comes before the source is read, so that no change goes unnoticed. */
export async function findSource(name: string, destination: string): Promise<Source> {
  const { realPath, status } = await statusOf(name);
  const path = relative(dirname(destination), realPath);
  if (!status) {
    const { size } = await layoutOf(name);
    return { name, realPath, isRemote: true, record: { path, size, modified: 0, id: "" } };
  }
  const id = `${status.inode}-${Math.floor(status.bornAt ?? 0)}`;
  return { name, realPath, record: { path, size: status.size, modified: status.modifiedAt ?? 0, id } };
}

/** The keys under which a file is known: its path, and its inode for as long as it stays unchanged. */
function keysOf({ path, size, modified, id }: SourceRecord): string[] {
  return id ? [path, `/${id} ${size} ${modified}`] : [path];
}

/**
 * `destination` is a real path. It is left out with its `.coord` folder, since the pattern that matched only sources
 * at first matches those too when the command is run again.
 */
export async function listSources(names: readonly string[], destination: string): Promise<Source[]> {
  const sources: Source[] = [];
  const seen = new Map<string, string>();
  for (const name of names) {
    const isOwnFolder =
      name.endsWith(ownerFolder("")) && (await env.disk.realPath(name)) === ownerFolder(destination);
    if (isOwnFolder || resolve(name) === destination) continue;
    const source = await findSource(name, destination);
    if (source.realPath === destination) continue;
    for (const key of keysOf(source.record)) {
      const earlier = seen.get(key);
      if (earlier !== undefined) {
        const fault =
          earlier === name ? `${name} is given twice` : `${earlier} and ${name} are the same file`;
        throw new H5CoordError("INVALID_ARGUMENT", `${fault}. Give each source once.`);
      }
      seen.set(key, name);
    }
    sources.push(source);
  }
  if (sources.length > 0) return sources;
  throw new H5CoordError("INVALID_ARGUMENT", `${names[0]} is the destination, and cannot be a source too`);
}

function sameState(one: SourceRecord, other: SourceRecord): boolean {
  return one.size === other.size && one.modified === other.modified;
}

/** Gives each source's place among the records, if it has one. `advice` is for one that has changed since. */
export async function matchRecords(
  sources: readonly Source[],
  records: readonly SourceRecord[],
  advice: (place: number) => string,
): Promise<(number | undefined)[]> {
  const known = new Map(
    records.flatMap((record, place) => keysOf(record).map((key) => [key, place] as const)),
  );
  const places: (number | undefined)[] = [];
  for (const { name, realPath, record } of sources) {
    const place = keysOf(record)
      .map((key) => known.get(key))
      .findLast((found) => found !== undefined);
    places.push(place);
    if (place === undefined) continue;
    // The latest commits of a file that is open may be in its journal alone.
    const isSame = sameState(record, records[place]);
    if (isSame && !(await hasOwner(env, realPath))) continue;
    const fault = isSame ? "is open for writing, and may have changed" : "has changed";
    throw new H5CoordError("FILE_CHANGED", `${name} ${fault} since it was added. ${advice(place)}`);
  }
  return places;
}

/** Makes a failure name the file. */
export async function naming<T>(name: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof H5CoordError) || error.message.includes(name)) throw error;
    throw new H5CoordError(error.code, `${name}: ${error.message}`, { cause: error });
  }
}

/** The first line of a command's result. */
export function showAdded(verb: string, added: number, destination: string, present: number): string {
  const before = present > 0 ? `, which had ${present} already` : "";
  return `${verb} ${counted(added, "file")} into ${printable(destination)}${before}\n`;
}

export function notMadeBy(command: string, destination: string, advice = ""): H5CoordError {
  return new H5CoordError(
    "EXISTS",
    `The destination, ${destination}, exists and no ${command} has made it. If it is a source, name a new file ` +
      `first, as in "h5coord ${command} all.h5 runs/*.h5".${advice}`,
  );
}

/** Parses a record that carries a version. Undefined for text that is none. */
export function parseRecord<T>(text: string, version: number, holder: string): T | undefined {
  let record: { version?: unknown } | null;
  try {
    record = JSON.parse(text) as typeof record;
  } catch {
    return undefined;
  }
  if (typeof record?.version !== "number") return undefined;
  if (record.version === version) return record as T;
  throw new H5CoordError(
    "NEWER_FORMAT",
    `A newer release has recorded the sources of ${holder}. Upgrade h5coord.`,
  );
}
