import { existsSync } from "node:fs";
import { routeToOwner } from "../client/blocks/discovery.ts";
import type { ClientEnvironment } from "../client/session/environment.ts";
import { Link } from "../client/session/link.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { configuredUrl, type Route, routeTo } from "../client/session/route.ts";
import { H5CoordError, hasCode, messageOf } from "../shared/errors.ts";
import { isListening } from "../shared/node/local-home.ts";
import { savedUrl } from "../shared/node/serve-state.ts";
import { PROTOCOL_VERSION } from "../shared/protocol/frame.ts";
import { ownerFolder } from "../shared/protocol/owner.ts";
import type { Table } from "../shared/status/table.ts";
import { type FullStatus, viewOf } from "../shared/status/view.ts";
import { printable, printableLines } from "../shared/terminal.ts";
import { ignore } from "../shared/wait.ts";
import { print } from "./file-commands/output.ts";

const PATIENCE_MS = 5000;

/** Unlike a client's connection, it starts no coordinator, tries once, and waits for no standby to take over. */
async function askOne(env: ClientEnvironment, route: Route, url: string): Promise<FullStatus> {
  const channel = await env.network.connect(url, { timeoutMs: PATIENCE_MS });
  const link = new Link(env.clock, channel, PATIENCE_MS, { onEvent: ignore, onEnd: ignore });
  const identity = {
    name: "h5coord status",
    session: env.random.hex(16),
    attempt: 1,
    process: env.processes.self,
  };
  try {
    await link.request(
      "hello",
      { ...identity, protocol: PROTOCOL_VERSION, token: route.token(), statusOnly: true },
      false,
    );
    return JSON.parse(
      new TextDecoder().decode((await link.request("status", {}, false)).bytes),
    ) as FullStatus;
  } finally {
    link.end(undefined);
  }
}

/** Of a group, the active member's answer if there is one. */
async function ask(env: ClientEnvironment, route: Route): Promise<FullStatus> {
  const errors: unknown[] = [];
  let ofStandby: FullStatus | undefined;
  const stopHolding = env.clock.after(Infinity, ignore);
  try {
    for (const url of route.endpoint().urls) {
      const status = await askOne(env, route, url).catch((error: unknown) => void errors.push(error));
      if (status?.group?.role === "standby") ofStandby ??= status;
      else if (status) return status;
    }
  } finally {
    stopHolding();
  }
  if (ofStandby) return ofStandby;
  const answer = errors.find((error) => !hasCode(error, "UNREACHABLE", "CONNECTION_LOST"));
  throw answer ?? route.unreachable(errors.map(messageOf).join("; "));
}

async function defaultUrl({ launcher }: ClientEnvironment): Promise<string> {
  const url = (await isListening(launcher.localHome())) ? "local" : savedUrl();
  if (url !== undefined) return url;
  throw new H5CoordError(
    "UNREACHABLE",
    "No coordinator is running for you on this host. Name one with --url or H5COORD_URL.",
  );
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

export async function status(
  file: string | undefined,
  flags: { url?: string; json?: boolean },
): Promise<void> {
  const env = nodeEnvironment();
  const show = (value: object, text: () => string): Promise<void> =>
    print([`${flags.json ? printableLines(JSON.stringify(value, null, 2)) : text()}\n`]);
  let route = flags.url === undefined ? undefined : routeTo(env, flags.url);
  if (file !== undefined) {
    const path = await env.disk.realPath(file);
    if (!existsSync(path) && !existsSync(ownerFolder(path)))
      throw new H5CoordError("NOT_FOUND", `${file} does not exist`);
    route ??= (await routeToOwner(env, path))?.route;
    if (!route) return show({ file: path, owner: null }, () => `No coordinator owns ${printable(path)}`);
  }
  route ??= routeTo(env, configuredUrl(env) ?? (await defaultUrl(env)));
  const answer = await ask(env, route).catch((error: unknown) => {
    if (file === undefined || !route.starts || !hasCode(error, "UNREACHABLE")) throw error;
    throw new H5CoordError(
      "UNREACHABLE",
      `${messageOf(error)}. Opening ${file}, or "h5coord recover", starts it again.`,
    );
  });
  await show(answer, () => asText(answer));
}
