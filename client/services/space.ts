import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { checkOptions, checkWaitOptions } from "../../shared/options.ts";
import type { SendRequest } from "../../shared/protocol/requester.ts";
import type { ChangeReply, SpaceCalls } from "../../shared/protocol/spaces.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { checkName, checkWhole } from "./arguments.ts";
import { AGAIN, type ServiceRequester } from "./requester.ts";

/** Settings of a new space. For one that exists, those that are given must agree with its own. */
export interface SpaceOptions extends WaitOptions {
  /** Every range starts at a multiple of this. Default 1. */
  alignment?: number;
  /** No range ends past this. Default `Number.MAX_SAFE_INTEGER`. */
  maxAddress?: number;
}

/** A named, durable allocator of whole numbers from 0 up. */
export interface Space {
  readonly name: string;
  /** Gives the start of `size` consecutive numbers that nobody else has. */
  allocate(size: number, options?: WaitOptions): Promise<number>;
  /** Gives back a range, or a part of one, for reuse. Fails with `INVALID_EXTENT` if any of it is free. */
  free(start: number, size: number, options?: WaitOptions): Promise<void>;
  /** The end of allocated space: all that is allocated lies below it. */
  getEoa(options?: WaitOptions): Promise<number>;
  /** Removes the space for all clients. A new space of the same name starts at 0 again. */
  delete(options?: WaitOptions): Promise<void>;
}

type Envelope = Omit<SpaceCalls["space.delete"]["request"], "space">;

/** A request that fails so has not been judged, so an earlier one may have taken effect. */
const INCONCLUSIVE = ["CLOSED", "UNREACHABLE", "NOT_ACTIVE", "UNAUTHORIZED"] as const;

/** One client's spaces. It numbers their changes, so that each takes effect once. */
export class SpaceClient {
  private readonly requester: ServiceRequester;
  private readonly call: SendRequest<SpaceCalls>;
  private readonly unsettled = new Set<number>();
  private lastSequence = 0;
  /** The lowest number that may be sent again. */
  private floor = 1;
  private registration?: number;
  private registering?: Promise<void>;

  constructor(requester: ServiceRequester) {
    this.requester = requester;
    this.call = requester.connection.calls<SpaceCalls>();
  }

  async open(name: string, options: SpaceOptions): Promise<Space> {
    checkOptions("a space", options, { alignment: "any", maxAddress: "any" });
    const { call, requester } = this;
    const { alignment, maxAddress } = options;
    checkName("A space's name", name);
    if (alignment !== undefined) checkWhole("alignment", alignment, 1);
    if (maxAddress !== undefined) checkWhole("maxAddress", maxAddress, 0);
    const of = `the space ${JSON.stringify(name)}`;
    const { space } = await requester.persist(`Opening ${of}`, options, () =>
      call("space.open", { name, alignment, maxAddress }),
    );
    return {
      name,
      allocate: async (size, wait = {}) => {
        checkWhole("size", size, 1);
        return this.change(`Allocating in ${of}`, wait, (common) =>
          call("space.allocate", { ...common, space, size }),
        );
      },
      free: async (start, size, wait = {}) => {
        const range = { start: checkWhole("start", start, 0), size: checkWhole("size", size, 1) };
        await this.change(`Freeing in ${of}`, wait, (common) =>
          call("space.free", { ...common, space, ...range }),
        );
      },
      getEoa: async (wait = {}) => {
        checkWaitOptions(wait);
        return (await requester.persist(`Reading ${of}`, wait, () => call("space.eoa", { space }))).eoa;
      },
      delete: async (wait = {}) => {
        await this.change(`Deleting ${of}`, wait, (common) => call("space.delete", { ...common, space }));
      },
    };
  }

  async close(): Promise<void> {
    if (this.registration !== undefined && this.requester.connection.connected)
      await this.call("space.forget", {});
  }

  private async change(
    what: string,
    options: WaitOptions,
    send: (envelope: Envelope) => Promise<ChangeReply>,
  ): Promise<number> {
    checkWaitOptions(options);
    const sequence = ++this.lastSequence;
    /** The registration under which it may have taken effect. */
    let sentUnder: number | undefined;
    /** Any other failure, such as that of connecting again, says nothing about the change. */
    let refusal: unknown;
    const attempt = async (): Promise<number | typeof AGAIN> => {
      const isFirst = sentUnder === undefined;
      if (isFirst && this.registration === undefined) {
        await this.register();
        return AGAIN;
      }
      const registration = (sentUnder ??= this.registration!);
      const reply = await send({ registration, sequence, floor: this.floor }).catch((error: unknown) => {
        if (!hasCode(error, ...INCONCLUSIVE)) refusal = error;
        throw error;
      });
      if ("start" in reply) return reply.start;
      if (this.registration === registration) this.registration = undefined;
      if (!isFirst)
        throw unknownOutcome(what, "this client was away for so long that the coordinator forgot it");
      sentUnder = undefined;
      return AGAIN;
    };
    this.unsettled.add(sequence);
    try {
      return await this.requester.persist(what, options, attempt);
    } catch (error) {
      if (sentUnder === undefined || error === refusal || hasCode(error, "OUTCOME_UNKNOWN")) throw error;
      throw unknownOutcome(what, messageOf(error), error);
    } finally {
      this.unsettled.delete(sequence);
      while (this.floor <= this.lastSequence && !this.unsettled.has(this.floor)) this.floor++;
    }
  }

  private register(): Promise<void> {
    return (this.registering ??= this.call("space.register", {})
      .then(({ registration }) => void (this.registration = registration))
      .finally(() => (this.registering = undefined)));
  }
}

function unknownOutcome(what: string, why: string, cause?: unknown): H5CoordError {
  return new H5CoordError("OUTCOME_UNKNOWN", `${what} happened once or not at all (${why})`, { cause });
}
