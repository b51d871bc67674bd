// Spaces: no range is given twice, none that was acknowledged is lost, and a resent change happens once.
import type { Client } from "../../client/services/client.ts";
import type { Space } from "../../client/services/space.ts";
import { hasCode } from "../../shared/errors.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { Cast } from "./cast.ts";

const NAME = "ids";
const MAX_ADDRESS = 1_000_000;

interface Range {
  start: number;
  size: number;
}

/** What clients know of one space. */
class Holdings {
  /** Acknowledged, and not being freed. */
  readonly ranges = new Set<Range>();
  /** The sizes of changes whose outcome nobody has learnt. That much more may be allocated. */
  inDoubt = 0;
  readonly alignment: number;
  private readonly cast: Cast;

  constructor(cast: Cast) {
    this.cast = cast;
    this.alignment = cast.world.random.pick([1, 1, 8]);
  }

  open(client: Client): Promise<Space> {
    return client.space(NAME, { alignment: this.alignment, maxAddress: MAX_ADDRESS });
  }

  async step(process: SimProcess, space: Space, cancellation: number): Promise<void> {
    const { world } = this.cast;
    const { random } = world;
    const wait = this.cast.cancellation(process, cancellation);
    const range = random.chance(0.4) ? random.pick([...this.ranges]) : undefined;
    if (range && random.chance(0.15)) return this.freeTooMuch(space, range);
    const size = range ? random.pick([range.size, random.int(1, range.size)]) : random.int(1, 100);
    if (range) this.ranges.delete(range);
    if (range && size < range.size) this.ranges.add({ start: range.start + size, size: range.size - size });
    const call = process.trace("call", range ? `frees ${size} from ${range.start}` : `allocates ${size}`);
    this.inDoubt += size;
    try {
      if (range) await space.free(range.start, size, wait);
      else call.text += ` at ${this.take({ start: await space.allocate(size, wait), size })}`;
      this.inDoubt -= size;
      world.count(range ? "ranges freed" : "ranges allocated");
    } catch (error) {
      call.text += ` fails: ${String(error)}`;
      this.cast.excuse(error, wait);
      if (hasCode(error, "OUTCOME_UNKNOWN")) return world.count("unknown outcomes in spaces");
      // Every other error says that nothing has changed.
      this.inDoubt -= size;
      if (range) this.ranges.add({ start: range.start, size });
    } finally {
      call.until = world.now;
    }
  }

  /** Frees all that is known to be allocated, and looks at what is left. */
  async settle(client: Client): Promise<void> {
    const world: World = this.cast.world;
    const space = await this.open(client);
    for (const { start, size } of this.ranges) {
      await space.free(start, size).catch((error: unknown) => {
        world.fail(`The acknowledged range of ${size} from ${start} is lost`, error);
      });
    }
    const [{ eoa, free }] = (await client.status()).spaces.spaces;
    world.check(
      eoa - free <= this.inDoubt,
      `${eoa - free} are allocated to nobody, and ${this.inDoubt} in doubt`,
    );
  }

  private take(range: Range): number {
    const world: World = this.cast.world;
    const { start, size } = range;
    world.check(start % this.alignment === 0, `The range at ${start} is not aligned`);
    for (const other of this.ranges) {
      const apart = other.start + other.size <= start || start + size <= other.start;
      world.check(apart, () => `${size} from ${start} and ${other.size} from ${other.start} were both given`);
    }
    this.ranges.add(range);
    return start;
  }

  private async freeTooMuch(space: Space, { start }: Range): Promise<void> {
    try {
      await space.free(start, MAX_ADDRESS);
      this.cast.world.fail("A range that is partly free was freed");
    } catch (error) {
      if (!hasCode(error, "INVALID_EXTENT")) this.cast.excuse(error);
    }
  }
}

export async function runSpaces(world: World): Promise<void> {
  const { random } = world;
  const cast = new Cast(world);
  const holdings = new Holdings(cast);
  let calls = 0;
  const users = Array.from({ length: random.int(2, 4) }, (_, index) => {
    let callsLeft = random.int(6, 20);
    const [tasks, cancellation] = [random.pick([1, 2, 4]), random.pick([0, 0, 0.2])];
    calls += callsLeft;
    return world.supervise(`client-${index + 1}`, cast.placement(), async (process) => {
      await using client = await cast.connect(process);
      const task = async (): Promise<void> => {
        let space: Space | void = undefined;
        while (callsLeft-- > 0) {
          space ??= await holdings.open(client).catch((error: unknown) => cast.excuse(error));
          if (space) await holdings.step(process, space, cancellation);
          await process.sleep(random.scale(1, 100));
        }
      };
      await Promise.all(Array.from({ length: tasks }, task));
    }).done;
  });
  await cast.underFaults(calls / 2, Promise.all(users));
  await cast.inspect("freeing every range", (client) => holdings.settle(client));
}
