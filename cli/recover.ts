import { recoverFile } from "../client/blocks/recover.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { H5CoordError } from "../shared/errors.ts";
import { hdf5Format } from "../shared/hdf5/structures/superblock.ts";
import { printable } from "../shared/terminal.ts";
import { assertWhole, withLocked } from "./file-commands/at-rest.ts";
import { mendHeaders } from "./file-commands/mend-headers.ts";
import { repairUnclosed } from "./file-commands/unclosed.ts";

export async function recover(
  file: string,
  { force = false, url }: { force?: boolean; url?: string },
): Promise<void> {
  const env = nodeEnvironment();
  const { recovered, finished } = await recoverFile(env, file, hdf5Format, { force, coordinator: url });
  if (!finished) {
    throw new H5CoordError(
      "FILE_IN_USE",
      `${file} is still open. It becomes a plain file when its last writer has left; "h5coord status" on it shows who is there.`,
    );
  }
  const path = await env.disk.realPath(file);
  const repaired = await repairUnclosed(env, path, force);
  if (!recovered) {
    // A truncated file must not pass for a good one.
    await withLocked(env, path, "shared", (data) => assertWhole(path, data));
  }
  const mended = await mendHeaders(env, path, url);
  console.log(
    `${printable(file)} ${recovered || repaired || mended > 0 ? "is recovered" : "needs no recovery"}`,
  );
}
