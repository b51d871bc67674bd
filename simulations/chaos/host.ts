// One host of a cluster on this machine, with its own network, name, boot id, process ids, /tmp and /home.
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import {
  holdNamespaces,
  ip,
  type Namespaces,
  quoted,
  run,
  unlessGone,
  wake,
  wrappersOf,
} from "./namespaces.ts";
import { checkout } from "./program.ts";

export interface User {
  uid: number;
  gid: number;
  groups: number[];
}

export interface HostProcess {
  pid: number;
  uid: number;
  parent: number;
  command: string;
}

export interface Surroundings {
  /** The folder that has the hosts' own, and `bin`. */
  root: string;
  /** A process in the network that has the bridge. */
  bridge: number;
  mountCommand: string;
}

export const ROOT: User = { uid: 0, gid: 0, groups: [] };

const SOURCE = fs.realpathSync(checkout());
const UNSET = ["H5COORD_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "TMPDIR"];

export function makeFolder(path: string, mode: number, { uid, gid }: Omit<User, "groups"> = ROOT): string {
  fs.mkdirSync(path, { recursive: true });
  fs.chownSync(path, uid, gid);
  fs.chmodSync(path, mode);
  return path;
}

/** The script that gives a host its own /tmp and /home, and lets all users read Node, the project and its tools. */
function privateFolders(disk: string): string {
  const needed = [SOURCE, join(SOURCE, ".tools"), dirname(process.execPath)].map((path) =>
    fs.realpathSync(path),
  );
  const ancestors = (path: string): string[] => (path === "/" ? [] : [...ancestors(dirname(path)), path]);
  const isOwn = (path: string): boolean => path === "/tmp" || path === "/home";
  const covered = new Set(["/tmp", "/home"]);
  const binds = needed.flatMap((path) => {
    const cover = ancestors(dirname(path)).find((each) => isOwn(each) || !(fs.statSync(each).mode & 0o001));
    if (cover === undefined) return [];
    covered.add(cover);
    const target = quoted(join(disk, path));
    return [`mkdir -p ${target}`, `mount --bind -o ro ${quoted(path)} ${target}`];
  });
  const covers = [...covered].map((path) => `mount --rbind ${quoted(join(disk, path))} ${quoted(path)}`);
  return ["umask 022", ...binds, ...covers].join("\n");
}

export class Host {
  readonly name: string;
  readonly address: string;
  /** Where this machine sees the host's own folders, such as `tmp` and `home`. They outlast a reboot. */
  readonly disk: string;
  /** The host's first process, as this machine numbers it. */
  pid = 0;
  readonly #cluster: Surroundings;
  #port = "";
  #namespaces: Namespaces | undefined;
  #boots = 0;
  #paused: HostProcess[] = [];

  constructor(cluster: Surroundings, number: number) {
    this.#cluster = cluster;
    this.name = `node${number}`;
    this.address = `10.74.55.${number}`;
    this.disk = makeFolder(join(cluster.root, this.name), 0o755);
    makeFolder(join(this.disk, "tmp"), 0o1777);
    makeFolder(join(this.disk, "home"), 0o755);
  }

  /** Starts the host, also after `kill`, with a new boot id. Call `as` again afterwards. */
  async boot(): Promise<void> {
    const bootId = join(this.disk, "boot_id");
    fs.writeFileSync(bootId, `${randomUUID()}\n`, { mode: 0o644 });
    const flags = ["--net", "--uts", "--ipc", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
    this.#namespaces = await holdNamespaces(
      flags,
      `echo ${this.name} >/proc/sys/kernel/hostname
      mount --bind ${quoted(bootId)} /proc/sys/kernel/random/boot_id
      ${privateFolders(this.disk)}
      ${this.#cluster.mountCommand}`,
    );
    const { pid } = this.#namespaces;
    this.pid = Number(fs.readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
    this.#port = `${this.name}-${this.#boots++}`;
    // The hardware address outlasts a reboot, or the other hosts would go on sending to the former one.
    const peer = `name eth0 address 02:00:00:00:00:${this.name.slice(4).padStart(2, "0")} netns ${this.pid}`;
    await ip(this.#cluster.bridge, `link add ${this.#port} up master bridge0 type veth peer ${peer}`);
    for (const command of ["link set lo up", `address add ${this.address}/24 dev eth0`, "link set eth0 up"])
      await this.ip(command);
  }

  /**
   * The start of a command line that runs on this host as that user, with
   * the umask 007 and no variable of h5coord's. `h5coord` is on the path, and Python finds the package.
   * Of the signals to such a child only SIGKILL arrives: use `signal` for others.
   */
  as(user: User, { umask = "007" } = {}): { prefix: string[] } {
    const { uid, gid, groups } = user;
    makeFolder(join(this.disk, "home", `${uid}`), 0o700, user);
    const prefix = [
      ["nsenter", `--target=${this.pid}`, "--net", "--uts", "--ipc", "--mount", "--pid"],
      [
        "setpriv",
        `--reuid=${uid}`,
        `--regid=${gid}`,
        `--groups=${[gid, ...groups].join()}`,
        "--pdeathsig=KILL",
      ],
      ["env", ...UNSET.map((name) => `--unset=${name}`), `HOME=/home/${uid}`],
      [`PATH=${this.#cluster.root}/bin:${dirname(process.execPath)}:/usr/sbin:/usr/bin:/sbin:/bin`],
      [`PYTHONPATH=${SOURCE}/client/python`, "sh", "-c", `umask ${umask} && exec "$@"`, "sh"],
    ];
    return { prefix: prefix.flat() };
  }

  /** Runs a program to its end and gives what it printed. It rejects unless the exit status is 0. */
  run(user: User, ...command: string[]): Promise<string> {
    return run([...this.as(user).prefix, ...command]);
  }

  ip(command: string): Promise<string> {
    return ip(this.pid, command);
  }

  /** All but the first, with the ids that this machine has for them. */
  processes(): HostProcess[] {
    const namespace = fs.readlinkSync(`/proc/${this.pid}/ns/pid`);
    const describe = (pid: number): HostProcess[] => {
      if (pid === this.pid || fs.readlinkSync(`/proc/${pid}/ns/pid`) !== namespace) return [];
      const status = fs.readFileSync(`/proc/${pid}/status`, "utf8");
      const [uid, parent] = ["Uid", "PPid"].map((key) => Number(status.match(`\n${key}:\t(\\d+)`)?.[1]));
      return [
        { pid, uid, parent, command: fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ") },
      ];
    };
    const pids = fs.readdirSync("/proc").map(Number).filter(Number.isInteger);
    return pids.flatMap((pid) => unlessGone(() => describe(pid)) ?? []);
  }

  /** Signals the processes of all users but root, as a scheduler ends a job, or those that `chosen` picks. */
  signal(name: NodeJS.Signals, chosen = ({ uid }: HostProcess): boolean => uid !== 0): HostProcess[] {
    const processes = this.processes().filter(chosen);
    for (const { pid } of processes) unlessGone(() => process.kill(pid, name));
    return processes;
  }

  /** Stops every process. The kernel still takes packets, and locks stay held. */
  pause(): void {
    const isRunning = ({ pid }: HostProcess): boolean => !this.#paused.some((paused) => paused.pid === pid);
    for (let stopped; (stopped = this.signal("SIGSTOP", isRunning)).length > 0;)
      this.#paused.push(...stopped);
  }

  resume(): void {
    const paused = this.#paused.splice(0);
    wake([...paused.map(({ pid }) => pid), ...wrappersOf(paused)]);
  }

  /** Nobody is told: its packets vanish. It still reaches the shared folder. */
  cutOff(): Promise<unknown> {
    return ip(this.#cluster.bridge, `link set ${this.#port} nomaster`);
  }

  rejoin(): Promise<unknown> {
    return ip(this.#cluster.bridge, `link set ${this.#port} master bridge0`);
  }

  /** Like a power cut: no process gets to act, and no peer sees a connection close. Its locks become free at once. */
  async kill(): Promise<void> {
    const namespaces = this.#namespaces;
    if (!namespaces) return;
    this.#namespaces = undefined;
    this.pause();
    await this.cutOff();
    const wrappers = wrappersOf(this.#paused.splice(0));
    process.kill(this.pid, "SIGKILL");
    // The namespace ends only when each nsenter has reaped its child, and one may stop itself late.
    const waking = setInterval(wake, 20, wrappers);
    await namespaces.end();
    clearInterval(waking);
  }
}
