import { isUtf8 } from "node:buffer";
import { corrupt, unsupported, widthFor } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";

/** Where a link leads. A custom link is one of a user-defined class, kept as it is. */
export type LinkTarget =
  | { readonly kind: "hard"; readonly address: number }
  | { readonly kind: "soft"; readonly path: string }
  | { readonly kind: "external"; readonly file: string; readonly path: string }
  | { readonly kind: "custom"; readonly type: number; readonly data: Buffer };

/** A member of a group. */
export interface GroupLink {
  readonly name: string;
  /** The name as stored, by which links are hashed and sorted. It need not be UTF-8. */
  readonly key: Buffer;
  readonly target: LinkTarget;
  /** Its place in creation order, in groups that track it. */
  readonly order?: number;
}

const WHAT = "a link";
const Flag = { nameWidth: 0x03, order: 0x04, type: 0x08, charset: 0x10 } as const;
const LinkType = { hard: 0, soft: 1, external: 64 } as const;
const UTF8 = 1;

export function decodeLink(bytes: Buffer, sizes: Sizes): GroupLink {
  const reader = new Reader(bytes, sizes, WHAT);
  reader.version(1);
  const flags = reader.u8();
  if (flags > 0x1f) throw corrupt(WHAT, "has unknown flags");
  const type = flags & Flag.type ? reader.u8() : LinkType.hard;
  const order = flags & Flag.order ? reader.u64() : undefined;
  if (flags & Flag.charset) reader.skip(1);
  const key = reader.bytes(reader.uint(1 << (flags & Flag.nameWidth)));
  if (key.length === 0) throw corrupt(WHAT, "has no name");
  return { key, name: key.toString(), target: decodeTarget(type, reader), order };
}

function decodeTarget(type: number, reader: Reader): LinkTarget {
  if (type === LinkType.hard) return { kind: "hard", address: reader.definedAddress() };
  const data = reader.bytes(reader.u16());
  if (type === LinkType.soft) return { kind: "soft", path: data.toString() };
  if (type < LinkType.external) throw corrupt(WHAT, `has the unknown type ${type}`);
  if (type > LinkType.external) return { kind: "custom", type, data };
  const names = new Reader(data, reader.sizes, WHAT);
  names.version(0);
  return { kind: "external", file: names.cString(), path: names.cString() };
}

export function encodeLink({ key, target, order }: GroupLink, sizes: Sizes): Buffer {
  const widthCode = Math.min(2, widthFor(key.length) - 1);
  const isUnicode = key.some((byte) => byte >= 0x80) && isUtf8(key);
  const flags =
    widthCode |
    (order === undefined ? 0 : Flag.order) |
    (target.kind === "hard" ? 0 : Flag.type) |
    (isUnicode ? Flag.charset : 0);
  const writer = new Writer(sizes, 32 + key.length).u8(1).u8(flags);
  if (target.kind !== "hard") writer.u8(target.kind === "custom" ? target.type : LinkType[target.kind]);
  if (order !== undefined) writer.u64(order);
  if (isUnicode) writer.u8(UTF8);
  writer.uint(key.length, 1 << widthCode).bytes(key);
  if (target.kind === "hard") return writer.address(target.address).finish();
  const data = target.kind === "custom" ? target.data : targetBytes(target);
  return writer.u16(data.length).bytes(data).finish();
}

/** Fails for a path that lost bytes when it was decoded, since the link would then lead elsewhere. */
export function targetBytes(target: Extract<LinkTarget, { path: string }>): Buffer {
  const text = target.kind === "soft" ? target.path : `\0${target.file}\0${target.path}\0`;
  if (text.includes("\uFFFD"))
    throw unsupported(`The link to ${target.path} cannot be written: its path is not UTF-8.`);
  return Buffer.from(text);
}
