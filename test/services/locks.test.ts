import { describe, expect, test } from "vitest";
import { connect } from "../../client/services/index.ts";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import { clientOf, clientsOf, isPending, refusal, SLOW, startServer } from "./support.ts";

const read = (name) => ({ name, mode: "read" });
const waiting = async (client) => (await client.status()).locks.waiting;

/** Asks for the lock, and gives the promise once the request is in the queue. */
async function queue(client, names, options = {}) {
  const before = await waiting(client);
  const lock = client.lock(names, options);
  lock.catch(() => {});
  expect(await waiting(client)).toBe(before + 1);
  return { lock };
}

test("readers share a lock, and a writer has it alone", async () => {
  const [a, b, c] = await clientsOf(await startServer(), "a", "b", "c");
  const readers = [await a.lock(read("x")), await b.lock(read("x"))];
  expect(await c.tryLock("x")).toBeNull();
  await readers[0].release();
  expect(await c.tryLock("x")).toBeNull();
  await readers[1].release();
  await using writer = await c.tryLock("x");
  expect(writer.names).toEqual(["x"]);
  expect([await a.tryLock(read("x")), await a.tryLock("x")]).toEqual([null, null]);
});

test("locks go in order of arrival, so readers cannot starve a writer", async () => {
  const [a, b, c, d] = await clientsOf(await startServer(), "a", "b", "c", "d");
  const first = await a.lock(read("x"));
  const writer = await queue(b, "x");
  const readers = [await queue(c, read("x")), await queue(d, read("x"))];
  expect(await a.tryLock(read("x"))).toBeNull();
  expect((await a.status()).locks.locks).toMatchObject([
    {
      name: "x",
      holders: [{ client: "a", mode: "read", token: first.token }],
      waiters: [{ client: "b", mode: "write" }, { client: "c" }, { client: "d" }],
    },
  ]);
  await first.release();
  const written = await writer.lock;
  expect(await isPending(c, readers[0].lock)).toBe(true);
  await written.release();
  const tokens = [first, written, await readers[0].lock, await readers[1].lock].map(({ token }) => token);
  expect(tokens).toEqual([...new Set(tokens)].sort((x, y) => x - y));
});

test("a group is granted whole or not at all", async () => {
  const [a, b, c] = await clientsOf(await startServer(), "a", "b", "c");
  const y = await a.lock("y");
  expect(await b.tryLock(["x", "y"])).toBeNull();
  await (await c.tryLock("x")).release();
  const group = await queue(b, [read("x"), { name: "y" }, read("y")]);
  expect((await a.status()).locks.held).toBe(1);
  await y.release();
  expect((await group.lock).names).toEqual(["x", "y"]);
  expect(await c.tryLock(read("x"))).not.toBeNull();
  expect(await c.tryLock(read("y"))).toBeNull();
});

test("tasks exclude each other, of one client as of several", async () => {
  const clients = await clientsOf(await startServer(), "a", "b");
  const tokens = [];
  let counter = 0;
  const increment = async ({ token }) => {
    const seen = counter;
    await new Promise(setImmediate);
    counter = seen + 1;
    tokens.push(token);
  };
  await Promise.all(
    Array.from({ length: 60 }, (_, task) => clients[task % 2].withLock("counter", increment)),
  );
  expect(counter).toBe(60);
  expect(tokens).toEqual([...new Set(tokens)].sort((x, y) => x - y));
});

test("withLock gives the result or the error, and releases either way", async () => {
  const client = await clientOf(await startServer());
  expect(await client.withLock("x", () => 7)).toBe(7);
  await expect(client.withLock("x", () => Promise.reject(new Error("mine")))).rejects.toThrow("mine");
  expect(await client.tryLock("x")).not.toBeNull();
});

test("a request that times out or is aborted leaves the queue, and frees those behind it", async () => {
  const [a, b, c] = await clientsOf(await startServer(), "a", "b", "c");
  await a.lock(read("x"));
  await expect(b.lock("x", { timeoutMs: 30 })).rejects.toMatchObject(refusal("TIMEOUT", 'the lock "x"'));
  await expect(b.lock("free", { signal: AbortSignal.abort() })).rejects.toMatchObject({ code: "ABORTED" });
  const controller = new AbortController();
  const writer = await queue(b, "x", { signal: controller.signal });
  const reader = await queue(c, read("x"));
  controller.abort();
  await expect(writer.lock).rejects.toMatchObject({ code: "ABORTED" });
  await reader.lock;
  expect((await a.status()).locks).toMatchObject({ held: 2, waiting: 0 });
});

test("releasing twice does nothing to the next holder", async () => {
  const [a, b] = await clientsOf(await startServer(), "a", "b");
  const first = await a.lock("x");
  await first.release();
  const second = await a.lock("x");
  await first.release();
  expect([await first.isHeld(), await second.isHeld(), await b.tryLock("x")]).toEqual([false, true, null]);
});

test("closing a client releases its locks, aborts their signals and fails its waits", async () => {
  const [a, b] = await clientsOf(await startServer(), "a", "b");
  const held = await a.lock("x", { leaseMs: 3_600_000 });
  await b.lock("y");
  const { lock } = await queue(a, "y");
  await a.close();
  expect(held.signal.reason).toMatchObject({ code: "LOCK_LOST" });
  await expect(lock).rejects.toMatchObject({ code: "CLOSED" });
  await expect(a.lock("z")).rejects.toMatchObject({ code: "CLOSED" });
  expect(await b.tryLock("x")).not.toBeNull();
});

