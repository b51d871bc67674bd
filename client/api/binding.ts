// Ties a handle to one object, and runs operations on it: in the engine, or here.
//
// A change goes to the engine, unless it is part of a transaction, can be given up, or is more than a small message
// and a little work. Reads run here, where the values are wanted.
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import type { Context } from "../../shared/hdf5/context.ts";
import type { BoundObject, ObjectStep } from "../../shared/hdf5/objects/bound-object.ts";
import type { FollowUp } from "../../shared/hdf5/objects/hdf5-file.ts";
import { ANONYMOUS } from "../../shared/hdf5/objects/paths.ts";
import { assertLive, type Target } from "../../shared/hdf5/objects/target.ts";
import type { OperationCall } from "../../shared/hdf5/operations/operation.ts";
import { type Cargo, CargoPayload, NO_CARGO, packValues } from "../../shared/hdf5/operations/payload.ts";
import {
  type ArgsOf,
  type OperationName,
  operationNamed,
  type ResultOf,
} from "../../shared/hdf5/operations/table.ts";
import { weightOf } from "../../shared/hdf5/types/addresses.ts";
import type { HeapContext } from "../../shared/hdf5/types/global-heap.ts";
import { OPERATION_LIMITS } from "../../shared/limits.ts";
import type { WireTarget } from "../../shared/protocol/operations.ts";
import type { CommitPosition, ObjectId, Staged } from "../../shared/transactions/transaction.ts";
import { isCancellable, type WaitOptions } from "../../shared/wait.ts";
import type { ShapeHistory } from "./datasets/shape-history.ts";
import type { OpenFile, Scope } from "./open-file.ts";
import { MAX_SHARED_WEIGHT } from "./shared-updates.ts";

/** The elements that one message to the engine carries. */
const ENGINE_BYTES = 2 ** 20;

export interface ChangeSettings {
  readonly cargo?: Cargo;
  /** Whether it is too much work, or has too many arguments, for the engine. */
  readonly heavy?: boolean;
  /** Changes with the same one happen in call order. By default it is the object's address. */
  readonly queue?: ObjectId;
  /** Whether it adds a member, so that small ones in flight together can share their work. */
  readonly adds?: boolean;
  readonly wait?: WaitOptions;
}

/** A result as the engine sends it. `mark` is the commit position. */
type Positioned<Name extends OperationName> = ResultOf<Name> & { mark: CommitPosition };

export class Binding implements BoundObject {
  readonly file: OpenFile;
  readonly address: number;
  /** That of an anonymous object changes when it is linked. */
  path: string;
  readonly position: CommitPosition | undefined;
  signature: number | undefined;
  chunks: number[] | undefined;
  private readonly scope: Scope | undefined;

  constructor(
    file: OpenFile,
    scope?: Scope,
    place?: { address: number; path: string; position: CommitPosition },
  ) {
    this.file = file;
    this.scope = scope;
    this.address = place?.address ?? file.geometry.root;
    this.path = place?.path ?? "/";
    this.position = this.address === file.geometry.root ? undefined : place?.position;
  }

  /** Once its transaction has committed, a handle is an ordinary one. */
  get inTransaction(): boolean {
    return this.activeScope !== undefined;
  }

  get unlinked(): boolean {
    return this.path === ANONYMOUS && this.file.anonymous.holds(this.address);
  }

  /** How arguments and messages name it. */
  get wire(): WireTarget {
    const { address, path, position, signature, chunks } = this;
    return { address, path, mark: position, signature, chunks, unlinked: this.unlinked || undefined };
  }

  get history(): ShapeHistory {
    const kept = this.activeScope?.histories.get(this.address) ?? this.file.histories.get(this.address);
    return kept && kept.signature === this.signature ? kept.history : {};
  }

  set history(history: ShapeHistory) {
    (this.activeScope ?? this.file).histories.set(this.address, { signature: this.signature, history });
  }

