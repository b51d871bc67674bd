// From an operation's message to one run of it.
import { H5CoordError } from "../../shared/errors.ts";
import type { Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import { assertLive, type Target } from "../../shared/hdf5/objects/target.ts";
import { takeValues } from "../../shared/hdf5/operations/columns.ts";
import type {
  OperationCall,
  OperationDefinition,
  Payload,
  Result,
} from "../../shared/hdf5/operations/operation.ts";
import { Bulk, sized, storedDatatype, unpackValues } from "../../shared/hdf5/operations/payload.ts";
import type { Unstored } from "../../shared/hdf5/types/addresses.ts";
import type { Datatype } from "../../shared/hdf5/types/datatype.ts";
import type { HeapContext } from "../../shared/hdf5/types/global-heap.ts";
import type { OperationRequest, WireTarget } from "../../shared/protocol/operations.ts";
import type { CommitPosition, ObjectId } from "../../shared/transactions/transaction.ts";
import { parseWireDtype } from "./numpy-dtypes.ts";
import type { EngineTransaction } from "./transaction.ts";

/** With this position, an object is found again by its path. */
const NO_POSITION: CommitPosition = { life: "none", seq: 0 };

export interface Invocation {
  readonly operation: Omit<OperationDefinition<unknown, Result>, "args">;
  readonly request: OperationRequest;
}

export interface CallSetting extends Pick<OperationCall, "followUp"> {
  readonly file: Hdf5File;
  /** Absent where the file is read at rest. */
  readonly tx?: EngineTransaction;
  /** The place of the caller's receipt in the commit. */
  readonly receipt?: number;
  /** The object that an earlier change of the caller's has made. */
  readonly made?: (number: number) => { address: number; mark: CommitPosition };
}

class MessagePayload implements Payload {
  private readonly ctx: HeapContext;
  private readonly request: OperationRequest;
  private readonly setting: CallSetting;
  private readonly bulk: Bulk;
  /** The pieces that came in the message, which precede all elements. */
  private readonly inline: (Uint8Array | undefined)[] | undefined;
  private nextPiece = 0;

  constructor(ctx: HeapContext, request: OperationRequest, setting: CallSetting) {
    this.ctx = ctx;
    this.request = request;
    this.setting = setting;
    const bulk = (this.bulk = new Bulk(request.bytes));
    this.inline = request.pieces?.map((piece) => (typeof piece === "number" ? bulk.take(piece) : undefined));
  }

  datatype(dtype: unknown): Datatype {
    return this.request.columns ? parseWireDtype(dtype, this.ctx) : storedDatatype(dtype);
  }

  elements(type: Datatype, count: number): Unstored {
    return this.request.columns
      ? takeValues(this.bulk, type, count, this.ctx)
      : sized(unpackValues(this.bulk), type, count);
  }

  async piece(object: ObjectId): Promise<{ address: number; size: number }> {
    const { ctx, setting } = this;
    const bytes = this.inline?.[this.nextPiece];
    const piece = this.request.pieces?.[this.nextPiece++];
    if (bytes) return { address: await ctx.tx.put(object, bytes), size: bytes.length };
    if (typeof piece !== "object" || !setting.tx || setting.receipt === undefined)
      throw new H5CoordError("PROTOCOL", "The message has fewer pieces than its content needs");
    const [address, size] = piece;
    setting.tx.adopt(setting.receipt, object, address, size);
    return { address: address - ctx.base, size };
  }
}

export async function invoke(
  ctx: HeapContext,
  { operation, request }: Invocation,
  setting: CallSetting,
): Promise<Result> {
  const { file, made, followUp } = setting;
  // A client's transaction names what it has met in there without a commit position.
  const ownPosition = request.transaction ? ctx.tx.position : NO_POSITION;
  const locate = (target: WireTarget | null | undefined): Target =>
    !target || target.address === ctx.root
      ? {
          file,
          address: ctx.root,
          path: target?.path ?? "/",
          position: undefined,
          signature: target?.signature ?? undefined,
        }
      : {
          file,
          address: target.address,
          path: target.path,
          position: target.mark ?? ownPosition,
          unlinked: target.unlinked === true,
          signature: target.signature ?? undefined,
          chunks: target.chunks ?? undefined,
        };
  let named = request.at;
  if (named && "made" in named) {
    if (!made) throw new H5CoordError("PROTOCOL", 'Only a change outside a transaction can use "made"');
    named = { ...made(named.made), path: named.path };
  }
  const at = locate(named);
  if (at.position) await assertLive(ctx, at);
  const payload = new MessagePayload(ctx, request, setting);
  return operation.run({ ctx, at, payload, locate, followUp, undumped: setting.tx?.undumped }, request.args);
}
