// A request under which coordinator after coordinator ends may be what ends them, and is given up.
import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { open } from "../../client/index.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree } from "../support/libhdf5.ts";
import { code, newClient, scratchFile } from "./support.ts";

const LIMIT = 5;

/** A file whose coordinator is killed just before each request of a type reaches it, while `poison.left`. */
async function poisonedFile(type) {
  const [path, client] = [scratchFile(), await newClient()];
  const file = await open(path, "x", { coordinator: client, durability: "process" });
  const rows = await file.createDataset("rows", { data: [1], maxShape: [null] });
  const poison = { left: LIMIT + 3, kills: 0 };
  // A commit that comes again is only looked up, which harms nobody.
  const commits = new Set();
  const request = client.connection.request.bind(client.connection);
  vi.spyOn(client.connection, "request").mockImplementation((sent, fields, ...rest) => {
    if (sent === type && poison.left > 0 && !commits.has(fields.receipts?.[0].number)) {
      if (type === "commit") commits.add(fields.receipts[0].number);
      process.kill(Number(readFileSync(`${process.env.H5COORD_HOME}/pid`, "utf8")), "SIGKILL");
      poison.left--;
      poison.kills++;
    }
    return request(sent, fields, ...rest);
  });
  const stored = async () => {
    await file.close();
    const { members } = await readTree((await checkedPath(path)).bytes);
    return [Object.keys(members), members.rows.value];
  };
  return { file, rows, poison, stored };
}

test.each([
  ["a change in the engine", "hdf5.createGroup", (file) => file.createGroup("poison")],
  ["a transaction", "commit", (file) => file.transaction((tx) => tx.createGroup("poison"))],
])("%s is given up, and has not happened", async (_, type, call) => {
  const { file, rows, poison, stored } = await poisonedFile(type);
  await expect(call(file)).rejects.toMatchObject(code("UNREACHABLE", "has not happened"));
  expect(poison.kills).toBe(LIMIT);
  poison.left = 0;
  expect(await rows.append([2])).toBe(1);
  expect(await stored()).toEqual([["rows"], [1, 2]]);
});

test("one coordinator fewer is outlasted", async () => {
  const { rows, poison, stored } = await poisonedFile("hdf5.append");
  poison.left = LIMIT - 1;
  expect([await rows.append([2]), poison.kills]).toEqual([1, LIMIT - 1]);
  expect(await stored()).toEqual([["rows"], [1, 2]]);
});
