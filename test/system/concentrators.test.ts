// Concentrators on hosts made of namespaces, which really have caches and disks of their own.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ALICE, BOB, makeCluster } from "../support/hosts.ts";
import { startJob } from "../support/jobs.ts";
import { runCli, startServe } from "../support/serve.ts";
import { hdf5New, runPython } from "../support/tools.ts";

/** No multiple of a page, so that the frames of two hosts share pages. */
const WIDTH = 20_001;
const FRAMES = `{ dtype: "int32", shape: [0, ${WIDTH}], maxShape: [null, ${WIDTH}], chunks: [1, ${WIDTH}] }`;
const TOKEN = "a-token-for-all-of-them";

async function startWriter(options, path, settings = "{}") {
  const job = startJob(options);
  await job(`globalThis.file = await open("${path}", "a", ${settings});
    globalThis.frames = await file.requireDataset("frames", ${FRAMES});`);
  return {
    append: (id) => job(`await frames.append(new Int32Array(${WIDTH}).fill(${id}))`),
    read: () => job(`return [...new Set((await frames.read()).data)]`),
    close: () => job(`await file.close()`),
  };
}

function runInPython(host, user, code, variables) {
  const settings = Object.entries(variables).map((pair) => pair.join("="));
  return host.run(user, "env", ...settings, hdf5New.python, "-c", code);
}

/** Appends one frame, and gives the values that it then reads. */
async function appendInPython(host, user, path, id, variables = {}) {
  const code = `import h5coord, numpy
with h5coord.File("${path}", "a") as f:
    f["frames"].append(numpy.full(${WIDTH}, ${id}, "i4"))
    print(numpy.unique(f["frames"][:]).tolist())`;
  return JSON.parse(await runInPython(host, user, code, variables));
}

const framesIn = async (path) =>
  JSON.parse(
    await runPython(
      hdf5New,
      "import h5py, sys; print([sorted(set(row.tolist())) for row in h5py.File(sys.argv[1])['frames']])",
      path,
    ),
  )
    .map(String)
    .join(" ");

async function serveOn(host, ...args) {
  const where = ["--host", host.address, "--insecure", ...args];
  return startServe({ ...host.as(ALICE), args: where, state: "/tmp/state", port: 7455, token: TOKEN });
}

test("on mounts with a cache for each host, two users' frames go through the owner with no variable set", async () => {
  const { folder, hosts } = await makeCluster(2, { cached: true });
  const path = join(folder, "run.h5");
  const alice = await startWriter(hosts[0].as(ALICE), path);
  const bob = await startWriter(hosts[1].as(BOB), path);
  for (let id = 1; id <= 6; id++) {
    const writer = id % 2 ? alice : bob;
    await writer.append(id);
    expect(await writer.read()).toHaveLength(id);
  }
  expect(await appendInPython(hosts[1], BOB, path, 7)).toEqual([1, 2, 3, 4, 5, 6, 7]);
  const { files, concentrator } = JSON.parse(
    (await runCli(["status", "--json", path], hosts[0].as(ALICE))).stdout,
  );
  const data = { way: "concentrator", why: expect.stringContaining("on FUSE") };
  expect(files[0].members).toMatchObject([
    { host: "node1", data },
    { host: "node2", data },
  ]);
  expect(concentrator.writtenBytes).toBe(7 * 4 * WIDTH);
  await bob.close();
  await alice.close();
  expect(await framesIn(path)).toBe("1 2 3 4 5 6 7");
});

test("a host with no shared folder writes subfiles on the disks of two others, one of which loses its power", async () => {
  const { hosts } = await makeCluster(3);
  const [head, io, client] = hosts;
  await head.run(ALICE, "mkdir", "/tmp/data", "/tmp/subfiles");
  await io.run(ALICE, "mkdir", "/tmp/subfiles");
  const urls = [head, io].map(({ address }) => `ws://${address}:7455`).join();
  const startIo = () => serveOn(io, "--subfiles", "/tmp/subfiles");
  const [{ env }] = await Promise.all([
    serveOn(head, "--root", "/tmp/data", "--subfiles", "/tmp/subfiles", "--concentrators", urls),
    startIo(),
  ]);
  const path = "/tmp/data/run.h5";
  const writer = await startWriter({ ...client.as(BOB), env }, path, "{ stripes: { size: 30_000 } }");
  await writer.append(1);
  await io.kill();
  const appending = writer.append(2);
  await io.boot();
  await startIo();
  await appending;
  expect(await appendInPython(client, BOB, path, 3, env)).toEqual([1, 2, 3]);
  await writer.close();
  expect(await runCli(["backup", path, "/tmp/copy.h5"], { ...client.as(BOB), env })).toMatchObject({
    status: 0,
  });
  expect(await framesIn(join(client.disk, "tmp/copy.h5"))).toBe("1 2 3");
  const linking = `import h5coord
with h5coord.File("/tmp/data/view.h5", "w") as f:
    f["link"] = h5coord.ExternalLink("run.h5", "/frames")
    layout = h5coord.VirtualLayout((3, ${WIDTH}), "i4")
    layout[:] = h5coord.VirtualSource("run.h5", "/frames", (3, ${WIDTH}))
    print(f["link"][:, 0], f.create_virtual_dataset("view", layout)[:, 0])`;
  expect(await runInPython(client, BOB, linking, env)).toBe("[1 2 3] [1 2 3]\n");
  expect(existsSync(join(client.disk, "tmp/data"))).toBe(false);
  expect(
    readdirSync(join(io.disk, "tmp/subfiles"), { recursive: true }).filter((name) => name.includes("_of_")),
  ).toEqual([expect.stringMatching(/_2_of_2$/)]);
});
