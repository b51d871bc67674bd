// How soon the page of `h5coord view` shows a change in Chromium, and what an open page costs a writer.
//   npm run bench -- view [SAMPLES]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type Dataset, type File, open } from "h5coord";
import type { Browser, Page } from "playwright-core";
import { launchChromium } from "../test/support/browser.ts";
import { wholeNumber } from "./service/site.ts";
import { inProject, inScratchFolder, median, quantile } from "./support.ts";

const SIDE = 512;
const FIRST_POINTS = 10_000;
/** The page asks this often, so the changes are spread evenly over that time. */
const POLL_MS = 200;
const WRITING_MS = 4000;
const ROUNDS = 3;

interface Scene {
  browser: Browser;
  file: File;
  samples: number;
}

interface Growing {
  dataset: Dataset;
  /** Resolves with the dataset's new length. */
  grow: () => Promise<number>;
}

async function curveIn(file: File, name: string): Promise<Growing> {
  const data = Float64Array.from({ length: FIRST_POINTS }, (_, at) => Math.sin(at / 100));
  const dataset = await file.createDataset(name, { data, maxShape: [null] });
  let at = FIRST_POINTS;
  return { dataset, grow: async () => 1 + (await dataset.append([Math.sin(at++ / 100)])) };
}

async function stackIn(file: File, name: string): Promise<Growing> {
  const data = Uint16Array.from({ length: SIDE * SIDE }, (_, at) => at % 1000);
  const shape = [1, SIDE, SIDE];
  const dataset = await file.createDataset(name, {
    data,
    shape,
    chunks: shape,
    maxShape: [null, SIDE, SIDE],
  });
  return { dataset, grow: async () => 1 + (await dataset.append(data)) };
}

async function watching<T>(
  { browser, file }: Scene,
  { path }: Dataset,
  use: (page: Page) => Promise<T>,
): Promise<T> {
  const args = [inProject("dist/cli/main.js"), "view", `${file.filename}:${path}`];
  const command = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "ignore"] });
  // The page's policy would refuse the code that `drawn` runs in it.
  const page = await browser.newPage({ viewport: { width: 1180, height: 620 }, bypassCSP: true });
  try {
    const [url] = await once(createInterface(command.stdout), "line", {
      signal: AbortSignal.timeout(30_000),
    });
    await page.goto(url);
    await page.locator("canvas").waitFor();
    return await use(page);
  } finally {
    await page.close();
    command.kill();
  }
}

/** Resolves when the browser has drawn a page on which that element's text starts so. */
async function drawn(page: Page, selector: string, text: string): Promise<void> {
  const element = `document.querySelector(${JSON.stringify(selector)})`;
  await page.waitForFunction(`${element}?.textContent.startsWith(${JSON.stringify(text)})`);
  await page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
}

/** `change` resolves, once it is acknowledged, with what the page must then show. */
function delays(
  scene: Scene,
  shown: Dataset,
  change: (sample: number) => Promise<[selector: string, text: string]>,
): Promise<object> {
  return watching(scene, shown, async (page) => {
    const times: number[] = [];
    for (let sample = 0; sample < scene.samples; sample++) {
      await sleep(POLL_MS * (1 + sample / scene.samples));
      const expected = await change(sample);
      const began = performance.now();
      await drawn(page, ...expected);
      times.push(performance.now() - began);
    }
    return { "median, ms": Math.round(median(times)), "longest, ms": Math.round(Math.max(...times)) };
  });
}

function lengthShown(length: number): [selector: string, text: string] {
  return ['[aria-label="Length"]', `${length.toLocaleString("en")} rows`];
}

function growthDelays(scene: Scene, { dataset, grow }: Growing): Promise<object> {
  return delays(scene, dataset, async () => lengthShown(await grow()));
}

async function appendTimes({ grow }: Growing): Promise<number[]> {
  const times: number[] = [];
  for (const end = performance.now() + WRITING_MS; performance.now() < end;) {
    const began = performance.now();
    await grow();
    times.push(performance.now() - began);
  }
  return times;
}

async function cost(scene: Scene, growing: Growing): Promise<object> {
  const alone: number[][] = [];
  const watched: number[][] = [];
  // Node optimizes the code during these first calls.
  await appendTimes(growing);
  while (watched.length < ROUNDS) {
    alone.push(await appendTimes(growing));
    await watching(scene, growing.dataset, async (page) => {
      watched.push(await appendTimes(growing));
      // A page that had stalled would cost the writer nothing.
      await drawn(page, ...lengthShown(await growing.grow()));
    });
  }
  const rateOf = (rounds: number[][]): number =>
    (1000 * median(rounds.map(({ length }) => length))) / WRITING_MS;
  const p99Of = (rounds: number[][]): number => Number(quantile(rounds.flat(), 0.99).toFixed(1));
  return {
    "appends a second": Math.round(rateOf(alone)),
    watched: Math.round(rateOf(watched)),
    ratio: Number((rateOf(watched) / rateOf(alone)).toFixed(2)),
    "p99, ms": p99Of(alone),
    "p99 watched": p99Of(watched),
  };
}

export async function run([count = "20"]: string[]): Promise<void> {
  const samples = wholeNumber("SAMPLES", count);
  await using browser = await launchChromium();
  await inScratchFolder(async (folder) => {
    await using file = await open(join(folder, "run.h5"), "x");
    const scene = { browser, file, samples };
    const [curve, stack] = [await curveIn(file, "curve"), await stackIn(file, "stack")];
    console.table({
      "a new point": await growthDelays(scene, curve),
      "a new frame": await growthDelays(scene, stack),
      "a new group": await delays(scene, curve.dataset, async (sample) => {
        const name = `group${sample}`;
        await file.createGroup(name);
        return [`[data-path="/${name}"]`, name];
      }),
    });
    console.table({ points: await cost(scene, curve), frames: await cost(scene, stack) });
  });
}
