// All that h5coord reads in a file, in the form in which test/interop/describe.py gives h5py's reading.
import { createHash } from "node:crypto";
import { Reference } from "../../shared/hdf5/types/reference.ts";

function numbers(array) {
  const name = array.constructor.name.replace(/^Big|Array$/g, "").toLowerCase();
  const bytes = Buffer.from(array.slice().buffer);
  if (name.startsWith("float")) {
    const nan = Buffer.from(name === "float32" ? "0000c07f" : "000000000000f87f", "hex");
    array.forEach((value, i) => Number.isNaN(value) && bytes.set(nan, i * nan.length));
  }
  return `${name} x ${array.length} ${createHash("sha1").update(bytes).digest("hex").slice(0, 12)}`;
}

function describeValue(value, dtype) {
  if (ArrayBuffer.isView(value)) return numbers(value);
  if (value instanceof Reference) return { address: value.target.address };
  if (value instanceof Date) return String(value.getTime());
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value !== "object")
    return /^(float|[<>]f)/.test(dtype.base ?? dtype) ? numbers(Float64Array.of(value)) : String(value);
  if (Array.isArray(value)) return value.map((item) => describeValue(item, dtype));
  const { fields } = innermost(dtype);
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => [name, describeValue(field, fields[name])]),
  );
}

const innermost = (dtype) => ((dtype.array ?? dtype.vlen) ? innermost(dtype.array ?? dtype.vlen) : dtype);

/** JSON has no bigints, so the values of an enumeration's members are text. */
function spell(dtype) {
  const text = (members) =>
    Object.fromEntries(Object.entries(members).map(([name, value]) => [name, String(value)]));
  return JSON.parse(JSON.stringify(dtype, (key, value) => (key === "enum" ? text(value) : value)));
}

function missingFilter(error) {
  const name = error.code === "UNSUPPORTED" && /the filter (\w+)/.exec(error.message)?.[1];
  if (!name) throw error;
  return `needs ${name}`;
}

async function describeObject(object) {
  const described = { attrs: [] };
  for (const name of await object.attrs.keys()) {
    const { dtype, shape } = await object.attrs.describe(name);
    described.attrs.push({
      name,
      dtype: spell(dtype),
      shape,
      value: describeValue(await object.attrs.get(name), dtype),
    });
  }
  if (object.kind !== "group") described.dtype = spell(object.dtype);
  if (object.kind !== "dataset") return described;
  if (object.nullSpace) return { ...described, shape: null, maxShape: null, chunks: null };
  const value = await object.read().then(({ data }) => describeValue(data, object.dtype), missingFilter);
  return {
    ...described,
    shape: await object.shape(),
    maxShape: object.maxShape,
    chunks: object.chunks,
    value,
  };
}

export async function describeFile(file) {
  const entries = [{ path: "/", ...(await describeObject(file)) }];
  for await (const { path, object, link, sameAs } of file.walk()) {
    entries.push({ path, ...(link ? { link } : sameAs ? { sameAs } : await describeObject(object)) });
  }
  return entries;
}
