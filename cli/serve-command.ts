import { type EtcdOptions, serve, type ServeOptions } from "../processes/server.ts";
import { H5CoordError } from "../shared/errors.ts";
import { readSetting } from "../shared/node/settings.ts";

/** What is not dumped by then stays in its journal, for the next start. */
const STOP_MS = 60_000;

interface Flags extends Omit<ServeOptions, "etcd"> {
  etcd?: string;
  etcdPrefix?: string;
  etcdCa?: string;
  etcdCert?: string;
  etcdKey?: string;
  etcdUser?: string;
  etcdPasswordFile?: string;
  etcdLease?: number;
  etcdCompact?: boolean;
}

function etcdOptions(flags: Flags): EtcdOptions | undefined {
  const passwordFile = flags.etcdPasswordFile;
  const details = {
    prefix: flags.etcdPrefix,
    ca: flags.etcdCa,
    cert: flags.etcdCert,
    key: flags.etcdKey,
    user: flags.etcdUser,
    password: passwordFile && readSetting(passwordFile, "--etcd-password-file").replace(/\r?\n$/, ""),
    leaseSeconds: flags.etcdLease,
    compact: flags.etcdCompact,
  };
  if (flags.etcd !== undefined) return { urls: flags.etcd, ...details };
  if (Object.values(details).every((value) => value === undefined)) return undefined;
  throw new H5CoordError("INVALID_ARGUMENT", "The --etcd-* flags need --etcd URL,URL");
}

function giveUp(why: string): void {
  console.error(`h5coord: stopped ${why}. What was not dumped is in the journals.`);
  process.exit(1);
}

export async function serveCommand(flags: Flags): Promise<void> {
  const own = Object.entries(flags).filter(([name]) => !name.startsWith("etcd"));
  const server = await serve({ ...Object.fromEntries(own), etcd: etcdOptions(flags) });
  let signalled = false;
  const stop = (): void => {
    if (signalled) giveUp("by a second signal");
    signalled = true;
    setTimeout(giveUp, STOP_MS, `after ${STOP_MS / 1000} s`).unref();
    server.close().catch((error: unknown) => giveUp(`on a fault (${String(error)})`));
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
  process.on("SIGHUP", () => {
    try {
      server.reloadCertificate();
    } catch {
      // The log has the reason.
    }
  });
  console.log(server.url);
  await server.closed;
}
