// All that turns values into stored bytes and back.
export { duplicateValues, releaseValues, storeValues } from "./addresses.ts";
export { arrayTypeOf, decodeValues, type Row, type Value, type Values } from "./decode-values.ts";
export { type Data, type Prepared, prepareValues } from "./encode-values.ts";
export type { NumericArray, NumericArrayConstructor } from "./numbers.ts";
