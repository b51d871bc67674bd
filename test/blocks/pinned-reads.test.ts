// A write in place makes caches forget its range. Commits there that are not dumped yet must still be read.
import { closeSync, openSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { StorageLayer } from "../../client/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { flock } from "../../shared/node/flock.ts";
import { deferred } from "../../shared/wait.ts";
import { bytesOf, code, newClient, scratchFile, SLOW } from "./support.ts";

async function blockedFile(options) {
  const path = scratchFile("blocks.bin");
  const client = await newClient();
  const [inPlace, other] = [await client.openBlocks(path, "w", options), await client.openBlocks(path, "r+")];
  const address = await other.transaction(async (tx) => {
    const at = await tx.allocate(8, "raw");
    await tx.writeMetadata(at, bytesOf(8, 1));
    return at;
  });
  await other.flush();
  const stockReader = openSync(path, "r");
  onTestFinished(() => closeSync(stockReader));
  await vi.waitUntil(() => flock(stockReader, "shared"), SLOW);
  const commit = (length) => other.transaction((tx) => tx.writeMetadata(address, bytesOf(length, 2)));
  const read = (file) => file.transaction(async (tx) => [...(await tx.readMetadata(address, 8))]);
  return { inPlace, other, address, commit, read };
}

test("over commits that are not dumped, it fails or succeeds whole, and waits for no dump", async () => {
  let isFailing = true;
  class Failing extends StorageLayer {
    async write(requests) {
      if (isFailing) throw new H5CoordError("IO_ERROR", "not now");
      return super.write(requests);
    }
  }
  const { inPlace, other, address, commit, read } = await blockedFile({
    wrapStorage: (inner) => new Failing(inner),
  });
  await commit(8);
  await expect(inPlace.writeRaw(address, bytesOf(8, 3))).rejects.toMatchObject(code("IO_ERROR"));
  expect(await read(other)).toEqual([2, 2, 2, 2, 2, 2, 2, 2]);
  isFailing = false;
  await inPlace.writeRaw(address + 2, bytesOf(4, 3));
  for (const file of [inPlace, other]) {
    expect(await read(file)).toEqual([2, 2, 3, 3, 3, 3, 2, 2]);
    await file.close({ timeoutMs: 0 });
  }
});

test("after a commit that came in the middle of a write in place", async () => {
  const [reached, goOn] = [deferred(), deferred()];
  class Halting extends StorageLayer {
    async write(requests) {
      reached.resolve();
      await goOn.promise;
      return super.write(requests);
    }
  }
  const { inPlace, other, address, commit, read } = await blockedFile({
    wrapStorage: (inner) => new Halting(inner),
  });
  const writing = inPlace.writeRaw(address, bytesOf(8, 3));
  await reached.promise;
  await commit(4);
  await read(inPlace);
  goOn.resolve();
  await writing;
  for (const file of [inPlace, other]) {
    expect(await read(file)).toEqual([2, 2, 2, 2, 3, 3, 3, 3]);
    await file.close({ timeoutMs: 0 });
  }
});
