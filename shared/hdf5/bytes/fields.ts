// Little-endian fields at known offsets, for code that edits a structure in place.
import { H5CoordError } from "../../errors.ts";

/** The error for a damaged structure. */
export function corrupt(what: string, problem: string): H5CoordError {
  return new H5CoordError("CORRUPT", `The file is damaged: ${what} ${problem}. Restore it from a copy.`);
}

/** The error for a feature that cannot be read or edited. */
export function unsupported(message: string): H5CoordError {
  return new H5CoordError("UNSUPPORTED", message);
}

/** An unsigned integer of any width. Above 2^53 it is rounded. */
export function getUint(bytes: Uint8Array, at: number, width: number): number {
  let value = 0;
  for (let i = at + width - 1; i >= at; i--) value = value * 256 + bytes[i];
  return value;
}

/** Stores an unsigned integer, and refuses one that does not fit. */
export function setUint(bytes: Uint8Array, at: number, width: number, value: number): void {
  let rest = value;
  for (let i = at; i < at + width; i++) {
    bytes[i] = rest;
    rest = rest >= 0 && rest < 2 ** 31 ? rest >> 8 : Math.floor(rest / 256);
  }
  if (rest !== 0) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `${value} does not fit the ${width}-byte field that this file has for it. Copy the data to a new file.`,
    );
  }
}

/** Whether a field is all ones: the undefined address, or an unlimited size. */
export function isAllOnes(bytes: Uint8Array, at: number, width: number): boolean {
  for (let i = at; i < at + width; i++) if (bytes[i] !== 0xff) return false;
  return true;
}

/** An address that must be defined. */
export function getAddress(bytes: Uint8Array, at: number, width: number, what: string): number {
  const address = getUint(bytes, at, width);
  if (address > Number.MAX_SAFE_INTEGER || isAllOnes(bytes, at, width)) {
    throw corrupt(what, "holds an impossible address");
  }
  return address;
}

/** An address that may be undefined. */
export function getOptionalAddress(
  bytes: Uint8Array,
  at: number,
  width: number,
  what: string,
): number | undefined {
  return isAllOnes(bytes, at, width) ? undefined : getAddress(bytes, at, width, what);
}

/** Stores an address, or all ones for none. */
export function setAddress(bytes: Uint8Array, at: number, width: number, address: number | undefined): void {
  if (address === undefined) for (let i = at; i < at + width; i++) bytes[i] = 0xff;
  else setUint(bytes, at, width, address);
}

/** Whether these ASCII characters stand at `at`. */
export function hasSignature(bytes: Uint8Array, signature: string, at = 0): boolean {
  for (let i = 0; i < signature.length; i++) if (bytes[at + i] !== signature.charCodeAt(i)) return false;
  return true;
}

/** Stores ASCII characters at `at`. */
export function setSignature(bytes: Uint8Array, signature: string, at = 0): void {
  for (let i = 0; i < signature.length; i++) bytes[at + i] = signature.charCodeAt(i);
}

/** The fewest bytes that hold `limit`, and at least one. */
export function widthFor(limit: number): number {
  let width = 1;
  for (let bound = 256; bound <= limit && width < 8; bound *= 256) width++;
  return width;
}

/** The least multiple of `unit` that is not below `value`. */
export function roundUp(value: number, unit: number): number {
  return Math.ceil(value / unit) * unit;
}

/** A copy of `bytes` in which `removed` bytes at `at` give way to `inserted`. */
export function spliced(bytes: Buffer, at: number, removed: number, ...inserted: Uint8Array[]): Buffer {
  return Buffer.concat([bytes.subarray(0, at), ...inserted, bytes.subarray(at + removed)]);
}
