// h5coord mv
import { posix } from "node:path";
import { H5CoordError } from "../../shared/errors.ts";
import { assertKeepsDimensions } from "./netcdf.ts";
import { editing, isSameFile } from "./files.ts";
import { assertNamesMember, parseLocation } from "./location.ts";

export async function mv(sourceText: string, destinationText: string): Promise<void> {
  const [source, destination] = [await parseLocation(sourceText), await parseLocation(destinationText)];
  const { file, path: from } = source;
  const { path } = destination;
  if (from === undefined || path === undefined) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `Give the file and a path both times, as in h5coord mv ${file}:/old ${file}:/new`,
    );
  }
  assertNamesMember(file, from);
  if (!(await isSameFile(file, destination.file))) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `mv works within one file. To move an object to another, use "h5coord cp" and then "h5coord rm".`,
    );
  }
  const to = path.endsWith("/") ? path + posix.basename(from) : path;
  await editing(file, async (opened) => {
    await assertKeepsDimensions(opened, from, to);
    await opened.move(from, to);
  });
}
