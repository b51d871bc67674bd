// A connection to a concentrator, on which one file or subfile is open. It cuts reads and writes into pieces.
import { sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode, isInterruption } from "../../shared/errors.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import { IO_LIMITS } from "../../shared/limits.ts";
import type { IoCalls, Paced } from "../../shared/protocol/io.ts";
import type { SendRequest } from "../../shared/protocol/requester.ts";
import { checkRange } from "../../shared/storage/requests.ts";
import type { ReadRequest, WriteRequest } from "../../shared/storage/storage.ts";
import { Connection, DEFAULT_RECONNECT_MS } from "../session/connection.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";
import { Window } from "./window.ts";

const MAX_PAUSE_MS = 250;

/** Sends on the connection, and with the handle, that a call began with. Else it fails with `CONNECTION_LOST`. */
export type Send = SendRequest<IoCalls>;

/** A part of the request with that index. */
interface Part extends WriteRequest {
  request: number;
}

function* piecesOf(
  requests: readonly WriteRequest[],
  window: Window,
): Generator<[parts: Part[], size: number]> {
  let [parts, size, most]: [Part[], number, number] = [[], 0, window.pieceBytes];
  for (const [request, { address, bytes }] of requests.entries()) {
    for (let done = 0; done < bytes.length;) {
      const part = bytes.subarray(done, done + most - size);
      parts.push({ address: address + done, bytes: part, request });
      done += part.length;
      if ((size += part.length) < most && parts.length < IO_LIMITS.rangesPerPiece) continue;
      yield [parts, size];
      [parts, size, most] = [[], 0, window.pieceBytes];
    }
  }
  if (size > 0) yield [parts, size];
}

function rangesOf(parts: readonly Part[]): ExtentTuple[] {
  return parts.map(({ address, bytes }) => [address, bytes.length]);
}

function lost(): H5CoordError {
  return new H5CoordError("CONNECTION_LOST", "The connection to the concentrator has ended");
}

export class IoLink<Opened = unknown> {
  readonly env: ClientEnvironment;
  readonly connection: Connection;
  private readonly open: (send: Send) => Promise<Opened>;
  private readonly window: Window;
  private opening?: Promise<Opened>;

  /** `open` runs before the first call, and again after each interruption. */
  constructor(env: ClientEnvironment, route: Route, open: (send: Send) => Promise<Opened>) {
    const { host, pid } = env.processes.self;
    this.env = env;
    this.connection = new Connection(env, route, { name: `${host}:${pid} (I/O)` });
    this.open = open;
    this.window = new Window(env.clock);
    this.connection.on("lost", () => (this.opening = undefined));
  }

  async once<T>(call: (send: Send, opened: Opened) => Promise<T>): Promise<T> {
    const { connection } = this;
    const request = connection.calls<IoCalls>();
    const opening = (this.opening ??= this.open(request));
    const send: Send = (type, fields) =>
      this.opening === opening ? request(type, fields) : Promise.reject(lost());
    let isOpen = false;
    try {
      const opened = await opening;
      isOpen = true;
      return await call(send, opened);
    } catch (error) {
      if (this.opening === opening && (!isOpen || isInterruption(error))) this.opening = undefined;
      throw error;
    }
  }

  /** For a call that may be repeated. */
  async repeatedly<T>(call: (send: Send, opened: Opened) => Promise<T>): Promise<T> {
    for (let round = 0, waitedMs = 0; ; round++) {
      try {
        return await this.once(call);
      } catch (error) {
        if (!isInterruption(error)) throw error;
        if (waitedMs > DEFAULT_RECONNECT_MS)
          throw this.connection.route.unreachable("its connections keep ending");
      }
      const pauseMs = Math.min(2 ** round - 1, MAX_PAUSE_MS);
      waitedMs += pauseMs;
      await sleep(this.env.clock, pauseMs);
    }
  }

  async read(send: Send, requests: readonly ReadRequest[]): Promise<number[]> {
    const counts = requests.map(({ into }) => into.length);
    const wanted = requests.map(({ address, into }) => ({ address, bytes: into }));
    await this.transfer(wanted, async (parts) => {
      const answer = await send("io.read", { ranges: rangesOf(parts) });
      let at = 0;
      for (const [index, { address, bytes, request }] of parts.entries()) {
        bytes.set(answer.bytes.subarray(at, (at += bytes.length)));
        if (answer.counts[index] === bytes.length) continue;
        counts[request] = Math.min(
          counts[request],
          address + answer.counts[index] - requests[request].address,
        );
      }
      return answer;
    });
    return counts;
  }

  /** `onUnanswered` hears of ranges that the concentrator may yet write. */
  write(
    send: Send,
    requests: readonly WriteRequest[],
    run?: string,
    onUnanswered?: (ranges: ExtentTuple[]) => void,
  ): Promise<void> {
    return this.transfer(requests, (parts) => {
      const ranges = rangesOf(parts);
      const bytes = parts.length === 1 ? parts[0].bytes : Buffer.concat(parts.map((part) => part.bytes));
      return send("io.write", { run, ranges, bytes }).catch((error: unknown) => {
        if (hasCode(error, "CONNECTION_LOST", "CLOSED")) onUnanswered?.(ranges);
        throw error;
      });
    });
  }

  close(): void {
    this.connection.close();
  }

  /** A failure waits for the pieces that are under way, since they use the caller's buffers. */
  private async transfer(
    requests: readonly WriteRequest[],
    move: (parts: Part[]) => Promise<Paced>,
  ): Promise<void> {
    const { window } = this;
    for (const { address, bytes } of requests) checkRange(address, bytes.length);
    const moving = new Set<Promise<void>>();
    const errors: unknown[] = [];
    for (const [parts, size] of piecesOf(requests, window)) {
      await window.take(size);
      if (errors.length > 0) {
        window.give(size, undefined);
        break;
      }
      const piece: Promise<void> = move(parts)
        .catch((error: unknown) => void errors.push(error))
        .then((answer) => {
          moving.delete(piece);
          window.give(size, answer?.window);
        });
      moving.add(piece);
    }
    await Promise.all(moving);
    if (errors.length > 0) throw errors[0];
  }
}
