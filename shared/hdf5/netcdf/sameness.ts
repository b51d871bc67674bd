// Whether a dimension or a type that a destination has already can stand in for the source's.
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../../errors.ts";
import { readValues } from "../datasets/read.ts";
import { wholeSlab } from "../datasets/selection.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { listAttributes } from "../structures/attributes.ts";
import { MessageType } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { readMessage } from "../structures/shared-messages.ts";
import type { Datatype } from "../types/datatype.ts";
import { decodeDatatype } from "../types/datatype-message.ts";
import { describeDatatype } from "../types/dtype.ts";
import { Reference } from "../types/reference.ts";
import { entriesOf, PLUMBING, readRole, valueOf } from "./roles.ts";

export async function datatypeOf(header: ObjectHeader): Promise<Datatype | undefined> {
  const body = await readMessage(header, MessageType.datatype);
  return body && decodeDatatype(body);
}

/** An unlimited dimension is as long as the longest of its variables. */
async function lengthOf({ header, shape, maxShape }: StoredDataset): Promise<number> {
  let [length] = shape;
  if (maxShape[0] !== null) return length;
  for (const row of entriesOf((await valueOf(header, "REFERENCE_LIST")) ?? [])) {
    const [user, axis] = Object.values(row ?? {}) as unknown[];
    if (!(user instanceof Reference)) continue;
    const { address } = user.target;
    // A variable that was deleted stays in the list.
    const variable = await ObjectHeader.read(header.ctx, address, address)
      .then((found) => StoredDataset.load(found))
      .catch((error: unknown) => {
        if (!hasCode(error, "CORRUPT", "UNSUPPORTED")) throw error;
      });
    length = Math.max(length, variable?.shape[Number(axis)] ?? 0);
  }
  return length;
}

/** All that gives a dimension or a type its meaning, by the words for it in a message. */
async function traitsOf(header: ObjectHeader): Promise<Record<string, unknown>> {
  const datatype = await datatypeOf(header);
  const dtype = datatype && describeDatatype(datatype);
  const role = header.kind === "dataset" ? await readRole(header) : undefined;
  if (!role?.isScale) return { kind: header.kind, dtype };
  const dataset = await StoredDataset.load(header);
  const extent = { kind: "dimension", length: await lengthOf(dataset), limit: dataset.maxShape };
  if (role.isBare) return { ...extent, values: undefined };
  const attributes = new Map<string, unknown>();
  for (const { name } of await listAttributes(header)) {
    if (!PLUMBING.includes(name)) attributes.set(name, await valueOf(header, name));
  }
  return { ...extent, values: await readValues(dataset, wholeSlab(dataset.shape), {}), dtype, attributes };
}

/** The first trait in which the two differ, if any. The same numbers in other units are another dimension. */
export async function differenceOf(a: ObjectHeader, b: ObjectHeader): Promise<string | undefined> {
  const [ours, theirs] = [await traitsOf(a), await traitsOf(b)];
  return Object.keys(ours).find((trait) => !isDeepStrictEqual(ours[trait], theirs[trait]));
}
