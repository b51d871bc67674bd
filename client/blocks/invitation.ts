// A guest's side of a file's folder: knocking, and reading the invitation. Others may have put anything there.
import { isThereNow, readSmallFile, withFile } from "../../shared/disk-io.ts";
import { type Environment, sleep } from "../../shared/environment.ts";
import { hasCode, newerFormat } from "../../shared/errors.ts";
import { forCompanion } from "../../shared/permissions.ts";
import {
  type Invitation,
  INVITATION_VERSION,
  invitationPath,
  knockPath,
  MAX_ADDRESSES,
  MAX_INVITATION_BYTES,
  type Reach,
  type Regrets,
} from "../../shared/protocol/invitation.ts";
import { ownerFolder, ownerRecordPath } from "../../shared/protocol/owner.ts";
import { ignore } from "../../shared/wait.ts";

/** An owner looks ten times a second, and takes a moment to start listening. */
const ANSWER_MS = 500;
const LOOK_EVERY_MS = 20;
const IP_ADDRESS = /^(\d{1,3}(\.\d{1,3}){3}|[0-9a-f]*:[0-9a-f:.]+)$/;

/** Which file's which owner. */
export interface Door {
  readonly file: string;
  readonly ownerId: string;
}

export function urlOf(address: string, port: number): string {
  return `wss://${address.includes(":") ? `[${address}]` : address}:${port}`;
}

function isWellFormed({ addresses, port, certificate, token }: Partial<Invitation>): boolean {
  const isAddress = (address: unknown): boolean =>
    typeof address === "string" && IP_ADDRESS.test(address) && URL.canParse(urlOf(address, Number(port)));
  return (
    Array.isArray(addresses) &&
    addresses.length > 0 &&
    addresses.length <= MAX_ADDRESSES &&
    addresses.every(isAddress) &&
    typeof certificate === "string" &&
    certificate.startsWith("-----BEGIN CERTIFICATE-----") &&
    typeof token === "string" &&
    /^[0-9a-f]{64}$/.test(token)
  );
}

/** The best one that this user may read. One that is damaged counts as none, so that a knock has it written anew. */
export async function readInvitation(
  { disk }: Environment,
  { file, ownerId }: Door,
): Promise<Invitation | Regrets | undefined> {
  for (const access of ["write", "read"] as const) {
    const path = invitationPath(file, ownerId, access);
    disk.refresh?.(path);
    let found: Partial<Invitation & Regrets> | null;
    try {
      found = JSON.parse(String(await readSmallFile(disk, path, MAX_INVITATION_BYTES))) as typeof found;
    } catch (error) {
      if (hasCode(error, "PERMISSION_DENIED")) continue;
      if (error instanceof SyntaxError || hasCode(error, "NOT_FOUND", "INVALID_ARGUMENT")) return undefined;
      throw error;
    }
    const version = Number(found?.version);
    if (version > INVITATION_VERSION) throw newerFormat(path, version);
    if (found?.version !== INVITATION_VERSION) return undefined;
    if (typeof found.regrets === "string") return found as Regrets;
    return isWellFormed(found) ? (found as Invitation) : undefined;
  }
  return undefined;
}

/** Only an owner that is running answers. A knock that stays is answered later, or goes with the folder. */
export async function knock(
  { disk, clock }: Environment,
  { file, ownerId }: Door,
  reach: Reach,
): Promise<"answered" | "unanswered" | "forbidden"> {
  const [folder, path] = [ownerFolder(file), knockPath(file, ownerId, reach)];
  try {
    disk.refresh?.(path);
    const data = await disk.permissions?.of(file);
    await withFile(disk, path, "create", async () => {}, data && forCompanion(data));
  } catch (error) {
    if (!hasCode(error, "NOT_FOUND", "PERMISSION_DENIED", "INVALID_ARGUMENT")) throw error;
    // Another user's knock may be in the way, and does as well.
    if (!hasCode(error, "NOT_FOUND") && !(await disk.view(path).catch(ignore))?.writable) return "forbidden";
  }
  for (const began = clock.now(); clock.now() - began < ANSWER_MS; await sleep(clock, LOOK_EVERY_MS)) {
    if (!(await isThereNow(disk, ownerRecordPath(file)))) {
      // The last close may have missed the knock, and so have left the folder.
      await disk.remove(path).catch(ignore);
      await disk.removeFolder(folder);
      break;
    }
    if (!(await isThereNow(disk, path))) return "answered";
  }
  return "unanswered";
}
