import { corrupt } from "../../bytes/fields.ts";
import { Reader } from "../../bytes/reader.ts";
import type { Sizes } from "../../bytes/sizes.ts";
import { Writer } from "../../bytes/writer.ts";
import { type Filter, filterName } from "../filters/codec.ts";

/** One for each bit of a chunk's filter mask. */
const MAX_FILTERS = 32;
/** Version 2 stores no names for the ids below this, which are libhdf5's own. */
const FIRST_NAMED_ID = 256;

export function decodeFilters(body: Uint8Array, sizes: Sizes): Filter[] {
  const reader = new Reader(body, sizes, "a filter pipeline message");
  const padded = reader.version(1, 2) === 1;
  const count = reader.u8();
  if (count > MAX_FILTERS) throw corrupt(reader.what, `has ${count} filters`);
  if (padded) reader.skip(6);
  return Array.from({ length: count }, () => {
    const id = reader.u16();
    const nameSize = padded || id >= FIRST_NAMED_ID ? reader.u16() : 0;
    const optional = (reader.u16() & 1) !== 0;
    const length = reader.u16();
    const [storedName] = reader.bytes(nameSize).toString().split("\0");
    const parameters = Array.from({ length }, () => reader.u32());
    if (padded && length % 2 === 1) reader.skip(4);
    return { id, name: filterName(id) || storedName, optional, parameters };
  });
}

export function encodeFilters(filters: readonly Filter[], sizes: Sizes): Buffer {
  const writer = new Writer(sizes).u8(2).u8(filters.length);
  for (const { id, name, optional, parameters } of filters) {
    const storedName = Buffer.from(id >= FIRST_NAMED_ID && name ? `${name}\0` : "");
    writer.u16(id);
    if (id >= FIRST_NAMED_ID) writer.u16(storedName.length);
    writer.u16(Number(optional)).u16(parameters.length).bytes(storedName);
    for (const parameter of parameters) writer.u32(parameter);
  }
  return writer.finish();
}
