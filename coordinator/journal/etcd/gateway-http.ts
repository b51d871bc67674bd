// Requests to the JSON gateway of etcd's members: TLS, authentication, the choice of member, and typed errors.
import { X509Certificate } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { createSecureContext, type SecureContext } from "node:tls";
import { type ErrorCode, H5CoordError, hasCode, messageOf } from "../../../shared/errors.ts";

export interface GatewayOptions {
  /** The members' client URLs, with commas between them. */
  urls: string;
  /** PEM: the authority to trust, and the certificate and key to show. */
  ca?: string;
  cert?: string;
  key?: string;
  user?: string;
  password?: string;
}

/** Checking a password is slow by design. */
const LOGIN_TIMEOUT_MS = 3000;

/** etcd's own clients also tell its errors by their texts. The first match counts. */
const REFUSALS: [pattern: RegExp, code: ErrorCode, advice?: string][] = [
  [/database space exceeded/, "DISK_FULL", 'Compact and defragment it, then run "etcdctl alarm disarm"'],
  [/requested lease not found|revision has been compacted|authentication is not enabled/, "NOT_FOUND"],
  [/invalid auth token|revision of auth store is old/, "UNAUTHORIZED"],
  [/user name is empty|authentication failed/, "UNAUTHORIZED", "Check --etcd-user and its password"],
  [/permission denied/, "PERMISSION_DENIED", "The user needs to read and write all keys under --etcd-prefix"],
  [/CommonName of client/, "UNAUTHORIZED", "Use a certificate without a common name, and --etcd-user"],
  [
    /request is too large|larger than max/,
    "LIMIT_EXCEEDED",
    "Its --max-request-bytes must be the default or more",
  ],
];

function invalid(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

function parseUrls({ urls, ca, cert }: GatewayOptions): URL[] {
  const secure = ca !== undefined || cert !== undefined;
  const given = urls.split(",").flatMap((url) => url.trim() || []);
  if (given.length === 0) throw invalid("--etcd needs URLs, such as http://host:2379");
  return given.map((part) => {
    // etcdctl takes host:port too.
    const whole = part.includes("://") ? part : `${secure ? "https" : "http"}://${part}`;
    if (part.includes("@")) throw invalid("An etcd URL takes no user or password. Use --etcd-user");
    if (!/^https?:/i.test(whole) || !URL.canParse(whole)) {
      throw invalid(`${JSON.stringify(part)} is no etcd URL. Write http://host:2379 or https://host:2379`);
    }
    const url = new URL(whole);
    if (secure && url.protocol === "http:")
      throw invalid(`Certificates were given for etcd, but ${part} is not https`);
    return url;
  });
}

function secureContext({ ca, cert, key }: GatewayOptions): SecureContext {
  if ((cert === undefined) !== (key === undefined)) throw invalid("--etcd-cert and --etcd-key go together");
  try {
    // An authority that cannot be read would otherwise be passed over in silence.
    if (ca !== undefined) new X509Certificate(ca);
    return createSecureContext({ ca, cert, key });
  } catch (error) {
    throw invalid(
      `--etcd-ca, --etcd-cert and --etcd-key must be PEM files that fit together: ${messageOf(error)}`,
    );
  }
}

interface GatewayResponse {
  /** A text in etcd 3.4 and 3.5, and an object in a stream. */
  error?: string | { message?: string };
  message?: string;
  result?: object;
  header?: object;
}

function readAnswer(member: URL, status: number | undefined, body: string, anonymous: boolean): object {
  let answer: GatewayResponse | undefined;
  try {
    answer = JSON.parse(body.split("\n", 1)[0]) as GatewayResponse;
  } catch {
    // Refusals that come before the gateway are plain text.
  }
  if (status === 200 && (answer?.result ?? answer?.header))
    return answer?.result ?? (answer as GatewayResponse);
  const why = typeof answer?.error === "object" ? answer.error.message : answer?.message;
  const said = (why ?? body).trim().slice(0, 200);
  // Where etcd asks for client certificates, its gateway passes a request without a token on under its own name.
  const meant = anonymous ? said.replace("permission denied", "user name is empty") : said;
  const [, code, advice] = REFUSALS.find(([pattern]) => pattern.test(meant)) ?? [];
  if (code)
    throw new H5CoordError(code, `etcd at ${member.origin} says "${said}"${advice ? `. ${advice}` : ""}`);
  throw new Error(
    why ? said : `HTTP ${status}, ${JSON.stringify(said)}: is it etcd with --enable-grpc-gateway?`,
  );
}

export class GatewayHttp {
  readonly #members: URL[];
  readonly #agents: Record<string, http.Agent>;
  readonly #login: { name: string; password: string } | undefined;
  #current = 0;
  #token: Promise<string | undefined> | undefined;

  constructor(options: GatewayOptions) {
    const { user, password } = options;
    if ((user === undefined) !== (password === undefined)) {
      throw invalid("--etcd-user goes together with H5COORD_ETCD_PASSWORD or --etcd-password-file");
    }
    this.#login = user === undefined || password === undefined ? undefined : { name: user, password };
    this.#members = parseUrls(options);
    this.#agents = {
      "http:": new http.Agent({ keepAlive: true }),
      "https:": new https.Agent({ keepAlive: true, secureContext: secureContext(options) }),
    };
  }

  /** One attempt, on the member that answered last. An expired token is renewed. */
  async post<T>(path: string, request: object, timeoutMs: number): Promise<T> {
    const body = JSON.stringify(request);
    const token = this.#authenticate();
    const used = await token;
    try {
      return await this.#send<T>(path, body, timeoutMs, used);
    } catch (error) {
      if (!this.#login || !hasCode(error, "UNAUTHORIZED")) throw error;
      if (this.#token === token) this.#token = undefined;
      return this.#send<T>(path, body, timeoutMs, await this.#authenticate());
    }
  }

  close(): void {
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  #authenticate(): Promise<string | undefined> | undefined {
    if (!this.#login) return undefined;
    this.#token ??= this.#send<{ token: string }>(
      "auth/authenticate",
      JSON.stringify(this.#login),
      LOGIN_TIMEOUT_MS,
    ).then(
      ({ token }) => token,
      (error: unknown) => {
        // Authentication is off, for now.
        if (hasCode(error, "NOT_FOUND")) return undefined;
        this.#token = undefined;
        throw error;
      },
    );
    return this.#token;
  }

  async #send<T>(path: string, body: string, timeoutMs: number, token?: string): Promise<T> {
    const index = this.#current;
    const member = this.#members[index];
    const request = (member.protocol === "https:" ? https : http).request(new URL(`/v3/${path}`, member), {
      method: "POST",
      agent: this.#agents[member.protocol],
      // Counts silence only, so a long answer on a slow link gets through.
      timeout: Math.ceil(timeoutMs),
      headers: { "content-type": "application/json", ...(token && { authorization: token }) },
    });
    request.on("timeout", () => request.destroy(new Error(`no answer in ${Math.round(timeoutMs)} ms`)));
    try {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        request.on("response", resolve).on("error", reject).end(body);
      });
      return readAnswer(member, response.statusCode, await text(response), token === undefined) as T;
    } catch (error) {
      if (error instanceof H5CoordError) throw error;
      if (this.#current === index) this.#current = (index + 1) % this.#members.length;
      const why = messageOf(error instanceof AggregateError ? error.errors[0] : error).trim();
      throw new H5CoordError(
        "UNREACHABLE",
        `etcd cannot be reached or has no quorum (${member.origin}: ${why})`,
        {
          cause: error,
        },
      );
    }
  }
}
