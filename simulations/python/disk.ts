// The Python package's own reads and writes. It follows `_disk.py` and `_concentrator.py`.
import type { Relay } from "../../client/concentrator/relay.ts";
import { readFully, writeFully } from "../../shared/disk-io.ts";
import type { Environment } from "../../shared/environment.ts";
import { ignore } from "../../shared/wait.ts";

export interface PythonDisk {
  /** Gives the count of bytes, which is short only at the end of the file. */
  read(address: number, into: Uint8Array): Promise<number>;
  write(address: number, bytes: Uint8Array): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export async function openDirectly(
  { disk }: Environment,
  path: string,
  writes: boolean,
  durability: string,
): Promise<PythonDisk | undefined> {
  const file = await disk.open(path, writes ? "write" : "read").catch(() => undefined);
  return (
    file && {
      read: (address, into) => readFully(file, [into], address),
      write: (address, bytes) => writeFully(file, [bytes], address),
      sync: async () => (durability === "power" ? file.sync() : undefined),
      close: () => file.close(),
    }
  );
}

/** After any failure the package drops its connection, and with it all space that it has reserved. */
export function relayed(relay: Relay, run: string, fail: (error: unknown) => never): PythonDisk {
  return {
    read: (address, into) => relay.read([{ address, into }]).then(([count]) => count, fail),
    write: (address, bytes) => relay.write([{ address, bytes }], run, ignore).catch(fail),
    sync: async () => {},
    close: async () => relay.close(),
  };
}
