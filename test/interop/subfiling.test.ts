import { createHash } from "node:crypto";
import { chmodSync, cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MemoryStorage, open } from "../../client/index.ts";
import { readStoredStripes } from "../../shared/hdf5/structures/superblock.ts";
import { expectRefusal, makeFile, output, workspace } from "../commands/support.ts";
import { runExample } from "../storage/run-example.ts";
import { snapshot } from "../storage/support.ts";
import { hdf5Middle, judges, runPython, runTool, sampleFolder } from "../support/tools.ts";

const samples = sampleFolder("subfiling");

/** HDF5's own script. It overwrites the stub in the folder in which it runs. */
function h5fuse(folder) {
  const config = readdirSync(folder).find((name) => name.endsWith(".config"));
  return runTool(join(hdf5Middle.bin, "h5fuse"), ["-q", "-f", join(folder, config)], { cwd: folder });
}

async function expectFromH5py(path, expression, expected) {
  const code = `import sys, h5py; f = h5py.File(sys.argv[1], "r"); print(${expression})`;
  for (const judge of judges) expect(await runPython(judge, code, path)).toBe(`${expected}\n`);
}

test("h5fuse joins what four processes wrote to the bytes that fuse gives, and h5py reads them", async () => {
  const [at, elsewhere] = [workspace(), workspace()];
  await runExample("striped.js", at());
  await output("fuse", at("striped.h5"), elsewhere("plain.h5"));
  await h5fuse(at());
  expect(readFileSync(at("striped.h5")).equals(readFileSync(elsewhere("plain.h5")))).toBe(true);
  const whole = "sorted(x.min() for x in f['frames'] if x.min() == x.max()) == list(range(32))";
  await expectFromH5py(at("striped.h5"), whole, "True");
});

test.each(["as it is written", "with whole paths for h5fuse, as it once was"])(
  "h5fuse on a copy of a set leaves the original alone, with a config %s",
  async (form) => {
    const [at, copy] = [workspace(), workspace()];
    await makeFile(at("run.h5"), { x: { data: [1, 2, 3] } }, { stripes: { count: 2, size: 100 } });
    if (form !== "as it is written") {
      const config = at(readdirSync(at()).find((name) => name.endsWith(".config")));
      const text = readFileSync(config, "utf8").replace(/^h5coord_.*\n/gm, "");
      writeFileSync(
        config,
        text.replace(/hdf5_file=.*\n.*/, `hdf5_file=${at("run.h5")}\nsubfile_dir=${at()}`),
      );
      await output("cp", at("run.h5:/x"), at("run.h5:/y"));
    }
    const stub = readFileSync(at("run.h5"));
    cpSync(at(), copy(), { recursive: true });
    await h5fuse(copy());
    expect(readFileSync(at("run.h5")).equals(stub)).toBe(true);
    await expectFromH5py(copy("run.h5"), "f['x'][:].tolist()", "[1.0, 2.0, 3.0]");
  },
);

if (samples) {
  const SAMPLES = [
    ["sample-v0", "1dcf58ad6e03e22b0134b4cbf9a5b66cc9c514746544e540852dc61075b8d951"],
    ["sample-v2", "5485e0f81ecee70a1a3d0eb28f9b7854ae2fd0153c129007153fd83ef266ee3b"],
  ];

  const copyOf = (name) => {
    const at = workspace();
    for (const entry of readdirSync(join(samples, name))) {
      cpSync(join(samples, name, entry), at(entry));
      chmodSync(at(entry), 0o644);
    }
    return at;
  };

  test.each(SAMPLES)("%s is read and fused with no change to it", async (name, digest) => {
    const [at, elsewhere] = [copyOf(name), workspace()];
    const before = snapshot(at());
    for (const path of ["ints", "grid", "g/chunked"]) {
      expect(await output("cat", at(`sample.h5:/${path}`))).toBe(
        await output("cat", `${samples}/plain.h5:/${path}`),
      );
    }
    await output("fuse", at("sample.h5"), elsewhere("a.h5"));
    expect(
      createHash("sha256")
        .update(readFileSync(elsewhere("a.h5")))
        .digest("hex"),
    ).toBe(digest);
    expect(snapshot(at())).toEqual(before);
  });

  test.each(SAMPLES)("%s is edited and striped anew, and h5fuse and h5py then read it", async (name) => {
    const at = copyOf(name);
    const file = await open(at("sample.h5"), "r+");
    await file.createDataset("g/more", { data: Int32Array.from({ length: 9000 }, (_, i) => i) });
    await file.close();
    expect(await output("check", at("sample.h5"))).toMatch(/is sound/);
    await output("stripe", at("sample.h5"), "--count", "11", "--size", "3000");
    await h5fuse(at());
    await expectFromH5py(
      at("sample.h5"),
      "f['g/more'][()].sum(), f['ints'][-1], f['grid'][39, 49]",
      "40495500 14998 3949.5",
    );
    const fused = new MemoryStorage(readFileSync(at("sample.h5")));
    expect(await readStoredStripes(fused, name)).toEqual({ count: 11, size: 3000 });
  });

  test("a set that HDF5's own driver wrote is read and edited; one without its subfiles is refused", async () => {
    const at = copyOf("upstream");
    const path = at("test_subfiling_stripe_sizes.h5");
    expect(await output("ls", path)).toBe("/\n");
    const file = await open(path, "r+", { stripes: { count: 1, size: 12149997 } });
    await file.createDataset("x", { data: [1, 2] });
    await file.close();
    await output("fuse", path, at("plain.h5"));
    await expectFromH5py(at("plain.h5"), "f['x'][()]", "[1. 2.]");
    await expectRefusal(["ls", at("test_subfiling_precreate_rank_0.h5")], "NOT_FOUND", /1_of_2 is missing/);
  });
}
