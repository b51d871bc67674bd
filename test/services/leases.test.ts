// Locks whose holders, waiters or coordinator fail.
import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import {
  clientOf,
  clientProcess,
  clientsOf,
  faultyLink,
  isPending,
  refusal,
  restartableServer,
  SLOW,
  startServer,
} from "./support.ts";

const FOREVER = { leaseMs: 3_600_000 };
const locksOf = async (client) => (await client.status()).locks;
const STAY = "console.log('ready'); setInterval(() => {}, 1000);";

test("a lease runs from the grant, and is renewed for as long as the lock is held", async () => {
  const [a, b] = await clientsOf(await startServer(), "a", "b");
  const leaseMs = 1000;
  const [renewed, first] = [await a.lock("renewed", { leaseMs }), await a.lock("x")];
  const next = b.lock("x", { leaseMs });
  const waitedMs = async () => (await locksOf(a)).locks[0].waiters[0]?.waitedMs ?? 0;
  await expect.poll(waitedMs, SLOW).toBeGreaterThan(1.5 * leaseMs);
  await first.release();
  expect([(await next).signal.aborted, await (await next).isHeld()]).toEqual([false, true]);
  expect([await renewed.isHeld(), (await locksOf(a)).expiries]).toEqual([true, 0]);
});

test("a holder that is cut off is told before the lock passes on", async () => {
  const server = await startServer();
  const link = await faultyLink(server);
  const [holder, next] = [await clientOf(link), await clientOf(server)];
  const order = [];
  const work = holder.withLock(
    "x",
    async (lock) => {
      lock.signal.addEventListener("abort", () => order.push("aborted"));
      link.lose("everything");
      const { token } = await next.lock("x");
      order.push("passed on");
      expect(token).toBeGreaterThan(lock.token);
      link.heal();
    },
    { leaseMs: 600 },
  );
  await expect(work).rejects.toMatchObject(refusal("LOCK_LOST", '"x"'));
  expect(order).toEqual(["aborted", "passed on"]);
  expect(await holder.tryLock("x")).toBeNull();
});

test("a grant whose answer was lost is not made twice, nor kept when the client gave up", async () => {
  const server = await startServer();
  const link = await faultyLink(server);
  const [client, observer] = [await clientOf(link), await clientOf(server)];
  const controller = new AbortController();
  link.lose("answers");
  const kept = client.lock("kept", FOREVER);
  const dropped = client.lock("dropped", { ...FOREVER, signal: controller.signal });
  await expect.poll(async () => (await locksOf(observer)).held, SLOW).toBe(2);
  link.lose("everything");
  controller.abort();
  await expect(dropped).rejects.toMatchObject({ code: "ABORTED" });
  link.heal();
  await kept;
  await observer.lock("dropped");
  expect(await locksOf(observer)).toMatchObject({ grants: 3, held: 2 });
});

test("a killed holder's lock passes on at once, and a killed waiter is skipped", async () => {
  const server = await startServer();
  const client = await clientOf(server, "survivor");
  const holder = await clientProcess(
    server,
    "holder",
    `await client.lock("x", { leaseMs: 3600000 }); ${STAY}`,
  );
  const waiter = await clientProcess(
    server,
    "waiter",
    `void client.lock("x"); await client.status(); ${STAY}`,
  );
  const lock = client.lock("x");
  await expect.poll(async () => (await locksOf(client)).waiting, SLOW).toBe(2);
  waiter.child.kill("SIGKILL");
  await expect.poll(async () => (await locksOf(client)).waiting, SLOW).toBe(1);
  holder.child.kill("SIGKILL");
  await lock;
  expect(await locksOf(client)).toMatchObject({ grants: 2, expiries: 0 });
});

test("a paused process loses what it holds, sees that first on waking, and is passed over meanwhile", async () => {
  const server = await startServer();
  const client = await clientOf(server, "running");
  const first = await client.lock("awaited");
  const code = `const held = await client.lock("held", { leaseMs: 2000 });
    const awaited = client.lock("awaited", { leaseMs: 3600000 });
    await client.status();
    process.stdout.write("ready ", () => { process.kill(process.pid, "SIGSTOP"); console.log(held.signal.aborted); });
    await awaited;
    console.log(await held.isHeld());`;
  const paused = await clientProcess(server, "paused", code);
  await (await clientOf(server)).lock("held");
  const silentMs = async () => (await client.status()).clients.find(({ name }) => name === "paused").silentMs;
  await expect.poll(silentMs, SLOW).toBeGreaterThan(2600);
  const second = client.lock("awaited");
  await first.release();
  await (await second).release();
  paused.child.kill("SIGCONT");
  expect(await paused.exited).toMatchObject({ status: 0, stdout: "ready true\nfalse\n" });
});

test("held locks, waits and growing tokens outlast a coordinator's kill and its graceful stop", async () => {
  const server = await restartableServer();
  const [a, b] = await clientsOf(server, "a", "b");
  const held = await a.lock([{ name: "r", mode: "read" }, "w"], FOREVER);
  const released = await a.lock("released", FOREVER);
  await released.release();
  const waiter = b.lock("w");
  let { token } = released;
  for (const signal of ["SIGKILL", "SIGTERM"]) {
    await server.restart(signal);
    expect([await b.tryLock("r"), await isPending(b, waiter), await held.isHeld()]).toEqual([
      null,
      true,
      true,
    ]);
    await using again = await b.tryLock("released", FOREVER);
    expect(again.token).toBeGreaterThan(token);
    ({ token } = again);
  }
  expect(held.signal.aborted).toBe(false);
  await held.release();
  expect((await waiter).token).toBeGreaterThan(token);

  // Without its journal the coordinator knows no holder, but tokens still fence the old one off.
  await server.stop();
  rmSync(join(server.state, "journals"), { recursive: true });
  await server.start();
  expect((await a.lock("w")).token).toBeGreaterThan((await waiter).token);
  expect(await (await waiter).isHeld()).toBe(false);
});

test("an outage longer than the lease aborts the signal, though nobody else gets the lock", async () => {
  const server = await restartableServer();
  const [a, b] = await clientsOf(server, "a", "b");
  const result = a.withLock(
    "x",
    async (lock) => {
      await Promise.all([once(lock.signal, "abort"), server.stop()]);
      await server.start();
      return [await lock.isHeld(), await b.tryLock("x")];
    },
    { leaseMs: 2500 },
  );
  expect(await result).toEqual([true, null]);
});

test("a client whose every answer comes too late gets no lock, and keeps none from others", async () => {
  const server = await startServer();
  const [slow, other] = await Promise.all([clientOf(server), clientOf(server)]);
  const { clock } = slow.connection.env;
  const request = slow.connection.request.bind(slow.connection);
  let lateMs = 0;
  vi.spyOn(slow.connection, "request").mockImplementation((...call) =>
    request(...call).finally(() => (lateMs += 60_000)),
  );
  const wall = vi.spyOn(clock, "wall").mockImplementation(() => Date.now() + lateMs);
  onTestFinished(() => wall.mockRestore());
  const use = vi.fn();
  await expect(slow.withLock("x", use, { leaseMs: 60_000 })).rejects.toMatchObject(
    refusal("LOCK_LOST", "leaseMs"),
  );
  wall.mockRestore();
  expect(use).not.toHaveBeenCalled();
  await other.lock("x", { timeoutMs: 30_000 });
});
