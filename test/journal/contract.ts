// What every kind of journal must do. `setUp` gives a function that starts a coordinator on the same storage.
import fc from "fast-check";
import { expect, test } from "vitest";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { JournalWriter } from "../../coordinator/journal/writer.ts";

export const bytes = (...texts) => texts.map((text) => Buffer.from(text));
export const texts = (records) => records.map((record) => Buffer.from(record).toString());

export async function readBack(store, name = "j") {
  const opened = await store.open(name);
  await opened?.journal.close();
  return opened && texts(opened.records);
}

export function journalContract(setUp) {
  test("a journal that was never made is absent", async () => {
    const restart = await setUp();
    expect(await (await restart()).open("j")).toBeUndefined();
  });

  test.each([true, false])("records come back in order after a restart (sync %s)", async (sync) => {
    const restart = await setUp();
    const journal = await (await restart()).create("j", bytes("a", ""), sync);
    await journal.append(bytes("b", "c"), sync);
    await journal.append([], sync);
    await journal.append([new Uint8Array(0), ...bytes("d")], sync);
    await journal.close();
    const opened = await (await restart()).open("j");
    expect(texts(opened.records)).toEqual(["a", "", "b", "c", "", "d"]);
    expect(opened.journal.size).toBe(journal.size);
    await opened.journal.append(bytes("e"), sync);
    await opened.journal.close();
    expect(await readBack(await restart())).toEqual(["a", "", "b", "c", "", "d", "e"]);
  });

  test("replacing leaves only the new records, and a smaller size", async () => {
    const restart = await setUp();
    const journal = await (await restart()).create("j", bytes("a".repeat(5000)), true);
    await journal.append(bytes("b"), true);
    expect(journal.size).toBeGreaterThan(5000);
    await journal.replace([], true);
    expect(journal.size).toBeLessThan(500);
    await journal.append(bytes("c"), true);
    await journal.close();
    expect(await readBack(await restart())).toEqual(["c"]);
  });

  test("journals with similar names are apart, and a destroyed one can be made again", async () => {
    const restart = await setUp();
    const store = await restart();
    const names = ["j", "j-1", "j0", "j1"];
    const journals = await Promise.all(names.map((name) => store.create(name, bytes(name), true)));
    await journals[0].replace(bytes("new"), true);
    await journals[0].destroy();
    expect(await readBack(store)).toBeUndefined();
    await (await store.create("j", bytes("again"), true)).close();
    await Promise.all(journals.map((journal) => journal.close()));
    const next = await restart();
    expect(await Promise.all(names.map((name) => readBack(next, name)))).toEqual([
      ["again"],
      ["j-1"],
      ["j0"],
      ["j1"],
    ]);
  });

  test("making a journal again replaces it", async () => {
    const restart = await setUp();
    await (await (await restart()).create("j", bytes("old"), true)).close();
    await (await (await restart()).create("j", bytes("new"), true)).close();
    expect(await readBack(await restart())).toEqual(["new"]);
  });

  test("records of megabytes, and thousands of them, stay whole", async () => {
    const restart = await setUp();
    // With its table of lengths, the second fills a mebibyte exactly.
    const large = [2_500_001, 2 ** 20 - 8].map((length) => Buffer.alloc(length, "a pattern of 23 letters"));
    const many = Array.from({ length: 3000 }, (_, index) => Buffer.from(`record ${index}`));
    const journal = await (await restart()).create("j", [large[0]], true);
    for (const batch of [[large[1]], many, large]) await journal.append(batch, true);
    await journal.close();
    const opened = await (await restart()).open("j");
    await opened.journal.close();
    const expected = [...large, ...many, ...large];
    expect(opened.records.map((record, index) => expected[index].equals(record))).toEqual(
      expected.map(() => true),
    );
  });

  test("any order of calls agrees with a list", async () => {
    const restart = await setUp();
    let count = 0;
    const step = fc.tuple(
      fc.constantFrom("append", "append", "replace", "reopen"),
      fc.array(fc.string(), { maxLength: 3 }),
    );
    const store = await restart();
    const property = fc.asyncProperty(fc.array(step, { maxLength: 8 }), async (steps) => {
      const name = `j${count++}`;
      let journal = await store.create(name, [], true);
      let model = [];
      for (const [call, records] of [...steps, ["reopen", []] as const]) {
        if (call === "reopen") {
          await journal.close();
          const opened = await store.open(name);
          expect(texts(opened.records)).toEqual(model);
          journal = opened.journal;
        } else {
          await journal[call](bytes(...records), true);
          model = call === "append" ? [...model, ...records] : records;
        }
      }
      await journal.destroy();
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
  });

  test("a writer keeps it short, and loses nothing", async () => {
    const restart = await setUp();
    const journal = await (await restart()).create("j", bytes("0"), true);
    let total = 0;
    const failed = {};
    const writer = new JournalWriter(nodeEnvironment().clock, journal, {
      sync: true,
      checkpointBytes: 1000,
      snapshot: () => bytes(String(total)),
      onFailure: (error) => failed.reject(error),
    });
    for (let value = 1; value <= 60; value++) {
      total += value;
      writer.add(Buffer.from(String(value).padStart(50)));
      await new Promise((resolve, reject) => {
        failed.reject = reject;
        writer.whenDurable(resolve);
      });
      expect(writer.size).toBeLessThan(1500);
    }
    await writer.close();
    expect((await readBack(await restart())).reduce((sum, text) => sum + Number(text), 0)).toBe(total);
  });
}
