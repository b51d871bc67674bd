// A cluster on one machine, which needs root. Each host has its own network, name, boot id, process ids, /tmp and
// /home. The hosts meet on a bridge in one more namespace, with no way to this machine's own network, and share one
// folder. Their names do not resolve. Every namespace ends when this process does, however it ends.
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { cliPath } from "./serve.ts";

export const PROJECT = 61_000;
export const ALICE = { uid: 61_001, gid: 61_001, groups: [PROJECT] };
export const BOB = { uid: 61_002, gid: 61_002, groups: [PROJECT] };
/** In nobody else's group. */
export const STRANGER = { uid: 61_009, gid: 61_009, groups: [] };
export const ROOT = { uid: 0, gid: 0, groups: [] };

const SOURCE = fs.realpathSync(fileURLToPath(new URL("../..", import.meta.url)));
const UNSET = ["H5COORD_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "TMPDIR"];

const run = ([program, ...args]) => promisify(execFile)(program, args);
const ip = (pid, command) => run(["nsenter", `--target=${pid}`, "--net", "ip", ...command.split(" ")]);
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function makeFolder(path, mode, { uid, gid } = ROOT) {
  fs.mkdirSync(path, { recursive: true });
  fs.chownSync(path, uid, gid);
  fs.chmodSync(path, mode);
  return path;
}

/** Runs a script in new namespaces, which last until `end` or until this process closes the pipe by ending. */
async function holdNamespaces(flags, script) {
  // The shell stays, since as a host's first process it must reap orphans.
  const child = spawn("unshare", [...flags, "bash", "-ec", `${script}\necho ready\nread -r _ || true`]);
  let stderr = "";
  child.stderr.on("data", (text) => (stderr += text));
  const ended = once(child, "close");
  const [ready] = await Promise.race([once(createInterface(child.stdout), "line"), ended.then(() => [])]);
  if (!ready) throw new Error(`Could not make namespaces: ${stderr}`);
  return { pid: child.pid, end: () => (child.stdin.destroy(), ended) };
}

/** The script that gives a host its own /tmp and /home, and lets all users read Node, the project and its tools. */
function privateFolders(disk) {
  const needed = [SOURCE, join(SOURCE, ".tools"), dirname(process.execPath)].map((path) =>
    fs.realpathSync(path),
  );
  const ancestors = (path) => (path === "/" ? [] : [...ancestors(dirname(path)), path]);
  const isOwn = (path) => path === "/tmp" || path === "/home";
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

/** Gives undefined for a process that has ended meanwhile. */
function unlessGone(action) {
  try {
    return action();
  } catch (error) {
    if (!["ENOENT", "ESRCH", "EACCES"].includes(error.code)) throw error;
  }
}

const wake = (pids) => pids.forEach((pid) => unlessGone(() => process.kill(pid, "SIGCONT")));

/** The nsenter that started a process stops itself when that stops, and has to be woken too. */
const wrappersOf = (processes) =>
  processes
    .map(({ parent }) => parent)
    .filter((pid) => unlessGone(() => fs.readFileSync(`/proc/${pid}/comm`, "utf8")) === "nsenter\n");

class Host {
  #cluster;
  #port;
  #namespaces;
  #boots = 0;
  #paused = [];

  constructor(cluster, number) {
    this.#cluster = cluster;
    this.name = `node${number}`;
    this.address = `10.74.55.${number}`;
    /** Where this machine sees the host's own folders, such as `tmp` and `home`. They outlast a reboot. */
    this.disk = makeFolder(join(cluster.root, this.name), 0o755);
    makeFolder(join(this.disk, "tmp"), 0o1777);
    makeFolder(join(this.disk, "home"), 0o755);
  }

  /** Starts the host, also after `kill`, with a new boot id. Call `as` again afterwards. */
  async boot() {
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
    /** The host's first process, as this machine numbers it. */
    this.pid = Number(fs.readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
    this.#port = `${this.name}-${this.#boots++}`;
    // The hardware address outlasts a reboot, or the other hosts would go on sending to the former one.
    const peer = `name eth0 address 02:00:00:00:00:${this.name.slice(4).padStart(2, "0")} netns ${this.pid}`;
    await ip(this.#cluster.bridge, `link add ${this.#port} up master bridge0 type veth peer ${peer}`);
    for (const command of ["link set lo up", `address add ${this.address}/24 dev eth0`, "link set eth0 up"])
      await this.ip(command);
  }

  /**
   * The options with which `startNode`, `runCli`, `startJob` and `startServe` run on this host as that user, with
   * the umask 007 and no variable of h5coord's. `h5coord` is on the path, and Python finds the package.
   * Of the signals to such a child only SIGKILL arrives: use `signal` for others.
   */
  as(user, { umask = "007" } = {}) {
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
  async run(user, ...command) {
    return (await run([...this.as(user).prefix, ...command])).stdout;
  }

  ip(command) {
    return ip(this.pid, command);
  }

  /** All but the first, with the ids that this machine has for them. */
  processes() {
    const namespace = fs.readlinkSync(`/proc/${this.pid}/ns/pid`);
    const describe = (pid) => {
      if (pid === this.pid || fs.readlinkSync(`/proc/${pid}/ns/pid`) !== namespace) return [];
      const status = fs.readFileSync(`/proc/${pid}/status`, "utf8");
      const [uid, parent] = ["Uid", "PPid"].map((key) => Number(status.match(`\n${key}:\t(\\d+)`)[1]));
      return [
        { pid, uid, parent, command: fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ") },
      ];
    };
    const pids = fs.readdirSync("/proc").map(Number).filter(Number.isInteger);
    return pids.flatMap((pid) => unlessGone(() => describe(pid)) ?? []);
  }

  /** Signals the processes of all users but root, as a scheduler ends a job, or those that `chosen` picks. */
  signal(name, chosen = ({ uid }) => uid !== 0) {
    const processes = this.processes().filter(chosen);
    for (const { pid } of processes) unlessGone(() => process.kill(pid, name));
    return processes;
  }

  /** Stops every process. The kernel still takes packets, and locks stay held. */
  pause() {
    const isRunning = ({ pid }) => !this.#paused.some((paused) => paused.pid === pid);
    for (let stopped; (stopped = this.signal("SIGSTOP", isRunning)).length > 0;)
      this.#paused.push(...stopped);
  }

  resume() {
    const paused = this.#paused.splice(0);
    wake([...paused.map(({ pid }) => pid), ...wrappersOf(paused)]);
  }

  /** Nobody is told: its packets vanish. It still reaches the shared folder. */
  cutOff() {
    return ip(this.#cluster.bridge, `link set ${this.#port} nomaster`);
  }

  rejoin() {
    return ip(this.#cluster.bridge, `link set ${this.#port} master bridge0`);
  }

  /** Like a power cut: no process gets to act, and no peer sees a connection close. Its locks become free at once. */
  async kill() {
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

/**
 * Gives `hosts`, named node1 and so on, and `folder`, which has the same path on all of them and on this machine.
 * It is set-group-id, and only the group PROJECT may write it. All of it goes when the current test ends.
 * With `cached`, each host has the folder through a FUSE mount of its own, with the faults that cached-mount.c lists.
 * `mount` gives another command with which each host covers the folder.
 */
export async function makeCluster(count, { cached = false, cacheSeconds = 1, mount = (_folder) => "" } = {}) {
  // The hosts cover /tmp with their own.
  const root = makeFolder(fs.mkdtempSync("/var/tmp/h5coord-hosts-"), 0o755);
  const folder = makeFolder(join(root, "shared"), 0o2775, { uid: 0, gid: PROJECT });
  const command = `#!/bin/sh\nexec ${quoted(process.execPath)} ${quoted(cliPath)} "$@"\n`;
  fs.writeFileSync(join(makeFolder(join(root, "bin"), 0o755), "h5coord"), command, { mode: 0o755 });
  const hosts = [];
  const bridge = await holdNamespaces(["--net"], "ip link add bridge0 up type bridge");
  onTestFinished(async () => {
    await Promise.all(hosts.map((host) => host.kill()));
    await bridge.end();
    fs.rmSync(root, { recursive: true, force: true });
  });
  const mounter = join(root, "cached-mount");
  if (cached) await run(["cc", "-o", mounter, join(SOURCE, "test/support/cached-mount.c"), "-lfuse3"]);
  const mountCommand = cached ? `${quoted(mounter)} ${quoted(folder)} ${cacheSeconds}` : mount(folder);
  for (let number = 1; number <= count; number++)
    hosts.push(new Host({ root, bridge: bridge.pid, mountCommand }, number));
  await Promise.all(hosts.map((host) => host.boot()));
  return { folder, hosts };
}
