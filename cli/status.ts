import type { ClientEnvironment } from "../client/session/environment.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import type { Message } from "../shared/protocol/frame.ts";
import type { Table } from "../shared/status/table.ts";
import { type FullStatus, viewOf } from "../shared/status/view.ts";
import { printable, printableLines } from "../shared/terminal.ts";
import { ask } from "./ask.ts";
import { print } from "./file-commands/output.ts";

function statusIn({ bytes }: Message): FullStatus {
  return JSON.parse(new TextDecoder().decode(bytes)) as FullStatus;
}

function tableLines({ title, columns, rows, more }: Table): string[] {
  const cells = [columns.map((column) => column.title), ...rows].map((row) => row.map(printable));
  const widths = columns.map((_, at) => Math.max(...cells.map((row) => row[at].length)));
  const pad = (cell: string, at: number): string =>
    cell[columns[at].numeric ? "padStart" : "padEnd"](widths[at]);
  const lines = cells.map((row) => `  ${row.map(pad).join("  ")}`.trimEnd());
  return ["", title, ...lines, ...(more > 0 ? [`  and ${more} more`] : [])];
}

function asText(status: FullStatus): string {
  const { identity, problems, figures, tables } = viewOf(status);
  return [
    printable(identity),
    figures.map(([label, value]) => `${label}: ${value}`).join(", "),
    ...problems.map((problem) => `! ${printable(problem)}`),
    ...tables.flatMap(tableLines),
  ].join("\n");
}

/** Undefined for a file that has no owner. */
export async function statusOf(
  env: ClientEnvironment,
  target: { url?: string; file?: string },
): Promise<FullStatus | undefined> {
  const isFinal = (answer: Message): boolean => statusIn(answer).group?.role !== "standby";
  const answer = await ask(env, target, { type: "status", isFinal });
  return answer && statusIn(answer);
}

export async function status(
  file: string | undefined,
  flags: { url?: string; json?: boolean },
): Promise<void> {
  const env = nodeEnvironment();
  const show = (value: object, text: () => string): Promise<void> =>
    print([`${flags.json ? printableLines(JSON.stringify(value, null, 2)) : text()}\n`]);
  const found = await statusOf(env, { url: flags.url, file });
  if (found) return show(found, () => asText(found));
  const path = await env.disk.realPath(file!);
  await show({ file: path, owner: null }, () => `No coordinator owns ${printable(path)}`);
}
