// Files that earlier releases left open are finished with every commit. stored/make-crashes.ts says how they were made.
import { cpSync, readdirSync, readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { MemoryStorage, open } from "../../client/index.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli } from "../support/serve.ts";

const crashes = fileURLToPath(new URL("stored/crashes", import.meta.url));
const samples = readdirSync(crashes).flatMap((release) =>
  readdirSync(`${crashes}/${release}`).map((name) => `${release}/${name}`),
);

/** A copy is told by its folder's inode, which by chance may be the original's. */
function copyOf(sample) {
  const folder = scratchFolder();
  cpSync(`${crashes}/${sample}`, folder, { recursive: true });
  const { folderInode } = JSON.parse(readFileSync(`${folder}/crashed.h5.coord/owner.json`, "utf8"));
  return String(statSync(`${folder}/crashed.h5.coord`).ino) === folderInode ? copyOf(sample) : folder;
}

async function expectFinished(folder, moreAttrs = {}) {
  const path = `${folder}/crashed.h5`;
  expect(readdirSync(folder)).toEqual(["crashed.h5"]);
  expect((await checkFile(new MemoryStorage(readFileSync(path)), path)).faults).toEqual([]);
  await withLibhdf5(path, "a", (file) => {
    const attrs = Object.entries(file.attrs).map(([name, { value }]) => [name, value]);
    expect(Object.fromEntries(attrs)).toEqual({ units: "µm", ...moreAttrs });
    expect(file.keys()).not.toContain("gone");
    expect([...file.get("ramp").value]).toEqual([...Array(5000).keys()]);
    for (let at = 0; at < 40; at++) expect([...file.get(`series/${at}`).value]).toEqual([at, 100, 200]);
  });
}

describe.each(samples)("%s", (sample) => {
  test("lacks commits, or is refused by libhdf5, as it is stored", async () => {
    const path = `${crashes}/${sample}/crashed.h5`;
    if (sample.endsWith("in-a-dump")) await expect(readTree(path)).rejects.toThrow("truncated file");
    else expect((await withLibhdf5(path, "r", (file) => file.keys())).result).toContain("gone");
  });

  test("is finished by recover", async () => {
    const folder = copyOf(sample);
    expect(await runCli(["recover", `${folder}/crashed.h5`])).toMatchObject({ status: 0, stderr: "" });
    await expectFinished(folder);
  });

  test("takes more commits", async () => {
    const folder = copyOf(sample);
    const file = await open(`${folder}/crashed.h5`, "r+");
    await file.attrs.set("later", "yes");
    await file.close();
    await expectFinished(folder, { later: "yes" });
  });
});
