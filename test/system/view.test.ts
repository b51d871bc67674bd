// The page of `h5coord view` in Chromium.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { open } from "../../client/index.ts";
import { launchChromium } from "../support/browser.ts";
import { startJob } from "../support/jobs.ts";
import { startPythonJob } from "../support/python-job.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startView } from "../support/view.ts";

const SLOW = { timeout: 90_000 };
const LONG = { timeout: 400_000 };
const growing = (dtype, ...row) => ({ dtype, shape: [0, ...row], maxShape: [null, ...row] });

let browser;
beforeAll(async () => void (browser = await launchChromium()));
afterAll(() => browser.close());

async function visit(url) {
  const page = await browser.newPage({ viewport: { width: 1180, height: 620 } });
  onTestFinished(() => page.close());
  page.setDefaultTimeout(SLOW.timeout);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on(
    "console",
    (message) => /Content.Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  const folder = url.split("#")[0];
  page.on("request", (sent) => sent.url().startsWith(folder) || faults.push(sent.url()));
  await page.goto(url);
  const item = (path) => page.locator(`[data-path=${JSON.stringify(path)}]`);
  const shows = (text) => page.locator("main").getByText(text).first().waitFor();
  const hasRows = (count) =>
    page
      .getByLabel("Length")
      .getByText(new RegExp(`^${count} rows?`))
      .waitFor();
  /** The tooltip at a share of the plot's width and height. */
  const pointAt = async (x, y) => {
    // Until the plot gives it a width, a canvas measures 300 by 150.
    const box = await page.locator("canvas[width]").boundingBox();
    // It moves a little first, since the tooltip is worked out only when the pointer moves.
    for (const nudge of [1, 0])
      await page.mouse.move(Math.round(box.x + x * box.width) + nudge, Math.round(box.y + y * box.height));
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))));
    return (await page.locator(".visx-tooltip").allInnerTexts()).join().replace(/\s+/g, " ");
  };
  const zoomIn = async (x, y) => {
    await expect.poll(() => pointAt(x, y), SLOW).not.toBe("");
    for (let turn = 0; turn < 8; turn++) await page.mouse.wheel(0, -200);
    await page.getByRole("button", { name: "Reset zoom" }).waitFor();
  };
  return { page, faults, item, shows, hasRows, pointAt, zoomIn };
}

async function writing(path, options) {
  const file = await open(path, "a", { durability: "process", ...options });
  onTestFinished(() => file.close());
  return file;
}

