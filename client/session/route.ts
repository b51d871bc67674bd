// The ways to a coordinator.
import type { Channel } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import type { ClientEnvironment, Endpoint } from "./environment.ts";

export interface Route {
  /** How many addresses it has. */
  readonly size: number;
  /** Whether connecting starts the coordinator, so that a failure is worth another try. */
  readonly starts: boolean;
  /** Whether it comes from an invitation. Then one failure ends it, since the file's folder may name another by now. */
  readonly isInvited?: boolean;
  /** For a local coordinator, its folder. */
  readonly home?: string;
  /** What another process needs to take the same route. */
  endpoint(): Endpoint;
  token(): string | undefined;
  connect(index: number, timeoutMs: number): Promise<Channel>;
  unreachable(cause: string): H5CoordError;
}

export interface Credentials {
  /** Default: `H5COORD_TOKEN`, else the token that this user's own `serve` keeps for that URL. */
  token?: string;
  /** A PEM certificate to trust for `wss://`. */
  ca?: string;
  /** @internal */
  stateFolder?: string;
  /** @internal The URLs come from a file that others may write, so the user has not chosen them. */
  isHearsay?: boolean;
}

function parseUrls(text: string | readonly string[]): string[] {
  const urls = [text]
    .flat()
    .flatMap((part) => String(part).split(","))
    .map((url) => url.trim())
    .filter((url) => url !== "");
  const wrong =
    urls.length === 0 ? "" : urls.find((url) => !/^(wss?:\/\/|ws\+unix:)/i.test(url) || !URL.canParse(url));
  if (wrong !== undefined) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${JSON.stringify(wrong)} is no coordinator URL. Write ws://host:port, wss://host:port or "local".`,
    );
  }
  return urls;
}

/** The value of `H5COORD_URL`, unless it is blank. */
export function configuredUrl(env: ClientEnvironment): string | undefined {
  return env.variable("H5COORD_URL")?.trim() || undefined;
}

/** `url` is "local", or URLs in an array or with commas between them. */
export function routeTo(
  env: ClientEnvironment,
  url: string | readonly string[],
  credentials: Credentials = {},
): Route {
  if (typeof url === "string" && url.trim() === "local") return localRoute(env, env.launcher.localHome());
  const urls = parseUrls(url);
  const { ca, stateFolder, isHearsay } = credentials;
  const token = (): string | undefined => {
    const given = (credentials.token ?? env.variable("H5COORD_TOKEN"))?.trim();
    return (!isHearsay && given) || env.launcher.savedToken(urls, stateFolder, given);
  };
  return {
    size: urls.length,
    starts: false,
    endpoint: () => ({ urls, token: token(), ca }),
    token,
    connect: (index, timeoutMs) => env.network.connect(urls[index], { ca, timeoutMs }),
    unreachable: (cause) =>
      new H5CoordError(
        "UNREACHABLE",
        `No coordinator answers at ${urls.join(", ")} (${cause}). Start it with "h5coord serve", on the state that it had.`,
      ),
  };
}

/** To the local coordinator of that folder, which is started whenever it is not there. */
export function localRoute({ launcher, network }: ClientEnvironment, home: string): Route {
  return {
    size: 1,
    starts: true,
    home,
    endpoint: () => ({ urls: [launcher.localUrl(home)] }),
    token: () => undefined,
    async connect(_index, timeoutMs) {
      const url = launcher.localUrl(home);
      try {
        return await network.connect(url, { timeoutMs });
      } catch (error) {
        if (!hasCode(error, "UNREACHABLE")) throw error;
        await launcher.startLocal(home);
        return network.connect(url, { timeoutMs });
      }
    },
    unreachable: (cause) =>
      new H5CoordError("UNREACHABLE", `The local coordinator in ${home} does not answer (${cause})`),
  };
}

/** To a coordinator in this process. */
export function internalRoute(connect: () => Channel): Route {
  return {
    size: 1,
    starts: false,
    endpoint: () => ({ urls: [] }),
    token: () => undefined,
    connect: async () => connect(),
    unreachable: (cause) =>
      new H5CoordError("UNREACHABLE", `The coordinator in this process has stopped (${cause})`),
  };
}
