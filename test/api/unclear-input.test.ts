// Input that could be taken in a way that its writer did not mean is refused, and changes nothing.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { connect } from "../../client/index.ts";
import { serve } from "../../processes/server.ts";
import { simulate } from "../../simulations/run.ts";
import { BACKENDS } from "../support/backends.ts";
import { scratchFolder } from "../support/scratch.ts";
import { fails } from "./support.ts";

const growing = (dtype, row = []) => ({ dtype, shape: [0, ...row], maxShape: [null, ...row] });

describe.each(BACKENDS)("%s", (_, newFile) => {
  test("a Buffer is not taken for numbers of more than a byte", async () => {
    const { file } = await newFile();
    const buffer = Buffer.from(Uint16Array.of(1000, 2000).buffer);
    const rows = await file.createDataset("rows", growing("uint16", [2]));
    const ragged = await file.createDataset("ragged", growing({ vlen: "uint16" }));
    const table = await file.createDataset(
      "table",
      growing({ fields: { a: { array: "uint16", shape: [4] } } }),
    );
    const calls = [
      () => rows.append(buffer),
      () => rows.append([[1, 2], buffer.subarray(0, 2)]),
      () => rows.write(null, buffer),
      () => ragged.append(buffer),
      () => table.append({ a: buffer }),
      () => file.createDataset("new", { dtype: "uint16", data: buffer }),
      () => file.attrs.set("new", buffer, { dtype: "uint16" }),
    ];
    for (const call of calls)
      await fails(call(), "TYPE_MISMATCH", "new Uint16Array(new Uint8Array(buffer).buffer)");

    await rows.append(new Uint16Array(new Uint8Array(buffer).buffer));
    await rows.append(new Uint8Array(buffer));
    expect((await rows.read()).data).toEqual(Uint16Array.of(1000, 2000, 232, 3, 208, 7));
    const bytes = await file.createDataset("bytes", { data: buffer });
    expect((await bytes.read()).data).toEqual(Uint8Array.of(232, 3, 208, 7));
  });

  test("[] is not guessed to be no sequences, and a list is not a record", async () => {
    const { file } = await newFile();
    const ragged = await file.createDataset("ragged", growing({ vlen: "int32" }));
    await fails(ragged.append([]), "SHAPE_MISMATCH", "[[]]");
    expect([await ragged.append([[]]), await ragged.append([1, 2])]).toEqual([0, 1]);
    const table = await file.createDataset("table", growing({ fields: { a: "int32", b: "float64" } }));
    await fails(table.append([7, 2.5]), "TYPE_MISMATCH", "objects with its fields");
  });

  test("every method of a dataset refuses an unknown option", async () => {
    const { file } = await newFile();
    const rows = await file.createDataset("rows", { data: [1, 2], maxShape: [null], chunks: [2] });
    const scale = await file.createDataset("scale", { data: [1, 2] });
    const wrong = { start: -1 };
    const calls = [
      () => rows.shape(wrong),
      () => rows.fillValue(wrong),
      () => rows.read(null, wrong),
      () => rows.write(null, 0, wrong),
      () => rows.append([3], wrong),
      () => rows.resize([0], wrong),
      () => rows.readChunk([0], wrong),
      () => rows.writeChunk([0], new Float64Array(2), wrong),
      async () => rows.follow(wrong).next(),
      () => rows.attachScale(0, scale, wrong),
    ];
    for (const call of calls) await fails(call(), "INVALID_ARGUMENT", "'start' is not an option");
    await fails(rows.append([3], AbortSignal.abort()), "INVALID_ARGUMENT", "must be an object");
    await fails(
      file.createDataset("e", growing({ enum: { a: 0 }, type: "uint8" })),
      "INVALID_ARGUMENT",
      "no other key",
    );
    expect((await rows.read()).data).toEqual(Float64Array.of(1, 2));
  });
});

test("so do the service, block files, serve and simulate", async () => {
  const [state, root] = [scratchFolder(), scratchFolder()];
  await using server = await serve({ port: 0, state, root });
  const { url, token } = server;
  await using client = await connect(url, { token });
  const [lock, space] = [await client.lock("held"), await client.space("space")];
  const team = await client.join("team", { size: 1, rank: 0 });
  const blocks = await client.openBlocks(join(root, "a.bin"), "w");
  const wrong = { timeout: 5 };
  const calls = [
    () => connect(url, { token, ...wrong }),
    () => client.lock("a", wrong),
    () => client.lock({ name: "a", ...wrong }),
    () => client.tryLock("a", wrong),
    () => client.withLock("a", () => {}, wrong),
    () => client.space("other", wrong),
    () => client.join("other", { size: 1, rank: 0, ...wrong }),
    () => client.openBlocks(join(root, "b.bin"), "w", wrong),
    () => client.status(wrong),
    () => lock.isHeld(wrong),
    () => space.allocate(1, wrong),
    () => space.free(0, 1, wrong),
    () => space.getEoa(wrong),
    () => space.delete(wrong),
    () => team.barrier(wrong),
    () => team.broadcast(1, 0, wrong),
    () => team.allGather(1, wrong),
    () => team.split(0, 0, wrong),
    () => team.allocate(space, 1, wrong),
    () => blocks.transaction(() => {}, wrong),
    () => blocks.readRaw(0, 1, wrong),
    () => blocks.writeRaw(0, new Uint8Array(1), wrong),
    () => blocks.getEoa(wrong),
    () => blocks.setEoa(8, wrong),
    () => blocks.releaseAggregators(wrong),
    () => blocks.flush(wrong),
    () => blocks.close(wrong),
    () => serve({ port: 0, state, ...wrong }),
    () => serve({ port: 0, state, etcd: { urls: url, ...wrong } }),
    () => simulate({ name: "empty", run: async () => {} }, { seed: 0, ...wrong }),
  ];
  for (const call of calls) await fails(call(), "INVALID_ARGUMENT", "'timeout' is not an option");
  expect(await team.allocate(space, 1)).toBe(0);
});
