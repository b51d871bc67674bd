// The status as people read it. The page and `h5coord status` both show this.
import type { FileStatus } from "../protocol/file-status.ts";
import type { GroupStatus } from "../protocol/group-status.ts";
import type { LocksStatus } from "../protocol/locks.ts";
import type { Status } from "../protocol/session.ts";
import type { SpacesStatus } from "../protocol/spaces.ts";
import type { TeamsStatus } from "../protocol/teams.ts";
import { fileProblems, fileTables, type SpaceMap, spaceMapOf } from "./file-view.ts";
import { bytes, duration, MAX_ROWS, type Table, tableOf, total } from "./table.ts";

/** A standby has none of the services. */
export interface FullStatus extends Status {
  files?: FileStatus[];
  locks?: LocksStatus;
  spaces?: SpacesStatus;
  teams?: TeamsStatus;
  group?: GroupStatus;
}

export interface StatusView {
  identity: string;
  problems: string[];
  figures: [label: string, value: string][];
  tables: Table[];
  maps: SpaceMap[];
  /** From two of these, the page works out a rate. */
  commits: [path: string, count: number][];
  uptimeMs: number;
}

/** Why the coordinator's own journals cannot be written. */
export function faultsOf(status: FullStatus): string[] {
  return (["locks", "spaces", "teams"] as const).flatMap((service) => {
    const fault = status[service]?.fault;
    return fault === undefined ? [] : `The journal of ${service} fails: ${fault}`;
  });
}

function lockTable({ locks }: FullStatus): Table {
  const rows = (locks?.locks ?? []).flatMap(({ name, holders, waiters }) => [
    ...holders.map((holder) => [
      name,
      holder.client,
      `holds (${holder.mode})`,
      duration(holder.heldMs),
      String(holder.token),
    ]),
    ...waiters.map((waiter) => [
      name,
      waiter.client,
      `waits (${waiter.mode})`,
      duration(waiter.waitedMs),
      "",
    ]),
  ]);
  return tableOf("Locks", ["Name", "Client", "State", "#For", "#Fencing token"], rows);
}

function teamTable({ teams }: FullStatus): Table {
  const rows = (teams?.teams ?? []).map(({ name, size, present, rounds, waiting, broken }) => {
    const call =
      waiting &&
      `${waiting.call} has waited ${duration(waiting.waitedMs)} for rank ${waiting.missing.join(", ")}`;
    return [name, `${present} of ${size}`, String(rounds), broken ?? call ?? ""];
  });
  return tableOf("Teams", ["Name", "#Members", "#Calls", "State"], rows, teams?.count);
}

function spaceTable({ spaces }: FullStatus): Table {
  const rows = (spaces?.spaces ?? []).map(({ name, eoa, free }) => [name, String(eoa), String(free)]);
  return tableOf("Spaces", ["Name", "#End", "#Free below it"], rows, spaces?.count);
}

function clientTable({ clients }: FullStatus): Table {
  const rows = clients.map(({ name, host, pid, access, connectedMs, silentMs }) => {
    return [name, host, String(pid), access, duration(connectedMs), duration(silentMs)];
  });
  return tableOf("Clients", ["Name", "Host", "#Pid", "Access", "#Connected", "#Silent"], rows);
}

function groupTable({ group }: FullStatus): Table {
  const rows = (group?.members ?? []).map((url) => {
    const active = group?.active?.urls.includes(url) ? group.active : undefined;
    return [
      url,
      active ? `active: pid ${active.pid} on ${active.host}, epoch ${active.epoch}` : "standby, or down",
    ];
  });
  return tableOf(`Group ${group?.name}`, ["Member", "Role"], rows);
}

export function viewOf(status: FullStatus): StatusView {
  const { pid, host, uptimeMs, clients, files = [], locks, group } = status;
  const tables = [lockTable, teamTable, spaceTable, clientTable, groupTable].map((table) => table(status));
  return {
    identity: `${group ? `${group.role}, ` : ""}pid ${pid} on ${host}, up ${duration(uptimeMs)}`,
    problems: [
      ...(group?.problem ? [group.problem] : []),
      ...faultsOf(status),
      ...files.flatMap(fileProblems),
    ],
    figures: [
      ["clients", String(clients.length)],
      ["open files", String(files.length)],
      ["not yet dumped", bytes(total(files, (file) => file.dirtyBytes))],
      ["locks held", String(locks?.held ?? 0)],
      ["waiting for locks", String(locks?.waiting ?? 0)],
    ],
    tables: [...fileTables(files), ...tables].filter((table) => table.rows.length > 0),
    maps: files.slice(0, MAX_ROWS).map(spaceMapOf),
    commits: files.map((file) => [file.path, file.commits]),
    uptimeMs,
  };
}
