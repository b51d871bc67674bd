// The concentrator: it reads and writes files, or subfiles, for clients that cannot safely do so by themselves.
import type { z } from "zod";
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import { LIMITS } from "../../shared/limits.ts";
import {
  type ConcentratorStatus,
  type IoCalls,
  ioRequests,
  type OpenedFile,
} from "../../shared/protocol/io.ts";
import type { Access } from "../../shared/protocol/session.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import type { WriteRequest } from "../../shared/storage/storage.ts";
import { ignore } from "../../shared/wait.ts";
import { type Handler, handler, type Peer, type Service } from "../core/service.ts";
import type { FileService } from "../files/service.ts";
import { FileHandle } from "./file-handle.ts";
import { Flow } from "./flow.ts";
import { type Handle, handleEnded } from "./handle.ts";
import { Holds } from "./holds.ts";
import { SharedFiles } from "./shared-files.ts";
import { SubfileHandle, Subfiles } from "./subfiles.ts";

export interface ConcentratorContext {
  readonly env: Environment;
  /** Present where the coordinator reaches data files. The first format is the one that any reader may read. */
  readonly files?: { service: FileService; formats: readonly FileFormat[] };
  /** The folder in which it keeps subfiles for others, and the environment that reaches it. */
  readonly subfiles?: { env: Environment; folder: string };
}

type IoRequest<Type extends keyof IoCalls> = z.output<(typeof ioRequests)[Type]>;

function sizeOf(ranges: readonly ExtentTuple[]): number {
  return ranges.reduce((sum, [, length]) => sum + length, 0);
}

function cut(bytes: Uint8Array, ranges: readonly ExtentTuple[]): WriteRequest[] {
  let at = 0;
  return ranges.map(([address, length]) => ({ address, bytes: bytes.subarray(at, (at += length)) }));
}

export class ConcentratorService implements Service {
  readonly name = "concentrator";
  readonly handlers: Record<string, Handler> = {};
  /** The dumper of a coordinator that is stopping too may need its subfiles. */
  readonly servesWhileDraining = Object.keys(ioRequests);
  /** A guest's `io.open` opens the file of its invitation, whichever path it names. */
  readonly servesGuests = ["io.open", "io.read", "io.write", "io.size"];
  private readonly env: Environment;
  private readonly flow = new Flow();
  private readonly handles = new Map<Peer, Handle>();
  private readonly shared = new SharedFiles<DataFile>();
  private readBytes = 0;
  private writtenBytes = 0;

  constructor({ env, files, subfiles }: ConcentratorContext) {
    this.env = env;
    this.serveTransfers();
    if (files) this.serveFiles(files.service, files.formats);
    if (subfiles) this.serveSubfiles(new Subfiles(subfiles.env, subfiles.folder, this.flow.inBackground));
  }

  disconnected(peer: Peer): void {
    this.handles.get(peer)?.close();
    this.handles.delete(peer);
  }

  tick(elapsedMs: number): void {
    this.flow.tick(elapsedMs);
    for (const [peer, handle] of this.handles)
      if (peer.silentMs > LIMITS.snapshotLeaseMs && handle instanceof FileHandle) handle.holds.releaseAll();
  }

  status(): ConcentratorStatus {
    const { readBytes, writtenBytes } = this;
    return { connections: this.handles.size, readBytes, writtenBytes, pendingBytes: this.flow.pendingBytes };
  }

  idle(): boolean {
    return this.flow.pendingBytes === 0;
  }

  async stop(): Promise<void> {
    for (const peer of this.handles.keys()) this.disconnected(peer);
  }

  private on<Type extends keyof IoCalls>(
    type: Type,
    access: Access,
    handle: (peer: Peer, request: IoRequest<Type>) => Promise<IoCalls[Type]["reply"]>,
  ): void {
    this.handlers[type] = handler(
      ioRequests[type],
      access,
      (peer, request, reply) => void handle(peer, request as IoRequest<Type>).then(reply.ok, reply.fail),
    );
  }

  private handleOf(peer: Peer): Handle {
    const handle = this.handles.get(peer);
    if (!handle) throw handleEnded();
    return handle;
  }

  private handleOfKind<Kind extends Handle>(peer: Peer, kind: new (...parts: never[]) => Kind): Kind {
    const handle = this.handleOf(peer);
    if (handle instanceof kind) return handle;
    throw new H5CoordError("PROTOCOL", "That request is not for what this connection has open");
  }

  private attach(peer: Peer, handle: Handle): void {
    this.disconnected(peer);
    if (peer.connected) this.handles.set(peer, handle);
    else handle.close();
  }

