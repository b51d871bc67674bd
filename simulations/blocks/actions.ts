// What the clients of the block workload do.
import type { OpenBlocks } from "../../client/blocks/open-blocks.ts";
import { hasCode } from "../../shared/errors.ts";
import type { Blocks } from "../../client/blocks/interface.ts";
import type { Staged, Transaction } from "../../shared/transactions/transaction.ts";
import type { Call } from "../check/history.ts";
import { type Action, ChangeOfMind, type Turn } from "../files/workload.ts";
import type { SeededRandom } from "../world/random.ts";
import {
  contentsOf,
  decodeSlot,
  encodeSlot,
  LARGEST_EXTENT,
  sawSlot,
  SCRATCH,
  SCRIBBLE,
  type Slot,
  SLOT_BYTES,
  slotName,
} from "./slots.ts";

/** Smaller extents may be read and written as metadata. */
const SMALL = 2048;

async function readSlot(tx: Transaction, index: number): Promise<Slot> {
  return decodeSlot(await tx.read(index * SLOT_BYTES, index * SLOT_BYTES, SLOT_BYTES));
}

export async function inspect(tx: Transaction, index: number, call: Call): Promise<Slot> {
  const object = index * SLOT_BYTES;
  const slot = await readSlot(tx, index);
  const { address, size } = slot;
  const into = new Uint8Array(size);
  if (size > SMALL || (size > 0 && index === SCRATCH)) await tx.readData(object, [{ address, into }]);
  else if (size > 0) into.set(await tx.read(object, address, size));
  sawSlot(call, index, slot, into);
  return slot;
}

function store(tx: Transaction, index: number, slot: Slot, call: Call): void {
  tx.write(index * SLOT_BYTES, index * SLOT_BYTES, encodeSlot(slot));
  call.write(slotName(index), slot.id);
}

/** Gives the slot a new extent, and frees its old one. */
async function refill(
  tx: Transaction,
  index: number,
  data: Uint8Array | Staged,
  { id, call }: Turn<Blocks>,
): Promise<void> {
  const object = index * SLOT_BYTES;
  const old = await readSlot(tx, index);
  call.read(slotName(index), old.id);
  if (old.size > 0) tx.free(object, old.address, old.size);
  const size = (data instanceof Uint8Array ? data : data.bytes).length;
  let address: number;
  if (data instanceof Uint8Array && size <= SMALL && index !== SCRATCH && id % 2 === 0) {
    address = await tx.allocate(size, "metadata");
    tx.write(object, address, data);
  } else address = await tx.put(object, data);
  store(tx, index, { id, address, size }, call);
}

function update(
  { file, call, wait }: Turn<Blocks>,
  queue: number | undefined,
  body: (tx: Transaction) => Promise<unknown>,
): Promise<void> {
  const operation = async (tx: Transaction): Promise<void> => {
    call.restart();
    await body(tx);
  };
  return file.update(operation, { ...wait, queue });
}

/** `scribbled` collects the ids of the extents that an acknowledged write in place has covered. */
export function blockActions(random: SeededRandom, slots: number, scribbled: Set<number>): Action<Blocks>[] {
  const anySlot = (): number => random.int(0, slots - 1);
  const plainSlot = (): number => random.int(SCRATCH + 1, slots - 1);
  // Few sizes, so that freed space fits again.
  const sizes = [
    8,
    4 * random.int(10, 200),
    4 * random.int(2000, 5000),
    random.chance(0.1) ? LARGEST_EXTENT : SMALL,
  ];
  const fresh = (id: number): Uint8Array => contentsOf(id, random.pick(sizes));
  const queueOf = (index: number): number | undefined =>
    random.chance(0.7) ? index * SLOT_BYTES : undefined;
  return [
    {
      name: "refill",
      weight: 4,
      run(turn) {
        const [index, data, regrets] = [anySlot(), fresh(turn.id), random.chance(0.1)];
        return update(turn, queueOf(index), async (tx) => {
          await refill(tx, index, data, turn);
          if (regrets) throw new ChangeOfMind();
        });
      },
    },
    {
      name: "stage and refill",
      weight: 3,
      run(turn) {
        const index = anySlot();
        return turn.file.stage([fresh(turn.id)], ([staged]) =>
          update(turn, queueOf(index), (tx) => refill(tx, index, staged, turn)),
        );
      },
    },
    {
      name: "read one, refill two",
      weight: 3,
      run(turn) {
        const [seen, first, data] = [anySlot(), anySlot(), fresh(turn.id)];
        const slowMs = random.chance(0.2) ? random.scale(1, 1000) : 0;
        return update(turn, undefined, async (tx) => {
          await inspect(tx, seen, turn.call);
          await refill(tx, first, data, turn);
          if (slowMs > 0) await turn.process.sleep(slowMs);
          await refill(tx, (first + 1) % slots, data, turn);
        });
      },
    },
    {
      name: "patch and shorten",
      weight: 3,
      run(turn) {
        const { id, call } = turn;
        const [index, keptShare] = [plainSlot(), random.pick([1, 1, 0.5])];
        return update(turn, queueOf(index), async (tx) => {
          const { address, size: oldSize } = await inspect(tx, index, call);
          if (oldSize === 0) return;
          const size = Math.min(SMALL, 4 * Math.ceil((oldSize / 4) * keptShare));
          if (size < oldSize) tx.free(index * SLOT_BYTES, address + size, oldSize - size);
          tx.write(index * SLOT_BYTES, address, contentsOf(id, size));
          store(tx, index, { id, address, size }, call);
        });
      },
    },
    {
      name: "overwrite by a redirect",
      weight: 3,
      run(turn) {
        const { id, call } = turn;
        const index = plainSlot();
        const object = index * SLOT_BYTES;
        return update(turn, queueOf(index), async (tx) => {
          const { address, size } = await inspect(tx, index, call);
          if (size <= SMALL) return;
          const source = await tx.putStream(object, size, [contentsOf(id, size)]);
          tx.redirect(object, address, size, source);
          tx.free(object, source, size);
          store(tx, index, { id, address, size }, call);
        });
      },
    },
    {
      name: "empty",
      weight: 1,
      run(turn) {
        const index = anySlot();
        return update(turn, queueOf(index), async (tx) => {
          const { address, size } = await inspect(tx, index, turn.call);
          if (size > 0) tx.free(index * SLOT_BYTES, address, size);
          store(tx, index, { id: turn.id, address: 0, size: 0 }, turn.call);
        });
      },
    },
    {
      name: "scribble in place",
      pins: true,
      weight: 1,
      async run({ file, wait }) {
        let found = 0;
        const writing = (file as OpenBlocks).transactions.overwrite(async (tx) => {
          const { id, address, size } = await readSlot(tx, SCRATCH);
          found = id;
          const requests = size > 0 ? [{ address, bytes: Buffer.alloc(size, SCRIBBLE) }] : [];
          return {
            requests,
            ranges: size > 0 ? [{ object: SCRATCH * SLOT_BYTES, address, length: size }] : [],
          };
        }, wait);
        try {
          await writing;
          scribbled.add(found);
        } catch (error) {
          // Another client has freed the extent meanwhile.
          if (!hasCode(error, "INVALID_EXTENT")) throw error;
        }
      },
    },
    {
      name: "read",
      weight: 4,
      readOnly: true,
      run({ file, call, wait }) {
        const indexes = Array.from({ length: random.int(1, 3) }, anySlot);
        return file.view(async (tx) => {
          call.restart();
          for (const index of indexes) await inspect(tx, index, call);
        }, wait);
      },
    },
  ];
}
