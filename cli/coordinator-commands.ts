// The commands that run, ask or need a coordinator.
import type { Command } from "commander";
import { numberFrom } from "./number-option.ts";

function addTakeAwayCommands(program: Command): void {
  const add = (name: string, description: string, ...target: [string, string]): Command =>
    program
      .command(name)
      .description(description)
      .argument(...target)
      .argument("[file]", "ask this file's owner")
      .option("--url <url>", "the coordinator (default: as for status)")
      .option("--now", "pass locks on at once, without waiting for the holder to let go or its lease to end");
  add(
    "evict",
    "take a process's files and locks away, so that it changes nothing more",
    "<client>",
    "its name in the status, or host:pid",
  ).action(async (client, file, flags) => (await import("./take-away.ts")).evict(client, file, flags));
  add("break-lock", "take a named lock away from its holders", "<name>", "the lock").action(
    async (name, file, flags) => (await import("./take-away.ts")).breakLock(name, file, flags),
  );
}

function addSpaceCommands(program: Command): void {
  const space = program
    .command("space")
    .description("hand out ranges of whole numbers, such as ids, once each");
  const add = (name: string, description: string): Command =>
    space
      .command(name)
      .description(description)
      .argument("<space>", "its name")
      .option("--url <url>", 'the coordinator, or "local" (default: H5COORD_URL)');
  const load = (): Promise<typeof import("./space.ts")> => import("./space.ts");
  add("allocate", "print the first of some consecutive numbers that nobody else gets")
    .argument("[count]", "how many", numberFrom(0), 1)
    .action(async (name, count, flags) => (await load()).inSpace(name, flags, (it) => it.allocate(count)));
  add("free", "give a range back, to be handed out again")
    .argument("<start>", "its first number", numberFrom(0))
    .argument("<count>", "how many", numberFrom(0))
    .action(async (name, start, count, flags) =>
      (await load()).inSpace(name, flags, (it) => it.free(start, count)),
    );
  add("eoa", "print the end of what is allocated").action(async (name, flags) =>
    (await load()).inSpace(name, flags, (it) => it.getEoa()),
  );
  add("delete", "remove the space, so that it starts at 0 again").action(async (name, flags) =>
    (await load()).inSpace(name, flags, (it) => it.delete()),
  );
}

export function addCoordinatorCommands(program: Command): void {
  program
    .command("serve")
    .description("run a coordinator in the foreground, and print its URL when it is ready")
    .option("--host <host>", "the address to listen on; 0.0.0.0 or :: for all", "127.0.0.1")
    .option("--port <port>", "0 picks a free one", numberFrom(0), 7455)
    .option(
      "--advertise <url>",
      "the URL by which clients reach it (default: from --host, or this host's name)",
    )
    .option("--state <folder>", "for its name, tokens and journals (default: ~/.local/state/h5coord)")
    .option("--root <folder>", "reach the data files in this folder, and refuse all others")
    .option("--tls-cert <file>", "serve wss:// with this PEM certificate chain")
    .option("--tls-key <file>", "the certificate's private key")
    .option("--insecure", "allow plain ws:// on other addresses than loopback")
    .option("--log-level <level>", "info, warn, fatal or silent", "info")
    .optionsGroup("Striped files on the disks of other hosts:")
    .option("--subfiles <folder>", "keep subfiles in this folder, as their concentrator")
    .option("--concentrators <url,url>", "with --root: put the subfiles of new striped files at these")
    .optionsGroup("Standby coordinators:")
    .option("--etcd <url,url>", "keep the journals in etcd, as one member of a group")
    .option("--etcd-prefix <prefix>", "members with the same prefix form one group (default: /h5coord)")
    .option("--etcd-ca <file>", "the PEM certificate of etcd's authority")
    .option("--etcd-cert <file>", "the PEM certificate to show to etcd")
    .option("--etcd-key <file>", "that certificate's private key")
    .option("--etcd-user <name>", "the user, whose password is H5COORD_ETCD_PASSWORD")
    .option("--etcd-password-file <file>", "read the password from this file")
    .option("--etcd-lease <seconds>", "for how long a silent member stays active (default: 2)", numberFrom(0))
    .option("--etcd-compact", "compact etcd's history even if other programs have keys there")
    .option("--no-etcd-compact", "never compact it")
    .addHelpText(
      "after",
      `
Clients need its token: H5COORD_TOKEN if that is set here, else the file "token" in the state folder.
H5COORD_READ_TOKEN, or the file "read-token", allows reading only.
The same port serves a status page at /, and /status, /metrics and /healthz.
SIGHUP makes it read its certificate again.

Examples:
  h5coord serve --root /data
  h5coord serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem --state /var/lib/h5coord`,
    )
    .action(async (flags) => (await import("./serve-command.ts")).serveCommand(flags));

  program
    .command("status")
    .description("show a coordinator's clients, locks and waiters, dirty bytes and space")
    .argument("[file]", "ask this file's owner")
    .option("--url <url>", "the coordinator (default: H5COORD_URL, else the local one, else your own serve)")
    .option("--json", "print one JSON object")
    .action(async (file, flags) => (await import("./status.ts")).status(file, flags));

  addTakeAwayCommands(program);
  addSpaceCommands(program);

  program
    .command("recover")
    .description("finish what a file's journal holds, and leave a plain file")
    .argument("<file>", "a file whose writers or coordinator were killed")
    .option(
      "--force",
      "take the file as it is, when its journal is lost or no longer fits; this can lose commits",
    )
    .option(
      "--url <url>",
      "the coordinator (default: H5COORD_URL, else the file's owner, else the local one)",
    )
    .action(async (file, flags) => (await import("./recover.ts")).recover(file, flags));

  program
    .command("doctor")
    .description("say what a folder's file system gives; on two hosts at once, test them against each other")
    .argument("[folder]", "where the data files are to be", ".")
    .option("--wait <seconds>", "for your run on another host; 0 tests this one alone", numberFrom(0), 5)
    .option("--json", "print one JSON object")
    .addHelpText("after", "\nExample:\n  srun --nodes 2 --ntasks-per-node 1 h5coord doctor /scratch/project")
    .action(async (folder, flags) => (await import("./doctor/doctor.ts")).doctor(folder, flags));

  program
    .command("endpoint")
    .description("print, as JSON, the URLs and the token by which a client would reach its coordinator")
    .argument("[file]", "find this file's owner")
    .option(
      "--url <url>",
      "the coordinator (default: H5COORD_URL, else the file's owner, else the local one)",
    )
    .action(async (file, flags) => (await import("./endpoint.ts")).endpoint(file, flags));

  program
    .command("local")
    .description("start this user's local coordinator unless it runs, and print its URL; it exits when idle")
    .action(async () => (await import("./local.ts")).local());
}
