// What `serve` refuses, over real sockets. After each refusal it still serves.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Connection } from "../../client/session/connection.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { routeTo } from "../../client/session/route.ts";
import { MAX_HTTP_CONNECTIONS } from "../../coordinator/server/gateway.ts";
import { serve } from "../../processes/server.ts";
import { LIMITS } from "../../shared/limits.ts";
import { encodeFrame } from "../../shared/protocol/frame.ts";
import { scratchFolder } from "../support/scratch.ts";
import { acquire, greetedClient, hello, httpGet, rawClient } from "./raw-client.ts";

const env = nodeEnvironment();
const refusal = (code, text) => ({ code, message: expect.stringContaining(text) });

async function start(options = {}) {
  const server = await serve({ port: 0, state: scratchFolder(), logLevel: "silent", ...options });
  onTestFinished(() => server.close());
  return server;
}

async function statusOf(url, { reconnectTimeoutMs, ...credentials }) {
  const connection = new Connection(env, routeTo(env, url, credentials), { reconnectTimeoutMs });
  return connection.status().finally(() => connection.close());
}

const clientsOf = async (server) =>
  (await (await httpGet(server, "/status", server.token)).json()).clients.map(({ name }) => name);

test("a missing or wrong token is refused, and nothing is served before the handshake", async () => {
  const { url, token } = await start();
  await expect(statusOf(url, {})).rejects.toMatchObject(refusal("UNAUTHORIZED", "needs a token"));
  for (const wrong of [token.slice(0, -1), `${token}0`, token.toUpperCase()]) {
    await expect(statusOf(url, { token: wrong })).rejects.toMatchObject(
      refusal("UNAUTHORIZED", "refused the token"),
    );
  }
  expect(await (await rawClient(url)).ask(hello(""))).toMatchObject({ code: "UNAUTHORIZED" });
  const early = await rawClient(url);
  expect(await early.ask({ type: "status" })).toMatchObject(refusal("PROTOCOL", "hello"));
  await early.closed;
  expect((await statusOf(url, { token })).pid).toBe(process.pid);
});

test("the read-only token sees the status and takes no lock", async () => {
  const { url, readToken } = await start();
  const reader = await greetedClient({ url, token: readToken });
  expect(await reader.ask({ type: "status" })).toMatchObject({ type: "ok" });
  expect(await reader.ask(acquire(1, "a"))).toMatchObject({ code: "READ_ONLY" });
  await expect(start({ token: "same", readToken: "same" })).rejects.toMatchObject(
    refusal("INVALID_ARGUMENT", "differ"),
  );
});

test("another protocol version is refused by name", async () => {
  const { url, token } = await start();
  expect(await (await rawClient(url)).ask(hello(token, { protocol: 99 }))).toMatchObject(
    refusal("PROTOCOL", "client 99"),
  );
});

test("a web page cannot connect, even with the token", async () => {
  const { url } = await start();
  for (const origin of ["https://example.org", "null", ""]) {
    await expect(rawClient(url, { headers: { origin } })).rejects.toThrow("403");
  }
});

test("malformed frames end their connection, and malformed messages get an answer", async () => {
  const server = await start();
  const claiming = encodeFrame([{ type: "ping", bytes: Buffer.alloc(9) }]).subarray(0, -1);
  const frames = [
    "text",
    Buffer.alloc(0),
    Buffer.from([9, 0, 0, 0, 1]),
    Buffer.from([1, 0, 0, 0, 0xc1]),
    encodeFrame([{}]),
    claiming,
  ];
  for (const frame of frames) {
    const client = await greetedClient(server);
    client.socket.send(frame);
    await client.closed;
    expect(client.received.at(-1)).toMatchObject(refusal("PROTOCOL", "Malformed frame"));
  }
  const client = await greetedClient(server);
  expect(await client.ask({ type: "constructor" })).toMatchObject(refusal("PROTOCOL", "does not know"));
  expect(await client.ask(acquire(-1, "a"))).toMatchObject(refusal("PROTOCOL", '"request"'));
  expect(await client.ask(acquire(1, "a".repeat(LIMITS.nameLength + 1)))).toMatchObject({
    code: "LIMIT_EXCEEDED",
  });
  expect(await client.ask(acquire(1, "a".repeat(LIMITS.nameLength)))).toMatchObject({ outcome: "granted" });
});

test("only a small frame is taken before the handshake, finished or not", async () => {
  const { url } = await start();
  const stranger = await rawClient(url);
  stranger.socket.send(Buffer.alloc(2 * LIMITS.helloBytes), { fin: false });
  expect(await stranger.closed).toEqual({
    code: 1009,
    reason: `a handshake may have ${LIMITS.helloBytes} bytes`,
  });
});

