// From the datatypes of files to the dtypes of messages.
import type { WireDtype } from "../../protocol/operations.ts";
import { complexPart, type Datatype, isBoolean } from "../types/datatype.ts";
import { decodeNumbers } from "../types/numbers.ts";

function spell(kind: string, bytes: number, bigEndian: boolean, known: number[]): WireDtype {
  if (!known.includes(bytes)) return { unsupported: `numbers of ${bytes} bytes` };
  return `${bigEndian ? ">" : "<"}${kind}${bytes}`;
}

export function toWireDtype(type: Datatype): WireDtype {
  const part = complexPart(type);
  if (part) return spell("c", type.size, part.bigEndian, [8, 16, 32]);
  switch (type.class) {
    case "float":
      return spell("f", type.size, type.bigEndian, [2, 4, 8, 16]);
    case "string":
    case "vlenString":
      return { text: type.utf8 ? "utf-8" : "ascii", size: type.class === "string" ? type.size : null };
    case "opaque": {
      const [tag] = Buffer.from(type.tag).toString("latin1").split("\0");
      return tag ? { opaque: tag, size: type.size } : `V${type.size}`;
    }
    case "compound":
      return { fields: type.members.map((m) => [m.name, toWireDtype(m.type), m.offset]), size: type.size };
    case "enum": {
      const base = isBoolean(type) ? "?" : toWireDtype(type.base);
      if (base === "?" || typeof base !== "string") return base;
      const valueOf = (bytes: Uint8Array): string =>
        String(decodeNumbers(type.base, new Uint8Array(bytes))[0]);
      return { enum: type.members.map((member) => [member.name, valueOf(member.value)]), base };
    }
    case "vlen":
      return { vlen: toWireDtype(type.base) };
    case "array":
      return { array: toWireDtype(type.base), shape: [...type.shape] };
    case "reference":
      return { reference: type.kind === "region" ? "region" : "object" };
    case "complex":
      return { unsupported: `${type.class} values` };
    default:
      return spell(type.signed ? "i" : "u", type.size, type.bigEndian, [1, 2, 4, 8]);
  }
}
