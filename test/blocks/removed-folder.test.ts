// The folder of an open file is removed by somebody who takes it for litter.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { open } from "../../client/index.ts";
import { readTree } from "../support/libhdf5.ts";
import { runCli, startServe } from "../support/serve.ts";
import { newClient, scratchFile, SLOW, writeAndCrash } from "./support.ts";

const names = async (path) => Object.keys((await readTree(path)).members).sort();

test.each([
  ["the folder", ""],
  ["its journal", "journal"],
  ["its record", "owner"],
])("after %s is removed, a kill loses no commit, not even an earlier one", async (_, start) => {
  const path = scratchFile();
  await writeAndCrash(
    path,
    "",
    `await file.createGroup("before");
    const name = "${start}" && fs.readdirSync("${path}.coord").find((name) => name.startsWith("${start}"));
    fs.rmSync("${path}.coord/" + name, { recursive: true });
    await file.createGroup("after")`,
  );
  expect(await names(path)).toEqual([]);
  expect(await runCli(["recover", path])).toMatchObject({ status: 0 });
  expect(await names(path)).toEqual(["after", "before"]);
  expect(readdirSync(dirname(path))).toEqual(["run.h5"]);
});

test("the folder that is put back keeps other coordinators out, and goes at the last close", async () => {
  const path = scratchFile();
  const file = await open(path, "a");
  rmSync(`${path}.coord`, { recursive: true });
  await file.createGroup("after");
  const { env } = await startServe({ args: ["--root", dirname(path)] });
  const competitor = await runCli(["append", `${path}:/rows`], { env, input: "1\n" });
  expect(competitor).toMatchObject({ status: 1, stderr: expect.stringContaining("OWNED_ELSEWHERE") });
  await file.close();
  expect(await names(path)).toEqual(["after"]);
  expect(readdirSync(dirname(path))).toEqual(["run.h5"]);
});

test("where the file is removed with it, nothing more is acknowledged, and nothing is put back", async () => {
  const path = scratchFile();
  const file = await open(path, "a");
  await file.flush();
  for (const each of [path, `${path}.coord`]) rmSync(each, { recursive: true });
  await expect(file.createGroup("after")).rejects.toThrow(path);
  await file.close().catch(() => {});
  await vi.waitFor(() => expect(readdirSync(dirname(path))).toEqual([]), SLOW);
});

test("a dumper puts back the record that leads to a journal in the state folder", async () => {
  const path = scratchFile();
  const server = await startServe();
  const file = await open(path, "a", { coordinator: await newClient(server) });
  const record = join(`${path}.coord`, "owner.json");
  const openPeriodOf = () => JSON.parse(readFileSync(record, "utf8")).life;
  const openPeriod = openPeriodOf();
  rmSync(`${path}.coord`, { recursive: true });
  await file.createGroup("after");
  await file.flush();
  expect(openPeriodOf()).toBe(openPeriod);
  await file.close();
  expect([await names(path), existsSync(`${path}.coord`)]).toEqual([["after"], false]);
});
