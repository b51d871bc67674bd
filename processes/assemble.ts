// Puts a coordinator together with the parts of the client that work beside it. The simulator does so too.
import { Connection } from "../client/session/connection.ts";
import type { ClientEnvironment, Endpoint } from "../client/session/environment.ts";
import { internalRoute, routeTo } from "../client/session/route.ts";
import { type ConcentratorContext, ConcentratorService } from "../coordinator/concentrator/service.ts";
import { Coordinator, type CoordinatorOptions } from "../coordinator/core/coordinator.ts";
import type { Service, ServiceContext } from "../coordinator/core/service.ts";
import { EngineService } from "../coordinator/engine/service.ts";
import { FileService } from "../coordinator/files/service.ts";
import { GuestService, type ListenForGuests } from "../coordinator/guests/service.ts";
import { clusterServices } from "../coordinator/services/index.ts";
import { channelPair } from "../shared/channel-pair.ts";
import { dumpFile, type LentFolder } from "../shared/dumper/dumper.ts";
import { rawFormat } from "../shared/dumper/raw-format.ts";
import { hasCode } from "../shared/errors.ts";
import { hdf5Format } from "../shared/hdf5/structures/superblock.ts";
import type { Owner } from "../shared/protocol/owner.ts";

export interface Assembly extends ServiceContext, Pick<CoordinatorOptions, "authorize" | "build"> {
  env: ClientEnvironment;
  owner: () => Owner;
  /** Present where the coordinator can reach data files. `confine` throws for a real path that it must not touch. */
  files?: { confine: (path: string) => void; journalBesideFile: boolean };
  /** Present where it takes guests. `ownerId` is the one that `owner` gives. */
  guests?: { ownerId: string; listen: ListenForGuests };
  subfiles?: ConcentratorContext["subfiles"];
  smallJournalBytes?: number;
  dirtyThreshold?: number;
  extraServices?: Service[];
}

export interface Running {
  coordinator: Coordinator;
  stop(how: { graceful: boolean }): Promise<void>;
}

const FORMATS = [hdf5Format, rawFormat];

export async function startCoordinator(assembly: Assembly): Promise<Running> {
  const { journals, log, onFatal, owner, reserveTokens, fileMarks } = assembly;
  const env: ClientEnvironment = assembly.guests
    ? { ...assembly.env, subfileDisk: (stub) => guests!.subfileDisk(stub) }
    : assembly.env;
  const context: ServiceContext = { env, journals, log, onFatal, reserveTokens, fileMarks };
  const route = internalRoute(() => {
    const [near, far] = channelPair(env.clock);
    coordinator.accept(far, "internal");
    return near;
  });
  const dumpers = new Map<Connection, Promise<void>>();
  const folders = new Map<string, LentFolder>();
  let stopped = false;
  const startDumper = (path: string): void => {
    if (stopped) return;
    const connection = new Connection(env, route, { name: "dumper" });
    let lent: LentFolder | undefined;
    const dumping = dumpFile(connection, path, {
      formats: FORMATS,
      journalSettled: () => files.settled(path),
      onLease(folder) {
        // The next dumper may have begun already.
        if (folder) folders.set(path, (lent = folder));
        else if (folders.get(path) === lent) folders.delete(path);
      },
    });
    const failed = (error: unknown): void => (hasCode(error, "UNREACHABLE") ? undefined : onFatal(error));
    dumpers.set(
      connection,
      dumping.catch(failed).finally(() => dumpers.delete(connection)),
    );
  };
  const files: FileService = new FileService({
    ...context,
    owner,
    smallJournalBytes: assembly.smallJournalBytes,
    dirtyThreshold: assembly.dirtyThreshold,
    access: assembly.files && {
      ...assembly.files,
      startDumper,
      folderOf: (path) => folders.get(path),
    },
  });
  const engine = new EngineService({ env, files, reachesFiles: assembly.files !== undefined, onFatal });
  const concentrator = new ConcentratorService({
    env,
    files: assembly.files && { service: files, formats: FORMATS },
    subfiles: assembly.subfiles,
  });
  const listen = assembly.guests?.listen;
  const guests: GuestService | undefined =
    listen &&
    new GuestService({
      ...context,
      files,
      ownerId: assembly.guests!.ownerId,
      listen: (reach) => listen(reach, (channel) => coordinator.accept(channel, "guests")),
    });
  const coordinator: Coordinator = new Coordinator({
    ...context,
    authorize: assembly.authorize,
    build: assembly.build,
    authorizeGuest: (token) => guests?.authorize(token),
    services: [
      ...clusterServices(context, files),
      files,
      engine,
      concentrator,
      ...(guests ? [guests] : []),
      ...(assembly.extraServices ?? []),
    ],
  });
  await coordinator.start();
  return {
    coordinator,
    async stop(how) {
      try {
        await coordinator.stop(how);
      } finally {
        stopped = true;
        for (const connection of dumpers.keys()) connection.close();
        await Promise.all(dumpers.values());
      }
    },
  };
}

/** For a file that the coordinator cannot reach. */
export function runDumper(
  env: ClientEnvironment,
  { urls, token, ca }: Endpoint,
  path: string,
): Promise<void> {
  const name = `dumper on ${env.processes.self.host}`;
  const connection = new Connection(env, routeTo(env, urls, { token, ca }), { name });
  return dumpFile(connection, path, { formats: FORMATS });
}
