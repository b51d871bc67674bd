// Who may use a file, as a POSIX access control list, of which the nine mode bits are the shortest form.

export const READ = 4;
export const WRITE = 2;
const ENTER = 1;

/** Each number is a sum of read (4), write (2) and execute or enter (1), with any mask already applied. */
export interface Permissions {
  uid: number;
  gid: number;
  owner: number;
  group: number;
  others: number;
  /** Further users and groups, by their ids. */
  users: [id: number, rights: number][];
  groups: [id: number, rights: number][];
}

export function mapRights(permissions: Permissions, change: (rights: number) => number): Permissions {
  const { owner, group, others, users, groups } = permissions;
  const named = (entries: Permissions["users"]): Permissions["users"] =>
    entries.map(([id, rights]) => [id, change(rights)]);
  const classes = { owner: change(owner), group: change(group), others: change(others) };
  return { ...permissions, ...classes, users: named(users), groups: named(groups) };
}

/** For a file that belongs with a data file. Its owner always has it, as an owner could by `chmod`. */
export function forCompanion(data: Permissions): Permissions {
  return { ...mapRights(data, (rights) => (rights & READ ? rights & ~ENTER : 0)), owner: READ | WRITE };
}

/** For the folder of such files. */
export function forFolder(data: Permissions): Permissions {
  return mapRights(forCompanion(data), (rights) => rights && rights | ENTER);
}

/** The same rights for the same people, on a file that could not be given the wanted owner or group. */
export function underOwner(wanted: Permissions, uid: number, gid: number): Permissions {
  const result = { ...wanted, uid, gid };
  const common = [wanted.group, ...wanted.groups.map(([, rights]) => rights)].reduce(
    (shared, rights) => shared & rights,
    wanted.others,
  );
  if (uid !== wanted.uid) {
    result.owner |= READ | WRITE;
    result.users = wanted.users.filter(([id]) => id !== uid && id !== wanted.uid);
    // Root needs no entry.
    if (wanted.uid !== 0 && wanted.owner & ~common) result.users.push([wanted.uid, wanted.owner]);
  }
  if (gid !== wanted.gid) {
    result.group = wanted.groups.find(([id]) => id === gid)?.[1] ?? common;
    result.groups = wanted.groups.filter(([id]) => id !== gid && id !== wanted.gid);
    if (wanted.group !== common || wanted.others !== common) result.groups.push([wanted.gid, wanted.group]);
  }
  return result;
}

/** Whether `actual` lets nobody read whom `wanted` does not, apart from its own owner. */
export function isNoWider(actual: Permissions, wanted: Permissions): boolean {
  const allowed = underOwner(wanted, actual.uid, actual.gid);
  const isWithin = (rights: number, limit = 0): boolean => (rights & READ & ~limit) === 0;
  const areWithin = (kind: "users" | "groups"): boolean =>
    actual[kind].every(([id, rights]) => isWithin(rights, new Map(allowed[kind]).get(id)));
  return (
    isWithin(actual.group, allowed.group) &&
    isWithin(actual.others, allowed.others) &&
    areWithin("users") &&
    areWithin("groups")
  );
}

/** The mode bits alone. They never let in somebody whom the whole list keeps out. */
export function modeOf({ owner, group, others, users, groups }: Permissions): number {
  const least = [...users, ...groups].reduce((shared, [, rights]) => shared & rights, 7);
  return (owner << 6) | ((group & least) << 3) | (others & least);
}
