// The way to a file's owner that an invitation gives.
import type { Channel } from "../../shared/environment.ts";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { deferred } from "../../shared/wait.ts";
import type { ClientEnvironment } from "./environment.ts";
import type { Route } from "./route.ts";

/** The head start of each address over the next. Most that lead nowhere are silent, so none is waited for. */
const STAGGER_MS = 100;

/** The owner could not be reached, or no longer knows the invitation. The folder says where to try next. */
export class OwnerOutOfReach extends H5CoordError {
  constructor(cause: string) {
    super("CONNECTION_LOST", cause);
  }
}

export interface GuestEndpoint {
  urls: string[];
  token: string;
  /** The one certificate to accept. An address may well lead to another host's coordinator. */
  certificate: string;
}

/** The first of the addresses at which the owner proves itself. */
export function connectToAny(
  { network, clock }: ClientEnvironment,
  { urls, certificate }: Omit<GuestEndpoint, "token">,
  timeoutMs: number,
): Promise<Channel> {
  const first = deferred<Channel>();
  const causes: string[] = [];
  let isConnected = false;
  const dial = (url: string): void => {
    network.connect(url, { ca: certificate, pinned: true, timeoutMs }).then(
      (channel) => {
        if (isConnected) return channel.close();
        isConnected = true;
        for (const cancel of timers) cancel();
        first.resolve(channel);
      },
      (error: unknown) => {
        if (causes.push(messageOf(error)) < urls.length) return;
        first.reject(new H5CoordError("UNREACHABLE", [...new Set(causes)].join("; ")));
      },
    );
  };
  const timers = urls.map((url, index) => clock.after(index * STAGGER_MS, () => dial(url)));
  return first.promise;
}

export function guestRoute(env: ClientEnvironment, endpoint: GuestEndpoint, dialMs: number): Route {
  const { urls, token, certificate } = endpoint;
  return {
    size: 1,
    starts: false,
    isInvited: true,
    endpoint: () => ({ urls, token, ca: certificate }),
    token: () => token,
    connect: () => connectToAny(env, endpoint, dialMs),
    unreachable: (cause) => new OwnerOutOfReach(cause),
  };
}
