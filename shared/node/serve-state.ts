// What the state folder of `serve` tells the clients of the same user.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { exposureOf } from "./own-folder.ts";

export const STATE_VERSION = 1;
export const STATE_FILE = "state.json";
export const TOKEN_FILE = "token";

export interface ServeState {
  version: number;
  /** The name under which it owns files. */
  name: string;
  /** Every URL that reached it when it last listened. */
  urls: string[];
}

/** Where this user's programs keep what must outlast a reboot. */
export function userStateHome(): string {
  return resolve(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"));
}

export function defaultStateFolder(): string {
  const { H5COORD_HOME } = process.env;
  return H5COORD_HOME ? resolve(H5COORD_HOME, "serve") : join(userStateHome(), "h5coord");
}

/** Undefined when the folder is not that of a `serve` of this user. */
function ownFile<T>(folder: string | undefined, name: string, parse: (text: string) => T): T | undefined {
  try {
    folder ??= defaultStateFolder();
    return exposureOf(folder) === undefined ? parse(readFileSync(join(folder, name), "utf8")) : undefined;
  } catch {
    return undefined;
  }
}

function savedUrls(folder?: string): string[] {
  return ownFile(folder, STATE_FILE, (text) => (JSON.parse(text) as ServeState).urls) ?? [];
}

/** Where this user's `serve` on the default state folder last listened. */
export function savedUrl(): string | undefined {
  return savedUrls()[0];
}

/** The folder's name may come from a file that others can write, so the token goes only where its own server listens. */
export function savedToken(
  urls: readonly string[],
  stateFolder?: string,
  given?: string,
): string | undefined {
  const known = new Set(savedUrls(stateFolder).map((url) => new URL(url).origin));
  if (!urls.every((url) => known.has(new URL(url).origin))) return undefined;
  return given || ownFile(stateFolder, TOKEN_FILE, (text) => text.trim());
}
