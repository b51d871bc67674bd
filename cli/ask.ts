// One request of an operator to a running coordinator.
import { existsSync } from "node:fs";
import { routeToOwner, visitOwner } from "../client/blocks/discovery.ts";
import type { ClientEnvironment } from "../client/session/environment.ts";
import { Link } from "../client/session/link.ts";
import { configuredUrl, type Route, routeTo } from "../client/session/route.ts";
import { H5CoordError, hasCode, messageOf } from "../shared/errors.ts";
import { isListening } from "../shared/node/local-home.ts";
import { savedUrl } from "../shared/node/serve-state.ts";
import { type Message, PROTOCOL_VERSION } from "../shared/protocol/frame.ts";
import { ownerFolder } from "../shared/protocol/owner.ts";
import { UntrustedServer } from "../shared/untrusted-server.ts";
import { ignore } from "../shared/wait.ts";

const PATIENCE_MS = 5000;

interface Request {
  type: string;
  fields?: object;
  /** False for an answer that will do only if no other member of the group gives one. */
  isFinal?: (answer: Message) => boolean;
}

/** Unlike a client's connection, it starts no coordinator, tries once, and waits for no standby to take over. */
async function askOne(
  env: ClientEnvironment,
  route: Route,
  url: string,
  { type, fields = {} }: Request,
): Promise<Message> {
  const channel = await (route.isInvited
    ? route.connect(0, PATIENCE_MS)
    : env.network.connect(url, { timeoutMs: PATIENCE_MS }));
  const link = new Link(env.clock, channel, PATIENCE_MS, { onEvent: ignore, onEnd: ignore });
  const { self } = env.processes;
  const name =
    type === "status" ? "h5coord status" : `${env.processes.describe?.().user} on ${self.host}:${self.pid}`;
  const identity = { name, session: env.random.hex(16), attempt: 1, process: self };
  try {
    await link.request(
      "hello",
      { ...identity, protocol: PROTOCOL_VERSION, token: route.token(), statusOnly: type === "status" },
      false,
    );
    return await link.request(type, fields, false).catch((error: unknown) => {
      if (type === "status" || !hasCode(error, "CONNECTION_LOST")) throw error;
      throw new H5CoordError(
        "OUTCOME_UNKNOWN",
        `No answer came (${messageOf(error)}). See "h5coord status".`,
      );
    });
  } finally {
    link.end(undefined);
  }
}

/** Of a group, the active member's answer if there is one. */
async function askAny(env: ClientEnvironment, route: Route, request: Request): Promise<Message> {
  const errors: unknown[] = [];
  let ofStandby: Message | undefined;
  const stopHolding = env.clock.after(Infinity, ignore);
  try {
    for (const url of route.endpoint().urls.slice(0, route.size)) {
      const answer = await askOne(env, route, url, request).catch(
        (error: unknown) => void errors.push(error),
      );
      if (answer && request.isFinal?.(answer) !== false) return answer;
      ofStandby ??= answer;
    }
  } finally {
    stopHolding();
  }
  if (ofStandby) return ofStandby;
  const answers = errors.filter((error) => !hasCode(error, "UNREACHABLE", "CONNECTION_LOST"));
  const answer = answers.find((error) => !hasCode(error, "NOT_ACTIVE")) ?? answers[0];
  const cause = errors.map(messageOf).join("; ");
  const isUntrusted = errors.some((error) => error instanceof UntrustedServer);
  throw answer ?? (isUntrusted ? UntrustedServer.refusal(cause) : route.unreachable(cause));
}

async function defaultUrl({ launcher }: ClientEnvironment): Promise<string> {
  const url = (await isListening(launcher.localHome())) ? "local" : savedUrl();
  if (url !== undefined) return url;
  throw new H5CoordError(
    "UNREACHABLE",
    "No coordinator is running for you on this host. Name one with --url or H5COORD_URL.",
  );
}

/** Asks the coordinator at `url`, else the owner of `file`, else the user's own. Undefined if the file has no owner. */
export async function ask(
  env: ClientEnvironment,
  { url, file }: { url?: string; file?: string },
  request: Request,
): Promise<Message | undefined> {
  let route = url === undefined ? undefined : routeTo(env, url);
  if (file !== undefined) {
    const path = await env.disk.realPath(file);
    if (!existsSync(path) && !existsSync(ownerFolder(path)))
      throw new H5CoordError("NOT_FOUND", `${file} does not exist`);
    const visited = !route && (await visitOwner(env, path, (invited) => askAny(env, invited, request)));
    if (visited) return visited;
    route ??= (await routeToOwner(env, path))?.route;
    if (!route) return undefined;
  }
  route ??= routeTo(env, configuredUrl(env) ?? (await defaultUrl(env)));
  return askAny(env, route, request).catch((error: unknown) => {
    if (file === undefined || !route.starts || !hasCode(error, "UNREACHABLE")) throw error;
    throw new H5CoordError(
      "UNREACHABLE",
      `${messageOf(error)}. Opening ${file}, or "h5coord recover", starts it again.`,
    );
  });
}
