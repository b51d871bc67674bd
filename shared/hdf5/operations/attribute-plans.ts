// Attributes as arguments: the name, dtype and shape in the message, and the elements in the payload.
import type { WireAttribute, WireTarget } from "../../protocol/operations.ts";
import type { AttributePlan } from "../objects/attribute-values.ts";
import { type CommittedType, loadCommittedType } from "../objects/named-types.ts";
import { checkText } from "../objects/paths.ts";
import { assertLive } from "../objects/target.ts";
import { elementCount } from "../types/dataspace.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import type { OperationCall, Payload } from "./operation.ts";

export function toWireAttribute({ name, datatype, shape }: AttributePlan): WireAttribute {
  return { name, dtype: encodeDatatype(datatype), shape };
}

export function takeAttribute(
  payload: Payload,
  { name, dtype, shape }: WireAttribute,
  committed?: CommittedType,
): AttributePlan {
  const datatype = committed?.datatype ?? payload.datatype(dtype);
  const values = payload.elements(datatype, elementCount(shape));
  return {
    name: checkText(name, "An attribute's name"),
    datatype,
    shape: shape && [...shape],
    values,
    committedType: committed?.address,
  };
}

/** The committed datatype that a call names beside its `dtype`. */
export async function findNamedType(
  call: OperationCall,
  named: WireTarget,
  dtype: unknown,
): Promise<CommittedType> {
  const target = call.locate(named);
  await assertLive(call.ctx, target);
  return loadCommittedType(call.ctx, target, call.payload.datatype(dtype));
}
