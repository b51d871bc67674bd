// Compiles programs as a user's strict project would, against the declarations that the package ships.
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchFolder } from "../support/scratch.ts";
import { project } from "./declarations.ts";

const compilerOptions = {
  strict: true,
  checkJs: true,
  noEmit: true,
  skipLibCheck: true,
  module: "nodenext",
  moduleDetection: "force",
  target: "es2022",
  lib: ["es2023", "esnext.disposable"],
  types: ["node"],
};

/** Gives what `tsc` prints for these files, which is nothing if they compile. */
export function compile(files) {
  const cwd = scratchFolder();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(project, join(cwd, "node_modules/h5coord"));
  symlinkSync(join(project, "node_modules/@types"), join(cwd, "node_modules/@types"));
  const config = JSON.stringify({ compilerOptions, files: Object.keys(files) });
  for (const [name, text] of Object.entries({ ...files, "tsconfig.json": config })) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  const options = { cwd, env: { ...process.env, NODE_OPTIONS: "" } };
  return new Promise((resolve) =>
    execFile(join(project, "node_modules/.bin/tsc"), ["--pretty", "false"], options, (error, stdout) =>
      resolve(stdout || (error?.message ?? "")),
    ),
  );
}
