// Named locks that belong to a file, as Python's `f.lock` takes them.
//
// 1. Their names in the lock table begin with the file's path, so a guest reaches no others.
// 2. Their grants are in the file's journal, which passes to each successor, and keep the file open.
// 3. They are granted and renewed only while this coordinator has the file. Each epoch starts their leases afresh.
// 4. Their tokens are above all in the journal, and above the mark that earlier open periods have left on the file.
import * as z from "zod";
import { H5CoordError } from "../../shared/errors.ts";
import { lease, type LocksStatus, wanted } from "../../shared/protocol/locks.ts";
import { count, name, processId, randomId } from "../../shared/protocol/session.ts";
import { SERVICE_LIMITS } from "../../shared/service-limits.ts";
import type { Peer, Reply, ServiceContext } from "../core/service.ts";
import type { Epoch } from "../files/epoch.ts";
import type { OwnedFile } from "../files/owned-file.ts";
import type { FileService, MemberPlace } from "../files/service.ts";
import { type FileTie, type Grant, listLocks, type LockRequest, type NamedLocks } from "./lock-request.ts";

/** A real path never has two slashes in a row. */
const SEPARATOR = "//";
const TOKENS_PER_MARK = 10_000;

/** It is checked when it is read, since another user's coordinator may have written it. */
const storedGrant = z.object({
  session: randomId,
  client: name,
  process: processId,
  request: count,
  locks: z.array(wanted).min(1).max(SERVICE_LIMITS.locksPerGroup),
  leaseMs: lease,
  scoped: z.boolean(),
});

export function nameInFile(path: string, lockName: string): string {
  return path + SEPARATOR + lockName;
}

export function isLoaded({ place }: FileTie): boolean {
  return place !== undefined && place.owned.epoch === place.epoch && place.owned.isServing;
}

/** One that ends while its file is elsewhere is ended there too, by its lease. */
export function recordEnd(file: FileTie, token: number): void {
  if (isLoaded(file)) file.place?.epoch.file.record({ type: "lock", token });
}

/** Undefined for what is no grant. */
function readGrant(path: string, token: number, stored: unknown): Grant | undefined {
  const { data } = storedGrant.safeParse(stored);
  if (!data || !(token > 0)) return undefined;
  return {
    ...data,
    type: "grant",
    token,
    locks: data.locks.map((lock) => [nameInFile(path, lock.name), lock.mode]),
  };
}

/** What the locks of files need of the lock service. */
interface Grantor {
  readonly table: NamedLocks;
  end(requests: LockRequest[]): void;
  /** Makes later tokens greater than that one. */
  passToken(token: number): void;
  revive(grant: Grant, file: FileTie): LockRequest | undefined;
  startLease(request: LockRequest): void;
}

export class FileLocks {
  private readonly files: FileService;
  private readonly grantor: Grantor;
  private readonly marks: ServiceContext["fileMarks"];
  /** The epochs whose grants are in the table, and the mark that each has put on its file. */
  private readonly adopted = new WeakMap<Epoch, number>();

  constructor(files: FileService, marks: ServiceContext["fileMarks"], grantor: Grantor) {
    this.marks = marks;
    this.files = files;
    this.grantor = grantor;
  }

  /** For a request that may be about a file, as each of a guest's is: its place, and how to answer it by rule 3. */
  enter<Result>(
    peer: Peer,
    member: string | undefined,
    given: Reply<Result>,
  ): [MemberPlace | undefined, Reply<Result>] {
    const place = this.placeOf(peer, member);
    if (!place) return [undefined, given];
    // The answer is an interruption if the epoch ends first.
    const reply = this.files.tracked(place.member, given);
    const ok = (result: Result): void => {
      if (place.owned.epoch === place.epoch) place.file.answerWhenDurable(reply, result);
    };
    return [place, { ok, fail: reply.fail }];
  }

  placeOf(peer: Peer, member: string | undefined): MemberPlace | undefined {
    if (member === undefined && peer.scope)
      throw new H5CoordError("UNAUTHORIZED", "An invitation allows only the locks of its file");
    const place = member === undefined ? undefined : this.files.place(peer, member, "read");
    if (place) this.adopt(place.owned, place.epoch);
    return place;
  }

  recordGrant({ file, owner, number, token, wants, leaseMs, scoped }: LockRequest): void {
    if (!file?.place) return;
    const prefix = nameInFile(file.path, "");
    const own = [...wants].filter(([each]) => each.startsWith(prefix));
    const grant: z.output<typeof storedGrant> = {
      session: owner.session,
      client: owner.name,
      process: owner.process,
      request: number,
      // A successor may have the file at another path.
      locks: own.map(([each, mode]) => ({ name: each.slice(prefix.length), mode })),
      leaseMs,
      scoped,
    };
    const { epoch } = file.place;
    if (token > (this.adopted.get(epoch) ?? 0)) {
      this.adopted.set(epoch, token + TOKENS_PER_MARK);
      this.marks?.write(file.path, token + TOKENS_PER_MARK);
    }
    epoch.file.record({ type: "lock", token, grant });
  }

  hasGrants(): boolean {
    return this.withGrants().length > 0;
  }

  /** So that the grants of holders who never come back end too. */
  adoptAll(): void {
    for (const owned of this.withGrants()) this.adopt(owned, owned.loaded());
    // The journal of a file that has passed on has all of these, and they would keep this coordinator from exiting.
    const isElsewhere = ({ file, wants }: LockRequest): boolean =>
      file?.place !== undefined &&
      !isLoaded(file) &&
      [...wants.keys()].every((each) => each.startsWith(nameInFile(file.path, "")));
    const { table } = this.grantor;
    const passed = [...table.held].filter(isElsewhere);
    if (passed.length > 0) this.grantor.end(passed);
  }

  status(path: string): Pick<LocksStatus, "locks" | "held" | "waiting"> {
    const { table } = this.grantor;
    const locks = listLocks(table, nameInFile(path, ""));
    return { locks, held: ofFile(path, table.held).length, waiting: ofFile(path, table.queued).length };
  }

  private withGrants(): OwnedFile[] {
    return this.files.all().filter((owned) => owned.isServing && owned.loaded().file.state.grants.size > 0);
  }

  /** Makes the table say of a file's locks what its journal does, once in each epoch. */
  private adopt(owned: OwnedFile, epoch: Epoch): void {
    if (this.adopted.has(epoch)) return;
    this.adopted.set(epoch, 0);
    const { grantor } = this;
    const { path } = owned;
    const { grants, lastToken } = epoch.file.state;
    grantor.passToken(Math.max(lastToken ?? 0, this.marks?.read(path) ?? 0));
    const known = ofFile(path, [...grantor.table.queued, ...grantor.table.held]);
    grantor.end(known.filter(({ token }) => token === 0 || !grants.has(token)));
    const kept = new Map(ofFile(path, grantor.table.held).map((request) => [request.token, request]));
    for (const [token, stored] of grants) {
      const grant = readGrant(path, token, stored);
      const request = kept.get(token) ?? (grant && grantor.revive(grant, { path, isInherited: true }));
      if (request?.file) {
        request.file.place = { owned, epoch };
        grantor.startLease(request);
      } else epoch.file.record({ type: "lock", token });
    }
  }
}

function ofFile(path: string, requests: Iterable<LockRequest>): LockRequest[] {
  return [...requests].filter(({ file }) => file?.path === path);
}
