// What every driver and layer must do.
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { MemoryStorage, StorageLayer, StorageTrace } from "../../shared/storage/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { create, environment, everything, interceptedDisk, opened, pattern } from "./support.ts";

async function onDisk(stripes, env) {
  const path = join(scratchFolder(), "data");
  await create(path, Buffer.alloc(0), stripes);
  return (await opened(path, {}, env)).storage;
}

const halving = interceptedDisk((method, _path, call, [buffers, position]) =>
  method === "read" || method === "write"
    ? call([buffers[0].subarray(0, Math.ceil(buffers[0].length / 2))], position)
    : call(),
);

const drivers = {
  file: () => onDisk(),
  "file, with short transfers": () => onDisk(undefined, environment({}, halving)),
  striped: () => onDisk({ count: 3, size: 1000 }),
  "striped, one subfile": () => onDisk({ count: 1, size: 4096 }),
  memory: async () => new MemoryStorage(),
  "pass-through layer": async () => new StorageLayer(new MemoryStorage()),
  "tracing layer": async () => new StorageTrace().wrap(await onDisk()),
};

describe.each(Object.entries(drivers))("%s", (_name, make) => {
  test("starts empty, and reads what does not exist as zero", async () => {
    const storage = await make();
    expect(await storage.size()).toBe(0);
    await storage.write([{ address: 0, bytes: pattern(2500) }]);
    const requests = [2000, 2500, 9000, 0].map((address) => ({ address, into: Buffer.alloc(1500, 7) }));
    expect(await storage.read(requests)).toEqual([500, 0, 0, 1500]);
    expect(requests[0].into).toEqual(Buffer.concat([pattern(2500).subarray(2000)], 1500));
    expect(requests[2].into).toEqual(Buffer.alloc(1500));
  });

  test("takes empty lists and empty requests, which change nothing", async () => {
    const storage = await make();
    await storage.write([]);
    await storage.write([{ address: 5000, bytes: new Uint8Array() }]);
    expect(await storage.read([])).toEqual([]);
    expect(await storage.read([{ address: 7, into: new Uint8Array() }])).toEqual([0]);
    expect(await storage.size()).toBe(0);
  });

  test("takes more requests than one system call does, in any order", async () => {
    const storage = await make();
    const bytes = pattern(9000);
    const addresses = Array.from({ length: 3000 }, (_, i) => ((i * 7) % 3000) * 3);
    await storage.write(
      addresses.map((address) => ({ address, bytes: bytes.subarray(address, address + 3) })),
    );
    const back = Buffer.alloc(9000);
    await storage.read(addresses.map((address) => ({ address, into: back.subarray(address, address + 3) })));
    expect(back.equals(bytes)).toBe(true);
  });

  test("fills shared memory with a long read that passes the end", async () => {
    const storage = await make();
    const bytes = Buffer.alloc(17 * 2 ** 20 + 5, pattern(10_007));
    await storage.write([{ address: 0, bytes }]);
    const into = Buffer.from(new SharedArrayBuffer(26 * 2 ** 20)).fill(9);
    expect(await storage.read([{ address: 3, into }])).toEqual([bytes.length - 3]);
    expect(into.equals(Buffer.concat([bytes.subarray(3)], into.length))).toBe(true);
  });

  test("works beyond 4 GiB", async () => {
    const storage = await make();
    const address = 2 ** 33 - 1500;
    await storage.write([{ address, bytes: pattern(3000) }]);
    const into = Buffer.alloc(3000);
    expect(await storage.read([{ address, into }])).toEqual([3000]);
    expect([into, await storage.size()]).toEqual([pattern(3000), address + 3000]);
  });

  test("keeps calls that overlap in time apart", async () => {
    const storage = await make();
    const parts = Array.from({ length: 6 }, (_, i) => pattern(150_001, i + 1));
    await Promise.all(
      parts
        .flatMap((bytes, i) => [storage.write([{ address: i * 150_001, bytes }]), storage.sync()])
        .reverse(),
    );
    expect((await everything(storage)).equals(Buffer.concat(parts))).toBe(true);
  });

  test("agrees with an array of bytes on random writes and truncations", async () => {
    const storage = await make();
    const step = fc.record({
      cut: fc.boolean(),
      address: fc.nat(70_000),
      length: fc.integer({ min: 1, max: 5000 }),
    });
    const property = fc.asyncProperty(fc.array(step), async (steps) => {
      await storage.truncate(0);
      let model = Buffer.alloc(0);
      for (const { cut, address, length } of steps) {
        const bytes = pattern(length, address + 1);
        model = Buffer.concat(
          [model, Buffer.alloc(1)],
          cut ? address : Math.max(model.length, address + length),
        );
        if (!cut) model.set(bytes, address);
        await (cut ? storage.truncate(address) : storage.write([{ address, bytes }]));
        expect((await everything(storage)).equals(model)).toBe(true);
        if (cut) expect(await storage.read([{ address: 0, into: Buffer.alloc(80_000) }])).toEqual([address]);
      }
    });
    await fc.assert(property, { seed: 6, numRuns: 25 });
  });

  test.each([-1, 0.5, NaN, 2 ** 53])("refuses the address %s, and writes nothing", async (address) => {
    const storage = await make();
    const bytes = pattern(4);
    const refused = { code: "INVALID_ARGUMENT" };
    await expect(storage.write([0, address].map((address) => ({ address, bytes })))).rejects.toMatchObject(
      refused,
    );
    await expect(storage.read([{ address, into: bytes }])).rejects.toMatchObject(refused);
    await expect(storage.truncate(address)).rejects.toMatchObject(refused);
    expect(await storage.size()).toBe(0);
  });

  test("can be closed twice, and then refuses calls", async () => {
    const storage = await make();
    await storage.close();
    await storage.close();
    const bytes = pattern(4);
    for (const call of [
      () => storage.read([{ address: 0, into: bytes }]),
      () => storage.write([{ address: 0, bytes }]),
      () => storage.size(),
      () => storage.truncate(0),
      () => storage.sync(),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: "CLOSED" });
    }
  });
});

test("the trace counts calls, requests, bytes, failures and time", async () => {
  let now = 0;
  const trace = new StorageTrace(() => (now += 2));
  const storage = trace.wrap(new MemoryStorage());
  await storage.write([0, 10].map((address) => ({ address, bytes: pattern(10) })));
  await storage.read([{ address: 15, into: Buffer.alloc(100) }]);
  await storage.close();
  await expect(storage.read([{ address: 0, into: Buffer.alloc(1) }])).rejects.toThrow("closed");
  expect(trace.totals.write).toEqual({ calls: 1, failures: 0, requests: 2, bytes: 20, ms: 2 });
  expect(trace.totals.read).toEqual({ calls: 2, failures: 1, requests: 1, bytes: 5, ms: 4 });
  expect([trace.totals.sync.calls, trace.totals.close.calls]).toEqual([0, 1]);
});
