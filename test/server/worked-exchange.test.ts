// Replays the exchange that the protocol's page prints, so that the page stays true.
import { readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServe } from "../support/serve.ts";
import { rawClient } from "./raw-client.ts";

const PAGE = readFileSync(new URL("../../docs/internals/protocol.md", import.meta.url), "utf8");
const MESSAGE = /^[<>] (\{.*(?:\n .*)*)(?:\n\+ (.*))?/gm;
/** These differ with the machine or the moment, so only their types are compared. */
const VARYING = new Set(["run", "inode", "birth", "knowsBirth", "coordinator", "way", "why", "bypass"]);

function parse([, json, hex], reviver) {
  const message = JSON.parse(json, reviver);
  const bytes = hex && Buffer.from(hex.replaceAll(" ", ""), "hex");
  expect(message.bytes).toBe(bytes?.length);
  return { ...message, bytes };
}

test("a coordinator answers the requests of the worked exchange as the page says", async () => {
  const root = realpathSync(scratchFolder());
  const path = join(root, "run.h5");
  const { url } = await startServe({ args: ["--root", root], token: "secret" });
  const { ask } = await rawClient(url);
  const printed = [...PAGE.matchAll(MESSAGE)];
  expect(printed.map(([text]) => text[0]).join("")).toMatch(/^(><)+$/);

  let life;
  const here = (key, value) => (value === "/data/run.h5" ? path : key === "life" ? life : value);
  const loosely = (key, value) => (VARYING.has(key) ? expect.any(value.constructor) : here(key, value));
  for (let index = 0; index < printed.length; index += 2) {
    const answer = await ask(parse(printed[index], here));
    life ??= answer.life;
    expect(answer).toEqual(parse(printed[index + 1], loosely));
  }
  expect(Array.from((await readTree(path)).members.counts.value)).toEqual([7, 8]);
});
