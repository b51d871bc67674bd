// What operators reach over plain HTTP requests: the status page, /status, /metrics and /healthz.
import { readFileSync } from "node:fs";
import type { IncomingMessage, RequestListener } from "node:http";
import { createRequire } from "node:module";
import type { Clock } from "../../shared/environment.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Status } from "../../shared/protocol/session.ts";
import { faultsOf, type FullStatus, viewOf } from "../../shared/status/view.ts";
import type { Log } from "../core/service.ts";
import { METRICS_TYPE, metricsOf } from "./metrics.ts";
import type { Authorize } from "./tokens.ts";

export interface Observed {
  authorize: Authorize;
  status(): Status;
  stopping(): boolean;
}

interface HttpResponse {
  code?: number;
  type: string;
  body: string;
}

/** How long an answer to /healthz is used again. It takes work, which strangers must not get without bound. */
const HEALTH_MS = 250;

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
};

/** The page's own files hold no data, and a browser cannot send a token for them. */
const PAGE_FILES = new Map([
  ["/", ["index.html", "text/html"]],
  ["/page.js", ["page.js", "text/javascript"]],
  ["/page.css", ["page.css", "text/css"]],
]);

const BEHIND_TOKEN = new Map<string, (status: FullStatus) => HttpResponse | Promise<HttpResponse>>([
  ["/status", (status) => json(status)],
  ["/page.json", (status) => json(viewOf(status))],
  ["/metrics", async (status) => ({ type: METRICS_TYPE, body: await metricsOf(status) })],
]);

function json(value: object, code = 200): HttpResponse {
  return { code, type: "application/json", body: `${JSON.stringify(value)}\n` };
}

function pageFile([name, type]: string[]): HttpResponse {
  // They are not compiled, so they lie outside dist/.
  const manifest = createRequire(import.meta.url).resolve("h5coord/package.json");
  const path = manifest.replace(/package\.json$/, `coordinator/server/page/${name}`);
  return { type: `${type}; charset=utf-8`, body: readFileSync(path, "utf8") };
}

/** Open to all, so it names no file and no client. */
function health(status: FullStatus): HttpResponse {
  const { role = "active", active, problem } = status.group ?? {};
  const faulty = problem !== undefined || faultsOf(status).length > 0;
  return json(
    { status: faulty ? "failing" : "ok", role, active: active && { urls: active.urls }, problem },
    faulty ? 503 : 200,
  );
}

/** `observed` gives undefined until the coordinator has started. */
export function operatorSite(observed: () => Observed | undefined, clock: Clock, log: Log): RequestListener {
  let recentHealth: { at: number; answer: HttpResponse } | undefined;

  async function answer({ method, url = "", headers }: IncomingMessage): Promise<HttpResponse> {
    const [path] = url.split("?");
    const coordinator = observed();
    if (method !== "GET" && method !== "HEAD") return json({ error: "Only GET is served" }, 405);
    const file = PAGE_FILES.get(path);
    if (file) return pageFile(file);
    if (!coordinator) return json({ status: "starting" }, 503);
    if (path === "/healthz") {
      if (coordinator.stopping()) return json({ status: "stopping" }, 503);
      if (!recentHealth || clock.now() - recentHealth.at > HEALTH_MS) {
        recentHealth = { answer: health(coordinator.status()), at: clock.now() };
      }
      return recentHealth.answer;
    }
    const show = BEHIND_TOKEN.get(path);
    if (!show) return json({ error: "There are /, /status, /metrics and /healthz" }, 404);
    if (!coordinator.authorize(/^Bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1])) {
      return json({ error: 'Send a token, as "Authorization: Bearer <token>"' }, 401);
    }
    return show(coordinator.status());
  }

  return (request, response) => {
    void answer(request)
      .catch((error: unknown) => {
        log.warn({ error: messageOf(error) }, "cannot answer a request");
        return json({ error: "See the coordinator's log" }, 500);
      })
      .then(({ code = 200, type, body }) => {
        const challenge = code === 401 && { "www-authenticate": "Bearer" };
        response.writeHead(code, { ...HEADERS, ...challenge, "content-type": type }).end(body);
      });
  };
}