test("a frame past the limit is refused, and a large one below it is served", async () => {
  const client = await greetedClient(await start());
  expect(await client.ask({ type: "ping", bytes: Buffer.alloc(LIMITS.frameBytes - 100) })).toMatchObject({
    type: "ok",
  });
  client.socket.send(Buffer.alloc(LIMITS.frameBytes + 1));
  expect((await client.closed).code).toBe(1009);
});

test("connections that skip the handshake give way to real clients", async () => {
  const server = await start();
  const oldest = await rawClient(server.url);
  await Promise.all(Array.from({ length: LIMITS.unauthenticatedConnections }, () => rawClient(server.url)));
  await oldest.closed;
  expect(oldest.received).toMatchObject([refusal("LIMIT_EXCEEDED", "handshake")]);
  await greetedClient(server);
});

test("idle HTTP connections give way too, and never push out a client", async () => {
  const server = await start();
  const client = await greetedClient(server);
  const idle = [];
  onTestFinished(() => idle.forEach((socket) => socket.destroy()));
  const open = () =>
    once(idle[idle.push(connect(new URL(server.url).port, "127.0.0.1").resume()) - 1], "connect");
  await open();
  const ended = once(idle[0], "close");
  await Promise.all(Array.from({ length: MAX_HTTP_CONNECTIONS }, open));
  await ended;
  // A time-out would have said so, and taken the others too.
  expect([idle[0].bytesRead, idle.at(-1).destroyed]).toEqual([0, false]);
  expect(await client.ask({ type: "ping" })).toMatchObject({ type: "ok" });
  await greetedClient(server);
});

test("silent connections of both kinds are ended", async () => {
  const server = await start();
  const socket = connect(new URL(server.url).port, "127.0.0.1").resume();
  await Promise.all([once(socket, "close"), rawClient(server.url).then((client) => client.closed)]);
  expect(await clientsOf(server)).toEqual([]);
});

test("a client that stops reading is dropped", async () => {
  const server = await start();
  const client = await greetedClient(server, { name: "deaf" });
  await Promise.all(
    Array.from({ length: 1000 }, (_, at) => client.ask(acquire(at, String(at).padEnd(1000, ".")))),
  );
  client.socket.pause();
  // Each answer has a megabyte.
  let asked = 0;
  for (; asked < 400 && (await clientsOf(server)).includes("deaf"); asked += 20) {
    client.socket.send(encodeFrame(Array.from({ length: 20 }, () => ({ type: "status", id: 1 }))));
  }
  expect(asked).toBeGreaterThan(100);
  expect(asked).toBeLessThan(220);
  expect(await clientsOf(server)).toEqual([]);
});

test("the status, metrics and page data need a token; health does not", async () => {
  const server = await start();
  for (const path of ["/status", "/metrics", "/page.json"]) {
    const codes = [undefined, "wrong", server.readToken, server.token].map(
      async (token) => (await httpGet(server, path, token)).status,
    );
    expect(await Promise.all(codes)).toEqual([401, 401, 200, 200]);
  }
  expect(await (await httpGet(server, "/healthz")).json()).toEqual({ status: "ok", role: "active" });
  expect((await httpGet(server, "/index.html")).status).toBe(404);
});

test("plain ws off loopback is refused before anything listens", async () => {
  for (const host of ["0.0.0.0", "::", "0"]) {
    await expect(start({ host })).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "--insecure"));
  }
});

test("with TLS, clients must trust the certificate, and plain ones get nowhere", async () => {
  const [tlsCert, tlsKey] = ["cert.pem", "key.pem"].map((name) => join(scratchFolder(), name));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-out", tlsCert, "-keyout", tlsKey], { stdio: "ignore" });
  await expect(start({ tlsCert })).rejects.toMatchObject(refusal("INVALID_ARGUMENT", "go together"));
  await expect(start({ tlsCert, tlsKey: tlsCert })).rejects.toMatchObject(
    refusal("INVALID_ARGUMENT", "fit together"),
  );
  const server = await start({ tlsCert, tlsKey });
  const { url, token } = server;
  expect(url).toMatch(/^wss:/);
  await expect(statusOf(url, { token })).rejects.toMatchObject(refusal("UNREACHABLE", "H5COORD_CA"));
  await expect(statusOf(url.replace("wss", "ws"), { token, reconnectTimeoutMs: 50 })).rejects.toMatchObject({
    code: "UNREACHABLE",
  });
  vi.stubEnv("H5COORD_CA", tlsCert);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await statusOf(url, { token })).pid).toBe(process.pid);
  await expect(statusOf((await start()).url.replace("ws", "wss"), {})).rejects.toThrow("does not speak TLS");
});
