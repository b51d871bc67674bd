// Attributes as arguments: the name, dtype and shape in the message, and the elements in the payload.
import type { WireAttribute } from "../../protocol/operations.ts";
import type { AttributePlan } from "../objects/attribute-values.ts";
import { checkText } from "../objects/paths.ts";
import { elementCount } from "../types/dataspace.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import type { Payload } from "./operation.ts";

export function toWireAttribute({ name, datatype, shape }: AttributePlan): WireAttribute {
  return { name, dtype: encodeDatatype(datatype), shape };
}

export function takeAttribute(payload: Payload, { name, dtype, shape }: WireAttribute): AttributePlan {
  const datatype = payload.datatype(dtype);
  const values = payload.elements(datatype, elementCount(shape));
  return { name: checkText(name, "An attribute's name"), datatype, shape: shape && [...shape], values };
}