async function listening(server) {
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

test(
  "a NeXus curve grows from nothing under the user's zoom, and the strip shows its writers",
  LONG,
  async () => {
    const path = join(scratchFolder(), "run.h5");
    const file = await writing(path);
    const attrs = { NX_class: "NXdata", signal: "counts", axes: "time" };
    const scan = await file.createGroup("scan", { attrs });
    const { url } = await startView([`${path}:/scan`]);
    const { page, faults, item, shows, hasRows, pointAt, zoomIn } = await visit(url);
    await shows(/counts/);
    const counts = await scan.createDataset("counts", growing("float64"));
    await scan.createDataset("time", growing("float64"));
    await item("/scan/time").waitFor();
    await shows("has no values yet");

    const python = startPythonJob({
      prefix: ["env", `PYTHONPATH=${join(import.meta.dirname, "../../client/python")}`],
    });
    await python(
      `f = h5coord.File("${path}", "a", durability="process"); f["scan/time"].append(numpy.arange(20.0))`,
    );
    const tens = (start, length) => Array.from({ length }, (_, i) => 10 * (start + i));
    // The signal is ahead of its axis.
    await counts.append(tens(0, 30));
    await hasRows(20);
    await zoomIn(0.5, 0.5);
    const canvas = await page.locator("canvas").elementHandle();
    const edges = async () => [await pointAt(0.2, 0.5), await pointAt(0.8, 0.5)];
    // The zoom has settled when it reads the same twice.
    let zoomed;
    const settled = async () => (String(zoomed) === String((zoomed = await edges())) ? String(zoomed) : "");
    await expect.poll(settled, SLOW).toMatch(/^time = ([5-9])\s?\1[0] .*,time = (1[0-4])\s?\2[0] /);

    await counts.append(tens(30, 170));
    await python(`f["scan/time"].append(numpy.arange(20.0, 200))`);
    await hasRows(200);
    await expect.poll(edges, SLOW).toEqual(zoomed);
    await page.getByRole("button", { name: "Reset zoom" }).click();
    await expect.poll(() => pointAt(0.999, 0.5), SLOW).toMatch(/^time = 199\s?1990 /);
    await item("/scan").click();
    await counts.write([199], [1985]);
    await expect.poll(() => pointAt(0.999, 0.5), SLOW).toMatch(/^time = 199\s?1985 /);
    expect(await canvas.evaluate((element) => element.isConnected)).toBe(true);

    const writers = () => page.getByLabel("Writers").locator("li").allTextContents();
    await expect
      .poll(() => python(`f.attrs["n"] = f.attrs.get("n", 0) + 1; 0`).then(writers), SLOW)
      .toEqual([
        expect.stringMatching(`^node.* 0/s.*:${process.pid}$`),
        expect.stringMatching(/^python.* (0\.|[1-9])[\d.]*\/s/),
      ]);
    await Promise.all([python("f.close()"), file.close()]);
    await page.getByText("No writers").waitFor();
    expect(faults).toEqual([]);
  },
);

test("an image stack follows its last frame until the user picks one", LONG, async () => {
  const path = join(scratchFolder(), "run.h5");
  const writer = startJob({});
  await writer(`globalThis.file = await open("${path}", "a", { stripes: { count: 2, size: 4096 } });
    await file.createGroup("data", { attrs: { NX_class: "NXdata", signal: "frames" } });
    globalThis.frames = await file.createDataset("data/frames", ${JSON.stringify(growing("uint16", 12, 16))});`);
  // A pixel tells its frame and its column.
  const append = (frame) =>
    writer(`await frames.append(Uint16Array.from({ length: 192 }, (_, i) => ${100 * frame} + (i % 16)))`);
  for (const frame of [0, 1]) await append(frame);
  const { page, faults, hasRows, pointAt, zoomIn } = await visit((await startView([path])).url);
  const expectPixel = (text) => expect.poll(() => pointAt(0.52, 0.46), SLOW).toMatch(text);
  await expectPixel("x=8, y=6 108 ");
  await zoomIn(0.52, 0.46);
  await append(2);
  await expectPixel("x=8, y=6 208 ");

  const [slider, follow] = [page.getByRole("slider", { name: "D0" }), page.getByLabel("Follow the last")];
  expect(await slider.getAttribute("aria-valuenow")).toBe("2");
  await slider.press("ArrowDown");
  await expectPixel("x=8, y=6 108 ");
  await append(3);
  await hasRows(4);
  await expectPixel("x=8, y=6 108 ");
  expect([await slider.getAttribute("aria-valuenow"), await follow.isChecked()]).toEqual(["1", false]);
  await follow.check();
  await expectPixel("x=8, y=6 308 ");
  expect(await page.getByRole("button", { name: "Reset zoom" }).isVisible()).toBe(true);

  await page.getByRole("button", { name: "Reset zoom" }).click();
  await page.getByLabel("Dimension as x axis").getByRole("radio", { name: "D1" }).click();
  await append(4);
  await expect.poll(() => pointAt(0.51, 0.01), SLOW).toMatch("x=6, y=15 415 ");

  // Over a slow line, the next frame is nearly always on its way when the user takes hold of the slider.
  let hold;
  const held = new Promise((resolve) => (hold = resolve));
  await page.route("**/values", (route) =>
    route.request().postDataJSON().part[0] === 5 ? hold(route) : route.continue(),
  );
  await append(5);
  const nextFrame = await held;
  await slider.hover();
  await page.mouse.down();
  await nextFrame.continue();
  await page.mouse.move((await slider.boundingBox()).x, 570, { steps: 3 });
  await page.mouse.up();
  await hasRows(6);
  await expect.poll(() => pointAt(0.51, 0.01), SLOW).toMatch("x=6, y=15 15 ");
  expect(faults).toEqual([]);
});

test(
  "through a forwarded port, a file at rest shows its names and values as text, and a slice of 100 GB",
  LONG,
  async () => {
    const path = join(scratchFolder(), "run.h5");
    const markup = '<img src=x onerror="document.title=1">';
    const file = await writing(path);
    await file.createDataset(markup, {
      dtype: { fields: { [markup]: "string" } },
      data: [{ [markup]: `${markup}!` }],
      attrs: { [markup]: markup },
    });
    const stack = await file.createDataset("stack", {
      dtype: "uint16",
      shape: [200_000, 512, 512],
      chunks: [1, 512, 512],
    });
    await stack.write([199_999], new Uint16Array(512 * 512).fill(77));
    await file.createDataset("long", { dtype: "float64", shape: [2e10], chunks: [4096] });
    await file.close();

    const view = await startView([path]);
    const url = new URL(view.url);
    const { port } = url;
    const forward = createTcpServer((socket) =>
      pipeline(socket, connect(Number(port), "127.0.0.1"), socket, () => {}),
    );
    url.host = `localhost:${await listening(forward)}`;
    const { page, faults, item, shows, pointAt } = await visit(url.href);
    await item("/long").click();
    await shows("has 20,000,000,000 values, and at most 5,000,000 can be shown");
    await item("/stack").click();
    await page.getByRole("slider", { name: "D0" }).press("End");
    await expect.poll(() => pointAt(0.5, 0.5), SLOW).toMatch(" 77 (uint16)");

    await item(`/${markup}`).click();
    await page.waitForURL(/#path=%2F%3Cimg/);
    await page.reload();
    await shows(`${markup}!`);
    await page.getByRole("tab", { name: "Inspect" }).click();
    await page.getByRole("rowheader", { name: markup }).waitFor();
    expect([await page.locator("img").count(), await page.title()]).toEqual([0, "run.h5 – h5coord"]);
    await (await (await writing(path)).dataset(markup)).attrs.set("later", "a new value");
    await shows("a new value");

    view.child.kill("SIGINT");
    expect(await view.exited).toMatchObject({ status: 0, stdout: `${view.url}\n` });
    await page.getByRole("status").getByText("does not answer").waitFor();
    await shows("a new value");
    expect(faults).toEqual([]);
  },
);

test("tables and curves are exported as text, and a plot hides no rows for good", LONG, async () => {
  const path = join(scratchFolder(), "run.h5");
  const file = await writing(path);
  await file.createDataset("table", {
    dtype: {
      fields: {
        "=name, first": "string",
        day: "datetime64[D]",
        pair: { array: "int8", shape: [2] },
        x: "float64",
      },
    },
    data: [
      { "=name, first": "=1+1", day: "2024-05-06", pair: [1, 2], x: -1.5 },
      { "=name, first": 'a,"b"\nc', day: "NaT", pair: [3, 4], x: NaN },
    ],
  });
  await file.createDataset("@curve", { data: [-1, 2] });
  await file.link("lost", { file: "gone.h5", path: "/x" });
  const scan = await file.createGroup("scan", { attrs: { NX_class: "NXdata", signal: "y", axes: "x" } });
  await scan.createDataset("y", { data: [1, 2, 3, 4], maxShape: [null] });
  await scan.createDataset("x", { data: [1, 2] });
  const { page, faults, item, shows, hasRows } = await visit((await startView([`${path}:/table`])).url);
  const exported = async () => {
    await page.getByRole("button", { name: "Export" }).click();
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByText("Export to CSV").click(),
    ]);
    return readFileSync(await download.path(), "utf8");
  };
  await page.setViewportSize({ width: 1600, height: 400 });
  await shows("2024-05-06");
  expect(await exported()).toBe(
    `"'=name, first",day,pair,x\n'=1+1,2024-05-06,"[1, 2]",-1.5\n"a,""b""\nc",NaT,"[3, 4]",NaN\n`,
  );
  await item("/@curve").click();
  await page.locator("canvas").waitFor();
  expect(await exported()).toBe("x,'@curve\n0,-1\n1,2");
  await item("/lost").click();
  await shows("This link to /x in gone.h5 cannot be followed");
  await item("/scan").click();
  await hasRows(4);

  const searches = [];
  await page.route("**/paths", (route) => void searches.push(route));
  await page.getByRole("tab", { name: "Search" }).click();
  await page.getByLabel("Path to search").fill("curve");
  await (await scan.dataset("y")).append([5]);
  await hasRows(5);
  expect(searches).toHaveLength(1);
  await searches[0].continue();
  await shows("/@curve");
  expect(faults).toEqual([]);
});

