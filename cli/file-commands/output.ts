// What the file commands show: results on standard output, progress on standard error.
import { diskError } from "../../shared/node/disk.ts";
import { ignore } from "../../shared/wait.ts";

/** Asks for the pieces no faster than the reader takes them, and stops quietly when the reader leaves. */
export async function print(pieces: AsyncIterable<string | Uint8Array> | string[]): Promise<void> {
  for await (const piece of pieces) {
    const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) =>
      process.stdout.write(piece, (failure) => {
        // The stream reports it again, as an event.
        if (failure) process.stdout.once("error", ignore);
        resolve(failure);
      }),
    );
    if (error?.code === "EPIPE") return;
    if (error) throw diskError(error, "write to", "standard output");
  }
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export type Advance = (bytes: number) => void;

/** Shows a progress bar while the work runs, if standard error is a terminal. Without a total it only counts. */
export async function withProgress<T>(
  total: number | undefined,
  work: (advance: Advance) => Promise<T>,
): Promise<T> {
  if (!process.stderr.isTTY) return work(ignore);
  const { SingleBar } = await import("cli-progress");
  const bar = new SingleBar({
    format: total ? "[{bar}] {percentage}%  {value} of {total} MB  {eta_formatted} left" : "{value} MB",
    formatValue: (value, _, field) => (field === "percentage" ? String(value) : (value / 1e6).toFixed(1)),
    barsize: 24,
    clearOnComplete: true,
    linewrap: true,
  });
  let done = 0;
  bar.start(total || Infinity, 0);
  try {
    return await work((bytes) => bar.update(Math.min((done += bytes), total || Infinity)));
  } finally {
    bar.stop();
  }
}
