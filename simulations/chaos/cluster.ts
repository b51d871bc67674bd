// A cluster on one machine, which needs root. The hosts meet on a bridge in one more namespace, with no way to this
// machine's own network, and share one folder. Their names do not resolve. Every namespace ends when this process
// does, however it ends.
import * as fs from "node:fs";
import { join } from "node:path";
import { programPath } from "../../shared/node/programs.ts";
import { Host, makeFolder, type User } from "./host.ts";
import { holdNamespaces, type Namespaces, quoted } from "./namespaces.ts";

export const PROJECT = 61_000;
export const ALICE: User = { uid: 61_001, gid: 61_001, groups: [PROJECT] };
export const BOB: User = { uid: 61_002, gid: 61_002, groups: [PROJECT] };
/** The hosts cover /tmp with their own. */
export const CLUSTERS_FOLDER = "/var/tmp";

export class Cluster {
  readonly root: string;
  /** It has the same path on all hosts and on this machine. It is set-group-id, and only the group PROJECT may write it. */
  readonly folder: string;
  /** They are named node1 and so on. */
  readonly hosts: Host[] = [];
  #bridge: Namespaces | undefined;

  /** `root` is an empty folder. */
  constructor(root: string) {
    this.root = makeFolder(root, 0o755);
    this.folder = makeFolder(join(root, "shared"), 0o2775, { uid: 0, gid: PROJECT });
    const command = `#!/bin/sh\nexec ${quoted(process.execPath)} ${quoted(programPath("cli/main"))} "$@"\n`;
    fs.writeFileSync(join(makeFolder(join(root, "bin"), 0o755), "h5coord"), command, { mode: 0o755 });
  }

  /** Each host runs `mountCommand` when it boots. */
  async start(count: number, mountCommand = ""): Promise<void> {
    this.#bridge = await holdNamespaces(["--net"], "ip link add bridge0 up type bridge");
    const surroundings = { root: this.root, bridge: this.#bridge.pid, mountCommand };
    for (let number = 1; number <= count; number++) this.hosts.push(new Host(surroundings, number));
    await Promise.all(this.hosts.map((host) => host.boot()));
  }

  async end(): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.kill()));
    await this.#bridge?.end();
  }
}
