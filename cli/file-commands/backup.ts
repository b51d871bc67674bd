// h5coord backup
import { basename, join } from "node:path";
import { isUnfinishedFile } from "../../shared/dumper/stamp.ts";
import { assertNoStockWriter, leftUnclosed } from "../../shared/dumper/stock-writer.ts";
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { mapRights, type Permissions, READ, WRITE } from "../../shared/permissions.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import { waitFor } from "../../shared/wait.ts";
import { hasOwner } from "./at-rest.ts";
import { copyBytes } from "./copy-bytes.ts";
import { layoutOf, locationOf, withSnapshot } from "./files.ts";
import { interruptible } from "./interrupt.ts";
import { assertNameIsFree, writeNewFile } from "./new-file.ts";
import { withProgress } from "./output.ts";

/** The copy is ours to edit. Others get no more than the source gives them, or than a new file there would. */
async function permissionsOfCopy({ disk }: Environment, from: string, to: string): Promise<Permissions> {
  const [source, fresh] = [await disk.permissions!.of(from), await disk.permissions!.ofNew(to)];
  if (!source) throw new H5CoordError("NOT_FOUND", `${from} does not exist`);
  return {
    ...mapRights(source, (rights) => rights & fresh.group),
    uid: fresh.uid,
    owner: READ | WRITE,
    others: source.others & fresh.others,
  };
}

/** A libhdf5 writer may hold no lock, and would change the file under us. */
async function assertClosedByLibhdf5(env: Environment, path: string, snapshot: Snapshot): Promise<void> {
  const mark = hdf5Format.writerMark!;
  if (!(await mark.isSet(snapshot, path))) return;
  await assertNoStockWriter(env, path, false);
  if (await mark.needsRepair(snapshot, path)) throw leftUnclosed(path);
}

export async function backup(name: string, out: string): Promise<void> {
  const env = systemEnvironment();
  const { path: from, remote } = await locationOf(name);
  const isFolder = (await env.disk.status(out))?.kind === "folder";
  const to = await env.disk.realPath(isFolder ? join(out, basename(name)) : out);
  await assertNameIsFree(env, to);
  // Those of a file on another host are not known here, so its copy is private.
  const permissions = remote
    ? { ...mapRights(await env.disk.permissions!.ofNew(to), () => 0), owner: READ | WRITE }
    : await permissionsOfCopy(env, from, to);
  const { stripes, isRemote } = await layoutOf(from);
  const write = async (snapshot: Snapshot, signal: AbortSignal): Promise<void> => {
    if (snapshot.seq === undefined && isRemote) {
      // Nothing here can tell whether that writer still runs.
      if (await hdf5Format.writerMark!.isSet(snapshot, from)) throw leftUnclosed(from);
    } else if (snapshot.seq === undefined) {
      await assertClosedByLibhdf5(env, from, snapshot);
      if ((await isUnfinishedFile(env, from, hdf5Format)) && !(await hasOwner(env, from)))
        env.warn(
          `${from} was never closed, and its journal is not beside it. The copy is as of its last dump.`,
        );
    }
    const size = await snapshot.size();
    await writeNewFile(env, to, { permissions, signal }, (copy) =>
      withProgress(size, (advance) =>
        // A read may be waiting for a coordinator that is down.
        waitFor(env.clock, { signal }, "The backup", () =>
          copyBytes({ from: snapshot, to: copy, size, stripeSize: stripes?.size, advance, signal }),
        ),
      ),
    );
  };
  await interruptible((signal) => withSnapshot(from, (snapshot) => write(snapshot, signal), { signal }));
}
