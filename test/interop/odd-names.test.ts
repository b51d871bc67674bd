// Names that are not UTF-8, as older programs wrote them in Latin-1.
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { expectRefusal, output, workspace } from "../commands/support.ts";
import { hdf5New, runPython } from "../support/tools.ts";

const h5py = (path, mode, code) =>
  runPython(hdf5New, `import h5py, sys\nwith h5py.File(sys.argv[1], "${mode}") as f: ${code}`, path);

test.each([2, 20])("a copy keeps the bytes of %i names of members and attributes", async (count) => {
  const at = workspace();
  const fill = `[(f.__setitem__(name, i), f.attrs.create(name, i)) for i in range(${count}) for name in [b"caf" + bytes([0xe0 + i])]]`;
  await h5py(at("a.h5"), "w", fill);
  await output("cp", at("a.h5"), at("b.h5"));
  await output("cp", at("a.h5"), at("c.h5:/in"));
  const show = (group) =>
    `print(sorted((name, int(${group}[name][()])) for name in ${group}), sorted((name, int(value)) for name, value in ${group}.attrs.items()))`;
  const expected = await h5py(at("a.h5"), "r", show("f"));
  expect(expected).toContain("(b'caf\\xe1', 1)");
  expect(await h5py(at("b.h5"), "r", show("f"))).toBe(expected);
  expect(await h5py(at("c.h5"), "r", show("f['in']"))).toBe(expected);
  expect(await output("check", at("b.h5"))).toContain("is sound");
});

test("a soft link to such a name is refused, and not made to point elsewhere", async () => {
  const at = workspace();
  await h5py(at("a.h5"), "w", `f[b"\\xe9"] = 1; f.id.links.create_soft(b"link", b"/\\xe9")`);
  await expectRefusal(["cp", at("a.h5"), at("b.h5")], "UNSUPPORTED", /not UTF-8/);
  expect(existsSync(at("b.h5"))).toBe(false);
});
