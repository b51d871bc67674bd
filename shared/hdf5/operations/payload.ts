// The bulk of a Node client's call: in memory where the call runs in the client, and packed for the engine.
import { H5CoordError } from "../../errors.ts";
import type { ObjectId, Staged } from "../../transactions/transaction.ts";
import type { Context } from "../context.ts";
import type { PendingHeapObject, Unstored } from "../types/addresses.ts";
import type { Datatype } from "../types/datatype.ts";
import { decodeDatatype, MAX_TYPE_DEPTH } from "../types/datatype-message.ts";
import { asBuffer } from "../types/numbers.ts";
import type { Payload } from "./operation.ts";

const NOTHING = new Uint8Array(0);
const NUMBER_BYTES = 4;

export interface Cargo {
  readonly values: readonly Unstored[];
  readonly pieces: readonly (Uint8Array | Staged)[];
}

export const NO_CARGO: Cargo = { values: [], pieces: [] };

/** The bulk bytes of a request, which its parts take in order. */
export class Bulk {
  private readonly bytes: Uint8Array;
  private at = 0;

  constructor(bytes: Uint8Array = NOTHING) {
    this.bytes = bytes;
  }

  take(length: number): Uint8Array {
    if (!(length <= this.bytes.length - this.at)) {
      throw new H5CoordError("PROTOCOL", "The message has fewer bytes than its values need");
    }
    return this.bytes.subarray(this.at, (this.at += length));
  }

  takeNumber(): number {
    return asBuffer(this.take(NUMBER_BYTES)).readUInt32LE();
  }
}

export function storedDatatype(dtype: unknown): Datatype {
  if (dtype instanceof Uint8Array) return decodeDatatype(asBuffer(dtype));
  throw new H5CoordError("PROTOCOL", "A dtype is a datatype message, unless the values go by columns");
}

export function sized(values: Unstored, type: Datatype, count: number): Unstored {
  if (values.bytes.length === count * type.size) return values;
  throw new H5CoordError("SHAPE_MISMATCH", `${values.bytes.length} bytes are not ${count} of these elements`);
}

export class CargoPayload implements Payload {
  private readonly ctx: Context;
  private readonly cargo: Cargo;
  private nextValues = 0;
  private nextPiece = 0;
  readonly datatype = storedDatatype;

  constructor(ctx: Context, cargo: Cargo) {
    this.ctx = ctx;
    this.cargo = cargo;
  }

  elements(type: Datatype, count: number): Unstored {
    return sized(this.cargo.values[this.nextValues++], type, count);
  }

  async piece(object: ObjectId): Promise<{ address: number; size: number }> {
    const data = this.cargo.pieces[this.nextPiece++];
    const { length } = data instanceof Uint8Array ? data : data.bytes;
    return { address: await this.ctx.tx.put(object, data), size: length };
  }
}

function numbers(...values: number[]): Buffer {
  const bytes = Buffer.allocUnsafe(values.length * NUMBER_BYTES);
  values.forEach((value, index) => bytes.writeUInt32LE(value, index * NUMBER_BYTES));
  return bytes;
}

/** Their length, the count of their heap objects, the bytes, and then each object's place and its own packing. */
export function packValues({ bytes, pending }: Unstored, parts: Uint8Array[]): void {
  parts.push(numbers(bytes.length, pending.length), bytes);
  for (const object of pending) {
    parts.push(numbers(object.at));
    packValues(object, parts);
  }
}

export function unpackValues(bulk: Bulk, depth = 0): Unstored {
  if (depth > MAX_TYPE_DEPTH) throw new H5CoordError("PROTOCOL", "The values are nested too deep");
  const [length, count] = [bulk.takeNumber(), bulk.takeNumber()];
  const bytes = bulk.take(length);
  const pending: PendingHeapObject[] = [];
  while (pending.length < count) {
    const at = bulk.takeNumber();
    const object = unpackValues(bulk, depth + 1);
    pending.push({ at, bytes: object.bytes, pending: object.pending });
  }
  return { bytes, pending };
}
