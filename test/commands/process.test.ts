import { once } from "node:events";
import { Command } from "commander";
import { expect, test } from "vitest";
import { addFileCommands } from "../../cli/file-commands/index.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { attempt, makeFile, saved, workspace } from "./support.ts";

test("every command has help", async () => {
  const program = new Command();
  addFileCommands(program);
  const names = program.commands.map((command) => command.name());
  expect(names).toEqual([
    "ls",
    "view",
    "cp",
    "merge",
    "concat",
    "backup",
    "append",
    "cat",
    "check",
    "stripe",
    "fuse",
    "attr",
    "mv",
    "rm",
    "compact",
  ]);
  for (const name of names)
    expect((await attempt(name, "--help")).text).toMatch(new RegExp(`^Usage: \\w+ ${name} .*Example`, "s"));
});

test("a failure is one line with its code, and exit status 1", async () => {
  const at = workspace();
  const { status, stdout, stderr } = await runCli(["check", saved(at("notes"), "text")]);
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toMatch(/^h5coord: .*notes is not an HDF5 file.* \[NOT_HDF5\]\n$/);
});

test("a reader that leaves early, as head does, is no error", async () => {
  const at = workspace();
  await makeFile(at("a.h5"), { x: { dtype: "uint8", shape: [2 ** 30] } });
  const { child, exited } = startNode([cliPath, "cat", at("a.h5:/x")]);
  await once(child.stdout, "data");
  child.stdout.destroy();
  expect(await exited).toMatchObject({ status: 0, stderr: "" });
});
