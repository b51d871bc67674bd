// Stores what a release leaves when a writer and its local coordinator are killed, between dumps and in the middle of one.
// The release itself does all the writing. Name its built checkout, and a folder for its version:
//   npx tsx test/journal/stored/make-crashes.ts ../release test/journal/stored/crashes/0.1.0
import { spawnSync } from "node:child_process";
import { copyFileSync, cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { blockDumps } from "../stock-reader.ts";

const MAX_TRIES = 200;
const SERIES = 40;
const SUPERBLOCK_BYTES = 96;
const NO_END = Buffer.alloc(8, 0xff);

function isHalfDumped(bytes: Buffer): boolean {
  const at = bytes[8] < 2 ? 40 : 28;
  return bytes.subarray(at, at + 8).equals(NO_END);
}

async function writeAndDie(release: string, path: string, midDump: boolean): Promise<void> {
  const { open } = (await import(
    resolve(release, "dist/client/index.js")
  )) as typeof import("../../../client/index.ts");
  const file = await open(path, "a");
  const series = [];
  for (let at = 0; at < SERIES; at++) {
    const options = { data: new Int32Array([at]), maxShape: [null], chunks: [2] };
    series.push(await file.createDataset(`series/${at}`, options));
  }
  await file.createDataset("gone", { data: new Float64Array(10) });
  await file.flush();
  const reader = await blockDumps(path);
  for (const rows of series) await rows.append([100, 200]);
  await file.delete("gone");
  await file.attrs.set("units", "µm");
  await file.createDataset("ramp", { data: Uint16Array.from({ length: 5000 }, (_, index) => index) });
  const coordinator = Number(readFileSync(`${process.env.H5COORD_HOME}/pid`, "utf8"));
  if (midDump) {
    const dumped = readFileSync(path).subarray(SUPERBLOCK_BYTES);
    await reader.close();
    for (const deadline = Date.now() + 3000; Date.now() < deadline;) {
      const bytes = readFileSync(path);
      if (
        isHalfDumped(bytes) &&
        !bytes.subarray(SUPERBLOCK_BYTES, SUPERBLOCK_BYTES + dumped.length).equals(dumped)
      )
        break;
    }
  }
  for (const pid of [coordinator, process.pid]) process.kill(pid, "SIGKILL");
}

function store(release: string, target: string, original: URL | undefined, midDump: boolean): void {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const folder = mkdtempSync(join(tmpdir(), "stored-"));
    const path = `${folder}/data/crashed.h5`;
    mkdirSync(`${folder}/data`);
    if (original) copyFileSync(original, path);
    const args = [...process.execArgv, fileURLToPath(import.meta.url), release, path, String(midDump)];
    const env = { ...process.env, H5COORD_HOME: `${folder}/home` };
    const { signal } = spawnSync(process.execPath, args, { env, stdio: "inherit" });
    if (signal !== "SIGKILL") throw new Error("The writer failed");
    // The coordinator may outrun its kill, and finish the dump.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    const caught = isHalfDumped(readFileSync(path)) === midDump;
    if (caught) cpSync(`${folder}/data`, target, { recursive: true });
    rmSync(folder, { recursive: true });
    if (caught) return;
  }
  throw new Error("No kill has struck in the middle of a dump");
}

const [release, target, midDump] = process.argv.slice(2);
if (midDump !== undefined) await writeAndDie(release, target, midDump === "true");
else if (!target || existsSync(target))
  throw new Error("Name a release, and a folder that does not exist yet");
else {
  const earliest = new URL("../../structures/fixtures/earliest.h5", import.meta.url);
  for (const [name, original] of Object.entries({ new: undefined, earliest })) {
    store(release, `${target}/${name}-between-dumps`, original, false);
    store(release, `${target}/${name}-in-a-dump`, original, true);
  }
}
