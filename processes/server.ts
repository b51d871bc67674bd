// "h5coord/server": a coordinator in this process, for clients on the network.
import "../shared/node/unbundled.ts";

import { join } from "node:path";
import { subfileHosts } from "../client/concentrator/subfile-hosts.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { Coordinator } from "../coordinator/core/coordinator.ts";
import type { StandbyGroup } from "../coordinator/journal/etcd/group.ts";
import type { JournalStore } from "../coordinator/journal/journal.ts";
import { folderJournals } from "../coordinator/journal/local.ts";
import { DEFAULT_PORT, listen, type ListenOptions } from "../coordinator/server/listener.ts";
import { type Observed, operatorSite } from "../coordinator/server/operator-site.ts";
import { openRoot } from "../coordinator/server/root.ts";
import { StateFolder } from "../coordinator/server/state-folder.ts";
import { openSubfileFolder } from "../coordinator/server/subfile-folder.ts";
import { authorizer, cleanToken, readTokenFor } from "../coordinator/server/tokens.ts";
import { H5CoordError, messageOf } from "../shared/errors.ts";
import { defaultStateFolder } from "../shared/node/serve-state.ts";
import { reserveTokens } from "../shared/node/token-marks.ts";
import { checkSettings, type OptionTypes } from "../shared/options.ts";
import type { Owner } from "../shared/protocol/owner.ts";
import { CONCENTRATORS_VARIABLE } from "../shared/storage/striped/subfile-hosts.ts";
import { deferred } from "../shared/wait.ts";
import { startCoordinator } from "./assemble.ts";
import { type EtcdOptions, joinEtcdGroup } from "./server-group.ts";
import { serverLog } from "./server-log.ts";

export type { EtcdOptions, ListenOptions };

/** The options of {@link serve}, which are those of `h5coord serve`. */
export interface ServeOptions extends ListenOptions {
  /** The folder for its name, tokens and journals. Default: `~/.local/state/h5coord`. */
  state?: string;
  /** Lets it reach the data files in this folder, and refuses all others. Without it, clients start the dumpers. */
  root?: string;
  /** Keeps subfiles of striped files in this folder, as their concentrator. */
  subfiles?: string;
  /** With `root`: the URLs of such concentrators, for the subfiles of new striped files. Default: `H5COORD_CONCENTRATORS`. */
  concentrators?: string | readonly string[];
  /** Default: `H5COORD_TOKEN`, else one that is made at the first start and kept in the state folder. */
  token?: string;
  /** A token for reading only. Default: `H5COORD_READ_TOKEN`, else one that is derived from `token`. */
  readToken?: string;
  /** Keeps the journals in etcd, so that a standby can take over. */
  etcd?: EtcdOptions;
  /** The least level that is logged, as JSON lines on standard error. Default: `"warn"`. */
  logLevel?: "info" | "warn" | "fatal" | "silent";
}

/** A running coordinator. */
export interface Server extends AsyncDisposable {
  /** Where clients reach it. */
  readonly url: string;
  /** The token that allows everything. */
  readonly token: string;
  /** The token that allows reading only. */
  readonly readToken: string;
  /** Resolves when it has been closed. Rejects if it stopped on a fault; start it again then, on the same state. */
  readonly closed: Promise<void>;
  /** Reads `tlsCert` and `tlsKey` again, for new connections. If it fails, the old ones stay in use. */
  reloadCertificate(): void;
  /** Dumps what it can, then stops. Clients wait for its return, and keep their locks. */
  close(): Promise<void>;
}

interface Stoppable {
  stop(how: { graceful: boolean }): Promise<void>;
}

const OPTION_TYPES: OptionTypes<ServeOptions> = {
  host: "any",
  port: "any",
  advertise: "any",
  tlsCert: "any",
  tlsKey: "any",
  insecure: "boolean",
  state: "any",
  root: "any",
  subfiles: "any",
  concentrators: "any",
  token: "any",
  readToken: "any",
  etcd: "any",
  logLevel: "any",
};
const ETCD_OPTION_TYPES: OptionTypes<EtcdOptions> = {
  urls: "any",
  prefix: "any",
  ca: "any",
  cert: "any",
  key: "any",
  user: "any",
  password: "any",
  leaseSeconds: "any",
  compact: "boolean",
};

