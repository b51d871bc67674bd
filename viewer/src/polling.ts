import { messageOf } from "./requests.ts";

/** Runs `step` again and again while the page can be seen, and tells each outcome. Gives the way to stop. */
export function keepPolling(
  pauseMs: number,
  tell: (problem?: string) => void,
  step: () => Promise<void>,
): () => void {
  let isStopped = false;
  const run = async (): Promise<void> => {
    if (isStopped) return;
    if (!document.hidden) tell(await step().then(() => undefined, messageOf));
    setTimeout(() => void run(), pauseMs);
  };
  void run();
  return () => void (isStopped = true);
}
