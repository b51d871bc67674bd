// Stores what a killed `h5coord serve` leaves: a file with commits that only its journal has, a lock, a space
// and a team.
// Run it once for each new format, and keep the older folders:
//   npx tsx test/journal/stored/make.ts test/journal/stored/2
import { cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { connect, open } from "../../../client/index.ts";
import { ServeProcess, TOKEN } from "../../cluster/serve-process.ts";
import { blockDumps } from "../stock-reader.ts";

const [target] = process.argv.slice(2);
if (!target || existsSync(target)) throw new Error("Name a folder that does not exist yet");
const folder = realpathSync(mkdtempSync(join(tmpdir(), "stored-")));
mkdirSync(`${folder}/data`);
const cli = fileURLToPath(new URL("../../../cli/main.ts", import.meta.url));
const server = new ServeProcess([
  ...process.execArgv,
  cli,
  "serve",
  "--state",
  `${folder}/state`,
  "--root",
  `${folder}/data`,
]);
await server.start();
try {
  const client = await connect(server.url, { token: TOKEN, name: "maker" });
  for (let turn = 0; turn < 3; turn++) await client.withLock("passed", () => {});
  const { token } = await client.lock("held", { leaseMs: 3_600_000 });
  writeFileSync(`${folder}/held-token.json`, `${token}\n`);
  await client.join("job", { size: 1, rank: 0 });
  const space = await client.space("ids");
  for (const size of [100, 50, 25]) await space.allocate(size);
  await space.free(100, 50);

  const path = `${folder}/data/crashed.h5`;
  const file = await open(path, "x", { coordinator: client });
  const rows = await file.createDataset("rows", {
    data: new Int32Array([1, 2]),
    maxShape: [null],
    chunks: [4],
  });
  await file.createDataset("gone", { data: new Float64Array(10) });
  await file.flush();
  await blockDumps(path);
  await rows.append([3, 4]);
  // Each one makes a write-back, and holds space.
  await file.snapshot();
  await rows.append([5]);
  await file.delete("gone");
  await file.snapshot();
  await file.createDataset("entry/ramp", {
    data: Uint16Array.from({ length: 5000 }, (_, index) => index),
    compression: "gzip",
    attrs: { units: "µm" },
  });
} catch (cause) {
  throw new Error(server.log, { cause });
} finally {
  await server.end();
}
cpSync(folder, target, { recursive: true, filter: (path) => !path.endsWith("/read-token") });
rmSync(folder, { recursive: true });
process.exit();
