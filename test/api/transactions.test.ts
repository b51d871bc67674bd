// One client's transactions. processes.test.ts has those that meet others.
import { describe, expect, test } from "vitest";
import { deferred } from "../../shared/wait.ts";
import { BACKENDS } from "../support/backends.ts";
import { memoryFile } from "../support/memory-file.ts";
import { checked, fails } from "./support.ts";

async function withLog(opened) {
  const log = await opened.file.createDataset("log", { dtype: "string", shape: [0], maxShape: [null] });
  return { ...opened, log };
}

describe.each(BACKENDS)("%s", (_, newFile) => {
  test("an error undoes all of it, and is passed on", async () => {
    const { file, log, checked, allocatedBytes } = await withLog(await newFile());
    const before = await allocatedBytes();
    let made;
    const failing = file.transaction(async (tx) => {
      await (await tx.dataset("log")).append(["a"]);
      made = await tx.createDataset("big", { data: new Float64Array(100_000) });
      await tx.delete("log");
      throw new RangeError("my own");
    });
    await expect(failing).rejects.toThrow(RangeError);
    expect([await file.keys(), await log.shape(), await allocatedBytes()]).toEqual([["log"], [0], before]);
    await fails(made.read(), "IN_TRANSACTION", "over");
    await log.append(["b"]);
    await checked();
  });

  test("a call that fails and is caught leaves nothing of itself", async () => {
    const { file, checked } = await withLog(await newFile());
    await file.transaction(async (tx) => {
      await fails(tx.createDataset("log", { data: ["lost"] }), "EXISTS");
      await fails(tx.link("new/parent/link", { hard: "missing" }), "NOT_FOUND");
      await tx.createDataset("kept", { data: ["kept"] });
    });
    expect(await file.keys()).toEqual(["kept", "log"]);
    await checked();
  });

  test("its handles are ordinary ones afterwards", async () => {
    const { file } = await withLog(await newFile());
    const group = await file.transaction((tx) => tx.createGroup("g"));
    await group.attrs.set("a", 1);
    expect(await (await file.group("g")).attrs.all()).toEqual({ a: 1 });
  });

  test("handles from outside are refused in it, and work beside it", async () => {
    const { file, log } = await withLog(await newFile());
    const { file: other } = await newFile();
    const [started, goOn] = [deferred(), deferred()];
    const running = file.transaction(async (tx) => {
      for (const call of [
        () => log.append(["a"]),
        () => file.keys(),
        () => file.flush(),
        () => file.close(),
      ]) {
        await fails(call(), "IN_TRANSACTION", "from outside");
      }
      await fails(
        file.transaction(() => {}),
        "IN_TRANSACTION",
      );
      await fails(tx.link("again", { hard: log }), "IN_TRANSACTION");
      await other.requireGroup("fine");
      started.resolve();
      await goOn.promise;
    });
    await Promise.race([started.promise, running]);
    const beside = log.append(["beside"]);
    goOn.resolve();
    expect(await Promise.all([running, beside])).toEqual([undefined, 0]);
  });
});

test("its calls see each other, and take effect once in one commit although it runs again", async () => {
  const { file, blocks, log } = await withLog(await memoryFile(undefined, { rerun: true }));
  const before = blocks.seq;
  let runs = 0;
  const result = await file.transaction(async (tx) => {
    runs++;
    const inside = await tx.dataset("log");
    await Promise.all([inside.append(["a"]), inside.append(["b"]), tx.attrs.set("note", "text")]);
    await tx.copy(inside, "g/copy");
    await tx.move("g", "h");
    return (await (await tx.dataset("h/copy")).read()).data;
  });
  expect([runs, blocks.seq - before, result, (await log.read()).data]).toEqual([
    2,
    1,
    ["a", "b"],
    ["a", "b"],
  ]);
  await checked(blocks);
});

test("in a file that is open for reading it is a view", async () => {
  const { blocks } = await withLog(await memoryFile());
  const { file } = await memoryFile(await blocks.finish(), { writable: false });
  expect(await file.transaction((tx) => tx.keys())).toEqual(["log"]);
  await fails(
    file.transaction((tx) => tx.createGroup("g")),
    "READ_ONLY",
  );
  await fails(file.transaction("keys"), "INVALID_ARGUMENT", "function");
});
