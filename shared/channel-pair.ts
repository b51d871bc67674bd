import type { Channel, Clock } from "./environment.ts";
import { ignore } from "./wait.ts";

/** Two ends of a connection within one process. */
export function channelPair(clock: Clock): [Channel, Channel] {
  let open = true;
  const end = (other: number): Channel => ({
    onFrame: ignore,
    onClose: ignore,
    send(frame) {
      if (open) clock.soon(() => ends[other].onFrame(frame));
    },
    buffered: () => 0,
    keepAlive: ignore,
    close() {
      if (!open) return;
      open = false;
      for (const channel of ends) clock.soon(() => channel.onClose("closed"));
    },
  });
  const ends: [Channel, Channel] = [end(1), end(0)];
  return ends;
}
