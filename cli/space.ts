import { connectClient } from "../client/services/client.ts";
import type { Space } from "../client/services/space.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { configuredUrl } from "../client/session/route.ts";
import { print } from "./file-commands/output.ts";

/** Prints the number that `use` gives, if any. */
export async function inSpace(
  name: string,
  flags: { url?: string },
  use: (space: Space) => Promise<number | void>,
): Promise<void> {
  const env = nodeEnvironment();
  const client = await connectClient(env, flags.url ?? configuredUrl(env), {});
  try {
    const result = await use(await client.space(name));
    if (result !== undefined) await print([`${result}\n`]);
  } finally {
    await client.close();
  }
}
