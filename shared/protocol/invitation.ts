// How a client of another host, user or container comes to the local coordinator that owns a file, as its guest.
//
// 1. It leaves a knock in the file's folder, which only those who may write the file can do.
// 2. The owner starts to listen, writes an invitation for writers and one for readers, and removes the knock.
// 3. The certificate in an invitation proves the owner to the guest, and its token proves the guest to the owner.
// 4. These names hold the owner's id, so none is taken for a successor's. They go with the folder.
import { ownerFolder } from "./owner.ts";
import type { Access } from "./session.ts";

export const INVITATION_VERSION = 1;
export const MAX_INVITATION_BYTES = 16 * 1024;
export const MAX_ADDRESSES = 32;
/** Names the ports that an owner may listen on, as in "50000-50100". */
export const PORTS_VARIABLE = "H5COORD_PORTS";

/** From where an owner can be reached. Guests in its own network namespace need no more than loopback. */
export type Reach = "loopback" | "network";

export interface Invitation {
  version: typeof INVITATION_VERSION;
  reach: Reach;
  /** IP addresses, since the names of compute nodes and containers often do not resolve. */
  addresses: string[];
  port: number;
  /** In PEM. Its private key is only in the owner's memory. */
  certificate: string;
  token: string;
}

/** Stands in an invitation's place where the owner cannot take guests, and says why. */
export interface Regrets {
  version: typeof INVITATION_VERSION;
  regrets: string;
}

/** The names of knocks and invitations, and of the latter's drafts. */
export const GUEST_ENTRIES = /^(knock|invitation)-/;

/** A knock is an empty file, so its name has the version. */
export function knockPath(file: string, ownerId: string, reach: Reach): string {
  return `${ownerFolder(file)}/knock-v${INVITATION_VERSION}-${ownerId}-${reach}`;
}

export function invitationPath(file: string, ownerId: string, access: Access): string {
  return `${ownerFolder(file)}/invitation-${ownerId}-${access}`;
}
