#!/usr/bin/env node
// The h5coord command. Each command loads its code when it runs.
import { createRequire } from "node:module";
import { Command } from "commander";
import { toWireError } from "../shared/errors.ts";
import { printable, printableLines } from "../shared/terminal.ts";
import { forShell } from "./advice.ts";
import { addCoordinatorCommands } from "./coordinator-commands.ts";
import { addFileCommands } from "./file-commands/index.ts";
import { addLockCommand } from "./lock.ts";
import { addSimulateCommand } from "./simulate.ts";

const { version, description } = createRequire(import.meta.url)("h5coord/package.json") as Record<
  string,
  string
>;

function fail(error: unknown): void {
  const { code, message } = toWireError(error);
  console.error(`h5coord: ${printable(forShell(message))} [${code}]`);
  if (process.env.H5COORD_DEBUG) console.error(error);
  process.exitCode ??= 1;
}

const program = new Command("h5coord")
  .description(description)
  .version(version)
  .enablePositionalOptions()
  .configureOutput({ outputError: (text, write) => write(printableLines(text)) })
  .addHelpText(
    "after",
    `
Environment:
  H5COORD_URL    the coordinator's URL, or several with commas, or "local"
  H5COORD_TOKEN  its token, for clients and for serve
  H5COORD_CA     a PEM file with the certificate to trust for wss://
  H5COORD_HOME   the local coordinator's folder (default: /tmp/h5coord-<uid>)
  H5COORD_DEBUG  when set, errors come with their stack trace`,
  );
addCoordinatorCommands(program);
addFileCommands(program);
addLockCommand(program);
addSimulateCommand(program);

process
  .removeAllListeners("warning")
  .on("warning", ({ message }) => console.error(`h5coord: warning: ${printable(forShell(message))}`));
await program.parseAsync().catch(fail);
