// The commands with which an operator takes files and locks away from a client.
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { H5CoordError } from "../shared/errors.ts";
import type { LockCalls } from "../shared/protocol/locks.ts";
import type { Evicted } from "../shared/protocol/session.ts";
import { printable } from "../shared/terminal.ts";
import { ask } from "./ask.ts";
import { print } from "./file-commands/output.ts";

interface Flags {
  url?: string;
  now?: boolean;
}

async function order<Answer>(
  file: string | undefined,
  { url, now }: Flags,
  type: string,
  fields: object,
): Promise<Answer> {
  const answer = await ask(nodeEnvironment(), { url, file }, { type, fields: { ...fields, now } });
  if (!answer) throw new H5CoordError("NOT_FOUND", `Nobody has ${file} open`);
  return answer as Answer;
}

function printLines(lines: string[]): Promise<void> {
  return print(lines.map((line) => `${printable(line)}\n`));
}

export async function evict(client: string, file: string | undefined, flags: Flags): Promise<void> {
  const { files, locks } = await order<Evicted>(file, flags, "evict", { client });
  await printLines([
    `Evicted ${client}`,
    ...files.map((path) => `  from the file ${path}`),
    ...locks.map((name) => `  from the lock ${name}`),
  ]);
}

export async function breakLock(name: string, file: string | undefined, flags: Flags): Promise<void> {
  const fields = { name, file: file && (await nodeEnvironment().disk.realPath(file)) };
  const { holders } = await order<LockCalls["lock.break"]["reply"]>(file, flags, "lock.break", fields);
  await printLines(holders.map((holder) => `Took ${name} from ${holder}`));
}
