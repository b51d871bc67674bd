// Floats of any layout, to and from doubles: half precision, long double, VAX and n-bit.
import type { FloatType } from "./datatype.ts";

const IMPLIED = 2;

/** `value * 2 ** power`, in two steps because the factor alone may overflow. */
function scale(value: number, power: number): number {
  const half = Math.trunc(Math.max(-2000, Math.min(2000, power)) / 2);
  return value * 2 ** half * 2 ** Math.max(-1023, Math.min(1023, power - half));
}

function fractionBits(type: FloatType): number {
  return type.normalization === IMPLIED ? type.mantissaBits : type.mantissaBits - 1;
}

/** The nearest double. */
export function floatFromBits(type: FloatType, bits: bigint): number {
  const field = (at: number, width: number): bigint => BigInt.asUintN(width, bits >> BigInt(at));
  const sign = field(type.signAt, 1) === 0n ? 1 : -1;
  const exponent = Number(field(type.exponentAt, type.exponentBits));
  const fraction = fractionBits(type);
  if (exponent === 2 ** type.exponentBits - 1 && !type.vax) {
    return field(type.mantissaAt, fraction) === 0n ? sign * Infinity : NaN;
  }
  let mantissa = field(type.mantissaAt, type.mantissaBits);
  if (type.normalization === IMPLIED && exponent > 0) mantissa |= 1n << BigInt(fraction);
  return sign * scale(Number(mantissa), Math.max(exponent, 1) - type.bias - fraction);
}

export function halfFromBits(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const mantissa = bits & 1023;
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === 31) return mantissa === 0 ? sign * Infinity : NaN;
  return (sign * (exponent === 0 ? mantissa : (mantissa + 1024) * (1 << (exponent - 1)))) / 0x100_0000;
}

function roundToEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 === 1 ? rounded - 1 : rounded;
}

/** The stored exponent and mantissa; undefined when the number is too large. */
function fieldsOf(type: FloatType, magnitude: number): [number, number] | undefined {
  const fraction = fractionBits(type);
  const one = 2 ** fraction;
  const hidden = type.normalization === IMPLIED ? one : 0;
  const special = 2 ** type.exponentBits - 1;
  if (magnitude === 0) return [0, 0];
  if (!Number.isFinite(magnitude)) {
    return type.vax ? undefined : [special, one - hidden + (Number.isNaN(magnitude) ? one / 2 : 0)];
  }
  let power = Math.floor(Math.log2(magnitude));
  // The logarithm is rounded, so next to a power of two it can be one off.
  if (scale(magnitude, -power) < 1) power--;
  else if (scale(magnitude, -power) >= 2) power++;
  power = Math.max(power, 1 - type.bias);
  let mantissa = roundToEven(scale(magnitude, fraction - power));
  if (mantissa === 2 * one) [mantissa, power] = [one, power + 1];
  if (mantissa < one) return [0, mantissa];
  return power + type.bias >= special + Number(type.vax) ? undefined : [power + type.bias, mantissa - hidden];
}

/** Rounds to nearest, ties to even. Undefined when a finite number would become infinite. */
export function floatToBits(type: FloatType, value: number): bigint | undefined {
  const fields = fieldsOf(type, Math.abs(value));
  if (fields === undefined) return undefined;
  const sign = value < 0 || Object.is(value, -0) ? 1n << BigInt(type.signAt) : 0n;
  return (
    sign | (BigInt(fields[0]) << BigInt(type.exponentAt)) | (BigInt(fields[1]) << BigInt(type.mantissaAt))
  );
}
