// Ties a handle to one object, and runs operations on it: alone, or as part of a user's transaction.
import { H5CoordError } from "../../../shared/errors.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { Errand } from "../../blocks/errand.ts";
import type { LoneErrand, Mark, ObjectId, Staged } from "../../blocks/interface.ts";
import type { WriteRequest } from "../../storage/storage.ts";
import type { Context } from "../context.ts";
import type { HeapContext } from "../types/global-heap.ts";
import type { OpenFile, Scope } from "./open-file.ts";
import { isAt } from "./paths.ts";
import { MAX_SHARED_WEIGHT } from "./shared-updates.ts";

export type ObjectStep<T> = (ctx: HeapContext, address: number) => Promise<T>;

/** A step with further forms that leave the object alone. Each gives undefined where it does not apply. */
interface Forms<T> {
  here: ObjectStep<T>;
  /** As a part of an attempt's errand. */
  asErrand: (errand: Errand, ctx: HeapContext) => Promise<T> | undefined;
  alone?: LoneErrand<T>;
}

export type Change<T> = ObjectStep<T> | Forms<T>;

/** For an errand whose result is the same before it is sent, so that it can be a part of an attempt's too. */
export function eitherWay<T>(here: ObjectStep<T>, alone: LoneErrand<T>): Change<T> {
  const asErrand = (errand: Errand): Promise<T> | undefined => {
    const result = alone(errand);
    return result && Promise.resolve(result());
  };
  return { here, asErrand, alone };
}

export class Binding {
  readonly file: OpenFile;
  readonly address: number;
  /** The path by which the object was reached. */
  readonly path: string;
  /** A moment at which the object was at its address. The root always is. */
  private readonly mark: Mark | undefined;
  private readonly scope: Scope | undefined;

  constructor(file: OpenFile, scope?: Scope, place?: { address: number; path: string; mark: Mark }) {
    this.file = file;
    this.scope = scope;
    this.address = place?.address ?? file.geometry.root;
    this.path = place?.path ?? "/";
    this.mark = this.address === file.geometry.root ? undefined : place?.mark;
  }

  /** Once its transaction has committed, a handle is an ordinary one. */
  get inTransaction(): boolean {
    return this.activeScope !== undefined;
  }

  private get activeScope(): Scope | undefined {
    return this.scope?.state === "committed" ? undefined : this.scope;
  }

  /** Binds an object that an operation on this one has found or made. */
  reach(ctx: Context, address: number, path: string): Binding {
    return new Binding(this.file, this.activeScope, { address, path, mark: ctx.tx.mark });
  }

  /** The root group, in the same transaction if there is one. */
  root(): Binding {
    return new Binding(this.file, this.activeScope);
  }

  /** Whether both can take part in one operation. */
  sharesScopeWith(other: Binding): boolean {
    return this.file === other.file && this.activeScope === other.activeScope;
  }

  /** Fails unless an operation on this object may use the other one too. */
  assertSharesScopeWith(other: Binding): void {
    if (this.file !== other.file) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${other.path} belongs to another open file. Copy it first.`,
      );
    }
    if (!this.sharesScopeWith(other)) {
      throw new H5CoordError(
        "IN_TRANSACTION",
        `${this.path} and ${other.path} are not handles of the same transaction. Get both from its group.`,
      );
    }
  }

  assertWritable(): void {
    if (!this.file.blocks.writable) {
      throw new H5CoordError(
        "READ_ONLY",
        `${this.file.blocks.path} is open for reading. Open it with "r+" or "a".`,
      );
    }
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

  /** A whole call that is one update. */
  write<T>(bytes: number, step: ObjectStep<T>, options?: WaitOptions): Promise<T> {
    this.assertWritable();
    return this.call(bytes, () => this.update(step, options), options);
  }

  view<T>(step: ObjectStep<T>, options?: WaitOptions): Promise<T> {
    const { file, activeScope } = this;
    if (activeScope) return this.run(file.context(activeScope.tx), step);
    return file.blocks.view((tx) => this.run(file.context(tx), step), options);
  }

  /** A `lane` of null gives the operation a commit of its own. */
  update<T>(step: Change<T>, options?: WaitOptions, lane: ObjectId | null = this.address): Promise<T> {
    const { file, activeScope } = this;
    const checked = (ctx: HeapContext): Promise<T> => this.run(ctx, step);
    if (activeScope) return activeScope.tx.nested((tx) => file.attempt(tx, activeScope.heap, checked));
    const alone = typeof step === "function" ? undefined : step.alone;
    return file.update(checked, {
      lane: lane ?? undefined,
      uses: lane === this.address ? undefined : this.address,
      alone:
        alone &&
        ((errand) => {
          this.aim(errand);
          return alone(errand);
        }),
      signal: options?.signal,
      timeoutMs: options?.timeoutMs,
    });
  }

  /** An update that adds a member, and writes about `bytes`. Small ones in flight together share their work. */
  add<T>(bytes: number, step: Change<T>, options?: WaitOptions): Promise<T> {
    // One that can be given up must not take others with it.
    const isImpatient = options?.signal !== undefined || options?.timeoutMs !== undefined;
    const goesAlone = typeof step !== "function" && step.alone && this.file.blocks.wantsErrand(this.address);
    if (isImpatient || goesAlone || bytes > MAX_SHARED_WEIGHT || this.inTransaction)
      return this.update(step, options);
    return this.file.shared.run(this.address, (ctx) => this.run(ctx, step));
  }

  /** Staged space would not outlast the call, so in a transaction the pieces are put as they are. */
  stage<T>(pieces: readonly Uint8Array[], use: (staged: (Uint8Array | Staged)[]) => Promise<T>): Promise<T> {
    return this.inTransaction ? use([...pieces]) : this.file.blocks.stage(pieces, use);
  }

  async writeInPlace(locate: ObjectStep<WriteRequest[]>, options?: WaitOptions): Promise<void> {
    if (this.inTransaction) {
      throw new H5CoordError(
        "IN_TRANSACTION",
        `A large write to the contiguous dataset ${this.path} cannot be undone. Write outside the transaction, or give the dataset chunks.`,
      );
    }
    const { base } = this.file.geometry;
    await this.file.blocks.writeInPlace(async (tx) => {
      const requests = await this.run(this.file.context(tx), locate);
      return {
        object: this.address,
        requests: requests.map(({ address, bytes }) => ({ address: address + base, bytes })),
      };
    }, options);
  }

  changed(since: Mark, options?: WaitOptions): Promise<void> {
    return this.file.blocks.changed(this.address, since, options);
  }

  /** Fails if the object has been deleted. */
  async assertStanding(ctx: Context): Promise<void> {
    if (this.mark === undefined) return;
    const standing = await ctx.tx.standing(this.address, this.mark);
    if (standing === "live" || (standing === "unknown" && (await isAt(ctx, this.path, this.address)))) return;
    throw new H5CoordError("NOT_FOUND", `${this.path} has been deleted from ${this.file.blocks.path}`);
  }

  private aim(errand: Errand): void {
    errand.aim({ address: this.address, path: this.path, mark: this.mark });
  }

  private async run<T>(ctx: HeapContext, step: Change<T>): Promise<T> {
    if (typeof step !== "function") {
      const { errand } = ctx.tx;
      const sent = errand && step.asErrand(errand, ctx);
      if (!errand || !sent) return this.run(ctx, step.here);
      this.aim(errand);
      return sent;
    }
    if (this.mark !== undefined) await this.assertStanding(ctx);
    return step(ctx, this.address);
  }
}
