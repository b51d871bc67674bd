// Writes a file's invitations, each so that only those can read it whom the file's permissions give that access.
import { withFile, writeFully } from "../../shared/disk-io.ts";
import type { Disk, Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { isNoWider, mapRights, type Permissions, READ, WRITE } from "../../shared/permissions.ts";
import {
  type Invitation,
  INVITATION_VERSION,
  invitationPath,
  type Reach,
  type Regrets,
} from "../../shared/protocol/invitation.ts";
import type { Access } from "../../shared/protocol/session.ts";

export interface GuestListener {
  readonly port: number;
  readonly certificate: string;
  /** They can change, as a host's networks come and go. */
  addresses(): string[];
  close(): void;
}

export function invitationTo(listener: GuestListener, reach: Reach, token: string): Invitation {
  const { port, certificate } = listener;
  return { version: INVITATION_VERSION, reach, addresses: listener.addresses(), port, certificate, token };
}

/** The file's owner always has both, as an owner could by `chmod`. */
function readersOf(data: Permissions, access: Access): Permissions {
  const needed = access === "write" ? READ | WRITE : READ;
  return { ...mapRights(data, (rights) => ((rights & needed) === needed ? READ : 0)), owner: READ | WRITE };
}

/** Whether a change of the data file's permissions may have taken that access from somebody. */
export function takesAway(before: Permissions, after: Permissions, access: Access): boolean {
  const [was, is] = [readersOf(before, access), readersOf(after, access)];
  // An entry for one user or group can also keep out those whom `others` lets in.
  const excludes = [...is.users, ...is.groups].some(([, rights]) => rights === 0);
  return was.uid !== is.uid || was.gid !== is.gid || excludes || !isNoWider(was, is);
}

/** Fails unless nobody else can read the file at `path` now. */
async function restrict({ permissions }: Disk, path: string, wanted: Permissions): Promise<void> {
  if (!permissions) return;
  await permissions.set(path, wanted);
  const actual = await permissions.of(path);
  if (actual && isNoWider(actual, wanted)) return;
  throw new H5CoordError(
    "UNSUPPORTED",
    "Its file system cannot keep a secret from those who may not write the file",
  );
}

/** `data` are the permissions of the data file, on a disk that has any. */
export async function writeInvitation(
  { disk, random }: Environment,
  { file, ownerId, data }: { file: string; ownerId: string; data?: Permissions },
  access: Access,
  content: Invitation | Regrets,
): Promise<void> {
  const path = invitationPath(file, ownerId, access);
  const draft = `${path}.${random.hex(4)}`;
  const wanted = data && readersOf(data, access);
  // It starts private, or somebody whom a default list names could open it before it has its own.
  const first = wanted && { ...mapRights(wanted, () => 0), owner: READ | WRITE };
  try {
    await withFile(
      disk,
      draft,
      "replace",
      async (opened) => {
        if (wanted && "token" in content) await restrict(disk, draft, wanted);
        else if (wanted) await disk.permissions?.set(draft, wanted);
        await writeFully(opened, [Buffer.from(`${JSON.stringify(content)}\n`)], 0);
      },
      first,
    );
    await disk.rename(draft, path);
  } catch (error) {
    await disk.remove(draft);
    throw error;
  }
}
