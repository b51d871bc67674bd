// Following an external link, for a copy that turns it into the object itself.
import type { BoundObject } from "../objects/bound-object.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import { othersOf } from "../objects/other-files.ts";
import { type Elsewhere, joinPath, resolve } from "../objects/paths.ts";
import { ObjectHeader } from "../structures/object-header.ts";

/** Gives `use` the object in a snapshot of its file. Undefined where the link leads nowhere. */
export async function withLinked<T>(
  file: Hdf5File,
  link: Elsewhere,
  use: (object: BoundObject) => Promise<T>,
  hops = { count: 0 },
): Promise<T | undefined> {
  const others = othersOf(file, link.file);
  const place = await others.find(link.file, "link");
  if (!place) return undefined;
  const other = await others.open(place.realPath, true);
  try {
    const { root } = other;
    const found = await root.view(async (ctx) => {
      const end = await resolve(ctx, ctx.root, link.path, hops);
      return end instanceof ObjectHeader ? root.reach(ctx, end.address, joinPath("/", link.path)) : end;
    });
    if (!found) return undefined;
    return await ("address" in found ? use(found) : withLinked(root.file, found, use, hops));
  } finally {
    await other.close();
  }
}