  private get activeScope(): Scope | undefined {
    return this.scope?.state === "committed" ? undefined : this.scope;
  }

  reach(ctx: Context, address: number, path: string): Binding {
    return this.reachedAt(ctx.tx.position, address, path);
  }

  reachedAt(position: CommitPosition, address: number, path: string): Binding {
    return new Binding(this.file, this.activeScope, { address, path, position });
  }

  /** The object that a change on this group has made at a path, or anonymous. */
  made({ mark, address }: { mark: CommitPosition; address: number }, path: string): Binding {
    const binding = this.reachedAt(mark, address, path);
    if (path === ANONYMOUS) this.file.anonymous.add(binding);
    return binding;
  }

  /** Outside a transaction, it runs at once. */
  afterCommit(callback: () => void): void {
    if (this.activeScope) this.activeScope.tx.onCommit(callback);
    else callback();
  }

  /** The root group, in the same transaction if there is one. */
  root(): Binding {
    return new Binding(this.file, this.activeScope);
  }

  /** Fails unless an operation on this object may use the other one too. */
  assertSharesScopeWith(other: Binding): void {
    if (this.file !== other.file) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${other.path} belongs to another open file. Copy it first.`,
      );
    }
    if (this.activeScope !== other.activeScope) {
      throw new H5CoordError(
        "IN_TRANSACTION",
        `${this.path} and ${other.path} are not handles of the same transaction. Get both from its group.`,
      );
    }
  }

  assertWritable(): void {
    if (!this.file.blocks.writable) throw this.readOnly();
  }

  readOnly(): H5CoordError {
    return new H5CoordError("READ_ONLY", `${this.file.path} is open for reading. Open it with "r+" or "a".`);
  }

  /** Runs one whole call of the user's, which holds about `bytes` of memory. Calls must not nest. */
  call<T>(bytes: number, work: () => Promise<T>, options?: WaitOptions): Promise<T> {
    const scope = this.activeScope;
    if (scope === undefined) return this.file.admit(bytes, work, options);
    if (scope.state === "running") return scope.enqueue(work);
    throw new H5CoordError(
      "IN_TRANSACTION",
      `The handle of ${this.path} belongs to an attempt at a transaction that is over. Await every call in the callback.`,
    );
  }

  /** A whole call that is one view. */
  read<T>(step: ObjectStep<T>, options?: WaitOptions): Promise<T> {
    return this.call(0, () => this.view(step, options), options);
  }

  /** A whole call that is one operation. */
  perform<Name extends OperationName>(
    name: Name,
    args: ArgsOf<Name>,
    settings: ChangeSettings = {},
  ): Promise<ResultOf<Name>> {
    const { wait, cargo } = settings;
    if (!operationNamed(name).changes) return this.call(0, () => this.ask(name, args, wait), wait);
    this.assertWritable();
    return this.call(cargo ? weigh(cargo) : 0, () => this.change(name, args, settings), wait);
  }

  /** An operation that changes nothing. */
  ask<Name extends OperationName>(
    name: Name,
    args: ArgsOf<Name>,
    wait?: WaitOptions,
  ): Promise<Positioned<Name>> {
    return this.view((ctx) => this.invoke(ctx, name, args, NO_CARGO), wait);
  }

  change<Name extends OperationName>(
    name: Name,
    args: ArgsOf<Name>,
    settings: ChangeSettings = {},
  ): Promise<Positioned<Name>> {
    const { cargo = NO_CARGO, queue = this.address, heavy, wait } = settings;
    if (this.inTransaction) return this.update((ctx) => this.invoke(ctx, name, args, cargo));
    const { blocks, order } = this.file;
    const here = (): Promise<Positioned<Name>> => this.changeHere(name, args, settings);
    const isLight = !heavy && cargo.pieces.length <= OPERATION_LIMITS.parts && weigh(cargo) <= ENGINE_BYTES;
    if (!blocks.hasEngine || !isLight || isCancellable(wait)) return order.run(queue, "client", here, wait);
    return order.run(queue, "engine", async () => {
      const parts: Uint8Array[] = [];
      for (const values of cargo.values) packValues(values, parts);
      const at = this.position && this.wire;
      const answer = await blocks.sendToEngine(`hdf5.${name}`, { at, args }, cargo.pieces, parts);
      return (answer as Positioned<Name> | undefined) ?? here();
    });
  }

  view<T>(step: ObjectStep<T>, options?: WaitOptions): Promise<T> {
    const { file, activeScope } = this;
    if (activeScope) return this.run(file.context(activeScope.tx), step);
    return file.blocks.view((tx) => this.run(file.context(tx), step), options);
  }

  update<T>(step: ObjectStep<T>, options?: WaitOptions, queue?: ObjectId): Promise<T> {
    const { file, activeScope } = this;
    const checked = (ctx: HeapContext): Promise<T> => this.run(ctx, step);
    if (activeScope) return activeScope.tx.nested((tx) => file.attempt(tx, activeScope.heap, checked));
    const uses = queue === this.address ? undefined : this.address;
    return file.update(checked, { queue, uses, signal: options?.signal, timeoutMs: options?.timeoutMs });
  }

  /** Staged space would not outlast the call, so in a transaction the pieces are put as they are. */
  stage<T>(pieces: readonly Uint8Array[], use: (staged: (Uint8Array | Staged)[]) => Promise<T>): Promise<T> {
    return this.inTransaction ? use([...pieces]) : this.file.blocks.stage(pieces, use);
  }

  changed(since: CommitPosition, options?: WaitOptions): Promise<void> {
    return this.file.blocks.changed(this.address, since, options);
  }

  private async changeHere<Name extends OperationName>(
    name: Name,
    args: ArgsOf<Name>,
    { cargo = NO_CARGO, queue = this.address, adds, wait }: ChangeSettings,
  ): Promise<Positioned<Name>> {
    const { file } = this;
    const followUps: FollowUp[] = [];
    const step = (ctx: HeapContext): Promise<Positioned<Name>> =>
      this.invoke(ctx, name, args, cargo, (work) => ctx.tx.onCommit(() => followUps.push(work)));
    // One that can be given up must not take others with it.
    const shares =
      adds && !isCancellable(wait) && cargo.pieces.length === 0 && weigh(cargo) <= MAX_SHARED_WEIGHT;
    const result = await (shares
      ? file.shared.run(queue, (ctx) => this.run(ctx, step))
      : this.update(step, wait, queue));
    try {
      for (const work of followUps) {
        const more = await file.update(work, {});
        if (more) followUps.push(more);
      }
    } catch (error) {
      file.env.warn(`Not all freed space of ${file.path} was given back: ${messageOf(error)}`);
    }
    return result;
  }

  private async invoke<Name extends OperationName>(
    ctx: HeapContext,
    name: Name,
    args: ArgsOf<Name>,
    cargo: Cargo,
    followUp?: OperationCall["followUp"],
  ): Promise<Positioned<Name>> {
    const locate = (target: WireTarget | null): Target =>
      target?.mark ? this.reachedAt(target.mark, target.address, target.path) : this.root();
    const call = { ctx, at: this, payload: new CargoPayload(ctx, cargo), locate, followUp };
    return Object.assign((await operationNamed(name).run(call, args)) as object, {
      mark: ctx.tx.position,
    }) as Positioned<Name>;
  }

  private async run<T>(ctx: HeapContext, step: ObjectStep<T>): Promise<T> {
    if (this.position !== undefined) await assertLive(ctx, this);
    return step(ctx, this.address);
  }
}

/** The bytes that are not in the file yet. */
function weigh({ values, pieces }: Cargo): number {
  let weight = 0;
  for (const each of values) weight += weightOf(each);
  for (const piece of pieces) if (piece instanceof Uint8Array) weight += piece.length;
  return weight;
}
