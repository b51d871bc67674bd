// The fill value message, and the one that it replaced.
import { Reader } from "../../bytes/reader.ts";
import type { Sizes } from "../../bytes/sizes.ts";
import { Writer } from "../../bytes/writer.ts";

const EARLY = 1;
/** When libhdf5 allocates storage. These are its defaults for each layout. */
export const ALLOCATION_TIME = { compact: EARLY, contiguous: 2, chunked: 3 } as const;
export const FILL_TIME = { onAllocation: 0, never: 1, ifSet: 2 } as const;

export const FILL_TIME_NAMES = ["alloc", "never", "ifset"] as const;
/** When storage gets the fill value: as it is allocated, never, or then only if a value was given. */
export type FillTime = "alloc" | "never" | "ifset";

const FLAG = { undefined: 0x10, hasValue: 0x20 };

export interface Fill {
  readonly fillTime: number;
  /** False where the writer asked for no fill value at all, not even zeros. */
  readonly defined: boolean;
  /** Absent for zeros. */
  readonly value?: Uint8Array;
  /** Whether all of the extent has storage at all times, which parallel HDF5 takes for granted. */
  readonly allocatesEarly?: boolean;
}

function readValue(reader: Reader): Uint8Array | undefined {
  const size = reader.u32();
  // Version 1 stores -1 for a value that is not defined.
  return size === 0 || size === 0xffffffff ? undefined : reader.bytes(size);
}

export function decodeFill(body: Uint8Array, sizes: Sizes): Fill {
  const reader = new Reader(body, sizes, "a fill value message");
  if (reader.version(1, 3) === 3) {
    const flags = reader.u8();
    const value = flags & FLAG.hasValue ? readValue(reader) : undefined;
    const allocatesEarly = (flags & 3) === EARLY;
    return { fillTime: (flags >> 2) & 3, defined: !(flags & FLAG.undefined), value, allocatesEarly };
  }
  const allocatesEarly = reader.u8() === EARLY;
  const fillTime = reader.u8();
  const defined = reader.u8() !== 0;
  return { fillTime, defined, value: defined ? readValue(reader) : undefined, allocatesEarly };
}

/** The oldest files may have no message at all, which libhdf5 takes as no fill value. */
export function decodeOldFill(body: Uint8Array | undefined, sizes: Sizes): Fill {
  const value = body && readValue(new Reader(body, sizes, "an old fill value message"));
  return { fillTime: FILL_TIME.ifSet, defined: value !== undefined, value };
}

export function encodeFill(fill: Fill, defaultAllocationTime: number, sizes: Sizes): Buffer {
  const { fillTime, defined, value, allocatesEarly } = fill;
  const allocationTime = allocatesEarly ? EARLY : defaultAllocationTime;
  const flags =
    allocationTime | (fillTime << 2) | (defined ? 0 : FLAG.undefined) | (value ? FLAG.hasValue : 0);
  const writer = new Writer(sizes).u8(3).u8(flags);
  return (value ? writer.u32(value.length).bytes(value) : writer).finish();
}
