// The page's requests. Their URLs are relative, so they keep the token and the prefix of any proxy.
import {
  type Description,
  MAX_PATHS,
  parse,
  VALUES_HEADER,
  type ValuesHeader,
  type ValuesRequest,
} from "../../cli/view/messages.ts";

const TYPED_ARRAYS = [
  Int8Array,
  Uint8Array,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  BigInt64Array,
  BigUint64Array,
  Float32Array,
  Float64Array,
];

/** Elements in C order, and the bytes that they came as. */
export interface Received {
  elements: ArrayLike<unknown>;
  bytes: Uint8Array<ArrayBuffer>;
  digest: string;
}

/** The server's own answer, which stands until the file changes. */
export class Refusal extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

async function request(name: string, body?: unknown, signal?: AbortSignal): Promise<Response> {
  const question = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(name, { ...question, signal }).catch(() => undefined);
  if (response?.ok) return response;
  // An answer of another type is a proxy's.
  if (response?.headers.get("content-type")?.startsWith("text/plain"))
    throw new Refusal(await response.text());
  throw new Error('"h5coord view" does not answer. Is it still running?');
}

export async function ask<T>(name: string, body?: unknown): Promise<T> {
  return parse(await (await request(name, body)).text()) as T;
}

export async function fetchDescriptions(paths: string[]): Promise<Description[]> {
  const found: Description[] = [];
  for (let at = 0; at < paths.length; at += MAX_PATHS)
    found.push(...(await ask<Description[]>("descriptions", paths.slice(at, at + MAX_PATHS))));
  return found;
}

function decode(encoding: string, bytes: Uint8Array<ArrayBuffer>): ArrayLike<unknown> {
  const Numbers = TYPED_ARRAYS.find(({ name }) => name === encoding);
  if (Numbers) return new Numbers(bytes.buffer);
  return parse(`[${new TextDecoder().decode(bytes).trimEnd().replaceAll("\n", ",")}]`) as unknown[];
}

/** Gives `before` itself if the values are the same. */
export async function fetchValues(
  wanted: ValuesRequest,
  before?: Received,
  signal?: AbortSignal,
): Promise<Received> {
  const known = before && { length: before.bytes.length, digest: before.digest };
  const response = await request("values", { ...wanted, known }, signal);
  const { encoding, digest, continues } = JSON.parse(response.headers.get(VALUES_HEADER)!) as ValuesHeader;
  let bytes = new Uint8Array(await response.arrayBuffer());
  if (before && continues) {
    if (bytes.length === 0) return before;
    const rest = bytes;
    bytes = new Uint8Array(before.bytes.length + rest.length);
    bytes.set(before.bytes);
    bytes.set(rest, before.bytes.length);
  }
  return { elements: decode(encoding, bytes), bytes, digest };
}
