// Contiguous values that lie in other files, one stretch after another. A file can name any path this way, so
// reading them is opt-in.
import { dirname, resolve } from "node:path";
import { readFully } from "../../disk-io.ts";
import type { Disk, DiskFile } from "../../environment.ts";
import { corrupt, unsupported } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Extent } from "../context.ts";
import { LocalHeap } from "../structures/local-heap.ts";
import { MessageType } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import type { ReadBytes } from "./transfers.ts";

export interface ExternalAccess {
  readonly disk: Disk;
  /** Where relative names start. */
  readonly folder: string;
}

interface Stretch {
  readonly name: string;
  readonly offset: number;
  readonly size: number;
}

const WHAT = "a list of external files";

/** Undefined unless the user has opted in. */
export function externalAccess({
  externalStorage,
  env,
  path,
}: {
  externalStorage: boolean;
  env: { disk: Disk };
  path: string;
}): ExternalAccess | undefined {
  return externalStorage ? { disk: env.disk, folder: dirname(path) } : undefined;
}

async function readList(header: ObjectHeader): Promise<{ heap?: LocalHeap; stretches: Stretch[] }> {
  const message = header.find(MessageType.externalFiles);
  if (!message) return { stretches: [] };
  const reader = new Reader(message.body, header.ctx, WHAT);
  reader.version(1);
  reader.skip(5);
  const count = reader.u16();
  const heap = await LocalHeap.open(header.ctx, header.address, reader.definedAddress());
  const stretches: Stretch[] = [];
  while (stretches.length < count) {
    const name = (await heap.get(reader.length())).toString();
    stretches.push({ name, offset: reader.length(), size: reader.optionalLength() ?? Infinity });
  }
  return { heap, stretches };
}

/** The space that the files' names take. */
export async function externalExtents(header: ObjectHeader): Promise<Extent[]> {
  return (await readList(header)).heap?.extents() ?? [];
}

/** In `read`, addresses count from the first value. As in libhdf5, bytes past a file's end are zeros. */
export async function withExternalFiles(
  header: ObjectHeader,
  access: ExternalAccess | undefined,
  use: (read: ReadBytes) => Promise<void>,
): Promise<void> {
  const { stretches } = await readList(header);
  if (!access) {
    throw unsupported(
      `The values lie in external storage, in ${JSON.stringify(stretches[0]?.name)}. ` +
        "If you trust the file to name other files on this disk, open it with { externalStorage: true }.",
    );
  }
  const files = new Map<string, Promise<DiskFile>>();
  const read: ReadBytes = async (requests) => {
    for (let { address, into } of requests) {
      for (const { name, offset, size } of stretches) {
        const part = into.subarray(0, Math.max(0, size - address));
        if (part.length > 0) {
          const file = files.get(name) ?? access.disk.open(resolve(access.folder, name), "read");
          files.set(name, file);
          part.fill(0, await readFully(await file, [part], offset + address));
        }
        into = into.subarray(part.length);
        address = Math.max(0, address - size);
      }
      if (into.length > 0) throw corrupt(WHAT, "ends before the values do");
    }
  };
  try {
    await use(read);
  } finally {
    for (const file of await Promise.allSettled(files.values())) {
      if (file.status === "fulfilled") await file.value.close();
    }
  }
}
