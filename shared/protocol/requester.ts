// A session with a coordinator, as code that runs on either side needs it.
import type { Environment } from "../environment.ts";

/** Sends one typed request. */
export type SendRequest<Calls extends Record<keyof Calls, { request: unknown; reply: unknown }>> = <
  Type extends keyof Calls & string,
>(
  type: Type,
  fields: Calls[Type]["request"],
) => Promise<Calls[Type]["reply"]>;

export interface Requester {
  readonly env: Environment;
  readonly connected: boolean;
  calls<Calls extends Record<keyof Calls, { request: unknown; reply: unknown }>>(): SendRequest<Calls>;
  close(): void;
}
