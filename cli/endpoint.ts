import { routeToOwner } from "../client/blocks/discovery.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { configuredUrl, routeTo } from "../client/session/route.ts";

/** For clients in other languages, which so need to know neither `.coord` folders nor state folders. */
export async function endpoint(file: string | undefined, flags: { url?: string }): Promise<void> {
  const env = nodeEnvironment();
  const url = flags.url ?? configuredUrl(env);
  const asksForOwner = (url ?? "local") === "local" && file !== undefined;
  const owner = asksForOwner ? await routeToOwner(env, await env.disk.realPath(file)) : undefined;
  const route = owner?.route ?? routeTo(env, url ?? "local");
  console.log(JSON.stringify({ ...route.endpoint(), home: route.home, isOwner: owner?.isOwner }));
}
