// h5coord cp
import { posix } from "node:path";
import type { CopyOptions, File } from "../../client/api/index.ts";
import { isSameFile, layoutOf, objectAt, reading, writing } from "./files.ts";
import { interruptible } from "./interrupt.ts";
import { parseLocation } from "./location.ts";
import { withProgress } from "./output.ts";

export async function cp(
  sourceText: string,
  destinationText: string,
  { externalStorage, ...options }: CopyOptions & { externalStorage?: boolean },
): Promise<void> {
  const { file: source, path: from = "/" } = await parseLocation(sourceText);
  const { file: destination, path = "/" } = await parseLocation(destinationText);
  const to = path.endsWith("/") ? path + posix.basename(from) : path;
  const { size } = await layoutOf(source);
  if (await isSameFile(source, destination)) {
    await interruptible((signal) =>
      writing(destination, (file) => file.copy(from, to, { ...options, signal }), { externalStorage }),
    );
    return;
  }
  const copyFrom = async (file: File): Promise<void> => {
    // Found first, so that a wrong name leaves no new file behind.
    const object = await objectAt(file, from);
    await interruptible((signal) =>
      writing(destination, (target) => target.copy(object, to, { ...options, signal })),
    );
  };
  await withProgress(from === "/" ? size : undefined, (advance) =>
    reading(source, copyFrom, advance, { externalStorage }),
  );
}