/** Starts a coordinator, and resolves when it takes clients. */
export async function serve(options: ServeOptions = {}): Promise<Server> {
  checkSettings("serve", options, OPTION_TYPES);
  checkSettings("etcd", options.etcd, ETCD_OPTION_TYPES);
  const env = nodeEnvironment();
  const log = serverLog(options.logLevel ?? "warn");
  const closed = deferred();
  /** Run last to first, on any kind of stop. */
  const undo: ((how: { graceful: boolean }) => Promise<void> | void)[] = [];
  let stopping: Promise<void> | undefined;
  let fault: Promise<void> | undefined;
  let active: Coordinator | undefined;
  let standby: Coordinator | undefined;
  let group: StandbyGroup | undefined;
  let observed: Observed | undefined;

  async function unwind(how: { graceful: boolean }): Promise<void> {
    const step = undo.pop();
    if (!step) return;
    try {
      await step(how);
    } finally {
      await unwind(how);
    }
  }

  function onFatal(error: unknown): void {
    log.fatal({ error: error instanceof Error ? error.stack : error }, "failed");
    // Its state can no longer be trusted, so it serves nothing more, not even the rest of a graceful stop.
    const halted = active?.stop({ graceful: false });
    stopping ??= unwind({ graceful: false });
    fault ??= Promise.allSettled([halted, stopping]).then(() => closed.reject(error));
  }

  function close(): Promise<void> {
    if (!stopping) log.info({}, "stopping");
    stopping ??= unwind({ graceful: true });
    return stopping.finally(() => fault ?? closed.resolve());
  }

  try {
    const givenToken = cleanToken(options.token ?? env.variable("H5COORD_TOKEN"), "The token");
    const givenReadToken = cleanToken(
      options.readToken ?? env.variable("H5COORD_READ_TOKEN"),
      "The read-only token",
    );
    if (options.state === "") throw new H5CoordError("INVALID_ARGUMENT", "--state is empty. Give a folder.");
    // Members of a group may share a home folder, or a host.
    const member = options.etcd ? `member-${env.processes.self.host}-${options.port ?? DEFAULT_PORT}` : "";
    const state = await StateFolder.open(env, options.state ?? join(defaultStateFolder(), member));
    undo.push(() => state.close());
    const root = options.root === undefined ? undefined : await openRoot(env.disk, options.root, state.path);
    if (options.concentrators !== undefined && !root)
      throw new H5CoordError("INVALID_ARGUMENT", "--concentrators needs --root");
    const concentrators =
      options.concentrators ?? (env.variable(CONCENTRATORS_VARIABLE)?.trim() || undefined);
    const subfiles =
      options.subfiles === undefined ? undefined : await openSubfileFolder(env, options.subfiles);
    undo.push(() => subfiles?.close());

    const listener = await listen(
      options,
      log,
      operatorSite(() => observed, env.clock, log),
      (channel) => {
        const coordinator = active ?? standby;
        if (coordinator) coordinator.accept(channel);
        else channel.close();
      },
    );
    undo.push(() => listener.close());
    const { url } = listener;

    group = options.etcd && (await joinEtcdGroup(env, log, options.etcd, url));
    undo.push(() => group?.leave());
    let token = givenToken ?? state.savedToken() ?? env.random.hex(24);
    if (givenToken === undefined) state.saveToken((token = (await group?.sharedToken(token)) ?? token));
    const readToken = givenReadToken ?? readTokenFor(token);
    const authorize = authorizer(token, readToken);
    if (givenReadToken === undefined) state.saveReadToken(readToken);

    const hosts = concentrators === undefined ? undefined : subfileHosts(env, concentrators, { token });

    const owner = (): Owner => {
      const urls = group?.urls() ?? [url];
      state.saveUrls([...urls, ...listener.aliases]);
      return { kind: "serve", name: (group ?? state).name, urls, stateFolder: state.path };
    };
    owner();

    const activate = async (term: {
      journals: JournalStore;
      onFatal: typeof onFatal;
    }): Promise<Stoppable> => {
      const confined = { ...env, disk: root?.disk ?? env.disk, subfileHosts: hosts };
      const running = await startCoordinator({
        ...term,
        env: confined,
        reserveTokens,
        owner,
        authorize,
        log,
        files: root && { confine: root.confine, journalBesideFile: !group },
        subfiles: subfiles && { env, folder: subfiles.path },
        extraServices: group ? [group.service] : [],
      });
      active = running.coordinator;
      const retire = (): void => {
        if (active === running.coordinator) active = undefined;
      };
      return {
        stop(how) {
          if (!how.graceful) retire();
          return running.stop(how).finally(retire);
        },
      };
    };

    const waiting = new Coordinator({
      env,
      log,
      onFatal,
      authorize,
      services: group ? [group.service] : [],
      standby: () => group?.whyNotActive() ?? "The coordinator is starting or stopping",
    });
    await waiting.start();
    standby = waiting;
    undo.unshift(() => waiting.stop({ graceful: false }));

    if (group) group.campaign({ activate, onFatal });
    else {
      const running = await activate({ journals: folderJournals(env, state.journals), onFatal });
      undo.push((how) => running.stop(how));
    }
    await state.sync();
    if (stopping) await closed.promise;
    observed = {
      authorize,
      status: () => (active ?? waiting).status(),
      stopping: () => stopping !== undefined,
    };
    const tokenFile = givenToken === undefined ? state.tokenFile : undefined;
    log.info({ url, state: state.path, root: options.root, tokenFile }, "listening");
    const reloadCertificate = (): void => {
      try {
        log.info({}, listener.reloadCertificate() ? "certificate reloaded" : "no certificate to reload");
      } catch (error) {
        log.warn({ reason: messageOf(error) }, "the old certificate stays in use");
        throw error;
      }
    };
    return {
      url,
      token,
      readToken,
      closed: closed.promise,
      reloadCertificate,
      close,
      [Symbol.asyncDispose]: close,
    };
  } catch (error) {
    await unwind({ graceful: false });
    throw error;
  }
}
