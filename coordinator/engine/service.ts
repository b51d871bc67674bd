// The way of each HDF5 message to the engine of its file.
import * as z from "zod";
import type { DataWay } from "../../shared/data-way.ts";
import { H5CoordError, hasCode, snapshotEnded } from "../../shared/errors.ts";
import type { Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import type { OperationDefinition, Result } from "../../shared/hdf5/operations/operation.ts";
import { OPERATIONS } from "../../shared/hdf5/operations/table.ts";
import type { HeapCursor } from "../../shared/hdf5/types/global-heap.ts";
import { mountOf } from "../../shared/hosts.ts";
import { OPERATION_LIMITS } from "../../shared/limits.ts";
import { assertStandsIn } from "../../shared/origin.ts";
import type { FileCalls, OpenRequest } from "../../shared/protocol/files.ts";
import {
  argumentSchemas,
  engineRequests,
  type ImportRequest,
  operationFields,
  type OperationRequest,
  type WireTransaction,
} from "../../shared/protocol/operations.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import type { Writers } from "../../shared/transactions/reader.ts";
import { type AskSnapshot, takeSnapshot } from "../../shared/transactions/snapshot.ts";
import type { CommitPosition, Operation, Transaction } from "../../shared/transactions/transaction.ts";
import { type Handler, handler, type Peer, type Reply, type Service } from "../core/service.ts";
import { type Epoch, epochEnded } from "../files/epoch.ts";
import type { FileService, MemberPlace } from "../files/service.ts";
import { type Invocation, invoke } from "./calls.ts";
import { ChangeQueue } from "./change-queue.ts";
import { wayOfClient } from "./client-way.ts";
import { Conversation } from "./conversation.ts";
import { Engine, type EngineEnvironment } from "./engine.ts";
import { Import } from "./import.ts";
import { openReading, type Reading, refusalOfReader, type Visitor } from "./reading.ts";
import { HeldSnapshots } from "./snapshots.ts";
import { EngineTransaction } from "./transaction.ts";
import { Tidier } from "./tidier.ts";

/** One try at a view, or at a client's transaction. */
interface Try {
  readonly tx: Transaction;
  readonly file: Hdf5File;
  readonly heap: HeapCursor;
}

/** What the engine keeps for a connection. One with no HDF5 code has one file open. */
interface PeerState {
  reading?: Reading;
  way?: DataWay;
  conversation?: Conversation<Try>;
  import?: Import;
}

/** With `bypass`, a client that opens the file itself must go past its host's cache. */
type FileDescription = Awaited<ReturnType<typeof identify>> & { data: DataWay; bypass: boolean };

export interface EngineContext {
  readonly env: EngineEnvironment;
  readonly files: FileService;
  readonly reachesFiles: boolean;
  readonly onFatal: (error: unknown) => void;
}

function runIn({ tx, file, heap }: Try, invocation: Invocation): Promise<Result> {
  const setting = { file, tx: tx instanceof EngineTransaction ? tx : undefined, receipt: 1 };
  return tx
    .nested((inner) => file.attempt(inner, heap, (ctx) => invoke(ctx, invocation, setting)))
    .then(toAnswer);
}

/** Names go as JSON in the bulk part, since they can outgrow the MessagePack part. */
function toAnswer(result: Result): Result {
  if (!("names" in result)) return result;
  const bytes = Buffer.from(JSON.stringify(result.names));
  if (bytes.length <= OPERATION_LIMITS.valueBytes) return { bytes };
  throw new H5CoordError("LIMIT_EXCEEDED", `A list of names may have ${OPERATION_LIMITS.valueBytes} bytes`);
}

/** Kept, so that a process with many coordinators, as in the simulator, compiles each only once. */
const requestSchemas = new Map<object, z.ZodType<OperationRequest>>();

function requestSchemaOf(operation: OperationDefinition<unknown, Result>): z.ZodType<OperationRequest> {
  if (!requestSchemas.has(operation)) {
    requestSchemas.set(operation, z.object({ ...operationFields, args: operation.args(argumentSchemas) }));
  }
  return requestSchemas.get(operation)!;
}

export class EngineService implements Service {
  readonly name = "engine";
  readonly handlers: Record<string, Handler> = {};
  private readonly context: EngineContext;
  private readonly engines = new WeakMap<Epoch, { engine: Engine; changes: ChangeQueue }>();
  private readonly clients = new Map<Peer, PeerState>();
  private readonly snapshots = new HeldSnapshots();
  private operations = 0;
  private receivedBytes = 0;

  constructor(context: EngineContext) {
    this.context = context;
    const { handlers } = this;
    handlers["hdf5.open"] = handler(
      engineRequests.open,
      "read",
      (peer, request, reply) => void this.open(peer, request).then(reply.ok, reply.fail),
    );
    handlers["object.open"] = { access: "read", handle: refuseOlderClient };
    if (!context.reachesFiles) return;
    handlers["hdf5.end"] = handler(engineRequests.end, "read", (peer, { transaction, commit }, reply) => {
      const conversation = this.clients.get(peer)?.conversation;
      if (conversation?.number !== transaction.number)
        throw new H5CoordError("PROTOCOL", "That transaction has not begun");
      conversation.ask(commit ? "commit" : "abort").then(reply.ok, reply.fail);
    });
    this.serveSnapshots();
    this.serveImports();
    for (const [name, entry] of Object.entries(OPERATIONS)) {
      const operation = entry as OperationDefinition<unknown, Result>;
      handlers[`hdf5.${name}`] = handler(
        () => requestSchemaOf(operation),
        operation.changes ? "write" : "read",
        (peer, request, reply) => this.serve(peer, { operation, request }, reply),
      );
    }
  }

  /** Each works on the file that its connection has open. None follows a link or a mapping into another. */
  get servesGuests(): string[] {
    return Object.keys(this.handlers);
  }

  disconnected(peer: Peer): void {
    const client = this.clients.get(peer);
    this.clients.delete(peer);
    const linking = client?.conversation?.abandon();
    void client?.import?.end(linking);
    client?.reading?.release();
  }

  tick(elapsedMs: number): void {
    this.snapshots.tick(elapsedMs, this.context.env.processes);
  }

  status(): { operations: number; receivedBytes: number } {
    return { operations: this.operations, receivedBytes: this.receivedBytes };
  }

  idle(): boolean {
    return this.snapshots.count === 0;
  }

  async stop(): Promise<void> {
    for (const peer of this.clients.keys()) this.disconnected(peer);
    await this.snapshots.endAll();
  }

  private serveSnapshots(): void {
    const { handlers, snapshots } = this;
    handlers["hdf5.snapshot"] = handler(engineRequests.snapshot, "read", (peer, { member }, reply) => {
      const reading = this.clients.get(peer)?.reading;
      if (!reading) throw new H5CoordError("PROTOCOL", 'A snapshot needs "hdf5.open" in mode "r"');
      snapshots.take(peer, member, reading).then(reply.ok, reply.fail);
    });
    handlers["hdf5.readSnapshot"] = handler(
      engineRequests.readSnapshot,
      "read",
      (peer, request, reply) => void snapshots.read(peer, request).then(reply.ok, reply.fail),
    );
    handlers["hdf5.endSnapshot"] = handler(
      engineRequests.snapshot,
      "read",
      (peer, { member }, reply) => void snapshots.end(peer, member).then(() => reply.ok({}), reply.fail),
    );
  }

  private serveImports(): void {
    const { handlers, clients } = this;
    handlers["hdf5.import"] = handler(
      engineRequests.import,
      "write",
      (peer, request, reply) => void this.import(peer, request).then(reply.ok, reply.fail),
    );
    handlers["hdf5.supply"] = handler(engineRequests.supply, "write", (peer, request, reply) => {
      const files = clients.get(peer)?.import?.files;
      if (!files) throw new H5CoordError("PROTOCOL", "No import has begun");
      this.receivedBytes += request.bytes?.length ?? 0;
      files.supply(request).then(reply.ok, reply.fail);
    });
    handlers["hdf5.endImport"] = handler(engineRequests.snapshot, "write", (peer, _request, reply) => {
      const client = this.clientOf(peer);
      const ending = client.import?.end(client.conversation?.abandon());
      client.import = undefined;
      Promise.resolve(ending).then(() => reply.ok({}), reply.fail);
    });
  }

  private async import(peer: Peer, request: ImportRequest): Promise<object> {
    const { env, files } = this.context;
    const { transaction, args } = request;
    const client = this.clientOf(peer);
    const place = files.place(peer, request.member, "write");
    this.operations++;
    if (transaction?.writes === false || args.isBuilt !== (client.import?.isBuilt === true))
      throw new H5CoordError("PROTOCOL", "An import is built once, and linked in a transaction that writes");
    if (!client.import?.isBuilt) {
      void client.import?.end();
      client.import = new Import(env);
    }
    const running = client.import;
    if (transaction)
      return running.files.follow(this.converse(peer, running.invocation(request), transaction));
    if (args.isBuilt) throw new H5CoordError("PROTOCOL", "That import has been built already");
    void client.conversation?.abandon();
    return running.files.follow(running.build(this.engineOf(place).engine, place.member, request));
  }

  private serve(peer: Peer, invocation: Invocation, reply: Reply<object>): void {
    const { operation, request } = invocation;
    const { member, number, ack, transaction } = request;
    this.operations++;
    this.receivedBytes += request.bytes?.length ?? 0;
    if (operation.changes && (transaction ? !transaction.writes : number === undefined))
      throw new H5CoordError("PROTOCOL", "A change has a number, or is a part of a transaction that writes");
    if (transaction) return void this.converse(peer, invocation, transaction).then(reply.ok, reply.fail);
    void this.clients.get(peer)?.conversation?.abandon();
    if (!operation.changes || number === undefined)
      return void this.view(peer, member, (attempt) => runIn(attempt, invocation)).then(reply.ok, reply.fail);
    const { files } = this.context;
    const place = files.place(peer, member, "write");
    const receipt = { member, number, ack: ack ?? number };
    place.file.assertMayCommit(receipt);
    const change = { operation, request, member: place.member, number, ack: receipt.ack };
    this.engineOf(place).changes.add(Object.assign(change, { reply: files.tracked(place.member, reply) }));
  }

  private async converse(
    peer: Peer,
    invocation: Invocation,
    { number, writes }: WireTransaction,
  ): Promise<object> {
    const client = this.clientOf(peer);
    const { member } = invocation.request;
    if (client.conversation?.number !== number) {
      const place = writes ? this.context.files.place(peer, member, "write") : undefined;
      void client.conversation?.abandon();
      client.conversation = new Conversation<Try>(number, (body) => {
        const run = (attempt: Try): Promise<object> => body(attempt).then(() => ({}));
        return place ? this.write(place, number, run) : this.view(peer, member, run);
      });
    }
    return client.conversation.ask((attempt) => runIn(attempt, invocation));
  }

  private async write(
    place: MemberPlace,
    number: number,
    body: (attempt: Try) => Promise<object>,
  ): Promise<object> {
    const { engine } = this.engineOf(place);
    const receipt = { member: place.member.id, number, ack: number };
    if (place.file.state.writer(receipt.member).receipts.has(number))
      throw new H5CoordError("PROTOCOL", `The number ${number} has been used`);
    place.file.assertMayCommit(receipt);
    try {
      const terms = { members: [place.member], receipts: () => [receipt] };
      return {
        mark: await engine.transact(terms, (attempt) => body(attempt).then(() => attempt.tx.position)),
      };
    } finally {
      await engine.durable();
    }
  }

  private async view(peer: Peer, member: string, body: (attempt: Try) => Promise<object>): Promise<object> {
    const reading = this.clients.get(peer)?.reading;
    const positioned = async (attempt: Try): Promise<[object, CommitPosition]> => [
      await body(attempt),
      attempt.tx.position,
    ];
    let outcome: [object, CommitPosition];
    if (reading) {
      const { reader, file } = reading;
      outcome = await reading.use(() => reader.view((tx) => positioned({ tx, file, heap: {} })));
    } else outcome = await this.viewLoaded(this.context.files.place(peer, member, "read"), positioned);
    return Object.assign(outcome[0], { mark: outcome[1] });
  }

  /** An error too may rest on commits that are not durable yet. */
  private async viewLoaded<T>(place: MemberPlace, body: (attempt: Try) => Promise<T>): Promise<T> {
    const { engine } = this.engineOf(place);
    try {
      return await engine.transact({ members: [place.member] }, body);
    } finally {
      await engine.durable();
    }
  }

  private engineOf({ owned, epoch }: MemberPlace): { engine: Engine; changes: ChangeQueue } {
    let found = this.engines.get(epoch);
    if (found) return found;
    if (epoch.file.state.facts.format !== "hdf5")
      throw new H5CoordError("PROTOCOL", `${owned.path} is not open as an HDF5 file`);
    const engine = new Engine(this.context, owned, epoch);
    const tidier = new Tidier(engine, owned, epoch);
    epoch.startTidying = () => tidier.startLastWork();
    this.engines.set(epoch, (found = { engine, changes: new ChangeQueue(engine) }));
    return found;
  }

  private clientOf(peer: Peer): PeerState {
    let client = this.clients.get(peer);
    if (!client) this.clients.set(peer, (client = {}));
    return client;
  }

  private async open(peer: Peer, request: z.output<typeof engineRequests.open>): Promise<object> {
    const { env, reachesFiles } = this.context;
    if (!reachesFiles) {
      const message =
        'The coordinator cannot reach data files, which Python needs. Start it with "--root FOLDER".';
      throw new H5CoordError("UNSUPPORTED", message);
    }
    const client = this.clientOf(peer);
    // For a writer, the dumper asks again if it is to take the file over.
    const { scope } = peer;
    const named = scope?.path ?? request.path;
    await assertStandsIn(env, { ...request, path: named }, { takeOver: request.mode === "r" && !scope });
    const path = await env.disk.realPath(named);
    // Whoever may write the file's folder can put a link at its name, to a file that only this user may read.
    if (scope && (path !== named || (await env.disk.status(path))?.inode !== scope.inode))
      throw epochEnded(named);
    // A client that has no such folder means whatever is there now.
    const origin = { ...request.origin, view: request.origin?.view ?? (await env.disk.view(path)) };
    const terms: OpenRequest = { ...request, path, origin, format: "hdf5", settings: {} };
    const { pid, started, realm } = env.processes.self;
    const common = { path, coordinator: `${realm} ${pid} ${started}` };
    const describe = async (data: DataFile): Promise<FileDescription> => {
      const own = await mountOf(env, path);
      client.way = wayOfClient(own, peer.process, request.cache, data);
      return { ...(await identify(data)), data: client.way, bypass: own.bypassesCache === true };
    };
    if (request.mode === "r") {
      const reading = await openReading(
        env,
        path,
        (storage) => this.writersFor(peer, terms, storage, request),
        scope?.inode,
      );
      const file = await describe(reading.data).finally(() => {
        if (!peer.connected) return reading.release();
        client.reading?.release();
        client.reading = reading;
      });
      return { ...common, ...file, durability: request.durability, aligned: false };
    }
    const joined = await this.join(peer, terms);
    if (!joined.joined) throw epochEnded(path);
    const { durability, life: openPeriod, run, resumed, settings } = joined;
    const data = await openDataFile(env, path, { writable: false }).catch((error: unknown) => {
      throw hasCode(error, "NOT_FOUND") ? epochEnded(path) : error;
    });
    const file = await describe(data).finally(() => data.storage.close());
    if (file.inode !== joined.inode) throw epochEnded(path);
    const place = this.context.files.place(peer, request.member, "write");
    if (place.file.epochId !== run) throw epochEnded(path);
    place.roster.setWay(place.member, file.data);
    if (file.data.way === "concentrator")
      await new Promise<void>((ok, fail) =>
        place.file.answerWhenDurable(this.context.files.tracked(place.member, { ok, fail }), undefined),
      );
    const aligned = settings.alignment > 1 || settings.pageSize !== undefined;
    return { ...common, ...file, durability, life: openPeriod, run, resumed, aligned };
  }

  private join(peer: Peer, terms: OpenRequest): Promise<FileCalls["open"]["reply"]> {
    return new Promise((ok, fail) => {
      // Or it would create or replace the file for nobody.
      if (!peer.connected) throw new H5CoordError("CLOSED", "The client has left");
      this.context.files.open(peer, terms, { ok, fail });
    });
  }

  private writersFor(peer: Peer, terms: OpenRequest, storage: Storage, reader: Visitor): Writers {
    const { env, files } = this.context;
    const { member } = terms;
    return {
      isJoined: () => files.hasMember(peer, member),
      mayLoadJournal: () => peer.access === "write",
      // The client goes to the owner itself.
      redirects: true,
      join: async () => {
        const reply = await this.join(peer, terms).catch(async (error: unknown) => {
          throw await refusalOfReader(env, terms.path, error, reader);
        });
        if (files.hasMember(peer, member))
          files.place(peer, member, "read").member.data = this.clients.get(peer)?.way;
        return reply.joined ? reply.inode : undefined;
      },
      leave: async () => files.leave(peer, member),
      snapshot: () => takeSnapshot(env, storage, this.askFor(peer, member)),
      view: <T>(work: Operation<T>) =>
        this.viewLoaded(files.place(peer, member, "read"), ({ tx }) => work(tx)),
    };
  }

  /** Sends a snapshot's requests to the file service, as if on the member's latest connection. */
  private askFor(first: Peer, member: string): AskSnapshot {
    const { files } = this.context;
    let peer: Peer | undefined = first;
    return (type, fields) =>
      new Promise((ok, fail) => {
        if (!peer || !files.hasMember(peer, member))
          peer = [...this.clients.keys()].find((each) => files.hasMember(each, member));
        // A client that asks has opened the file again, so it has found the file at rest.
        if (!peer) throw snapshotEnded();
        const reply = { ok: ok as Reply<object>["ok"], fail };
        files.handlers[type].handle(peer, { ...fields, type, member }, reply);
      });
  }
}

/** What tells the file from a later one at its path. */
async function identify({
  anchor,
}: DataFile): Promise<{ inode: string; birth: string; knowsBirth: boolean }> {
  const { inode, bornAt, changedAt } = await anchor.status();
  return { inode, birth: String(bornAt), knowsBirth: bornAt !== changedAt };
}

function refuseOlderClient(): never {
  throw new H5CoordError(
    "UNSUPPORTED",
    "This h5coord package for Python is older than the coordinator. Upgrade it to the coordinator's release.",
  );
}
