// Variable-length values that come from other files need a heap in which their ids mean something.
import type { Transaction } from "../../transactions/transaction.ts";
import type { HeapContext } from "../types/global-heap.ts";

/** The same file for reading, in which new heap collections stay in memory, at addresses that it cannot have. */
export function withMemoryHeap(ctx: HeapContext): HeapContext & { forget(): void } {
  const collections = new Map<number, Uint8Array>();
  const highest = Math.min(2 ** (8 * ctx.offsetSize) - 2, 2 ** 52);
  const tx: Pick<Transaction, "position" | "giveWay" | "read" | "readData" | "putObject"> = {
    get position() {
      return ctx.tx.position;
    },
    giveWay: () => ctx.tx.giveWay(),
    read: async (object, address, length) => {
      const bytes = collections.get(object);
      return bytes
        ? Buffer.from(bytes.buffer, bytes.byteOffset, length)
        : ctx.tx.read(object, address, length);
    },
    // Of a collection, this only probes whether its last byte is there.
    readData: async (object, requests) =>
      collections.has(object) ? undefined : ctx.tx.readData(object, requests),
    putObject: async (bytes) => highest + 1 - collections.set(highest - collections.size, bytes).size,
  };
  return { ...ctx, tx: tx as Transaction, heap: undefined, forget: () => collections.clear() };
}
