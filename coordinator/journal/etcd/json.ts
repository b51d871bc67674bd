import type { z } from "zod";
import type { KeyValue } from "./etcd.ts";

/** Undefined if the entry is missing, or holds anything else. */
export function readJson<Schema extends z.ZodType>(
  schema: Schema,
  entry: KeyValue | undefined,
): z.output<Schema> | undefined {
  try {
    return entry && schema.parse(JSON.parse(new TextDecoder().decode(entry.value)));
  } catch {
    return undefined;
  }
}