describe("deadlocks", () => {
  test("one request of a cycle fails, naming the cycle, and the others go on", async () => {
    const names = ["x", "y", "z"];
    const clients = await clientsOf(await startServer(), "a", "b", "c");
    const held = await Promise.all(clients.map((client, at) => client.lock(names[at])));
    const outcomes = await Promise.allSettled(
      clients.map(async (client, at) => {
        await using _first = held[at];
        await using _second = await client.lock(names[(at + 1) % 3]);
      }),
    );
    const failures = outcomes.flatMap(({ reason }) => reason ?? []);
    expect(failures).toMatchObject([{ code: "DEADLOCK" }]);
    for (const [who, name, holder] of ["ayb", "bzc", "cxa"]) {
      expect(failures[0].message).toContain(`"${who}" waits for "${name}", held by "${holder}"`);
    }
  });

  test("asking for a lock inside its own withLock is one", async () => {
    const client = await clientOf(await startServer(), "a");
    await expect(client.withLock(read("x"), () => client.lock("x"))).rejects.toMatchObject(
      refusal("DEADLOCK", '"a" waits for "x", held by "a"'),
    );
  });

  test("independent tasks that only look like a cycle are left to wait", async () => {
    const [a, b] = await clientsOf(await startServer(), "a", "b");
    const finish = [];
    const hold = (client, name) =>
      new Promise((held) => void client.withLock(name, () => new Promise((end) => held(finish.push(end)))));
    await Promise.all([hold(a, "x"), hold(b, "y")]);
    const plain = [await a.lock("p"), await b.lock("q")];
    const independent = { independent: true };
    const waits = [a.lock("y"), b.lock("x"), a.lock("p"), a.lock("q", independent), b.lock("p", independent)];
    const shortestWait = async () =>
      Math.min(...(await a.status()).locks.locks.flatMap(({ waiters }) => waiters.map((w) => w.waitedMs)));
    await expect.poll(shortestWait, SLOW).toBeGreaterThan(1600);
    expect((await a.status()).locks).toMatchObject({ waiting: 5, deadlocks: 0 });
    for (const end of finish) end();
    await Promise.all([...plain, ...waits].map(async (lock) => (await lock).release()));
  });
});

test("bad arguments are refused by name, and take nothing", async () => {
  const server = await startServer();
  const client = await clientOf(server);
  const tooMany = Array.from({ length: SERVICE_LIMITS.locksPerGroup + 1 }, (_, at) => `n${at}`);
  const cases = [
    [client.lock(""), "INVALID_ARGUMENT", "name"],
    [client.lock(undefined), "INVALID_ARGUMENT", "name"],
    [client.lock(7), "INVALID_ARGUMENT", "not 7"],
    [client.lock([]), "INVALID_ARGUMENT", "at least one"],
    [client.lock({ name: "x", mode: "shared" }), "INVALID_ARGUMENT", '"read" or "write"'],
    [client.lock("x", { leaseMs: 1 }), "INVALID_ARGUMENT", "leaseMs"],
    [client.lock("x", { timeoutMs: -1 }), "INVALID_ARGUMENT", "timeoutMs"],
    [client.withLock("x"), "INVALID_ARGUMENT", "a function"],
    [client.lock("x".repeat(1025)), "LIMIT_EXCEEDED", "1024"],
    [client.lock(tooMany), "LIMIT_EXCEEDED", "256"],
    [connect(), "INVALID_ARGUMENT", "H5COORD_URL"],
    [connect(server.url, { token: server.token, name: "" }), "INVALID_ARGUMENT", "name"],
  ];
  await Promise.all(cases.map(([call, ...why]) => expect(call).rejects.toMatchObject(refusal(...why))));
  expect((await client.status()).locks.grants).toBe(0);
});

test("a client has a limit of locks, which leaves the others alone", async () => {
  const [a, b] = await clientsOf(await startServer(), "a", "b");
  const { locksPerClient, locksPerGroup } = SERVICE_LIMITS;
  const group = (number) => Array.from({ length: locksPerGroup }, (_, at) => `${number}-${at}`);
  const held = await Promise.all(
    Array.from({ length: locksPerClient / locksPerGroup }, (_, at) => a.lock(group(at), { leaseMs: 60_000 })),
  );
  await expect(a.lock("more")).rejects.toMatchObject(refusal("LIMIT_EXCEEDED", `${locksPerClient} locks`));
  await (await b.lock("more")).release();
  await held[0].release();
  await a.lock("more");
});

test("the queue of a lock has a limit", async () => {
  const [a, b] = await clientsOf(await startServer(), "a", "b");
  const { waitersPerLock } = SERVICE_LIMITS;
  await a.lock("x", { leaseMs: 60_000 });
  for (let at = 0; at < waitersPerLock; at++) b.lock("x").catch(() => {});
  await expect.poll(() => waiting(a), SLOW).toBe(waitersPerLock);
  await expect(a.lock("x")).rejects.toMatchObject(refusal("LIMIT_EXCEEDED", `${waitersPerLock} requests`));
});
