import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { connect } from "../../client/services/index.ts";
import { clientOf, faultyLink, refusal, startServer } from "./support.ts";

test("with no URL, connect fails", async () => {
  await expect(connect()).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "H5COORD_URL"));
});

test("a coordinator that is not there is reported by its URL", async () => {
  const server = await startServer();
  await server.close();
  await expect(connect(server.url, { reconnectTimeoutMs: 50 })).rejects.toMatchObject(
    refusal("UNREACHABLE", server.url),
  );
});

test("a coordinator that is too busy to answer the first attempt is tried again", async () => {
  const link = await faultyLink(await startServer());
  link.lose("everything");
  const [client] = await Promise.all([clientOf(link), sleep(4000).then(link.heal)]);
  expect((await client.status()).pid).toBe(process.pid);
});
