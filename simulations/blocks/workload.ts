// Clients allocate, fill, patch and free extents in a file of no format, so that space is reused all the time.
import type { Blocks } from "../../client/blocks/interface.ts";
import { openFile } from "../../client/blocks/open.ts";
import { rawFormat } from "../../shared/dumper/raw-format.ts";
import { createDataFile } from "../../shared/storage/data-file.ts";
import { type Plan, runFileWorkload } from "../files/run-workload.ts";
import { withRandomWeights } from "../files/workload.ts";
import type { World } from "../world/world.ts";
import { blockActions, inspect } from "./actions.ts";
import { decodeSlot, sawSlot, SCRATCH, SCRIBBLE, type Slot, SLOT_BYTES } from "./slots.ts";

const PATH = "/data/slots.bin";

function slotIn(file: Buffer, index: number): Slot & { contents: Uint8Array } {
  const slot = decodeSlot(file.subarray(index * SLOT_BYTES));
  const contents = new Uint8Array(slot.size);
  contents.set(file.subarray(slot.address, slot.address + slot.size));
  return { ...slot, contents };
}

export function runBlocksWorkload(world: World, plan: Plan): Promise<void> {
  const indexes = Array.from({ length: world.random.int(2, 5) }, (_, index) => index);
  const directoryBytes = indexes.length * SLOT_BYTES;
  const scribbled = new Set<number>();
  return runFileWorkload<Blocks>(world, plan, {
    path: PATH,
    marksHalfDumps: false,
    actions: withRandomWeights(world.random, blockActions(world.random, indexes.length, scribbled)),
    async create({ env }, { stripes }) {
      const contents = (): Uint8Array => new Uint8Array(directoryBytes);
      await createDataFile(env, PATH, { contents, stripes, temporary: `${PATH}.new`, sync: true });
    },
    open: ({ env }, mode, options) => openFile(env, PATH, mode, rawFormat, options),
    readAll: (file, call) =>
      file.view(async (tx) => {
        call.restart();
        let used = directoryBytes;
        for (const index of indexes) used += (await inspect(tx, index, call)).size;
        return used;
      }),
    readBytes(bytes, call) {
      for (const index of indexes) {
        const slot = slotIn(bytes, index);
        sawSlot(call, index, slot, slot.contents);
      }
      return true;
    },
    async conclude(bytes) {
      const { id, contents } = slotIn(bytes, SCRATCH);
      world.check(
        !scribbled.has(id) || contents.every((byte) => byte === SCRIBBLE),
        "A write in place was lost",
      );
      const extents = indexes.map((index) => slotIn(bytes, index)).filter(({ size }) => size > 0);
      let end = directoryBytes;
      for (const { address, size } of extents.sort((a, b) => a.address - b.address)) {
        world.check(address >= end, `The extent at ${address} overlaps the one before it`);
        end = address + size;
      }
    },
  });
}
