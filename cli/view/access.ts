// Which requests `view` answers, and the address at which a proxy shows it.
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { H5CoordError } from "../../shared/errors.ts";

/** With any port, since `ssh -L` may forward from another. */
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/;

type Variables = Partial<Record<string, string>>;

/** The path at which JupyterHub's proxy shows a port, in a terminal of the hub. */
export function hubPath({ JUPYTERHUB_SERVICE_PREFIX: prefix }: Variables, port: number): string | undefined {
  return prefix ? `${prefix.replace(/\/$/, "")}/proxy/${port}/` : undefined;
}

/** The address of the page's folder behind a proxy, from `--proxy` and JupyterHub's variables. */
export function proxyUrl(flag: string | undefined, variables: Variables, port: number): URL | undefined {
  const text = (flag ?? variables.JUPYTERHUB_PUBLIC_URL)?.replaceAll("{port}", String(port));
  if (!text) return undefined;
  if (!/^https?:\/\//.test(text) || !URL.canParse(text)) {
    const source = flag === undefined ? "JUPYTERHUB_PUBLIC_URL" : "--proxy";
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${source} must be a URL such as https://hub.example.org, not ${text}`,
    );
  }
  const { origin, pathname } = new URL(text);
  const ofHub = flag === undefined || pathname === "/" ? hubPath(variables, port) : undefined;
  return new URL(origin + (ofHub ?? pathname.replace(/\/?$/, "/")));
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

/** Gives the last name of the request's path, which follows the token. A proxy may leave its prefix before that. */
export function admit({ url = "", headers }: IncomingMessage, token: string, proxy: URL | undefined): string {
  const refusal = (message: string): H5CoordError => new H5CoordError("PERMISSION_DENIED", message);
  const { host = "", origin } = headers;
  // Another site can point a name of its own at 127.0.0.1.
  if (!LOOPBACK_HOST.test(host) && host !== proxy?.host)
    throw refusal(
      `This server is not known as ${host}. Behind a proxy, start "h5coord view" with --proxy and its URL.`,
    );
  if (
    origin !== undefined &&
    origin !== proxy?.origin &&
    !(LOOPBACK_HOST.test(host) && origin === `http://${host}`)
  )
    throw refusal(
      `Requests from ${origin} are refused. Behind a proxy, start "h5coord view" with --proxy and its URL.`,
    );
  const [offered = "", name = ""] = url.split("?")[0].split("/").slice(-2);
  if (timingSafeEqual(digest(offered), digest(token))) return name;
  throw refusal('Use the whole URL that "h5coord view" has printed, with its token and the last slash.');
}
