import pino from "pino";
import { H5CoordError } from "../shared/errors.ts";
import { printableLines } from "../shared/terminal.ts";
import { ignore } from "../shared/wait.ts";

const LEVELS = ["info", "warn", "fatal", "silent"];
/** Lines past this are dropped: a reader of the log that stalls must not stall the coordinator. */
const MAX_UNWRITTEN_BYTES = 4 << 20;

/** One JSON object a line, on standard error. */
export function serverLog(level: string): pino.Logger {
  if (!LEVELS.includes(level)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `--log-level is one of ${LEVELS.join(", ")}, not ${JSON.stringify(level)}`,
    );
  }
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: printableLines },
    },
    pino.destination({ dest: 2, sync: false, maxLength: MAX_UNWRITTEN_BYTES }).on("error", ignore),
  );
}
