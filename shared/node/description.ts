import { userInfo } from "node:os";
import { basename } from "node:path";
import type { Description } from "../environment.ts";

const MAX_LENGTH = 200;

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // Containers run users that have no entry.
    return String(process.geteuid?.());
  }
}

export function describeProcess(): Description {
  const [node, script, subcommand] = process.argv;
  // After `node -e`, the next word is an argument.
  const hasScript =
    script !== undefined && !process.execArgv.some((flag) => /^(-[ep]+|--eval|--print)\b/.test(flag));
  const isOurs = hasScript && /(^|\/)(h5coord|cli\/main\.js)$/.test(script);
  const command = isOurs ? ["h5coord", subcommand] : [basename(node), hasScript ? basename(script) : ""];
  const { SLURM_ARRAY_JOB_ID: array, SLURM_ARRAY_TASK_ID: task, SLURM_JOB_ID: job } = process.env;
  return {
    user: userName().slice(0, MAX_LENGTH),
    command: command.join(" ").trim().slice(0, MAX_LENGTH),
    job: (array && task ? `${array}_${task}` : job)?.slice(0, MAX_LENGTH),
  };
}
