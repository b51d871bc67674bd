import { chmodSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../shared/errors.ts";
import type { Host } from "../../shared/hosts.ts";
import { examineFileSystem } from "../../shared/node/file-system.ts";
import { HOST_TEST_NAME, HOST_TEST_VERSION, type HostTest } from "../../shared/node/host-test.ts";
import { showsChanges } from "./caches.ts";
import { lockReaches } from "./locks.ts";
import type { Partner } from "./meeting.ts";
import { connectionProblems } from "./network.ts";

export interface PairFindings extends Pick<HostTest, "flock" | "fcntl" | "coherent" | "bypassed"> {
  /** The other host's name. */
  other: string;
  /** Whether each could connect to the other. */
  connected: boolean;
  /** Absent where both have a local disk, which needs no record, and where a problem says why there is none. */
  record?: string;
  problems: string[];
}

/** Gives why it failed, if it did. */
function store(test: HostTest, draft: string): string | undefined {
  try {
    writeFileSync(draft, `${JSON.stringify(test, undefined, 2)}\n`, { flush: true });
    // It speaks for every user's files, whatever this one's umask is.
    chmodSync(draft, 0o644);
    renameSync(draft, join(test.folder, HOST_TEST_NAME));
    return undefined;
  } catch (error) {
    return `The result could not be recorded: ${messageOf(error)}`;
  }
}

export async function testPair(folder: string, host: Host, partner: Partner): Promise<PairFindings> {
  const { local, mount } = examineFileSystem(folder);
  const own = {
    folder,
    local,
    host: { name: host.name, type: mount?.type ?? "", options: mount?.options ?? [] },
  };
  const other = await partner.exchange(own);
  const findings = {
    flock: await lockReaches("flock", partner),
    fcntl: await lockReaches("fcntl", partner),
    coherent: await showsChanges(partner, false),
    bypassed: await showsChanges(partner, true),
  };
  const problems = await connectionProblems(partner, host.name, other.host.name);
  const result: PairFindings = {
    other: other.host.name,
    ...findings,
    connected: problems.length === 0,
    problems,
  };
  if (other.folder !== folder) {
    result.problems.push(
      `${result.other} has this folder at ${other.folder}. All hosts need it at the same path.`,
    );
  } else if (!local || !other.local) {
    const [testedAt, hosts] = [new Date().toISOString(), [own.host, other.host]];
    const test = { version: HOST_TEST_VERSION, folder, testedAt, hosts, ...findings } as const;
    const failure = await partner.on(true, () => store(test, join(partner.folder, "record")));
    if (failure) result.problems.push(failure);
    else result.record = join(folder, HOST_TEST_NAME);
  }
  await partner.part();
  return result;
}
