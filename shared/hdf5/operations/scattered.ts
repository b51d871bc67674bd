// The operations on lists, points, masks and fields, and on regions. A pattern's indices come first in the payload.
import type * as z from "zod";
import { H5CoordError } from "../../errors.ts";
import { OPERATION_LIMITS } from "../../limits.ts";
import type { ArgumentSchemas } from "../../protocol/operations.ts";
import { boundsOf, resolvePicks } from "../datasets/scattered/factors.ts";
import { type Fields, project } from "../datasets/scattered/fields.ts";
import { countIndices, type Pattern, type Picks } from "../datasets/scattered/picks.ts";
import { decodeRegion, encodeRegion } from "../datasets/scattered/regions.ts";
import { readScattered, writeScattered } from "../datasets/scattered/transfer.ts";
import { product } from "../datasets/selection.ts";
import { regionOf } from "../objects/referents.ts";
import { loadDataset } from "../objects/target.ts";
import { MAX_RANK } from "../types/dataspace.ts";
import { floatType } from "../types/datatype.ts";
import { asBuffer } from "../types/numbers.ts";
import { giveValues } from "./columns.ts";
import { assertKeepsClear } from "./dataset-shapes.ts";
import { change, type Payload, view } from "./operation.ts";
import { packReferences, takeReference } from "./reference-values.ts";

function patternSchema({ z, count, selection }: ArgumentSchemas): z.ZodType<Pattern> {
  const listed = z.object({ listed: count, of: count.nullish() });
  const axes = z.array(z.union([selection.element, listed])).max(MAX_RANK);
  return z
    .union([axes, z.object({ points: count, rank: count }), z.object({ mask: listed })])
    .refine((given) => countIndices(given) <= OPERATION_LIMITS.indices, "too many indices for one message");
}

function selectionArgs(schemas: ArgumentSchemas): {
  pattern: z.ZodType<Pattern>;
  fields: z.ZodType<Fields | null | undefined>;
} {
  const { z, text } = schemas;
  return { pattern: patternSchema(schemas), fields: z.union([text, z.array(text)]).nullish() };
}

function takePicks(payload: Payload, pattern: Pattern): Picks {
  const { bytes } = payload.elements(floatType(8), countIndices(pattern));
  return { pattern, indices: new Float64Array(new Uint8Array(bytes).buffer) };
}

/** As for `read`, an answer with no bytes says that the client must ask for less. */
export const gather = view({
  args: (schemas) => schemas.z.object(selectionArgs(schemas)),
  async run({ ctx, at, payload }, { pattern, fields }): Promise<{ count: number; bytes?: Uint8Array }> {
    const dataset = await loadDataset(ctx, at);
    const selected = resolvePicks(takePicks(payload, pattern), dataset.shape);
    const projection = project(dataset.datatype, fields);
    const { valueBytes } = OPERATION_LIMITS;
    const count = product(selected.shape);
    if (count * projection.type.size > valueBytes)
      throw new H5CoordError("LIMIT_EXCEEDED", `One request may read ${valueBytes} bytes`);
    const bytes = await giveValues(ctx, projection.type, await readScattered(dataset, selected, projection));
    return bytes.length > valueBytes ? { count } : { count, bytes };
  },
});

/** Overwrites the selected elements, or those fields of them, with values of that `shape`, or with one if that is empty. */
export const scatter = change({
  args: (schemas) =>
    schemas.z.object({ ...selectionArgs(schemas), shape: schemas.shape, room: schemas.room.optional() }),
  async run({ ctx, at, payload }, { pattern, fields, shape, room }) {
    const dataset = await loadDataset(ctx, at);
    const selected = resolvePicks(takePicks(payload, pattern), dataset.shape);
    const count = product(selected.shape);
    if (room && count > 0) assertKeepsClear(at.path, room, boundsOf(selected.factors));
    const projection = project(dataset.datatype, fields);
    const { bytes, pending } = payload.elements(projection.type, product(shape));
    await writeScattered(dataset, selected, projection, { bytes, pending, count: product(shape), shape });
    return { count };
  },
});

export const regionReference = view({
  args: (schemas) => schemas.z.object({ pattern: patternSchema(schemas) }),
  async run({ ctx, at, payload }, { pattern }) {
    const { address, shape } = await loadDataset(ctx, at);
    const selection = encodeRegion(takePicks(payload, pattern), shape);
    at.file.knownPaths.set(address, at.path);
    return { bytes: packReferences([{ address, selection }], ctx)[0] };
  },
});

/** The payload is a reference of that `size` to a region of the dataset. It gives the pattern, and its indices as bytes. */
export const region = view({
  args: ({ z, count }) => z.object({ size: count }),
  async run(call, { size }) {
    const { shape } = await loadDataset(call.ctx, call.at);
    const { pattern, indices } = decodeRegion(regionOf(call.at, takeReference(call, size)), shape);
    return { pattern, shape, bytes: asBuffer(indices) };
  },
});
