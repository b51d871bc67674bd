// What the drivers share in taking requests.
import { H5CoordError } from "../errors.ts";
import type { Storage } from "./storage.ts";

/** `node:fs` would take a negative or fractional position for "wherever the last call ended". */
export function checkRange(address: number, length = 0): void {
  if (!Number.isSafeInteger(address) || address < 0 || !Number.isSafeInteger(address + length)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `An address or size must be a whole number from 0 up, not ${address}`,
    );
  }
}

/** As `Promise.all`, but a failure waits for the rest: no I/O may outlive the call that owns its buffers. */
export async function allDone<T>(work: readonly Promise<T>[]): Promise<T[]> {
  return (await Promise.allSettled(work)).map((result) => {
    if (result.status === "rejected") throw result.reason;
    return result.value;
  });
}

/** Gives the leading bytes of the range that exist. */
export async function readRange(storage: Storage, address: number, length: number): Promise<Buffer> {
  const into = Buffer.alloc(length);
  const [count] = await storage.read([{ address, into }]);
  return into.subarray(0, count);
}
