// h5coord rm
import { withFile } from "../../shared/disk-io.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { setAt } from "../../shared/storage/create-file.ts";
import { removeSet } from "../../shared/storage/striped/set-files.ts";
import { assertUnowned, lock, restingEnvironment } from "./at-rest.ts";
import { assertNamesMember, parseLocation } from "./location.ts";

async function removeStriped(name: string): Promise<void> {
  const env = await restingEnvironment();
  const path = await env.disk.realPath(name);
  await assertUnowned(env, path);
  await withFile(env.disk, path, "write", async (stub) => {
    await lock(env, path, stub, "exclusive");
    await assertUnowned(env, path);
    const set = await setAt(env, path);
    if (!set) {
      throw new H5CoordError(
        "NOT_FOUND",
        `No subfiles surely belong to ${name}. Remove it as any other file, or name an object in it, as in ${name}:/entry/old`,
      );
    }
    await removeSet(env, set);
    await env.disk.remove(path);
  });
}

export async function rm(location: string): Promise<void> {
  const { file, path } = await parseLocation(location);
  if (path === undefined) return removeStriped(file);
  assertNamesMember(file, path);
  const { editing } = await import("./files.ts");
  const { assertKeepsDimensions } = await import("./netcdf.ts");
  await editing(file, async (opened) => {
    await assertKeepsDimensions(opened, path);
    await opened.delete(path);
  });
}