  private serveTransfers(): void {
    const { flow } = this;
    this.on("io.read", "read", (peer, { ranges }) =>
      flow.carry(peer, sizeOf(ranges), async () => {
        const bytes = Buffer.allocUnsafe(sizeOf(ranges));
        const requests = cut(bytes, ranges).map(({ address, bytes: into }) => ({ address, into }));
        const counts = await this.handleOf(peer).use((storage) => storage.read(requests));
        this.readBytes += bytes.length;
        return { counts, bytes, window: flow.window };
      }),
    );
    this.on("io.write", "write", (peer, { run, ranges, bytes }) =>
      flow.carry(peer, bytes.length, async () => {
        if (sizeOf(ranges) !== bytes.length)
          throw new H5CoordError("PROTOCOL", "The ranges do not fit the bytes");
        await this.handleOf(peer).write(cut(bytes, ranges), run);
        this.writtenBytes += bytes.length;
        return { window: flow.window };
      }),
    );
    this.on("io.size", "read", async (peer) => ({
      size: await this.handleOf(peer).use((storage) => storage.size()),
    }));
  }

  private serveFiles(files: FileService, formats: readonly FileFormat[]): void {
    const { disk } = this.env;
    this.on("io.find", "read", async (_peer, { path }) => {
      const realPath = await disk.realPath(path);
      return { realPath, kind: (await disk.status(realPath))?.kind };
    });
    this.on("io.open", "read", (peer, request) => this.openFile(files, formats[0], peer, request));
    this.on("io.hold", "read", async (peer, { format, unjoined }) => {
      const named = formats.find(({ name }) => name === format) ?? formats[0];
      return { hold: await this.handleOfKind(peer, FileHandle).holds.take(named, unjoined) };
    });
    this.on("io.confirm", "read", async (peer, { hold, release }) => {
      this.handleOfKind(peer, FileHandle).holds.confirm(hold, release);
      return {};
    });
    this.on("io.hasFolder", "read", async (peer) => ({
      hasFolder: await this.handleOfKind(peer, FileHandle).holds.hasFolder(),
    }));
  }

  private async openFile(
    files: FileService,
    readable: FileFormat,
    peer: Peer,
    { path: named, inode: wanted, member, writes }: IoRequest<"io.open">,
  ): Promise<OpenedFile> {
    const { env } = this;
    const { scope } = peer;
    const path = scope?.path ?? named;
    const joined = files.find(path)?.epoch?.roster.members.get(member);
    if (writes && peer.access !== "write")
      throw new H5CoordError("READ_ONLY", "The token allows reading only");
    if (writes && !joined?.writable) throw handleEnded();
    if (!joined && /\.coord(-[0-9a-f]+)?\//.test(await env.disk.realPath(path)))
      throw new H5CoordError("PERMISSION_DENIED", `${path} is a part of a coordinator's folder`);
    const data = await openDataFile(env, path, { writable: writes, through: this.flow.inBackground });
    try {
      const { inode } = await data.anchor.status();
      // Whoever may write the file's folder can put a link at its name, to a file that only this user may read.
      if (scope && (inode !== scope.inode || !scope.isCurrent())) throw handleEnded();
      if (wanted !== undefined && inode !== wanted)
        throw new H5CoordError("FILE_CHANGED", `${path} was replaced while it was open. Open it again.`);
      // The main token can have any file opened, but the other must not show what else lies under the root.
      if (!joined && peer.access !== "write") await readable.end?.peek(data.storage, path);
      const shared = this.shared.share(`${writes} ${inode} ${path}`, path, data);
      const terms = { path, inode, writer: writes ? member : undefined };
      this.attach(peer, new FileHandle(files, shared, new Holds(env, peer, path, inode), terms));
      return { inode, stripes: data.stripes, places: data.places };
    } catch (error) {
      await data.storage.close().catch(ignore);
      throw error;
    }
  }

  private serveSubfiles(subfiles: Subfiles): void {
    this.on("io.openSubfile", "read", async (peer, request) => {
      if ((request.flag !== "read" || request.dumper) && peer.access !== "write")
        throw new H5CoordError("READ_ONLY", "The token allows reading only");
      this.attach(peer, await subfiles.open(request));
      return {};
    });
    this.on("io.removeSubfile", "write", (_peer, { subfile }) => subfiles.remove(subfile).then(() => ({})));
    this.on("io.truncate", "write", async (peer, { size }) => {
      await this.handleOfKind(peer, SubfileHandle).change((storage) => storage.truncate(size));
      return {};
    });
    this.on("io.punch", "write", async (peer, { address, size }) => ({
      punched: await this.handleOfKind(peer, SubfileHandle).change((storage) => storage.punch(address, size)),
    }));
  }
}
