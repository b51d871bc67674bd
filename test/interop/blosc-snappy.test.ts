import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { Pipeline } from "../../shared/hdf5/datasets/filters/pipeline.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, runPython } from "../support/tools.ts";

const WRITE = `
import sys, h5py, hdf5plugin, numpy as np
hdf5plugin.register(force=True)
with h5py.File(sys.argv[1], "w") as file:
    for dtype, count in [("u1", 600_001), ("<u4", 1000), ("<f8", 300_001)]:
        for shuffle in range(3):
            data = (np.arange(count) // 70 % 100).astype(dtype)
            options = hdf5plugin.Blosc("snappy", shuffle=shuffle)
            file.create_dataset(f"{dtype} {shuffle}", data=data, chunks=(count,), **options)`;

test("Blosc with Snappy is read, edited, and found damaged", async () => {
  const path = join(scratchFolder(), "snappy.h5");
  await runPython(hdf5Middle, WRITE, path);
  const file = await open(path, "a", { durability: "process" });
  const { bytes } = await (await file.dataset("<u4 1")).readChunk([0]);
  const pipeline = new Pipeline((await file.dataset("<u4 1")).filters, 4000, false);
  for (const name of await file.keys()) {
    const dataset = await file.dataset(name);
    const stored = await dataset.readChunk([0]);
    expect([stored.filterMask, stored.bytes[2] >> 5], `${name} has Snappy's format`).toEqual([0, 2]);
    const { data } = await dataset.read();
    expect(
      data.every((value, at) => value === Math.floor(at / 70) % 100),
      name,
    ).toBe(true);
    await dataset.write(
      null,
      data.map((value) => value + 1),
    );
  }
  await file.close();
  const code = `
import sys, h5py, hdf5plugin, numpy as np
with h5py.File(sys.argv[1]) as f:
    print([np.array_equal(d[:], np.arange(len(d)) // 70 % 100 + 1) for d in f.values()].count(True))`;
  expect(await runPython(hdf5Middle, code, path)).toBe("9\n");

  // The first stream's size stands after the header and the block's offset.
  for (let size = 0; size < Buffer.from(bytes).readUInt32LE(20); size++) {
    const short = Buffer.from(bytes);
    short.writeUInt32LE(size, 20);
    await expect(pipeline.decode(short, 0), `${size} bytes`).rejects.toMatchObject({ code: "CORRUPT" });
  }
});
