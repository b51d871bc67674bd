import { H5CoordError } from "../../errors.ts";
import { corrupt } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context } from "../context.ts";
import { MessageType } from "./messages.ts";
import { committedAddress, referenceToCommitted, resolveShared } from "./shared-messages.ts";

/** An attribute whose datatype, dataspace and value are still encoded. */
export interface RawAttribute<Bytes extends Uint8Array = Buffer> {
  readonly name: string;
  /** The name as it was stored, which need not be UTF-8. */
  readonly key?: Buffer;
  readonly datatype: Bytes;
  readonly dataspace: Bytes;
  /** May end in padding. */
  readonly data: Bytes;
  /** The header that `datatype` comes from, if it is a committed one. */
  readonly committedType?: number;
}

const WHAT = "an attribute";
const Shared = { datatype: 1, dataspace: 2 } as const;
const MAX_PART_SIZE = 0xffff;

/** The name as stored, without its NUL. */
export function attributeKey(bytes: Buffer, sizes: Sizes): Buffer {
  return split(bytes, sizes).key;
}

/** Resolves the shared parts too. */
export async function decodeAttribute(bytes: Buffer, ctx: Context): Promise<RawAttribute> {
  const { key, flags, datatype, dataspace, data } = split(bytes, ctx);
  const sharedType = (flags & Shared.datatype) !== 0;
  return {
    name: key.toString(),
    key,
    datatype: sharedType ? await resolveShared(ctx, MessageType.datatype, datatype) : datatype,
    dataspace:
      flags & Shared.dataspace ? await resolveShared(ctx, MessageType.dataspace, dataspace) : dataspace,
    data,
    committedType: sharedType ? committedAddress(datatype, ctx) : undefined,
  };
}

export function encodeAttribute(attribute: RawAttribute<Uint8Array>, sizes: Sizes): Buffer {
  const { name, dataspace, data, committedType } = attribute;
  const key = attribute.key ?? Buffer.from(name);
  const datatype =
    committedType === undefined ? attribute.datatype : referenceToCommitted(committedType, sizes);
  if (key.length >= MAX_PART_SIZE || datatype.length > MAX_PART_SIZE) {
    throw new H5CoordError("LIMIT_EXCEEDED", "An attribute's name and datatype must each be under 64 KiB.");
  }
  const writer = new Writer(sizes, 10 + key.length + datatype.length + dataspace.length + data.length);
  writer.u8(3).u8(committedType === undefined ? 0 : Shared.datatype);
  writer.u16(key.length + 1).u16(datatype.length);
  writer.u16(dataspace.length).u8(key.length === name.length ? 0 : 1);
  return writer.bytes(key).u8(0).bytes(datatype).bytes(dataspace).bytes(data).finish();
}

function split(
  bytes: Buffer,
  sizes: Sizes,
): { key: Buffer; flags: number; datatype: Buffer; dataspace: Buffer; data: Buffer } {
  const reader = new Reader(bytes, sizes, WHAT);
  const version = reader.version(1, 3);
  const flags = reader.u8();
  const partSizes = [reader.u16(), reader.u16(), reader.u16()];
  if (version === 3) reader.skip(1);
  const [name, datatype, dataspace] = partSizes.map((size) => {
    const part = reader.bytes(size);
    if (version === 1) reader.align(8);
    return part;
  });
  const end = name.indexOf(0);
  if (end < 0) throw corrupt(WHAT, "has a name with no end");
  return {
    key: name.subarray(0, end),
    flags: version === 1 ? 0 : flags,
    datatype,
    dataspace,
    data: reader.rest(),
  };
}
