// SCREENSHOT=docs/images/status-page.png renews the picture in the docs.
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect, open } from "../../client/index.ts";
import { flock } from "../../shared/node/flock.ts";
import { acquire, greetedClient } from "../server/raw-client.ts";
import { launchChromium } from "../support/browser.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServe } from "../support/serve.ts";

const SLOW = { timeout: 30_000 };

async function visit(server) {
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1180, height: 600 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (message) => /Content.Security/.test(message.text()) && errors.push(message.text()));
  await page.goto(server.url.replace(/^ws/, "http"));
  const logIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.getByRole("button").click();
  };
  const rows = (title) =>
    page
      .locator("section", { has: page.getByRole("heading", { name: title, exact: true }) })
      .locator("tr:has(td)")
      .evaluateAll((lines) => lines.map((line) => Array.from(line.cells, (cell) => cell.textContent)));
  return { page, errors, logIn, rows };
}

async function pageOfAnotherOrigin() {
  const site = createServer((_request, response) => response.end("another site")).listen(0, "127.0.0.1");
  onTestFinished(() => void site.close());
  await once(site, "listening");
  return `http://127.0.0.1:${site.address().port}/`;
}

async function clientOf({ url, token }, name) {
  const client = await connect(url, { token, name });
  onTestFinished(() => client.close());
  return client;
}

test("the page needs the token, shows names as text, and says when the coordinator is gone", async () => {
  const server = await startServe();
  const name = '<img src=x onerror="document.title=1">';
  await (await greetedClient(server, { name })).ask(acquire(1, name));
  const { page, errors, logIn, rows } = await visit(server);
  await logIn("wröng 温");
  await page.getByText("The token was refused").waitFor();
  expect(await page.locator("main").textContent()).toBe("");

  await logIn(` ${server.token} `);
  await expect
    .poll(() => rows("Locks"), SLOW)
    .toEqual([[name, name, "holds (write)", expect.any(String), expect.any(String)]]);
  expect(await page.locator("img").count()).toBe(0);
  expect(page.url()).not.toContain(server.token);

  const other = await page.context().browser().newPage();
  const connects = (url) =>
    new Promise((answer) =>
      Object.assign(new WebSocket(url), { onopen: () => answer(true), onerror: () => answer(false) }),
    );
  await other.goto(await pageOfAnotherOrigin());
  expect(await other.evaluate(connects, server.url)).toBe(false);

  await server.stop();
  await page.getByText("The coordinator does not answer").waitFor();
  await startServe({ state: server.state, port: server.port });
  await page.getByText("live", { exact: true }).waitFor();
  expect(errors).toEqual([]);
});

test("the page follows writers, waiters, a blocked dump and the files' space", async () => {
  const root = scratchFolder();
  const server = await startServe({ args: ["--root", root] });
  const [detector, reducer, monitor] = await Promise.all(
    ["detector", "reducer-1", "reducer-2"].map((name) => clientOf(server, name)),
  );
  const run = await open(join(root, "run-042.h5"), "a", { coordinator: detector });
  const reduced = await open(join(root, "reduced.h5"), "a", { coordinator: reducer });
  for (let at = 0; at < 12; at++)
    await reduced.createDataset(`pass-${at}`, { data: new Float64Array(30_000 + 9000 * (at % 4)) });
  for (const at of [2, 3, 7]) await reduced.delete(`pass-${at}`);
  const frames = await run.createDataset("frames", {
    dtype: "uint16",
    shape: [0, 64, 64],
    maxShape: [null, 64, 64],
    chunks: [1, 64, 64],
  });
  await Promise.all([run.flush(), reduced.flush()]);
  // What a stock reader does.
  const reader = openSync(join(root, "run-042.h5"), "r");
  await expect.poll(() => flock(reader, "shared")).toBe(true);

  const lock = await reducer.lock("calibration");
  const waiting = monitor.lock([{ name: "calibration", mode: "read" }]);
  await (await reducer.space("row-ids")).allocate(48_000);
  const joining = [reducer, monitor].map((client, rank) => client.join("job-42", { size: 3, rank }));
  let writing = true;
  const writer = (async () => {
    while (writing) await frames.append(new Uint16Array(64 * 64));
  })();

  const { page, errors, logIn, rows } = await visit(server);
  await logIn(server.token);
  await expect
    .poll(() => page.locator(".figure", { hasText: "commits per second" }).textContent(), SLOW)
    .toMatch(/^[1-9]/);
  await expect
    .poll(() => page.locator(".problem").allTextContents(), SLOW)
    .toEqual([expect.stringContaining(`pid ${process.pid}`)]);
  expect((await rows("Locks")).map((row) => row.slice(0, 3))).toEqual([
    ["calibration", "reducer-1", "holds (write)"],
    ["calibration", "reducer-2", "waits (read)"],
  ]);
  expect((await rows("Teams"))[0]).toEqual(["job-42", "2 of 3", "0", expect.stringMatching(/for rank 2$/)]);
  expect((await rows("Clients")).map(([name]) => name)).toEqual(
    expect.arrayContaining(["detector", "reducer-1", "reducer-2"]),
  );
  expect(await page.locator(".map").count()).toBe(2);
  expect(await page.locator(".map .free").count()).toBeGreaterThan(0);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });

  writing = false;
  closeSync(reader);
  await Promise.all([
    writer,
    lock.release(),
    waiting,
    ...joining,
    detector.join("job-42", { size: 3, rank: 2 }),
  ]);
  await expect.poll(() => page.locator(".problem").count(), SLOW).toBe(0);
  await Promise.all([run.close(), reduced.close()]);
  await expect.poll(() => rows("Files"), SLOW).toEqual([]);
  expect(errors).toEqual([]);
});
