// Tells a file that `merge` has made from any other, such as the first source where the destination was left
// out. The mark is the root group's comment, which is standard HDF5 and no attribute.
import type { File } from "../../client/api/index.ts";
import { sleep } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { MessageType } from "../../shared/hdf5/structures/messages.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { hasOwner } from "./at-rest.ts";
import { reading } from "./files.ts";

const MARK = Buffer.from("Made by h5coord merge\0");
/** How long another merge may take from creating the file to marking it. */
const PATIENCE_MS = 10_000;
const PAUSE_MS = 50;

export function markAsMerged(file: File): Promise<void> {
  return file.binding.update(async (ctx) => {
    const root = await ObjectHeader.load(ctx, ctx.root);
    if (!root.find(MessageType.comment)) await root.add({ type: MessageType.comment, body: MARK });
  });
}

function isMarked(file: File): Promise<boolean> {
  return file.binding.read(async (ctx) => {
    const comment = (await ObjectHeader.load(ctx, ctx.root)).find(MessageType.comment);
    return comment?.body.subarray(0, MARK.length).equals(MARK) ?? false;
  });
}

export function assertMadeByMerge(destination: string): Promise<void> {
  const env = systemEnvironment();
  return reading(destination, async (file) => {
    for (const deadline = env.clock.now() + PATIENCE_MS; ; await sleep(env.clock, PAUSE_MS)) {
      // In this order, since a merge marks its file before it adds members or closes it.
      const mayBeComing = (await hasOwner(env, file.filename)) && (await file.keys()).length === 0;
      if (await isMarked(file)) return;
      if (mayBeComing && env.clock.now() < deadline) continue;
      throw new H5CoordError(
        "EXISTS",
        `The destination, ${destination}, exists and no merge has made it. If it is a source, name a new file ` +
          'first, as in "h5coord merge all.h5 runs/*.h5". To write into it all the same, give --add.',
      );
    }
  });
}
