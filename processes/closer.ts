// The process that closes the files of one that is exiting. They come as JSON on the standard input.
import { json } from "node:stream/consumers";
import { finderFor } from "../client/blocks/discovery.ts";
import { Membership } from "../client/blocks/membership.ts";
import { Connection } from "../client/session/connection.ts";
import type { LeftOpen } from "../client/session/environment.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { routeTo } from "../client/session/route.ts";
import { messageOf } from "../shared/errors.ts";
import { subfilingVariables } from "../shared/storage/striped/settings.ts";
import { printable } from "../shared/terminal.ts";

const env = nodeEnvironment();

/** Gives what keeps the commits from the file, if anything does. */
async function close({ path, inode, member, endpoint, remote }: LeftOpen): Promise<string | undefined> {
  // A script may well have removed its file.
  if (!remote && (await env.disk.status(path))?.inode !== inode) return undefined;
  const choice = endpoint && { connection: new Connection(env, routeTo(env, endpoint.urls, endpoint)) };
  const membership = new Membership(env, finderFor(env, path, choice), {
    path,
    member,
    remote,
    mode: "r+",
    settings: {},
    subfiling: subfilingVariables(env),
  });
  return (await membership.tryJoin()) && (await membership.leave()).blocker;
}

await Promise.all(
  ((await json(process.stdin)) as LeftOpen[]).map(async (file) => {
    const obstacle = await close(file).catch(messageOf);
    if (obstacle === undefined) return;
    console.error(
      printable(`h5coord: The last commits to ${file.path} are only in its journal. ${obstacle}`),
    );
  }),
);
process.exit(0);
