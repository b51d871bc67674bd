// Answers the knocks in the folders of a local coordinator's files, and knows what each invitation's token allows.
import { isThereNow } from "../../shared/disk-io.ts";
import type { Channel, Disk } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import type { Permissions } from "../../shared/permissions.ts";
import {
  INVITATION_VERSION,
  invitationPath,
  knockPath,
  type Reach,
} from "../../shared/protocol/invitation.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import type { Access } from "../../shared/protocol/session.ts";
import { ignore } from "../../shared/wait.ts";
import type { GuestPass, Service, ServiceContext } from "../core/service.ts";
import type { Epoch } from "../files/epoch.ts";
import type { OwnedFile } from "../files/owned-file.ts";
import type { FileService } from "../files/service.ts";
import { type GuestListener, invitationTo, takesAway, writeInvitation } from "./invitations.ts";
import { type StubPlace, subfileDisk } from "./subfiles.ts";

/** Files take turns, since on a network file system each look is a round trip. */
const LOOKS_PER_TICK = 16;
/** The wider one first, since it serves both kinds of guest. */
const REACHES = ["network", "loopback"] as const;
const ACCESSES = ["read", "write"] as const;

export type ListenForGuests = (reach: Reach, accept: (channel: Channel) => void) => Promise<GuestListener>;

export interface GuestsContext extends ServiceContext {
  readonly files: FileService;
  /** The one in this coordinator's `Owner`. */
  readonly ownerId: string;
  readonly listen: (reach: Reach) => Promise<GuestListener>;
}

/** What is on offer for one epoch of one file. */
interface Offer {
  readonly owned: OwnedFile;
  readonly epoch: Epoch;
  reach: Reach;
  readonly tokens: Partial<Record<Access, string>>;
  /** Those of the data file when the invitations were last written. */
  permissions?: Permissions;
}

export class GuestService implements Service {
  readonly name = "guests";
  readonly handlers = {};
  private readonly context: GuestsContext;
  private readonly offers = new Map<Epoch, Offer>();
  /** By token. A token has 256 random bits and a map compares hashes first, so the time of a miss tells nothing. */
  private readonly passes = new Map<string, GuestPass>();
  private readonly listeners = new Map<Reach, GuestListener>();
  /** By path: why a striped file can have no guests while it is open. */
  private readonly unfit = new Map<string, H5CoordError>();
  private turns: OwnedFile[] = [];
  private looking?: Promise<void>;
  private stopped = false;

  constructor(context: GuestsContext) {
    this.context = context;
  }

  /** Undefined for a token that is not, or no longer, in an invitation. */
  authorize(token: string | undefined): GuestPass | undefined {
    const pass = this.passes.get(token ?? "");
    return pass?.scope.isCurrent() ? pass : undefined;
  }

  /** A subfile that guests have no right to keeps them out. If they came first, it is not opened. */
  subfileDisk(stub: StubPlace): Disk {
    const { path } = stub;
    return subfileDisk(this.context.env.disk, stub, (subfile) => {
      const error = new H5CoordError(
        "PERMISSION_DENIED",
        `To be shared, ${path} needs subfiles that are its own, no symbolic links, and as open as itself. ${subfile} is not.`,
      );
      const hasGuests = [...this.offers.values()].some(
        ({ owned, epoch }) => owned.path === path && owned.epoch === epoch,
      );
      if (hasGuests && !this.unfit.has(path)) throw error;
      this.unfit.set(path, error);
    });
  }

  disconnected(): void {}

  tick(): void {
    this.looking ??= this.lookAround()
      .catch(this.context.onFatal)
      .finally(() => (this.looking = undefined));
  }

  status(): { ports: { reach: Reach; port: number }[] } {
    return { ports: Array.from(this.listeners, ([reach, { port }]) => ({ reach, port })) };
  }

  idle(): boolean {
    return true;
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.looking;
    this.closeListeners();
  }

