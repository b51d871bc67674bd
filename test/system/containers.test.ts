// Processes that have different folders at one path, as two containers do.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { after, freshHome, killCoordinators, startJob } from "../support/jobs.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServe } from "../support/serve.ts";

const names = async (folder) => Object.keys((await readTree(join(folder, "out.h5"))).members).sort();
const bound = (folder, at, { flags = [], options = "rw" } = {}) => [
  "unshare",
  "--mount",
  ...flags,
  ...after(`mount --bind -o ${options} ${folder} ${at}`),
];

/** Two jobs, each with a folder of its own at `data`. */
function twoJobs(env, data = scratchFolder()) {
  const [a, b] = [scratchFolder(), scratchFolder()];
  const [jobA, jobB] = [a, b].map((folder) => startJob({ env, prefix: bound(folder, data) }));
  return { a, b, jobA, jobB, data, path: join(data, "out.h5") };
}

test.each([
  ["by default", "undefined"],
  ['with "local"', '"local"'],
  ["with a client", "client"],
])('mode "w" gives each job its own file %s, and the locks stay one table', async (_, coordinator) => {
  const { a, b, jobA, jobB, path } = twoJobs(freshHome());
  const write = (name) => `globalThis.client = await connect("local");
    const file = await open("${path}", "w", { coordinator: ${coordinator} });
    await file.createGroup("${name}");
    await file.close();`;
  await jobA(`${write("a")} await client.lock("one");`);
  await jobB(write("b"));
  expect([await names(a), await names(b)]).toEqual([["a"], ["b"]]);
  expect(await jobB(`return client.tryLock("one")`)).toBe(null);
});

test("two files at one path are written at once, through kills of their coordinators", async () => {
  const env = freshHome();
  const { a, b, jobA, jobB, data, path } = twoJobs(env);
  // It shares a folder with the second, and sees none of the others' processes.
  const flags = ["--pid", "--fork", "--kill-child", "--mount-proc"];
  const jobC = startJob({ env, prefix: bound(b, data, { flags }) });
  for (const [name, job] of Object.entries({ a: jobA, b: jobB, c: jobC }))
    await job(`globalThis.file = await open("${path}", "a"); await file.createGroup("${name}")`);
  await jobC("await file.close()");
  killCoordinators(env.H5COORD_HOME);
  await Promise.all([jobB, jobA].map((job) => job(`await file.createGroup("later"); await file.close()`)));
  expect([await names(a), await names(b)]).toEqual([
    ["a", "later"],
    ["b", "c", "later"],
  ]);
});

test("a starter's read-only mount binds no later client", async () => {
  const [env, folder, data] = [freshHome(), scratchFolder(), scratchFolder()];
  await startJob({ env, prefix: bound(folder, data, { options: "ro" }) })(
    `globalThis.client = await connect("local")`,
  );
  await startJob({ env, prefix: bound(folder, data) })(`await (await open("${data}/out.h5", "w")).close()`);
  expect(await names(folder)).toEqual([]);
});

test("a file that is mounted over another is not taken for that one", async () => {
  const [env, a, b] = [freshHome(), scratchFolder(), scratchFolder()];
  const write = (folder, mode, name) =>
    `const file = await open("${folder}/out.h5", "${mode}"); await file.createGroup("${name}"); await file.close()`;
  const outside = startJob({ env });
  await outside(`globalThis.client = await connect("local"); ${write(a, "w", "a")}`);
  await outside(write(b, "w", "b"));
  await startJob({ env, prefix: bound(`${b}/out.h5`, `${a}/out.h5`) })(write(a, "a", "inside"));
  expect([await names(a), await names(b)]).toEqual([["a"], ["b", "inside"]]);
});

test("serve --root changes nothing for a client that has another folder at the path", async () => {
  const [root, other] = [scratchFolder(), scratchFolder()];
  const path = join(root, "out.h5");
  const { env } = await startServe({ args: ["--root", root] });
  const [outside, inside] = [startJob({ env }), startJob({ env, prefix: bound(other, root) })];
  const assertRefused = async () => {
    for (const mode of ["w", "a", "x"])
      await expect(inside(`await open("${path}", "${mode}")`)).rejects.toMatchObject({
        code: "PATH_MISMATCH",
      });
  };
  await assertRefused();
  expect(readdirSync(root)).toEqual([]);
  await outside(`globalThis.file = await open("${path}", "w"); await file.createGroup("kept")`);
  await assertRefused();
  await outside("await file.close()");
  const bytes = readFileSync(path);
  await assertRefused();
  expect([readFileSync(path).equals(bytes), readdirSync(root), readdirSync(other)]).toEqual([
    true,
    ["out.h5"],
    [],
  ]);
});

test("serve without a root keeps a second folder's client out of an open file", async () => {
  const { a, b, jobA, jobB, path } = twoJobs({ ...(await startServe()).env, ...freshHome() });
  await jobA(`globalThis.file = await open("${path}", "a"); await file.createGroup("a")`);
  await expect(jobB(`await open("${path}", "a")`)).rejects.toMatchObject({ code: "PATH_MISMATCH" });
  await jobA("await file.close()");
  await jobB(`const file = await open("${path}", "w"); await file.createGroup("b"); await file.close()`);
  expect([await names(a), await names(b)]).toEqual([["a"], ["b"]]);
});
