// TIMEOUT and ABORTED mean that nothing changed, and a handle that is gone leaves nothing waiting.
import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { openFile } from "../../client/blocks/open.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { rawFormat } from "../../shared/dumper/raw-format.ts";
import { readTree } from "../support/libhdf5.ts";
import { bytesOf, code, folderGone, newClient, scratchFile, SLOW } from "./support.ts";

async function fileWithMember() {
  const path = scratchFile();
  const file = await open(path, "w");
  await file.createDataset("rows", { data: [1], maxShape: [null] });
  await file.close();
  return path;
}

/** A client that shows each request to `watch` as it is sent. */
async function watchedClient(watch) {
  const client = await newClient();
  const request = client.connection.request.bind(client.connection);
  vi.spyOn(client.connection, "request").mockImplementation((type, ...rest) => {
    const answer = request(type, ...rest);
    watch(type, answer);
    return answer;
  });
  return client;
}

test("an open that fails with ABORTED does not go on to replace the file", async () => {
  const path = await fileWithMember();
  const sent = [];
  const coordinator = await watchedClient((type) => sent.push(type));
  const controller = new AbortController();
  const opening = open(path, "w", { coordinator, signal: controller.signal });
  controller.abort();
  await expect(opening).rejects.toMatchObject(code("ABORTED"));
  await coordinator.status();
  await (await open(path, "r+", { coordinator })).close();
  expect(sent.filter((type) => type === "open")).toHaveLength(1);
  expect(Object.keys((await readTree(path)).members)).toEqual(["rows"]);
});

test.each(["open", "validate"])('mode "w" that is given up at its %s request is in doubt', async (moment) => {
  const path = await fileWithMember();
  const controller = new AbortController();
  let closed;
  const coordinator = await watchedClient((type, answer) => {
    if (type === moment) controller.abort();
    if (type === "close") closed = answer;
  });
  await expect(open(path, "w", { coordinator, signal: controller.signal })).rejects.toMatchObject(
    code("OUTCOME_UNKNOWN", "replaced"),
  );
  await vi.waitFor(() => expect(closed).toBeDefined(), SLOW);
  await folderGone(path);
  expect((await readTree(path)).members).toEqual({});
});

test("a call that is aborted just as its commit is accepted does not fail with ABORTED", async () => {
  const path = scratchFile("blocks.bin");
  const blocks = await openFile(nodeEnvironment(), path, "w", rawFormat);
  const controller = new AbortController();
  let address;
  const update = async (tx) => {
    address = await tx.put(0, bytesOf(4, 7));
    tx.onCommit(() => controller.abort());
  };
  await expect(blocks.update(update, { signal: controller.signal })).rejects.toMatchObject(
    code("OUTCOME_UNKNOWN"),
  );
  await blocks.close();
  expect([...readFileSync(path).subarray(address, address + 4)]).toEqual([7, 7, 7, 7]);
});

test("closing a file that is being followed leaves no request that keeps the process alive", async () => {
  const path = await fileWithMember();
  const watches = new Set();
  const coordinator = await watchedClient((type, answer) => {
    if (type !== "watch") return;
    const forget = () => watches.delete(answer);
    watches.add(answer);
    answer.then(forget, forget);
  });
  const file = await open(path, "a", { coordinator });
  const next = (await file.dataset("rows")).follow({ from: 1 }).next();
  await vi.waitFor(() => expect(watches.size).toBe(1), SLOW);
  await file.close();
  expect(await next).toMatchObject({ done: true });
  await coordinator.status();
  expect(watches.size).toBe(0);
});

test.each(["setEoa", "releaseAggregators"])("%s that is given up is in doubt", async (call) => {
  const file = await (await newClient()).openBlocks(scratchFile("blocks.bin"), "w");
  const controller = new AbortController();
  const args = [...(call === "setEoa" ? [64] : []), { signal: controller.signal }];
  const moving = file[call](...args);
  controller.abort();
  await expect(moving).rejects.toMatchObject(code("OUTCOME_UNKNOWN", call));
  await expect(file[call](...args)).rejects.toMatchObject(code("ABORTED"));
});
