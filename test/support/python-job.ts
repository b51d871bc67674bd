// As `startJob`, for Python.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { hdf5New } from "./tools.ts";

const PROGRAM = `import json, sys, h5coord, numpy
scope = {"h5coord": h5coord, "numpy": numpy}
for line in sys.stdin:
    *statements, last = json.loads(line).split("; ")
    try:
        exec("; ".join(statements), scope)
        answer = {"value": eval(last, scope)}
    except Exception as error:
        answer = {"error": {"code": getattr(error, "code", repr(error)), "message": str(error)}}
    print(json.dumps(answer, default=lambda _: None), flush=True)`;

/** Gives a function that runs statements with "; " between them, of which the last is the expression to answer with. */
export function startPythonJob({ prefix: [program, ...args] }) {
  const child = spawn(program, [...args, hdf5New.python, "-c", PROGRAM]);
  const exited = once(child, "close");
  onTestFinished(() => void child.kill("SIGKILL"));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const run = async (code) => {
    child.stdin.write(`${JSON.stringify(code)}\n`);
    const line = await lines.next();
    if (line.done) throw new Error(`The job ended: ${await exited.then(() => run.stderr)}`);
    const { value, error } = JSON.parse(line.value);
    if (error) throw Object.assign(new Error(error.message), { code: error.code });
    return value;
  };
  run.stderr = "";
  child.stderr.on("data", (text) => (run.stderr += text));
  return run;
}
