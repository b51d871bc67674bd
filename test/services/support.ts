import { once } from "node:events";
import { connect as connectSocket, createServer } from "node:net";
import { expect, onTestFinished } from "vitest";
import { connect } from "../../client/services/index.ts";
import { serve } from "../../processes/server.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNode, startServe } from "../support/serve.ts";

export const SLOW = { timeout: 30_000 };

export const refusal = (code, text = "") => ({ code, message: expect.stringContaining(text) });

/** A coordinator in this process. */
export async function startServer(options = {}) {
  const server = await serve({ port: 0, state: scratchFolder(), logLevel: "silent", ...options });
  onTestFinished(() => server.close());
  return server;
}

/** A coordinator in a process of its own. `restart` ends it with a signal, and starts it on the same state. */
export async function restartableServer() {
  let server = await startServe();
  const { url, token, state, port, env } = server;
  const stop = (signal = "SIGKILL") => server.stop(signal);
  const start = async () => void (server = await startServe({ state, port }));
  return { url, token, state, env, stop, start, restart: (signal = "SIGKILL") => stop(signal).then(start) };
}

export async function clientOf({ url, token }, name, options = {}) {
  const client = await connect(url, { token, name, ...options });
  onTestFinished(() => client.close());
  return client;
}

export function clientsOf(server, ...names) {
  return Promise.all(names.map((name) => clientOf(server, name)));
}

/** Runs code in a process that has `client`, and resolves when it has printed something. */
export async function clientProcess({ url, token }, name, code) {
  const index = new URL("../../dist/client/index.js", import.meta.url);
  const script = `const client = await (await import("${index}")).connect(undefined, { name: "${name}" }); ${code}`;
  const started = startNode(["--input-type=module", "-e", script], {
    env: { H5COORD_URL: url, H5COORD_TOKEN: token },
  });
  const ended = await Promise.race([once(started.child.stdout, "data").then(() => {}), started.exited]);
  if (ended) throw new Error(`${name} ended early: ${ended.stderr}`);
  return started;
}

/** A way to the server that can lose what is sent, in both directions or only on the way back. */
export async function faultyLink({ url, token }) {
  const sockets = new Set();
  let losing = "nothing";
  const relay = createServer((near) => {
    const far = connectSocket(new URL(url).port, "127.0.0.1");
    near.on("data", (bytes) => losing === "everything" || far.write(bytes));
    far.on("data", (bytes) => losing === "nothing" && near.write(bytes));
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay().on("error", () => {}));
      socket.on("close", () => losing === "nothing" && [near, far].forEach((end) => end.destroy()));
    }
  }).listen(0, "127.0.0.1");
  const heal = () => {
    losing = "nothing";
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
  onTestFinished(() => {
    relay.close();
    heal();
  });
  await once(relay, "listening");
  return { url: `ws://127.0.0.1:${relay.address().port}`, token, lose: (what) => void (losing = what), heal };
}

/** Whether the promise is still open after all that the client has sent so far was answered. */
export async function isPending(client, promise) {
  let pending = true;
  const settle = () => (pending = false);
  promise.then(settle, settle);
  // Its answer waits for the journal, as a grant does.
  await (await client.lock("round trip")).release();
  return pending;
}
