// References for a client with no HDF5 code, which keeps each as bytes that it does not look into: a checksum of
// the file's path, the address, and for a region its serialized selection. The null reference has no bytes.
import { H5CoordError } from "../../errors.ts";
import { lookup3 } from "../bytes/checksum.ts";
import { getUint, setUint, unsupported } from "../bytes/fields.ts";
import { pointsElsewhere } from "../objects/referents.ts";
import { integerType } from "../types/datatype.ts";
import type { Home } from "../types/decode-values.ts";
import { isExternal, type ReferenceTarget } from "../types/reference.ts";
import type { OperationCall } from "./operation.ts";

const [TAG_BYTES, ADDRESS_BYTES] = [4, 8];
const SELECTION_AT = TAG_BYTES + ADDRESS_BYTES;

function tagOf({ path = "" }: Home): number {
  return lookup3(Buffer.from(path));
}

export function packReferences(targets: readonly (ReferenceTarget | undefined)[], home: Home): Uint8Array[] {
  const tag = tagOf(home);
  return targets.map((target) => {
    if (!target) return new Uint8Array(0);
    if (isExternal(target)) throw unsupported("References into other files are not supported");
    const bytes = new Uint8Array(SELECTION_AT + (target.selection?.length ?? 0));
    setUint(bytes, 0, TAG_BYTES, tag);
    setUint(bytes, TAG_BYTES, ADDRESS_BYTES, target.address);
    if (target.selection) bytes.set(target.selection, SELECTION_AT);
    return bytes;
  });
}

export function unpackReferences(packed: readonly Uint8Array[], home: Home): (ReferenceTarget | undefined)[] {
  const tag = tagOf(home);
  return packed.map((bytes) => {
    if (bytes.length === 0) return undefined;
    const address = bytes.length < SELECTION_AT ? NaN : getUint(bytes, TAG_BYTES, ADDRESS_BYTES);
    if (!Number.isSafeInteger(address)) throw new H5CoordError("PROTOCOL", "These bytes are no reference");
    if (getUint(bytes, 0, TAG_BYTES) !== tag) throw pointsElsewhere(home.path);
    return { address, selection: bytes.length > SELECTION_AT ? bytes.subarray(SELECTION_AT) : undefined };
  });
}

/** Takes one reference of that size from the payload. */
export function takeReference({ ctx, payload }: OperationCall, size: number): ReferenceTarget {
  const [target] = unpackReferences([payload.elements(integerType(1, false), size).bytes], ctx);
  if (target) return target;
  throw new H5CoordError("INVALID_ARGUMENT", "The null reference leads nowhere");
}
