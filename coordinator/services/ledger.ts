// Keeps one service's state in a journal.
//
// 1. A change is applied in memory, then added to the journal. Answers wait until all that they saw is durable.
// 2. After a failed write the state is read back from the journal. Requests wait meanwhile. Each answer that
//    was held back is then given if its change turns out to be there, and is the write's error if not.
// 3. While the journal cannot be read, nothing is known: the answer is NOT_ACTIVE, and clients send again.
import type { z } from "zod";
import { H5CoordError, hasCode, messageOf, newerFormat, toWireError } from "../../shared/errors.ts";
import { decodeFrame, encodeFrame, type Message } from "../../shared/protocol/frame.ts";
import type { Access } from "../../shared/protocol/session.ts";
import { ignore } from "../../shared/wait.ts";
import {
  type Handler,
  handler,
  type Reply,
  type RequestHandler,
  type ServiceContext,
} from "../core/service.ts";
import { JournalWriter } from "../journal/writer.ts";

const VERSION = 1;
const CHECKPOINT_BYTES = 1024 * 1024;
/** After a failure, work that nobody waits for is put off this long. */
const REST_MS = 1000;

export interface LedgerState<Entry> {
  /** Makes the state what these entries say. */
  restore(entries: Entry[]): void;
  snapshot(): Entry[];
}

interface Waiting {
  proceed(): void;
  fail(error: unknown): void;
}

interface HeldAnswer extends Waiting {
  stillTrue?: () => boolean;
}

export class Ledger<Entry extends { type: string }> {
  private readonly context: ServiceContext;
  private readonly name: string;
  private readonly state: LedgerState<Entry>;
  private readonly answers = new Set<HeldAnswer>();
  private requests: Waiting[] = [];
  private writer?: JournalWriter;
  private loading?: Promise<void>;
  private fault?: H5CoordError;
  private restMs = 0;
  private stopped = false;

  constructor(context: ServiceContext, name: string, state: LedgerState<Entry>) {
    this.context = context;
    this.name = name;
    this.state = state;
  }

  /** Whether the state may be changed. */
  get ready(): boolean {
    return this.writer !== undefined;
  }

  /** Whether it is also a good time for a write that no client has asked for. */
  get rested(): boolean {
    return this.ready && this.restMs <= 0;
  }

  get idle(): boolean {
    return this.answers.size === 0 && this.loading === undefined;
  }

  status(): { journalBytes: number; fault?: string } {
    return { journalBytes: this.writer?.size ?? 0, fault: this.fault?.message };
  }

  /** A journal that is missing is not made before the first request. */
  async start(): Promise<void> {
    await this.load();
    if (hasCode(this.fault, "JOURNAL_DAMAGED", "NEWER_FORMAT")) throw this.fault;
  }

  tick(elapsedMs: number): void {
    this.restMs -= elapsedMs;
    if (this.fault && !this.ready && this.restMs <= 0) void this.load();
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.loading;
    await this.writer?.close();
  }

  /** Like `handler`, but it waits for the state, and a refusal waits for what it saw to be durable. */
  handler<Schema extends z.ZodType, Result extends object>(
    schema: Schema,
    access: Access,
    handle: RequestHandler<z.output<Schema>, Result>,
  ): Handler {
    return handler<Schema, Result>(schema, access, (peer, request, reply) => {
      const proceed = (): void => {
        try {
          if (peer.connected) handle(peer, request, reply);
        } catch (error) {
          if (!(error instanceof H5CoordError) || error.code === "INTERNAL") throw error;
          this.refuse(reply, error);
        }
      };
      if (this.ready) return proceed();
      this.requests.push({ proceed, fail: (error) => reply.fail(error) });
      void this.load();
    });
  }

  /** Has the state made ready, for work that no request brings. */
  prepare(): void {
    if (this.ready || this.loading || this.restMs > 0) return;
    this.requests.push({ proceed: ignore, fail: ignore });
    void this.load();
  }

  add(entry: Entry): void {
    this.writer!.add(encodeFrame([entry as Message]));
    if (this.fault) this.writer!.whenDurable(() => (this.fault = undefined));
  }

