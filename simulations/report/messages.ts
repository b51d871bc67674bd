// The lines that a detailed trace has for the protocol.
import { decodeFrame, type Message } from "../../shared/protocol/frame.ts";
import type { World } from "../world/world.ts";

const MAX_LINE = 400;

function describe({ type, bytes, ...fields }: Message): string {
  const text = JSON.stringify(fields, (_, value: unknown) => (value instanceof Map ? [...value] : value));
  return `${type} ${text.replaceAll('"', "").slice(0, MAX_LINE)}${bytes ? ` + ${bytes.length} bytes` : ""}`;
}

/** Traces each message as it arrives, but for the heartbeat. */
export function traceMessages(world: World): void {
  const pings = new WeakMap<object, Set<number | undefined>>();
  world.network.observers.push((receiver, frame) => {
    for (const message of decodeFrame(frame)) {
      if (message.type === "ping")
        pings.set(receiver.peer, (pings.get(receiver.peer) ?? new Set()).add(message.id));
      else if (message.type !== "ok" || !pings.get(receiver)?.delete(message.id)) {
        receiver.process.trace("message", `from ${receiver.peer.process.name}: ${describe(message)}`);
      }
    }
  });
}
