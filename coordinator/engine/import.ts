// A copy into the engine's file, from a file that a client lends.
//
// 1. Outside a user's transaction it is built first, in commits of its own, where no link leads to it. So a long copy
//    conflicts with nobody, and only its links are a transaction of the client's, which may run again.
// 2. What was built and never linked is freed when the import ends.
import { ObjectCopy } from "../../shared/hdf5/copy/copy.ts";
import { bindWithin, type BoundObject, type ObjectStep } from "../../shared/hdf5/objects/bound-object.ts";
import type { FileEnvironment } from "../../shared/hdf5/objects/hdf5-file.ts";
import { parsePath } from "../../shared/hdf5/objects/paths.ts";
import type { Target } from "../../shared/hdf5/objects/target.ts";
import type { OperationCall } from "../../shared/hdf5/operations/operation.ts";
import type { ImportRequest } from "../../shared/protocol/operations.ts";
import type { Member } from "../files/loaded-file.ts";
import { type Invocation, invoke } from "./calls.ts";
import type { Engine } from "./engine.ts";
import { LentFiles } from "./lent-files.ts";

/** An object whose steps are each a transaction of the engine's. They go on after the member has left, to tidy up. */
function bindToEngine(
  engine: Engine,
  member: Member,
  { file, address, path }: Omit<Target, "position">,
): BoundObject {
  const run = <T>(step: ObjectStep<T>, receipts?: () => []): Promise<T> =>
    engine.transact({ members: engine.isPresent(member) ? [member] : [], receipts }, ({ tx, heap }) =>
      file.attempt(tx, heap, (ctx) => step(ctx, address)),
    );
  return {
    file,
    address,
    path,
    position: undefined,
    view: (step) => run(step),
    update: (step) => run(step, () => []),
    reach: (_, other, way) => bindToEngine(engine, member, { file, address: other, path: way }),
    root: () => bindToEngine(engine, member, { file, address: file.geometry.root, path: "/" }),
  };
}

export class Import {
  readonly files: LentFiles;
  private readonly warnings: string[] = [];
  /** The copy that has been built, until it is linked. */
  private built?: ObjectCopy;
  private building?: Promise<unknown>;

  constructor(env: FileEnvironment) {
    this.files = new LentFiles(env);
  }

  get isBuilt(): boolean {
    return this.built !== undefined;
  }

  build(engine: Engine, member: Member, request: ImportRequest): Promise<object> {
    const build = async (): Promise<object> => {
      let at!: Target;
      const locate = invocationOf(request, async (call) => ((at = call.at), {}));
      await engine.transact({ members: [member] }, ({ tx, file, heap }) =>
        file.attempt(tx, heap, (ctx) => invoke(ctx, locate, { file })),
      );
      const copy = await this.copyOf(request, bindToEngine(engine, member, at));
      await copy.build();
      this.built = copy;
      return {};
    };
    // A refusal may rest on commits that are not durable yet.
    return (this.building = build().catch(async (error: unknown) => {
      await engine.durable();
      throw error;
    }));
  }

  /** The part of the client's transaction. It links what was built, or else makes the whole copy. */
  invocation(request: ImportRequest): Invocation {
    return invocationOf(request, async ({ ctx, at }) => {
      const { built } = this;
      const copy = built ?? (await this.copyOf(request, bindWithin(ctx, at.file, at.address, at.path)));
      await (built ? built.link(ctx) : copy.run().finally(() => this.files.end()));
      ctx.tx.onCommit(() => (this.built = undefined));
      return { warnings: [...this.warnings, ...copy.losses] };
    });
  }

  /** `linking` is the transaction that may still commit. */
  async end(linking?: Promise<void>): Promise<void> {
    this.files.end();
    await Promise.allSettled([this.building, linking]);
    await this.built?.discard();
  }

  private async copyOf({ args }: ImportRequest, group: BoundObject): Promise<ObjectCopy> {
    const root = await this.files.open(0, args.file);
    const source = await root.view(async (ctx) => root.reach(ctx, args.address ?? ctx.root, args.path));
    const warn = (message: string): void => void this.warnings.push(message);
    return new ObjectCopy(source, group, parsePath(args.to), args.options, warn);
  }
}

function invocationOf(request: ImportRequest, run: (call: OperationCall) => Promise<object>): Invocation {
  return { operation: { changes: true, run }, request };
}
