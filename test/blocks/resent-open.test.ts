// An open that makes a file and whose answer is lost, while another client opens the file in between.
import { existsSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { openHdf5 } from "../../client/api/open.ts";
import { Connection } from "../../client/session/connection.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { internalRoute } from "../../client/session/route.ts";
import { folderJournals } from "../../coordinator/journal/local.ts";
import { startCoordinator } from "../../processes/assemble.ts";
import { channelPair } from "../../shared/channel-pair.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { deferred, ignore } from "../../shared/wait.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { code, scratchFile } from "./support.ts";

const env = nodeEnvironment();

/** A coordinator in this process. `onRename` hears of each file that it has put in place. */
async function start(home, onRename = ignore) {
  const rename = (from, to) => env.disk.rename(from, to).then(() => onRename(to));
  const running = await startCoordinator({
    env: { ...env, disk: { ...env.disk, rename } },
    owner: () => ({ kind: "local", home, process: env.processes.self }),
    journals: folderJournals(env, home),
    authorize: () => "write",
    log: { info: ignore, warn: ignore },
    onFatal: (error) => expect.fail(String(error)),
    files: { confine: ignore, journalBesideFile: true },
  });
  let stopping;
  const stop = () => (stopping ??= running.stop({ graceful: false }));
  onTestFinished(stop);
  return { coordinator: running.coordinator, stop };
}

/** A client whose connections go to whatever coordinator `reach` resolves to. */
function clientOf(reach) {
  let channel;
  const connect = async () => {
    const { coordinator } = await reach();
    const [near, far] = channelPair(env.clock);
    coordinator.accept(far);
    return (channel = near);
  };
  const connection = new Connection(env, { ...internalRoute(connect), connect });
  onTestFinished(() => connection.close());
  return {
    open: (path, mode) => openHdf5(env, path, mode, { coordinator: { connection } }),
    cut: () => channel.close(),
  };
}

/** Makes a file, loses the connection once `isMoment` says so, and comes back after `meanwhile`. */
async function makeDespite(
  { mode = "x", old, stops, dies, isMoment = (name) => name.endsWith(".h5") },
  meanwhile,
) {
  const [path, home] = [scratchFile(), scratchFolder()];
  if (old) writeFileSync(path, (await withLibhdf5(undefined, "w", (file) => file.create_group("old"))).bytes);
  const [lost, back] = [deferred(), deferred()];
  let isLost = false;
  let server = await start(home, (name) => {
    if (isLost || !isMoment(name)) return;
    isLost = true;
    maker.cut();
    lost.resolve(stops ? server.stop() : undefined);
    // Its dumper would otherwise go on as far as it can without a coordinator.
    if (dies) throw new H5CoordError("CONNECTION_LOST", "It has died");
  });
  const restart = async () => {
    await server.stop();
    server = await start(home);
  };
  const maker = clientOf(async () => (isLost ? back.promise.then(() => server) : server));
  const making = maker.open(path, mode);
  await lost.promise;
  expect(existsSync(path)).toBe(true);
  if (stops) await restart();
  const kept = await meanwhile((how) => clientOf(async () => server).open(path, how), restart);
  back.resolve();

  const file = await making;
  await file.createGroup("mine");
  await kept?.close();
  await file.close();
  expect(existsSync(`${path}.coord`)).toBe(false);
  return Object.keys((await readTree(path)).members);
}

test.each(["x", "w"])('mode "%s" knows its own file after a lost connection, and a restart', async (mode) => {
  const names = await makeDespite({ mode, stops: false }, async (open, restart) => {
    await expect(open("x")).rejects.toMatchObject(code("EXISTS"));
    const other = await open("a");
    await other.createGroup("theirs");
    await other.close();
    await restart();
    await (await open("a")).close();
  });
  expect(names).toEqual(["mine", "theirs"]);
});

test.each([
  ["file", ".h5"],
  ["journal", "/journal-[0-9a-f]+"],
])('mode "x" knows its own file when the coordinator stopped with the %s just made', async (_, pattern) => {
  const isMoment = (name) => new RegExp(`${pattern}$`).test(name);
  const names = await makeDespite({ stops: true, isMoment }, async (open) => {
    await expect(open("x")).rejects.toMatchObject(code("EXISTS"));
    return open("r+");
  });
  expect(names).toEqual(["mine"]);
});

test.each([
  ["x", false],
  ["w", false],
  ["w", true],
])(
  'mode "%s" (over a file: %s) happens once when the coordinator stopped, and another has come and gone',
  async (mode, old) => {
    const names = await makeDespite({ mode, old, stops: true }, async (open) => {
      const other = await open("a");
      await other.createGroup("theirs");
      await other.close();
    });
    expect(names).toEqual(["mine", "theirs"]);
  },
);

test('mode "w" still replaces the file when the coordinator stopped just before it did', async () => {
  const isMoment = (name) => name.endsWith("/owner.json");
  const names = await makeDespite(
    { mode: "w", old: true, stops: true, dies: true, isMoment },
    async (open) => {
      const other = await open("a");
      expect(await other.keys()).toEqual(["old"]);
      await other.close();
    },
  );
  expect(names).toEqual(["mine"]);
});
