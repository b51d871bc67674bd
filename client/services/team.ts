import { deserialize, serialize } from "node:v8";
import { fromWireError, H5CoordError, messageOf, toWireError, type WireError } from "../../shared/errors.ts";
import { checkWaitOptions } from "../../shared/options.ts";
import type { Collective, RoundReply } from "../../shared/protocol/teams.ts";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import { ignore, type WaitOptions } from "../../shared/wait.ts";
import { checkName, checkWhole, invalid } from "./arguments.ts";
import type { RankAndSize } from "./launcher-place.ts";
import type { Space } from "./space.ts";
import type { TeamClient } from "./team-client.ts";

const JOIN_TIMEOUT_MS = 60_000;
const PATIENCE_MS = 600_000;

/** Options of `join`. */
export interface JoinOptions extends WaitOptions {
  /** How many members the team has. Default: what Open MPI, MPICH or Slurm says. */
  size?: number;
  /** This member's number, from 0. The same default. */
  rank?: number;
  /** How long to wait for the others. Default 60,000. */
  timeoutMs?: number;
  /** How long this member may be busy, paused or cut off before the others count it as dead. Default 600,000. */
  patienceMs?: number;
}

function encode(value: unknown): Uint8Array {
  let bytes: Uint8Array;
  try {
    bytes = serialize(value);
  } catch (cause) {
    throw new H5CoordError("INVALID_ARGUMENT", `The value cannot be sent to a team: ${messageOf(cause)}`, {
      cause,
    });
  }
  if (bytes.length <= SERVICE_LIMITS.valueBytes) return bytes;
  const message = `A value may have ${SERVICE_LIMITS.valueBytes} bytes, not ${bytes.length}. Pass large data in a file.`;
  throw new H5CoordError("LIMIT_EXCEEDED", message);
}

function decode<T>({ bytes, lengths }: RoundReply): T[] {
  let end = 0;
  // From copies, since typed arrays in a value are views of what it is read from.
  return lengths!.map((length) => deserialize(new Uint8Array(bytes!.subarray(end, (end += length)))) as T);
}

/**
 * This process's place in a team. Every member must make the same collective calls in the same order.
 * Once a call has failed, the team is broken for all, and later calls fail in the same way.
 */
export class Team implements AsyncDisposable {
  readonly name: string;
  /** From 0. Rank 0 is the captain. */
  readonly rank: number;
  readonly size: number;
  readonly #client: TeamClient;
  readonly #member: number;
  #round = 0;
  #lastCall: Promise<unknown> = Promise.resolve();
  #failure?: { error: unknown };

  private constructor(
    client: TeamClient,
    member: number,
    place: { name: string; rank: number; size: number },
  ) {
    this.#client = client;
    this.#member = member;
    this.name = place.name;
    this.rank = place.rank;
    this.size = place.size;
  }

  /** @internal */
  static async join(
    client: TeamClient,
    name: string,
    place: RankAndSize,
    options: JoinOptions,
  ): Promise<Team> {
    checkName("A team's name", name);
    const { signal, timeoutMs = JOIN_TIMEOUT_MS } = options;
    const asked = options.patienceMs === Infinity ? Number.MAX_SAFE_INTEGER : options.patienceMs;
    const patienceMs = checkWhole("patienceMs", asked ?? PATIENCE_MS, 2000);
    const member = client.newMember();
    await client.exchange(
      `Joining the team ${JSON.stringify(name)}`,
      { member, round: 0 },
      { signal, timeoutMs },
      () => client.call("team.join", { member, name, ...place, patienceMs }),
    );
    return new Team(client, member, { name, ...place });
  }

  /** Resolves once every member has called it. */
  async barrier(options: WaitOptions = {}): Promise<void> {
    await this.#inTurn(() => this.#collect({ kind: "barrier" }, options));
  }

  /** Gives every member the value of `root`. The others' values are ignored. Values travel as structured clones. */
  async broadcast<T>(value?: T, root = 0, options: WaitOptions = {}): Promise<T> {
    checkWhole("root", root, 0, this.size - 1);
    const bytes = root === this.rank ? encode(value) : undefined;
    return decode<T>(await this.#inTurn(() => this.#collect({ kind: "broadcast", root }, options, bytes)))[0];
  }

  /** Gives every member the values of all, by rank. */
  async allGather<T>(value: T, options: WaitOptions = {}): Promise<T[]> {
    const bytes = encode(value);
    return decode<T>(await this.#inTurn(() => this.#collect({ kind: "allGather" }, options, bytes)));
  }

  /** Makes a new team of each color, ranked by `key` and then by present rank. The color null joins none. */
  split(color: number, key?: number, options?: WaitOptions): Promise<Team>;
  split(color: number | null, key?: number, options?: WaitOptions): Promise<Team | null>;
  async split(color: number | null, key = 0, options: WaitOptions = {}): Promise<Team | null> {
    if (color !== null && !Number.isSafeInteger(color))
      throw invalid("color", "a whole number or null", color);
    if (!Number.isSafeInteger(key)) throw invalid("key", "a whole number", key);
    const member = this.#client.newMember();
    let place: RoundReply["place"];
    try {
      ({ place } = await this.#inTurn(() => this.#collect({ kind: "split", color, key, member }, options)));
    } finally {
      if (!place) this.#client.abandon(member);
    }
    return place ? new Team(this.#client, member, place) : null;
  }

  /** The captain allocates one range, and every member gets its start, or the captain's error. */
  async allocate(space: Space, size: number, options: WaitOptions = {}): Promise<number> {
    if (typeof space?.allocate !== "function") throw invalid("space", "what client.space() gives", space);
    checkWhole("size", size, 1);
    const reply = await this.#inTurn(async () => {
      await this.#collect({ kind: "allocate", space: space.name, size }, options);
      const bytes =
        this.rank === 0 ? encode(await space.allocate(size, options).catch(toWireError)) : undefined;
      return this.#collect({ kind: "broadcast", root: 0 }, options, bytes);
    });
    const [outcome] = decode<number | WireError>(reply);
    if (typeof outcome !== "number") throw fromWireError(outcome);
    return outcome;
  }

  /** Needs no other member. Calls that they make from now on fail, naming this rank. Teams split off go on. */
  leave(): Promise<void> {
    this.#failure ??= {
      error: new H5CoordError("CLOSED", `This member has left the team ${JSON.stringify(this.name)}`),
    };
    return this.#client.leave(this.#member);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.leave();
  }

  /** Calls that overlap are made in the order in which they were started. */
  #inTurn<T>(call: () => Promise<T>): Promise<T> {
    const result = this.#lastCall.then(call);
    this.#lastCall = result.then(ignore, ignore);
    return result;
  }

  async #collect(call: Collective, options: WaitOptions, bytes?: Uint8Array): Promise<RoundReply> {
    if (this.#failure) throw this.#failure.error;
    const what = `${call.kind}() of the team ${JSON.stringify(this.name)}`;
    checkWaitOptions(options);
    this.#client.checkOptions(what, options);
    const at = { member: this.#member, round: ++this.#round };
    try {
      return await this.#client.exchange(what, at, options, () =>
        this.#client.call("team.call", { ...at, call, bytes }),
      );
    } catch (error) {
      this.#failure ??= { error };
      throw error;
    }
  }
}
