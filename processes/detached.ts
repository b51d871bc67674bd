// What the local coordinator and dumper processes have in common. Their standard error is the log of their home.
import {
  closeSync,
  copyFileSync,
  existsSync,
  fstatSync,
  ftruncateSync,
  readdirSync,
  readFileSync,
  writeSync,
} from "node:fs";
import { inHome } from "../shared/node/local-home.ts";
import { printable } from "../shared/terminal.ts";

const STANDARD_ERROR = 2;
const MAX_LOG = 1 << 20;
const O_CLOEXEC = 0o2000000;

/** A full log is copied to `log.old` and emptied, since other processes have it open too. */
export function writeLog(home: string, level: "info" | "warn" | "fatal", fields: object, msg: string): void {
  try {
    if (fstatSync(STANDARD_ERROR).size > MAX_LOG) {
      copyFileSync(inHome(home, "log"), inHome(home, "log.old"));
      ftruncateSync(STANDARD_ERROR);
    }
    const line = JSON.stringify({ level, time: new Date().toISOString(), pid: process.pid, ...fields, msg });
    writeSync(STANDARD_ERROR, `${printable(line)}\n`);
  } catch {
    // A full /tmp must not stop the work on files elsewhere.
  }
}

/**
 * Node passes on high descriptors that it inherited itself, such as that of a shell's `200>lock`.
 * They are the ones past the standard three that would survive another exec.
 */
export function closeInheritedDescriptors(): void {
  const folder = "/proc/self/fdinfo";
  for (const fd of existsSync(folder) ? readdirSync(folder).map(Number) : []) {
    let flags: RegExpExecArray | null;
    try {
      flags = /^flags:\s*(\d+)/m.exec(readFileSync(`${folder}/${fd}`, "latin1"));
    } catch {
      continue; // Closed since it was listed, like that of the listing itself.
    }
    if (fd > STANDARD_ERROR && flags && !(Number.parseInt(flags[1], 8) & O_CLOEXEC)) closeSync(fd);
  }
}
