// Groups with five attributes each, issued together over a link with a delay in each direction.
//   npm run bench -- slow-link [--groups 2000] [--delay 10]
import assert from "node:assert/strict";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { connect, type File, type Group, open } from "h5coord";
import h5wasm from "h5wasm/node";
import { wholeNumber, withSite } from "./service/site.ts";
import { slowLinkTo } from "./service/slow-link.ts";
import { inProject, PYTHON, runTool } from "./support.ts";

const attributesOf = (index: number): Record<string, number | string> => ({
  index,
  half: index / 2,
  name: `group ${index}`,
  units: "m",
  run: 7,
});

async function setInTurn(group: Group, index: number): Promise<void> {
  for (const [name, value] of Object.entries(attributesOf(index))) await group.attrs.set(name, value);
}

const WAYS: Record<string, (file: File, index: number) => Promise<unknown>> = {
  "attributes as an option": (file, index) =>
    file.createGroup(`all/${index}`, { attrs: attributesOf(index) }),
  "attributes set in turn": async (file, index) => setInTurn(await file.createGroup(`all/${index}`), index),
  "groups found by name first": async (file, index) => {
    await file.requireGroup(`all/${index}`);
    await setInTurn(await file.group(`all/${index}`), index);
  },
};

async function verify(path: string, groups: number): Promise<void> {
  await h5wasm.ready;
  const file = new h5wasm.File(path, "r");
  try {
    for (let index = 0; index < groups; index++) {
      const group = file.get(`all/${index}`);
      assert(group instanceof h5wasm.Group);
      const found = Object.entries(group.attrs).map(([name, { value }]) => [name, value]);
      assert.deepEqual(Object.fromEntries(found), attributesOf(index));
    }
  } finally {
    file.close();
  }
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: { groups: { type: "string", default: "2000" }, delay: { type: "string", default: "10" } },
  });
  const [groups, delayMs] = [wholeNumber("--groups", values.groups), wholeNumber("--delay", values.delay)];
  const rows: Record<string, object> = {};
  const note = async (way: string, path: string, ms: number): Promise<void> => {
    await verify(path, groups);
    rows[way] = {
      seconds: Number((ms / 1000).toFixed(2)),
      "of one round trip a group": Number((ms / (2 * delayMs * groups)).toFixed(3)),
    };
  };
  await withSite(async ({ url, token, data }) => {
    const link = await slowLinkTo(url, delayMs);
    try {
      await using coordinator = await connect(link.url, { token });
      for (const [way, make] of Object.entries(WAYS)) {
        const path = join(data, `${way}.h5`);
        const file = await open(path, "x", { coordinator });
        const start = performance.now();
        await Promise.all(Array.from({ length: groups }, (_, index) => make(file, index)));
        await file.close();
        await note(way, path, performance.now() - start);
      }
      const path = join(data, "python.h5");
      const seconds = await runTool(
        PYTHON,
        inProject("bench/python/groups.py"),
        groups,
        path,
        link.url,
        token,
      );
      await note("Python, in a batch", path, 1000 * Number(seconds));
    } finally {
      link.close();
    }
  });
  console.table(rows);
}
