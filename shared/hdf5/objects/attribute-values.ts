// Between users' attribute values and the attributes that headers hold.
import { H5CoordError, hasCode } from "../../errors.ts";
import { corrupt } from "../bytes/fields.ts";
import type { Sizes } from "../bytes/sizes.ts";
import type { Context } from "../context.ts";
import { removeAttribute, setAttribute } from "../structures/attribute-edits.ts";
import type { RawAttribute } from "../structures/attribute-message.ts";
import { attributeMessages, listAttributes } from "../structures/attributes.ts";
import type { NewMessage } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { releaseValues, storeAll, storeValues, type Unstored, weightOf } from "../types/addresses.ts";
import { checkShape, decodeDataspace, elementCount, encodeDataspace } from "../types/dataspace.ts";
import type { Datatype } from "../types/datatype.ts";
import { decodeDatatype, encodeDatatype } from "../types/datatype-message.ts";
import { decodeValues, elementAt, type Home, type Value } from "../types/decode-values.ts";
import { type Dtype, inferDatatype, parseDtype } from "../types/dtype.ts";
import { type Data, isList, prepareValues } from "../types/encode-values.ts";
import { show } from "../types/numbers.ts";
import { checkText } from "./paths.ts";

/** An attribute with its messages decoded. `bytes` are its elements as stored. */
export interface StoredAttribute {
  name: string;
  datatype: Datatype;
  shape: number[] | null;
  bytes: Uint8Array;
}

/** An attribute that has passed every check, and belongs to no object yet. */
export interface AttributePlan {
  name: string;
  datatype: Datatype;
  shape: number[] | null;
  values: Unstored;
  /** The address of the committed datatype that it uses. */
  committedType?: number;
}

export function parseAttribute(
  ctx: Context,
  { name, datatype, dataspace, data }: RawAttribute,
): StoredAttribute {
  const type = decodeDatatype(datatype);
  const { shape } = decodeDataspace(dataspace, ctx);
  const length = elementCount(shape) * type.size;
  if (!(length <= data.length)) throw corrupt(`the attribute "${name}"`, "is shorter than its shape");
  return { name, datatype: type, shape, bytes: data.subarray(0, length) };
}

export async function attributeValue(
  ctx: Context,
  { datatype, shape, bytes }: StoredAttribute,
): Promise<Value> {
  if (shape === null) return null;
  const values = await decodeValues(ctx, datatype, new Uint8Array(bytes));
  return shape.length === 0 ? elementAt(datatype, values, 0, 1) : values;
}

function fitShape(name: string, given: unknown, nesting: number[]): number[] {
  const shape = checkShape(given ?? nesting, "An attribute's shape");
  if (
    elementCount(shape) === elementCount(nesting) &&
    (nesting.length <= 1 || String(shape) === String(nesting))
  ) {
    return shape;
  }
  throw new H5CoordError(
    "SHAPE_MISMATCH",
    `The attribute "${name}" is to have the shape [${shape.join(", ")}], and its value has [${nesting.join(", ")}]`,
  );
}

export function planAttribute(
  name: string,
  value: Data,
  home: Home,
  options: { dtype?: Dtype; datatype?: Datatype; shape?: readonly number[] | null } = {},
): AttributePlan {
  checkText(name, "An attribute's name");
  const datatype =
    options.datatype ??
    (options.dtype === undefined ? inferDatatype(value, home) : parseDtype(options.dtype, home));
  if (
    value === null &&
    (options.shape === null || (options.shape === undefined && datatype.class !== "reference"))
  ) {
    return { name, datatype, shape: null, values: { bytes: new Uint8Array(0), pending: [] } };
  }
  if (options.shape === null) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `The attribute "${name}" is to have no elements, so its value must be null`,
    );
  }
  const values = prepareValues(datatype, value, home);
  return { name, datatype, shape: fitShape(name, options.shape, values.shape), values };
}

/** Plans the `attrs` option of a call that creates an object. */
export function planAttributes(attrs: unknown, home: Home): AttributePlan[] {
  if (attrs === undefined) return [];
  if (typeof attrs !== "object" || attrs === null || isList(attrs)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `attrs must be an object of names and values, not ${show(attrs)}`,
    );
  }
  const entries = (attrs instanceof Map ? [...attrs] : Object.entries(attrs)) as [string, Data][];
  return entries.map(([name, value]) => planAttribute(name, value, home));
}

export function weightOfPlans(plans: readonly AttributePlan[]): number {
  return plans.reduce((sum, plan) => sum + weightOf(plan.values), 0);
}

function rawAttribute(
  { name, datatype, shape, committedType }: AttributePlan,
  data: Uint8Array,
  sizes: Sizes,
): RawAttribute<Uint8Array> {
  return {
    name,
    datatype: encodeDatatype(datatype),
    dataspace: encodeDataspace({ shape, maxShape: shape }, sizes),
    data,
    committedType,
  };
}

/** Writes the attribute's heap objects. */
export async function realize(ctx: Context, plan: AttributePlan): Promise<RawAttribute<Uint8Array>> {
  return rawAttribute(plan, await storeValues(ctx, plan.values), ctx);
}

/**
 * Runs `create` with the messages that give a new header these attributes, or else sets them one by one, as
 * in a header that tracks their order.
 */
export async function createWithAttributes<T extends { header: ObjectHeader }>(
  ctx: Context,
  plans: readonly AttributePlan[],
  create: (ctx: Context, messages?: readonly NewMessage[]) => Promise<T>,
  tracksOrder = false,
): Promise<T> {
  const values = plans.map((plan) => plan.values);
  const stored = values.some(({ pending }) => pending.length > 0) ? await storeAll(ctx, values) : undefined;
  const attributes = plans.map((plan, i) => rawAttribute(plan, stored?.[i] ?? plan.values.bytes, ctx));
  const messages = tracksOrder ? undefined : attributeMessages(attributes, ctx);
  const created = await create(ctx, messages);
  if (!messages) for (const attribute of attributes) await setAttribute(created.header, attribute);
  return created;
}

/** Gives back the heap objects of an attribute that is gone. Those of a type that we cannot read stay. */
async function releaseAttribute(ctx: Context, attribute: RawAttribute): Promise<void> {
  try {
    const { datatype, bytes } = parseAttribute(ctx, attribute);
    await releaseValues(ctx, datatype, bytes);
  } catch (error) {
    if (!hasCode(error, "UNSUPPORTED")) throw error;
  }
}

/** Gives back the heap objects of all the attributes of an object that is being deleted. */
export async function releaseAttributes(header: ObjectHeader): Promise<void> {
  for (const attribute of await listAttributes(header)) await releaseAttribute(header.ctx, attribute);
}

/** Tells whether there was such an attribute. */
export async function eraseAttribute(header: ObjectHeader, name: string): Promise<boolean> {
  const removed = await removeAttribute(header, name);
  if (removed) await releaseAttribute(header.ctx, removed);
  return removed !== undefined;
}

export async function writeAttribute(header: ObjectHeader, plan: AttributePlan): Promise<void> {
  const replaced = await setAttribute(header, await realize(header.ctx, plan));
  if (replaced) await releaseAttribute(header.ctx, replaced);
}
