import { Connection } from "../client/session/connection.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { routeTo } from "../client/session/route.ts";

/** Connects once, which proves that the coordinator answers and starts its idle time anew. */
export async function local(): Promise<void> {
  const env = nodeEnvironment();
  const connection = new Connection(env, routeTo(env, "local"));
  await connection.ready().finally(() => connection.close());
  console.log(connection.route.endpoint().urls[0]);
}
