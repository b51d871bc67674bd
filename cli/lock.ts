import { type Command, InvalidArgumentError } from "commander";

/** EX_USAGE. Commander's own is 1, which means that the lock is not free. */
export const STATUS_USAGE = 64;

function milliseconds(seconds: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(seconds.trim())) return Math.round(Number(seconds) * 1000);
  throw new InvalidArgumentError("Give a number of seconds, such as 30 or 0.5.");
}

function exitStatus(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number(text) <= 255) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 0 to 255.");
}

export function addLockCommand(program: Command): void {
  program
    .command("lock")
    .description("run a command under a named lock, like flock(1)")
    .usage("[options] <name> -- <command...>")
    .argument("<name>", "the lock")
    .argument("<command...>", "the program and its arguments; no shell reads them")
    .option("--url <url>", 'the coordinator, or "local" (default: H5COORD_URL)')
    .option("-s, --shared", "take a read lock")
    .option("-n, --nonblock", "fail if the lock is not free")
    .option("-w, --timeout <seconds>", "fail after waiting this long", milliseconds)
    .option("-E, --conflict-exit-code <status>", "the exit status when the lock is not free", exitStatus, 1)
    .option(
      "--lease <seconds>",
      "how long the lock outlasts a pause, a partition or a restart of serve (default: 30)",
      milliseconds,
    )
    .option(
      "--kill-after <seconds>",
      "from SIGTERM to SIGKILL when the lock is lost (default: a twentieth of the lease)",
      milliseconds,
    )
    .addHelpText(
      "after",
      `
The command finds its fencing token in H5COORD_LOCK_TOKEN. Signals are passed on to it, and its exit status
is passed back. If the lock may be lost, the command and its children are stopped, and the status is 75.
It is 69 if the coordinator cannot be asked, and 64 for wrong arguments.

Example:
  h5coord lock calibration -- python calibrate.py --run 7`,
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode && STATUS_USAGE))
    .action(async (name, command, flags) =>
      (await import("./lock-command.ts")).lockCommand(name, command, flags),
    );
}
