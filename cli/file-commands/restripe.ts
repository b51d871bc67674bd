// h5coord stripe and h5coord fuse. Each builds a whole new file beside the old one, and one rename decides.
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { buildDataFile, type WriteContents } from "../../shared/storage/create-file.ts";
import type { DataFile } from "../../shared/storage/data-file.ts";
import type { Storage, Stripes } from "../../shared/storage/storage.ts";
import { checkStripes } from "../../shared/storage/striped/settings.ts";
import { printable } from "../../shared/terminal.ts";
import { assertFinished, assertUnowned, restingEnvironment, withLocked } from "./at-rest.ts";
import { copyBytes } from "./copy-bytes.ts";
import { restateStripes } from "./driver-info.ts";
import { interruptible } from "./interrupt.ts";
import { assertNameIsFree } from "./new-file.ts";
import { counted, print, withProgress } from "./output.ts";

/** A file that was cut off at its stored end has lost its stamp, but not its guard. */
async function removeGuard(copy: Storage, path: string): Promise<void> {
  const stored = await hdf5Format.end!.peek(copy, path);
  const { writes, end } = await hdf5Format.guard!.remove(copy, stored!);
  if (writes.length === 0) return;
  await copy.write(writes);
  if (end > (await copy.size())) await copy.truncate(end);
  await hdf5Format.end!.write(copy, end);
}

interface Conversion {
  /** Real paths, which may be the same. */
  from: string;
  to: string;
  stripes?: Partial<Stripes>;
  /** Refuses the source, and is asked again just before the rename. */
  assertAllowed?: (source: DataFile) => Promise<void>;
}

/** Gives the new file's stripes. */
async function convert(env: Environment, conversion: Conversion): Promise<Stripes | undefined> {
  const { from, to, stripes, assertAllowed } = conversion;
  let made: Stripes | undefined;
  await assertUnowned(env, from);
  await withLocked(env, from, from === to ? "exclusive" : "shared", async (source) => {
    await assertFinished(env, from, source);
    await assertAllowed?.(source);
    const size = await source.storage.size();
    await interruptible((signal) => {
      const fill: WriteContents = async (storage, chosen) => {
        made = chosen;
        const stripeSize = Math.min(chosen?.size ?? Infinity, source.stripes?.size ?? Infinity);
        await withProgress(size, (advance) =>
          copyBytes({ from: source.storage, to: storage, size, stripeSize, advance, signal }),
        );
        await removeGuard(storage, from);
        if (chosen) await restateStripes(storage, from, chosen);
        await storage.sync();
        signal.throwIfAborted();
        // A writer may have come meanwhile.
        await assertUnowned(env, from);
        await assertAllowed?.(source);
      };
      return buildDataFile(env, to, {
        stripes,
        temporary: `${to}.new-${env.random.hex(4)}`,
        sync: true,
        fill,
      });
    });
  });
  return made;
}

export async function stripe(name: string, stripes: Partial<Stripes>): Promise<void> {
  checkStripes(stripes);
  const env = await restingEnvironment();
  const path = await env.disk.realPath(name);
  const { count, size } = (await convert(env, { from: path, to: path, stripes }))!;
  await print([
    `Striped ${printable(name)} over ${counted(count, "subfile")}, ${counted(size, "byte")} at a time\n`,
  ]);
}

export async function fuse(name: string, out: string): Promise<void> {
  const env = await restingEnvironment();
  const [from, to] = [await env.disk.realPath(name), await env.disk.realPath(out)];
  const assertAllowed = async ({ stripes }: DataFile): Promise<void> => {
    if (!stripes)
      throw new H5CoordError("INVALID_ARGUMENT", `${name} is a plain file already, and not striped`);
    if (from !== to) await assertNameIsFree(env, to);
  };
  await convert(env, { from, to, assertAllowed });
  await print([`Fused ${printable(name)} into ${from === to ? "a plain file" : printable(out)}\n`]);
}