  private async lookAround(): Promise<void> {
    for (const [epoch, offer] of this.offers) {
      if (offer.owned.epoch === epoch) continue;
      for (const token of Object.values(offer.tokens)) this.passes.delete(token);
      this.offers.delete(epoch);
    }
    if (this.offers.size === 0) this.closeListeners();
    if (this.turns.length === 0) {
      this.turns = this.context.files.all();
      for (const path of this.unfit.keys())
        if (!this.turns.some((owned) => owned.path === path)) this.unfit.delete(path);
    }
    for (const owned of this.turns.splice(0, LOOKS_PER_TICK)) {
      // A disk that fails, or a folder that is gone, is reported by the dumper. Guests knock again.
      if (!this.stopped && owned.isServing) await this.look(owned, owned.loaded()).catch(unlessFault);
    }
  }

  private async look(owned: OwnedFile, epoch: Epoch): Promise<void> {
    const { env, ownerId } = this.context;
    const { disk } = env;
    const { path } = owned;
    const knocks: Reach[] = [];
    for (const reach of REACHES)
      if (await isThereNow(disk, knockPath(path, ownerId, reach))) knocks.push(reach);
    let offer = this.offers.get(epoch);
    if (!offer && knocks.length === 0) return;
    const { inode } = epoch.file.state.facts;
    const data = await disk.permissions?.of(path, inode);
    // The permissions of another file at the path say nothing of ours.
    if (disk.permissions ? !data : (await disk.status(path))?.inode !== inode) return;
    if (knocks.length === 0 && JSON.stringify(offer?.permissions) === JSON.stringify(data)) return;
    this.offers.set(epoch, (offer ??= { owned, epoch, reach: "loopback", tokens: {} }));
    if (knocks.includes("network")) offer.reach = "network";
    try {
      await this.invite(offer, data);
      for (const reach of knocks) await disk.remove(knockPath(path, ownerId, reach));
    } finally {
      if (owned.epoch !== epoch || !owned.isServing) await this.tidyAfterClose(path);
    }
  }

  private async invite(offer: Offer, data: Permissions | undefined): Promise<void> {
    const { env, ownerId, log } = this.context;
    const { owned, reach } = offer;
    const tokens = { read: this.tokenFor(offer, "read", data), write: this.tokenFor(offer, "write", data) };
    offer.permissions = data;
    const place = { file: owned.path, ownerId, data };
    try {
      if (this.unfit.has(owned.path)) throw this.unfit.get(owned.path);
      const listener = await this.listenerFor(reach);
      for (const access of ACCESSES)
        await writeInvitation(env, place, access, invitationTo(listener, reach, tokens[access]));
    } catch (error) {
      unlessFault(error);
      const regrets = messageOf(error);
      log.warn({ file: owned.path, reason: regrets }, "cannot take guests");
      await writeInvitation(env, place, "write", { version: INVITATION_VERSION, regrets });
    }
  }

  /** Where somebody has lost that access, the old token ends with its sessions. The others come back with the new one. */
  private tokenFor(
    { owned, epoch, tokens, permissions }: Offer,
    access: Access,
    data: Permissions | undefined,
  ): string {
    const old = tokens[access];
    if (old !== undefined && !(permissions && data && takesAway(permissions, data, access))) return old;
    this.passes.delete(old ?? "");
    const token = (tokens[access] = this.context.env.random.hex(32));
    const isCurrent = (): boolean => owned.epoch === epoch && this.passes.has(token);
    this.passes.set(token, {
      access,
      scope: { path: owned.path, inode: epoch.file.state.facts.inode, isCurrent },
    });
    return token;
  }

  private async listenerFor(reach: Reach): Promise<GuestListener> {
    let listener = this.listeners.get(reach);
    if (listener) return listener;
    this.listeners.set(reach, (listener = await this.context.listen(reach)));
    this.context.log.info({ reach, port: listener.port }, "listening for guests");
    return listener;
  }

  private closeListeners(): void {
    for (const listener of this.listeners.values()) listener.close();
    this.listeners.clear();
  }

  /** The last close may have missed what was written meanwhile, and so have left the folder. */
  private async tidyAfterClose(path: string): Promise<void> {
    const { env, ownerId } = this.context;
    for (const access of ACCESSES) await env.disk.remove(invitationPath(path, ownerId, access)).catch(ignore);
    await env.disk.removeFolder(ownerFolder(path));
  }
}

function unlessFault(error: unknown): void {
  if (!(error instanceof H5CoordError) || hasCode(error, "INTERNAL")) throw error;
}
