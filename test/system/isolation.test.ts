// What needs a second user or a network of its own, and so needs root.
import { execFile } from "node:child_process";
import { chmodSync, chownSync, lchownSync, mkdirSync, symlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startNode, startServe } from "../support/serve.ts";

const NOBODY = 65_534;
const { launcher, processes } = nodeEnvironment();

test("another user cannot reach the local coordinator, even in a folder that others may enter", async () => {
  const client = await connect("local");
  onTestFinished(() => client.close());
  const home = launcher.localHome();
  const code = `process.setgroups([]); process.setgid(${NOBODY}); process.setuid(${NOBODY});
    require("node:net").connect(process.argv[1], () => console.log("in") ?? process.exit()).on("error", (error) => console.log(error.code));`;
  for (const mode of [0o700, 0o755]) {
    chmodSync(home, mode);
    expect((await promisify(execFile)(process.execPath, ["-e", code, join(home, "socket")])).stdout).toBe(
      "EACCES\n",
    );
  }
});

test("a home that another user made, or linked, is refused", () => {
  const folder = scratchFolder();
  const [theirs, link] = [join(folder, "theirs"), join(folder, "link")];
  mkdirSync(theirs, { mode: 0o700 });
  chownSync(theirs, NOBODY, NOBODY);
  symlinkSync(scratchFolder(), link);
  lchownSync(link, NOBODY, NOBODY);
  for (const home of [theirs, link])
    expect(() => launcher.localUrl(home)).toThrow(`another user (uid ${NOBODY})`);
});

test("a process of another pid namespace is never taken for dead", async () => {
  const source = new URL("../../client/session/node-environment.ts", import.meta.url);
  const code = `console.log(JSON.stringify((await import("${source}")).nodeEnvironment().processes.self))`;
  for (const flags of [[], ["--mount-proc"]]) {
    const prefix = ["unshare", "--pid", "--fork", ...flags];
    const id = JSON.parse((await startNode(["--input-type=module", "-e", code], { prefix }).exited).stdout);
    expect(id.pid).toBe(1);
    expect(processes.isDead(id)).toBe(false);
  }
});

test("--insecure serves plain ws on all interfaces, under the host's name", async () => {
  const prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  const server = await startServe({ args: ["--host", "0.0.0.0", "--insecure"], prefix });
  expect(server.url).toBe(`ws://${hostname()}:${server.port}`);
  const { stdout } = await runCli(["status", "--json", "--url", `ws://127.0.0.2:${server.port}`], {
    env: server.env,
    prefix: ["nsenter", "--net", "--target", String(server.pid)],
  });
  expect(JSON.parse(stdout).pid).toBe(server.pid);
});