  /** `stillTrue` is asked after a failed write, of the state that was read back. Without it the answer fails. */
  answer<Result>(reply: Reply<Result>, result: Result, stillTrue?: () => boolean): void {
    this.hold({ proceed: () => reply.ok(result), fail: (error) => reply.fail(error), stillTrue });
  }

  refuse(reply: Reply<never>, refusal: H5CoordError): void {
    this.hold({ proceed: () => reply.fail(refusal), fail: (error) => reply.fail(error) });
  }

  /** An error that makes the client send its request again. */
  unavailable(): H5CoordError {
    return new H5CoordError("NOT_ACTIVE", this.fault?.message ?? "The coordinator is stopping");
  }

  private hold(answer: HeldAnswer): void {
    this.answers.add(answer);
    this.writer!.whenDurable(() => {
      this.answers.delete(answer);
      answer.proceed();
    });
  }

  private records(entries: Entry[]): Uint8Array[] {
    return [{ type: this.name, version: VERSION }, ...entries].map((entry) =>
      encodeFrame([entry as Message]),
    );
  }

  private entries(records: Uint8Array[]): Entry[] {
    const [header] = records.slice(0, 1).flatMap(decodeFrame);
    if (header?.type === this.name && header.version === VERSION)
      return records.slice(1).flatMap(decodeFrame) as unknown[] as Entry[];
    const version = Number(header?.version);
    if (version > VERSION) throw newerFormat("it", version);
    throw new H5CoordError("JOURNAL_DAMAGED", "it does not begin with its name and version");
  }

  private note(error: unknown, verb: string): H5CoordError {
    const message = `The coordinator cannot ${verb} its journal of ${this.name}: ${messageOf(error)}`;
    if (message !== this.fault?.message) this.context.log.warn({ reason: message }, "journal failed");
    this.restMs = REST_MS;
    return (this.fault = new H5CoordError(toWireError(error).code, message));
  }

  private writeFailed(error: unknown): void {
    if (toWireError(error).code === "INTERNAL") return this.context.onFatal(error);
    this.note(error, "write");
    const failed = this.writer;
    this.writer = undefined;
    void this.load(failed);
  }

  private load(failed?: JournalWriter): Promise<void> {
    if (this.stopped) return Promise.resolve();
    return (this.loading ??= this.open(failed).catch(this.context.onFatal));
  }

  private async open(failed?: JournalWriter): Promise<void> {
    const { env, journals } = this.context;
    await failed?.close();
    let opened: Awaited<ReturnType<typeof journals.open>>;
    let entries: Entry[];
    let creating = false;
    try {
      opened = await journals.open(this.name);
      if (!opened && this.requests.length + this.answers.size > 0) {
        creating = true;
        const records = this.records(this.state.snapshot());
        opened = { journal: await journals.create(this.name, records, true), records };
      }
      entries = opened ? this.entries(opened.records) : [];
    } catch (error) {
      await opened?.journal.close().catch(ignore);
      const fault = this.note(error, creating ? "create" : "read");
      return this.resume(creating ? fault : this.unavailable());
    }
    if (!opened) this.fault = undefined;
    else {
      this.writer = new JournalWriter(env.clock, opened.journal, {
        sync: true,
        snapshot: () => this.records(this.state.snapshot()),
        onFailure: (error) => this.writeFailed(error),
        checkpointBytes: CHECKPOINT_BYTES,
      });
    }
    this.resume(this.fault, opened && entries);
  }

  /** Serves what waited for a load, which has either given `entries` or failed. */
  private resume(error: H5CoordError | undefined, entries?: Entry[]): void {
    const answers = [...this.answers];
    const { requests } = this;
    this.answers.clear();
    this.requests = [];
    this.loading = undefined;
    if (entries) this.state.restore(entries);
    for (const answer of answers) {
      if (entries && answer.stillTrue?.()) this.hold(answer);
      else answer.fail(error);
    }
    for (const request of requests) {
      if (entries) request.proceed();
      else request.fail(error);
    }
  }
}
