// The spaces of connect("local") outlast the temporary folder.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../../client/services/index.ts";
import { localJournals } from "../../processes/local-journals.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { ignore } from "../../shared/wait.ts";
import { killCoordinators } from "../support/jobs.ts";
import { scratchFolder } from "../support/scratch.ts";

afterEach(() => vi.unstubAllEnvs());

function useHome(state = scratchFolder()) {
  const home = scratchFolder();
  vi.stubEnv("H5COORD_HOME", home);
  vi.stubEnv("XDG_STATE_HOME", state);
  onTestFinished(() => killCoordinators(home));
  return home;
}

async function allocate() {
  await using client = await connect("local");
  return await (await client.space("ids")).allocate(10);
}

test("no range is given again after a reboot that clears the temporary folder", async () => {
  const state = scratchFolder();
  const home = useHome(state);
  expect(await allocate()).toBe(0);
  killCoordinators(home);
  rmSync(home, { recursive: true });
  expect(await allocate()).toBe(10);
  useHome(state);
  expect(await allocate()).toBe(0);
});

test("with no state folder they outlast the coordinator, and are found once there is one", async () => {
  const state = join(scratchFolder(), "state");
  writeFileSync(state, "");
  const home = useHome(state);
  expect(await allocate()).toBe(0);
  killCoordinators(home);
  rmSync(state);
  expect(await allocate()).toBe(10);
});

test("two coordinators with one path for their folders never share the journal", async () => {
  const home = useHome();
  expect(await allocate()).toBe(0);
  const second = localJournals(systemEnvironment(), home, { info: ignore, warn: ignore });
  await expect(second.open("spaces")).rejects.toMatchObject({ code: "FILE_IN_USE" });
  await expect(second.create("spaces", [], true)).rejects.toMatchObject({ code: "FILE_IN_USE" });
  expect(await allocate()).toBe(10);
});
