import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { startServer } from "../services/support.ts";
import { bytesOf, code, newClient, scratchFile } from "./support.ts";

async function newFile(options = {}, server) {
  const path = scratchFile("custom.bin");
  return { path, file: await (await newClient(server)).openBlocks(path, "a", options) };
}

const allocate = (file, size, kind = "metadata") => file.transaction((tx) => tx.allocate(size, kind));

test("metadata and raw bytes reach the file, across pages", async () => {
  const { path, file } = await newFile();
  const [meta, raw] = await file.transaction(async (tx) => {
    const address = await tx.allocate(200_000);
    await tx.writeMetadata(address, bytesOf(200_000, 1));
    await tx.writeMetadata(address + 65_000, bytesOf(1000, 2));
    expect(await tx.readMetadata(address + 64_999, 2)).toEqual(Uint8Array.of(1, 2));
    return [address, await tx.allocate(100_000, "raw")];
  });
  await file.writeRawVector([
    { address: raw + 50_000, bytes: bytesOf(50_000, 4) },
    { address: raw, bytes: bytesOf(50_000, 3) },
  ]);
  const expected = Buffer.alloc(300_000, 1).fill(2, 65_000, 66_000).fill(3, 200_000).fill(4, 250_000);
  expect([meta, raw]).toEqual([0, 200_000]);
  expect(expected.equals(await file.readRaw(0, 300_000))).toBe(true);
  expect(await file.close()).toEqual({ flushed: true });
  expect(expected.equals(readFileSync(path))).toBe(true);
  expect(existsSync(`${path}.coord`)).toBe(false);
});

test("counters that several clients raise lose no update", async () => {
  const path = scratchFile("counter.bin");
  writeFileSync(path, new Uint8Array(4));
  const files = await Promise.all([0, 1, 2].map(async () => (await newClient()).openBlocks(path, "r+")));
  const raise = (file) =>
    file.transaction(async (tx) => {
      await tx.lock(7);
      const [count] = new Uint32Array((await tx.readMetadata(0, 4)).buffer);
      await tx.writeMetadata(0, new Uint8Array(Uint32Array.of(count + 1).buffer));
      return count;
    });
  const seen = await Promise.all(files.flatMap((file) => Array.from({ length: 20 }, () => raise(file))));
  expect(seen.sort((a, b) => a - b)).toEqual(Array.from({ length: 60 }, (_, count) => count));
  await Promise.all(files.map((file) => file.close()));
  expect(readFileSync(path).readUInt32LE()).toBe(60);
});

test("a transaction that another overtakes on its lock runs again", async () => {
  const { path, file } = await newFile();
  const other = await (await newClient()).openBlocks(path, "a");
  const runs = async (mine, theirs) => {
    let count = 0;
    await file.transaction(async (tx) => {
      await tx.lock(1, mine);
      if (count++ === 0) await other.transaction((inner) => inner.lock(1, theirs));
    });
    return count;
  };
  expect([await runs("read", "read"), await runs("read", "write"), await runs("write", "write")]).toEqual([
    1, 2, 2,
  ]);
});

test("a raw write is not undone by older metadata in its range", async () => {
  const { path, file } = await newFile();
  const address = await allocate(file, 16);
  await file.transaction((tx) => tx.writeMetadata(address, bytesOf(16, 1)));
  await file.writeRaw(address + 4, bytesOf(4, 2));
  const expected = bytesOf(16, 1).fill(2, 4, 8);
  expect(await file.transaction((tx) => tx.readMetadata(address, 16))).toEqual(expected);
  await file.close();
  expect(new Uint8Array(readFileSync(path))).toEqual(expected);
});

test("a failed transaction changes nothing", async () => {
  const { file } = await newFile();
  const address = await allocate(file, 8);
  await file.transaction((tx) => tx.writeMetadata(address, bytesOf(8, 1)));
  const failing = (misuse) =>
    file.transaction(async (tx) => {
      await tx.writeMetadata(address, bytesOf(4, 2));
      await misuse(tx);
    });
  const regret = new Error("no");
  await expect(failing(() => Promise.reject(regret))).rejects.toBe(regret);
  await expect(failing((tx) => tx.writeMetadata(1e6, bytesOf(1, 2)))).rejects.toMatchObject(
    code("INVALID_EXTENT"),
  );
  const freeTwice = (tx) => Promise.all([tx.free(address + 4, 4), tx.free(address + 6, 2)]);
  await expect(failing(freeTwice)).rejects.toMatchObject(code("INVALID_EXTENT"));
  const tooMuch = async (tx) => tx.writeMetadata(await tx.allocate(33 << 20), bytesOf(33 << 20, 3));
  await expect(failing(tooMuch)).rejects.toMatchObject(code("LIMIT_EXCEEDED", "Split it up"));
  await expect(file.writeRaw(1e9, bytesOf(1, 2))).rejects.toMatchObject(code("INVALID_EXTENT"));
  expect(await file.readRaw(address, 8)).toEqual(bytesOf(8, 1));
});

test("freed space comes back after a dump, and the end is trimmed", async () => {
  const { path, file } = await newFile();
  const sizes = [50_000, 60_000, 70_000];
  const [first, second, third] = [
    await allocate(file, sizes[0]),
    await allocate(file, sizes[1]),
    await allocate(file, sizes[2]),
  ];
  await file.transaction((tx) => Promise.all([tx.free(first, sizes[0]), tx.free(second, sizes[1])]));
  await file.flush();
  expect(await allocate(file, 100_000)).toBe(first);
  await file.transaction((tx) => tx.free(third, sizes[2]));
  await file.close();
  expect(readFileSync(path)).toHaveLength(100_000);
});

