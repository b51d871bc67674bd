// `--subfiles`: the folder in which a concentrator keeps subfiles. Its lock makes that their only writer.
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";

export async function openSubfileFolder(
  { disk }: Environment,
  folder: string,
): Promise<{ path: string; close(): Promise<void> }> {
  if ((await disk.status(folder))?.kind !== "folder")
    throw new H5CoordError("NOT_FOUND", `--subfiles ${folder} is not a folder`);
  const path = await disk.realPath(folder);
  const lock = await disk.open(`${path}/subfiles.lock`, "create");
  if (lock.tryLock("exclusive")) return { path, close: () => lock.close() };
  await lock.close();
  throw new H5CoordError(
    "FILE_IN_USE",
    `Another serve keeps its subfiles in ${folder}. Give each a folder of its own.`,
  );
}
