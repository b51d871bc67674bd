// Committed datatypes: objects that hold a type, and count its users among their links.
import { H5CoordError } from "../../errors.ts";
import { corrupt } from "../bytes/fields.ts";
import type { Context } from "../context.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import type { HeaderOptions } from "../structures/new-header.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import { type Datatype, holdsAddresses } from "../types/datatype.ts";
import { decodeDatatype, encodeDatatype } from "../types/datatype-message.ts";
import { describeDatatype, sameDatatype } from "../types/dtype.ts";
import { show } from "../types/numbers.ts";
import { wrongKind } from "./paths.ts";

/** Room in a new header for the count of its links. */
const TYPE_SPARE = 16;

export interface CommittedType {
  readonly address: number;
  /** Its message as stored, which other programs may spell differently than we would. */
  readonly body: Uint8Array;
  readonly datatype: Datatype;
}

export function createCommittedType(
  ctx: Context,
  datatype: Datatype,
  extra: readonly NewMessage[],
  options: HeaderOptions,
): Promise<ObjectHeader> {
  const flags = MessageFlag.constant | MessageFlag.neverShare;
  const message = { type: MessageType.datatype, flags, body: encodeDatatype(datatype) };
  return ObjectHeader.create(ctx, [message, ...extra], { ...options, spare: TYPE_SPARE });
}

/** Fails unless values that are encoded for `expected` fit the type. */
export async function loadCommittedType(
  ctx: Context,
  { address, path }: { address: number; path: string },
  expected: Datatype,
): Promise<CommittedType> {
  const header = await ObjectHeader.load(ctx, address);
  if (header.kind !== "datatype") throw wrongKind(path, header.kind, "datatype");
  const body = await readMessage(header, MessageType.datatype);
  if (!body) throw corrupt(path, "has no datatype");
  const datatype = decodeDatatype(body);
  // NumPy packs the fields of a record that has objects in it, so only other types must agree in size.
  if (sameDatatype(datatype, expected) && (holdsAddresses(datatype) || datatype.size === expected.size))
    return { address, body, datatype };
  const [found, wanted] = [datatype, expected].map((type) => show(describeDatatype(type)));
  throw new H5CoordError("TYPE_MISMATCH", `${path} is the dtype ${found}, not ${wanted}`);
}
