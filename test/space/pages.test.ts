// The allocator and a client's reserve, in a file that allocates in pages.
import { expect, test } from "vitest";
import { Allocator } from "../../coordinator/core/allocator.ts";
import { DEFAULT_ALLOCATOR_SETTINGS } from "../../shared/allocation.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import { SeededRandom } from "../../simulations/world/random.ts";

const PAGE = 512;
const SIZES = [1, 40, 300, 511, 512, 513, 1024, 3000];

/** Each page has one large block, or small blocks of one kind. */
function expectLaidOut(blocks) {
  const pages = new Map();
  let end = 0;
  for (const { address, size, kind } of blocks.toSorted((one, other) => one.address - other.address)) {
    const use = size < PAGE ? kind : address;
    const isPlaced = address >= end && (size < PAGE ? (address % PAGE) + size <= PAGE : address % PAGE === 0);
    end = address + size;
    let isAlone = true;
    for (let page = Math.floor(address / PAGE); page * PAGE < end; page++) {
      isAlone &&= (pages.get(page) ?? use) === use;
      pages.set(page, use);
    }
    if (!isPlaced || !isAlone) expect.fail(`${size} bytes of ${kind} at ${address}`);
  }
}

test.each([1, 2, 3, 4])(
  "blocks lie as libhdf5 lays them out, and all space comes back (seed %i)",
  async (seed) => {
    const random = new SeededRandom(seed);
    const settings = { ...DEFAULT_ALLOCATOR_SETTINGS, pageSize: PAGE };
    const allocator = new Allocator(settings);
    const ahead = ({ total, least, kind }) => allocator.allocateAhead(total, least, kind);
    const reserve = async (request) => ({
      address: allocator.allocate(request.size, request.kind),
      ahead: request.ahead ? ahead(request.ahead) : [],
    });
    const clients = [new Reservation(settings, reserve), new Reservation(settings, reserve)];
    const blocks = [];
    const leave = (client) => client.empty().forEach((extent) => allocator.free(...extent));
    for (let step = 0; step < 600; step++) {
      const client = random.pick(clients);
      const [size, kind] = [random.pick(SIZES), random.pick(["metadata", "raw"])];
      for (let left = random.int(1, 3); left > 0; left--) {
        const address = random.chance(0.2) ? allocator.allocate(size, kind) : await client.take(size, kind);
        blocks.push({ address, size, kind });
      }
      if (random.chance(0.2)) client.give(await client.take(size, kind), size, kind);
      for (const order of client.order() ?? []) client.receive(order, ahead(order));
      expectLaidOut(blocks);
      while (blocks.length > 0 && random.chance(0.65)) {
        const [{ address, size: freed }] = blocks.splice(random.int(0, blocks.length - 1), 1);
        allocator.free(address, freed);
      }
      if (random.chance(0.03)) leave(client);
    }
    clients.forEach(leave);
    for (const { address, size } of blocks) allocator.free(address, size);
    expect(allocator.eoa).toBe(0);
  },
);
