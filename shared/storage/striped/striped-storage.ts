// The driver that deals one logical file over subfiles. Many processes write one set at once, so it keeps
// no lengths in memory, and nothing but `truncate` ever sets one.
import { H5CoordError } from "../../errors.ts";
import { allDone, checkRange } from "../requests.ts";
import type { ReadRequest, Storage, Stripes, WriteRequest } from "../storage.ts";
import { addressOf, logicalLength, placeOf, subfileLength } from "./address-map.ts";

export interface Subfile {
  path: string;
  storage: Storage;
}

/** The stub, whose first `mirrored` bytes are a copy of the logical file's. */
export interface Mirror {
  storage: Storage;
  mirrored: number;
}

/** The part of a request that lies in one stripe. `address` is an offset in the subfile. */
interface StripePart extends WriteRequest {
  request: number;
}

export class StripedStorage implements Storage {
  readonly #stripes: Stripes;
  readonly #subfiles: readonly Subfile[];
  readonly #stub: Mirror;

  /** Takes the subfiles and the stub over: `close` closes them. */
  constructor(stripeSize: number, subfiles: readonly Subfile[], stub: Mirror) {
    this.#stripes = { count: subfiles.length, size: stripeSize };
    this.#subfiles = subfiles;
    this.#stub = stub;
  }

  /** A count stops at the first byte that its subfile lacks, even if other subfiles reach further. */
  async read(requests: readonly ReadRequest[]): Promise<number[]> {
    const counts = requests.map(({ into }) => into.length);
    const shares = this.#deal(requests.map(({ address, into }) => ({ address, bytes: into })));
    await allDone(
      shares.map(async ([subfile, pieces]) => {
        const { storage } = this.#subfiles[subfile];
        const found = await storage.read(pieces.map(({ address, bytes }) => ({ address, into: bytes })));
        pieces.forEach(({ address, bytes, request }, index) => {
          if (found[index] === bytes.length) return;
          const missing = addressOf(this.#stripes, subfile, address + found[index]);
          counts[request] = Math.min(counts[request], missing - requests[request].address);
        });
      }),
    );
    return counts;
  }

  async write(requests: readonly WriteRequest[]): Promise<void> {
    await allDone(
      this.#deal(requests).map(([subfile, pieces]) => this.#subfiles[subfile].storage.write(pieces)),
    );
    const { storage, mirrored } = this.#stub;
    const copies = requests
      .filter(({ address }) => address < mirrored)
      .map(({ address, bytes }) => ({ address, bytes: bytes.subarray(0, mirrored - address) }));
    if (copies.length > 0) await storage.write(copies);
  }

  async size(): Promise<number> {
    return logicalLength(this.#stripes, await this.#lengths());
  }

  async truncate(size: number): Promise<void> {
    checkRange(size);
    const lengths = await this.#lengths();
    // Holes are filled before the end is cut, so that a set which has its final length is whole.
    for (const direction of [1, -1]) {
      await allDone(
        this.#subfiles.map(async ({ storage }, subfile) => {
          const length = subfileLength(this.#stripes, subfile, size);
          if (Math.sign(length - lengths[subfile]) === direction) await storage.truncate(length);
        }),
      );
    }
  }

  /** Covers every subfile, also those that only other processes wrote. */
  async sync(): Promise<void> {
    await allDone([...this.#subfiles, this.#stub].map(({ storage }) => storage.sync()));
  }

  async close(): Promise<void> {
    // The stub goes last, since its lock must outlast the writes in flight.
    await allDone(this.#subfiles.map(({ storage }) => storage.close())).finally(() =>
      this.#stub.storage.close(),
    );
  }

  /** Fails if a subfile lacks a byte below `end`, which is by default the end of the one that reaches furthest. */
  async assertComplete(end?: number): Promise<void> {
    const lengths = await this.#lengths();
    end ??= logicalLength(this.#stripes, lengths);
    for (const [subfile, length] of lengths.entries()) {
      const needed = subfileLength(this.#stripes, subfile, end);
      if (length >= needed) continue;
      throw new H5CoordError(
        "CORRUPT",
        `The subfile ${this.#subfiles[subfile].path} is too short: it has ${length} of ${needed} bytes. ` +
          "Restore it from a whole copy of the set.",
      );
    }
  }

  #lengths(): Promise<number[]> {
    return allDone(this.#subfiles.map(({ storage }) => storage.size()));
  }

  #deal(requests: readonly WriteRequest[]): [subfile: number, pieces: StripePart[]][] {
    const shares = new Map<number, StripePart[]>();
    requests.forEach(({ address, bytes }, request) => {
      checkRange(address, bytes.length);
      for (let done = 0; done < bytes.length;) {
        const { subfile, offset, room } = placeOf(this.#stripes, address + done);
        const pieces = shares.get(subfile) ?? [];
        pieces.push({ address: offset, bytes: bytes.subarray(done, done + room), request });
        shares.set(subfile, pieces);
        done += room;
      }
    });
    return [...shares];
  }
}
