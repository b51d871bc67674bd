import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { httpGet } from "../server/raw-client.ts";
import { scratchFolder } from "../support/scratch.ts";
import { clientOf, clientsOf, faultyLink, refusal, restartableServer, SLOW, startServer } from "./support.ts";

const range = (length, step = 1) => Array.from({ length }, (_, at) => at * step);
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);

test("clients that allocate at once get ranges that follow each other with no gap", async () => {
  const clients = await clientsOf(await startServer(), "a", "b", "c");
  const spaces = await Promise.all(clients.map((client) => client.space("rows")));
  const starts = await Promise.all(range(300).map((at) => spaces[at % 3].allocate(10)));
  expect(ascending(starts)).toEqual(range(300, 10));
  expect(await spaces[0].getEoa()).toBe(3000);
  expect(await (await clients[0].space("other")).allocate(2 ** 40)).toBe(0);
});

test("a double free, or one that overlaps free space in part, is an error and changes nothing", async () => {
  const space = await (await clientOf(await startServer())).space("rows");
  await space.allocate(100);
  await space.free(20, 10);
  for (const [start, size] of [
    [20, 10],
    [15, 10],
    [25, 10],
    [10, 30],
    [95, 10],
    [200, 1],
  ]) {
    await expect(space.free(start, size)).rejects.toMatchObject(refusal("INVALID_EXTENT", '"rows"'));
  }
  expect([await space.allocate(11), await space.allocate(10), await space.allocate(1)]).toEqual([
    100, 20, 111,
  ]);
});

test("random calls agree with a set of numbers, across restarts", async () => {
  const call = fc.oneof(
    { weight: 10, arbitrary: fc.record({ size: fc.integer({ min: 1, max: 12 }) }) },
    { weight: 10, arbitrary: fc.record({ start: fc.nat(60), size: fc.integer({ min: 1, max: 6 }) }) },
    { weight: 1, arbitrary: fc.constant("restart") },
  );
  const state = scratchFolder();
  let server = await startServer({ state });
  const client = await clientOf(server);
  const property = fc.asyncProperty(fc.array(call, { minLength: 30 }), async (calls) => {
    const space = await client.space("model");
    const taken = new Set();
    for (const each of calls) {
      if (each === "restart") {
        await server.close();
        server = await startServer({ state, port: Number(new URL(server.url).port) });
        continue;
      }
      const start = each.start ?? (await space.allocate(each.size));
      const numbers = range(each.size).map((at) => start + at);
      if (each.start === undefined) {
        expect(numbers.filter((number) => taken.has(number))).toEqual([]);
        for (const number of numbers) taken.add(number);
      } else if (numbers.every((number) => taken.has(number))) {
        await space.free(start, each.size);
        for (const number of numbers) taken.delete(number);
      } else await expect(space.free(start, each.size)).rejects.toMatchObject({ code: "INVALID_EXTENT" });
    }
    const [{ eoa, free }] = (await client.status()).spaces.spaces;
    expect(eoa - free).toBe(taken.size);
    await space.delete();
  });
  await fc.assert(property, { seed: 5, numRuns: 6, endOnFailure: true });
});

test("a space keeps its settings, and refuses what passes its end", async () => {
  const client = await clientOf(await startServer());
  const space = await client.space("blocks", { alignment: 512, maxAddress: 1200 });
  expect([await space.allocate(1), await space.allocate(500)]).toEqual([0, 512]);
  await expect(space.allocate(500)).rejects.toMatchObject(refusal("OUT_OF_SPACE", "1200"));
  await expect(client.space("blocks", { alignment: 8 })).rejects.toMatchObject(
    refusal("SETTINGS_CONFLICT", "512"),
  );
  expect(await (await client.space("blocks")).allocate(100)).toBe(1024);
  for (const size of [0, -1, 1.5, "3", 3n, NaN, undefined]) {
    await expect(space.allocate(size)).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "size"));
  }
});

test("a handle to a deleted space never reaches its successor", async () => {
  const client = await clientOf(await startServer());
  const old = await client.space("rows");
  await old.allocate(5);
  await old.delete();
  expect(await (await client.space("rows")).allocate(5)).toBe(0);
  await expect(old.free(0, 5)).rejects.toMatchObject(refusal("NOT_FOUND", "deleted"));
});

test("the read-only token reads a space, and changes nothing", async () => {
  const server = await startServer();
  await (await (await clientOf(server)).space("rows")).allocate(5);
  const reader = await clientOf({ url: server.url, token: server.readToken });
  const space = await reader.space("rows");
  const calls = [space.allocate(1), space.free(0, 1), space.delete(), reader.space("new"), reader.lock("x")];
  calls.push(reader.join("job", { size: 1, rank: 0 }));
  await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject({ code: "READ_ONLY" })));
  expect(await space.getEoa()).toBe(5);
});

test("a change whose answer was lost happens once, and giving up on it says so", async () => {
  const server = await startServer();
  const link = await faultyLink(server);
  const [space, observed] = [
    await (await clientOf(link)).space("rows"),
    await (await clientOf(server)).space("rows"),
  ];
  await space.allocate(10);
  link.lose("answers");
  const resent = Promise.all([space.allocate(10), space.free(0, 5)]);
  await expect(space.allocate(7, { timeoutMs: 20 })).rejects.toMatchObject({ code: "OUTCOME_UNKNOWN" });
  await expect.poll(() => observed.getEoa(), SLOW).toBe(27);
  link.heal();
  expect(await resent).toEqual([10, undefined]);
  expect([await space.allocate(5), await space.allocate(5)]).toEqual([0, 27]);
});

test("no range is given twice or lost when the coordinator is killed under load", async () => {
  const server = await restartableServer();
  const starts = [];
  let running = true;
  const workers = (await clientsOf(server, "a", "b", "c")).map(async (client) => {
    const space = await client.space("rows");
    while (running) starts.push(...(await Promise.all(range(8).map(() => space.allocate(3)))));
  });
  for (const kills of [true, true, false]) {
    const before = starts.length;
    await expect.poll(() => starts.length, SLOW).toBeGreaterThan(before + 200);
    if (kills) await server.restart();
  }
  running = false;
  await Promise.all(workers);
  expect(ascending(starts)).toEqual(range(starts.length, 3));
});

test("a journal that cannot be made fails the call and the health check, until it can", async () => {
  const state = scratchFolder();
  const server = await startServer({ state });
  const client = await clientOf(server);
  const health = async () => (await httpGet(server, "/healthz")).status;
  const journals = join(state, "journals");
  rmSync(journals, { recursive: true });
  await expect(client.space("rows")).rejects.toThrow("journal of spaces");
  expect(await health()).toBe(503);
  mkdirSync(journals);
  expect(await (await client.space("rows")).allocate(1)).toBe(0);
  await expect.poll(health, SLOW).toBe(200);
});
