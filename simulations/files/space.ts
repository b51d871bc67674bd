// Once the clients have gone and all is flushed, the space that they no longer use must have come back.
import { connectClient } from "../../client/services/client.ts";
import { readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { FileSpaceStatus, FileStatus } from "../../shared/protocol/file-status.ts";
import { STAMP_BYTES } from "../../shared/protocol/owner.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";

/** A snapshot whose holder has vanished keeps its space until the lease runs out. */
const PATIENCE_MS = 1.5 * LIMITS.snapshotLeaseMs;

interface Expectation {
  /** The live bytes, which are known in the file's first open period. Later ones take the holes that they find for live. */
  used: number | undefined;
  mayBePinned: boolean;
}

export async function checkSpace(
  process: SimProcess,
  path: string,
  { used, mayBePinned }: Expectation,
): Promise<void> {
  const { env } = process;
  const world: World = process.world;
  // The file may be with an auxiliary coordinator, or with another host's.
  const owner = (await readOwnerRecord(env.disk, path))?.owner;
  const url = owner?.kind === "local" ? env.launcher.localUrl(owner.home) : env.variable("H5COORD_URL");
  const client = await connectClient(env, url ?? "local");
  const ask = async (): Promise<FileSpaceStatus> =>
    ((await client.status()).files as FileStatus[]).find((file) => file.path === path)!.space;
  let space = await ask();
  for (const began = world.now; !mayBePinned && space.held > STAMP_BYTES; space = await ask()) {
    world.check(world.now - began < PATIENCE_MS, `${space.held} freed bytes never come back`);
    await process.sleep(2000);
  }
  await client.close();
  if (used === undefined) return;
  world.check(space.live === used, `${space.live} bytes are live, but the clients use ${used}`);
  world.count("leak checks");
}
