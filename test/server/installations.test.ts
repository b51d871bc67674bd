// Two installations of one user, which share a home and have different code.
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { decodeFrame, encodeFrame } from "../../shared/protocol/frame.ts";
import { freshHome, killCoordinators, startJob } from "../support/jobs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli } from "../support/serve.ts";

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

/** With no `build`, its coordinator names none, like that of release 0.1.0. */
function otherInstallation(env, build) {
  const folder = scratchFolder();
  for (const name of ["dist", "package.json"])
    cpSync(join(PROJECT, name), join(folder, name), {
      recursive: true,
      filter: (path) => !path.endsWith(".ts"),
    });
  symlinkSync(join(PROJECT, "node_modules"), join(folder, "node_modules"));
  if (build) writeFileSync(join(folder, "dist/build-id.json"), JSON.stringify(build));
  else rmSync(join(folder, "dist/build-id.json"));
  return { folder, job: startJob({ env, library: pathToFileURL(join(folder, "dist/client/index.js")) }) };
}

/** The installation whose code the file's coordinator runs. */
function installationOf(path) {
  const { pid } = JSON.parse(readFileSync(`${path}.coord/owner.json`, "utf8")).owner.process;
  return join(readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0")[1], "../../..");
}

const opens = (name, path) => `globalThis.${name} = await open(${JSON.stringify(path)}, "a");`;
const OURS = resolve(PROJECT);

test.each(["another", undefined])(
  "files go to one's own coordinator, and locks do not (%s)",
  async (build) => {
    const env = freshHome();
    const [theirs, ours] = ["theirs.h5", "ours.h5"].map((name) => join(scratchFolder(), name));
    const { folder, job: other } = otherInstallation(env, build);
    const job = startJob({ env });
    await other(`${opens("file", theirs)} await (await connect("local")).lock("beam")`);

    await job(
      `globalThis.client = await connect("local"); globalThis.own = await open("${ours}", "a", { coordinator: client })`,
    );
    expect([installationOf(theirs), installationOf(ours)]).toEqual([folder, OURS]);
    await expect(job(`await client.lock("beam", { timeoutMs: 50 })`)).rejects.toMatchObject({
      code: "TIMEOUT",
    });
    const command = await runCli(["lock", "--url", "local", "--nonblock", "beam", "--", "true"], { env });
    expect(command.status).toBe(1);

    // Each joins the coordinator that has a file.
    await job(`${opens("joined", theirs)} await joined.createGroup("guest")`);
    await other(`${opens("joined", ours)} await joined.createGroup("guest")`);
    expect([await other("return file.keys()"), await job("return own.keys()")]).toEqual([
      ["guest"],
      ["guest"],
    ]);
  },
);

test("a crashed file is recovered by one's own coordinator, not by the one that happens to run", async () => {
  const env = freshHome();
  const path = join(scratchFolder(), "crashed.h5");
  const crashing = startJob({ env });
  await crashing(`${opens("file", path)} await file.createGroup("kept")`);
  await crashing.kill();
  killCoordinators(env.H5COORD_HOME);
  await otherInstallation(env, "another").job(`globalThis.client = await connect("local")`);

  expect(await startJob({ env })(`${opens("file", path)} return file.keys()`)).toEqual(["kept"]);
  expect(installationOf(path)).toBe(OURS);
});

test("a coordinator of another protocol keeps no file from being written, and locks are refused", async () => {
  const env = freshHome();
  const server = createServer();
  const refusal = { type: "error", code: "PROTOCOL", message: "It speaks version 2" };
  new WebSocketServer({ server }).on("connection", (socket) =>
    socket.once("message", (frame) =>
      socket.send(Buffer.concat([encodeFrame([{ ...refusal, id: decodeFrame(frame)[0].id }])].flat())),
    ),
  );
  await new Promise((listening) => server.listen(join(env.H5COORD_HOME, "socket"), listening));
  onTestFinished(() => void server.close());
  const path = join(scratchFolder(), "run.h5");
  const job = startJob({ env });

  await job(`${opens("file", path)} await file.close()`);
  expect(existsSync(path)).toBe(true);
  await expect(job(`await connect("local")`)).rejects.toMatchObject({ code: "PROTOCOL" });
});