test(
  "it works behind a proxy like JupyterHub's, which keeps the Host and cuts off its prefix",
  LONG,
  async () => {
    const path = join(scratchFolder(), "run.h5");
    const log = await (await writing(path)).createDataset("log", growing("string"));
    const hub = createServer((incoming, outgoing) => {
      const [, port, rest] = /^\/user\/ada\/proxy\/(\d+)(\/.*)/.exec(incoming.url);
      const { method, headers } = incoming;
      const onward = request({ host: "127.0.0.1", port, path: rest, method, headers }, (answer) =>
        pipeline(answer, outgoing.writeHead(answer.statusCode, answer.headers), () => {}),
      );
      pipeline(
        incoming,
        onward.on("error", () => outgoing.destroy()),
        () => {},
      );
    });
    // Chromium takes any name under .localhost for this host.
    const prefix = `http://hub.localhost:${await listening(hub)}/user/ada/`;
    const env = { JUPYTERHUB_SERVICE_PREFIX: "/user/ada/", JUPYTERHUB_PUBLIC_URL: prefix };
    const { url } = await startView([`${path}:/log/`], { env });
    expect(url).toMatch(`${prefix}proxy/`);
    expect(url).toMatch(/#path=%2Flog$/);
    const { faults, shows } = await visit(url);
    for (const line of ["first line", "second line"]) {
      await log.append([line]);
      await shows(line);
    }
    expect(faults).toEqual([]);
  },
);
