// The local coordinator's folder, as both it and its clients see it.
import { openSync } from "node:fs";
import { join, resolve } from "node:path";
import { H5CoordError } from "../errors.ts";
import { diskError } from "./disk.ts";
import { ensureOwnFolder, PRIVATE_FILE } from "./own-folder.ts";

const SCHEME = "ws+unix:";
/** What `sockaddr_un` holds on every system. Node cuts a longer path short without a word. */
const MAX_SOCKET_PATH = 103;

/** The descriptor on which a new local coordinator reports to its starter: `READY`, or a `WireError` in JSON. */
export const REPORT_FD = 3;
export const READY = "ready";

type HomeEntry = "socket" | "lock" | "pid" | "starting" | "log" | "log.old" | "journals";

export function inHome(home: string, entry: HomeEntry): string {
  return join(home, entry);
}

/** Not in TMPDIR, which batch systems set for each job. */
export function localHome(): string {
  return resolve(process.env.H5COORD_HOME || `/tmp/h5coord-${process.geteuid?.()}`);
}

/** Makes the folder if need be, and fails if other users could get in between. */
export function localUrl(home: string): string {
  const path = inHome(home, "socket");
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${path} is too long for a socket, which may have ${MAX_SOCKET_PATH} bytes. Set H5COORD_HOME to a shorter path.`,
    );
  }
  ensureOwnFolder(home, "H5COORD_HOME");
  return SCHEME + path.split("/").map(encodeURIComponent).join("/");
}

/** Undefined for a URL that names no Unix socket. */
export function socketPathOf(url: string): string | undefined {
  const { protocol, pathname } = new URL(url);
  return protocol === SCHEME ? decodeURIComponent(pathname) : undefined;
}

/** Whether a process listens on the home's socket, even a stopped one. */
export async function isListening(home: string): Promise<boolean> {
  const { connect } = await import("node:net");
  return new Promise((answer) => {
    const socket = connect(inHome(home, "socket"), () => {
      socket.destroy();
      answer(true);
    });
    // EAGAIN is a full backlog.
    socket.on("error", (error: NodeJS.ErrnoException) => answer(error.code === "EAGAIN"));
  });
}

/** The descriptor that the detached processes of a home get as their standard error. */
export function openLog(home: string): number {
  try {
    return openSync(inHome(home, "log"), "a", PRIVATE_FILE);
  } catch (error) {
    throw diskError(error, "open", inHome(home, "log"));
  }
}