test("small requests are cut from blocks, whose rest can be given back", async () => {
  const { file } = await newFile({ metaBlockSize: 1000, smallDataBlockSize: 500 });
  expect([await allocate(file, 100, "metadata"), await allocate(file, 50, "raw")]).toEqual([0, 1000]);
  expect(await file.getEoa()).toEqual({ eoa: 1500, eoma: 100, eosda: 1050 });
  expect((await file.releaseAggregators()).eoa).toBe(1050);
  await expect(file.setEoa(1049)).rejects.toMatchObject(code("INVALID_EXTENT", "1050"));
  expect((await file.setEoa(5000)).eoa).toBe(5000);
  await file.writeRaw(4999, bytesOf(1, 9));
});

test("alignment, threshold and the highest address hold", async () => {
  const { path, file } = await newFile({ alignment: 4096, threshold: 3000, maxAddress: 20_000 });
  await allocate(file, 10);
  expect([await allocate(file, 3000), await allocate(file, 3001, "raw")]).toEqual([4096, 8192]);
  await expect(allocate(file, 10_000)).rejects.toMatchObject(code("OUT_OF_SPACE"));
  const other = await newClient();
  await expect(other.openBlocks(path, "a", { alignment: 8 })).rejects.toMatchObject(
    code("SETTINGS_CONFLICT", "4096"),
  );
  await expect(open(path, "a")).rejects.toMatchObject(code("SETTINGS_CONFLICT", "openBlocks"));
});

test("a stricter opener is not given less durability", async () => {
  const { path } = await newFile({ durability: "process" });
  await expect((await newClient()).openBlocks(path, "a")).rejects.toMatchObject(
    code("SETTINGS_CONFLICT", '"process"'),
  );
});

test("a coordinator that cannot reach the file has it dumped by a client's dumper", async () => {
  const { path, file } = await newFile({}, await startServer());
  await file.transaction(async (tx) => tx.writeMetadata(await tx.allocate(3), bytesOf(3, 5)));
  await file.flush();
  expect([...readFileSync(path)]).toEqual([5, 5, 5]);
  await expect((await newClient()).openBlocks(path, "a")).rejects.toMatchObject(
    code("OWNED_ELSEWHERE", "ws://"),
  );
  await file.close();
  expect(existsSync(`${path}.coord`)).toBe(false);
});

test("a reader sees commits before they are dumped, and cannot write", async () => {
  const path = scratchFile("custom.bin");
  writeFileSync(path, bytesOf(4, 1));
  const reader = await (await newClient()).openBlocks(path, "r");
  expect([await reader.readRaw(2, 4), (await reader.getEoa()).eoa]).toEqual([Uint8Array.of(1, 1, 0, 0), 4]);
  const writer = await (await newClient()).openBlocks(path, "r+");
  await writer.transaction((tx) => tx.writeMetadata(0, bytesOf(1, 2)));
  expect(await reader.transaction((tx) => tx.readMetadata(0, 2))).toEqual(Uint8Array.of(2, 1));
  await expect(reader.writeRaw(0, bytesOf(1, 3))).rejects.toMatchObject(code("READ_ONLY"));
  await expect(reader.transaction((tx) => tx.allocate(1))).rejects.toMatchObject(code("READ_ONLY"));
  await writer.close();
  expect(await reader.readRaw(0, 2)).toEqual(Uint8Array.of(2, 1));
});

test("a transaction that is given up has no effect, and its handle stops working", async () => {
  const { file } = await newFile();
  const address = await allocate(file, 1);
  await file.writeRaw(address, bytesOf(1, 1));
  const stop = new AbortController();
  let leaked;
  const givenUp = file.transaction(
    async (tx) => {
      await (leaked = tx).writeMetadata(address, bytesOf(1, 2));
      stop.abort();
    },
    { signal: stop.signal },
  );
  await expect(givenUp).rejects.toMatchObject(code("ABORTED"));
  await expect(leaked.readMetadata(address, 1)).rejects.toMatchObject(code("IN_TRANSACTION"));
  expect(await file.readRaw(address, 1)).toEqual(bytesOf(1, 1));
});

test("bad arguments are named", async () => {
  const { file } = await newFile();
  const overlapping = [0, 1].map((address) => ({ address, bytes: bytesOf(2, 0) }));
  for (const call of [
    () => allocate(file, 0),
    () => allocate(file, 1.5),
    () => allocate(file, 1, "other"),
    () => file.transaction((tx) => tx.lock(-1)),
    () => file.transaction((tx) => tx.readMetadata(0, -1)),
    () => file.transaction((tx) => tx.writeMetadata(0, "text")),
    () => file.readRaw(NaN, 1),
    () => file.writeRawVector(overlapping),
    () => file.setEoa(-1),
    () => newFile({ alignment: 0 }),
  ]) {
    await expect(call(), String(call)).rejects.toMatchObject(code("INVALID_ARGUMENT"));
  }
  await file.close();
  await expect(file.readRaw(0, 1)).rejects.toMatchObject(code("CLOSED"));
});
