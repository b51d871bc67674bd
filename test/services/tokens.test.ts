// Fencing tokens grow for as long as any of three things holds: the journal, the user's marks, or the clock.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../../client/services/index.ts";
import { ensureOwnFolder } from "../../shared/node/own-folder.ts";
import { programPath } from "../../shared/node/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServer } from "./support.ts";

/** A machine with no battery for its clock starts at the same time whenever it boots. */
const BOOT_TIME = Date.UTC(2020, 0, 1);

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

async function tokensFrom(url, token?) {
  await using client = await connect(url, { token });
  return [(await client.lock("a")).token, (await client.lock("b")).token];
}

/** The tokens of one `serve` process, on a state folder of its own. */
async function tokensOfServe(now) {
  vi.spyOn(Date, "now").mockReturnValue(now);
  const server = await startServer();
  return tokensFrom(server.url, server.token).finally(() => server.close());
}

function expectGrowing(tokens) {
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  expect(tokens.filter((token) => !Number.isSafeInteger(token))).toEqual([]);
}

test("local tokens grow after a reboot that clears the temporary folder and sets the clock back", async () => {
  const home = join(scratchFolder(), "home");
  const env = { ...process.env, XDG_STATE_HOME: scratchFolder() };
  const tokens = [];
  for (let boot = 0; boot < 2; boot++) {
    ensureOwnFolder(home, "H5COORD_HOME");
    const clock = `--import=data:text/javascript,Date.now=()=>${BOOT_TIME}`;
    const child = spawn(process.execPath, [clock, programPath("processes/local-coordinator"), home], {
      env,
      stdio: ["ignore", "ignore", "ignore", "pipe"],
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    await once(child.stdio[3], "data");
    vi.stubEnv("H5COORD_HOME", home);
    tokens.push(...(await tokensFrom("local")));
    child.kill("SIGKILL");
    await once(child, "exit");
    rmSync(home, { recursive: true });
  }
  expect(tokens[0]).toBe(BOOT_TIME * 1000 + 1);
  expectGrowing(tokens);
});

test("serve's tokens grow when its state folder is lost and the clock has gone back", async () => {
  const state = scratchFolder();
  vi.stubEnv("XDG_STATE_HOME", state);
  const tokens = [];
  for (const now of [BOOT_TIME, BOOT_TIME, 0, Date.UTC(2300, 0, 1), BOOT_TIME])
    tokens.push(...(await tokensOfServe(now)));
  expectGrowing(tokens);
  expect(readdirSync(join(state, "h5coord-fencing"))).toHaveLength(1);
});

test("where no mark can be kept, locks work and the clock keeps tokens growing", async () => {
  const notAFolder = join(scratchFolder(), "file");
  writeFileSync(notAFolder, "");
  vi.stubEnv("XDG_STATE_HOME", notAFolder);
  expectGrowing([...(await tokensOfServe(BOOT_TIME)), ...(await tokensOfServe(BOOT_TIME + 1))]);
});
