// Gives each test file a local coordinator of its own, and leaves none running.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, vi } from "vitest";

// Other processes run the build, which is what ships, and which starts several times as fast as the source.
vi.mock("../../shared/node/programs.ts", () => ({
  programPath: (name) => fileURLToPath(new URL(`../../dist/${name}.js`, import.meta.url)),
}));

const home = mkdtempSync(join(tmpdir(), "h5c-"));
process.env.H5COORD_HOME = home;
process.env.XDG_STATE_HOME = join(home, "state");
delete process.env.H5COORD_URL;
delete process.env.H5COORD_TOKEN;

afterAll(() => {
  const pidFile = join(home, "pid");
  try {
    if (existsSync(pidFile)) process.kill(Number(readFileSync(pidFile, "utf8")), "SIGKILL");
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
  rmSync(home, { recursive: true, force: true, maxRetries: 3 });
});
