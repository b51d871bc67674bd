// What the compiler knows of a dtype: whether it is spelt right, and what it reads as. Nothing here runs.
// These types mirror `parseDtype`, `inferDatatype` and `decodeValues`.
import type { Row, Value, Values } from "./decode-values.ts";
import type { AnyDtype, Dtype, DtypeName, NamedDtype } from "./dtype.ts";
import type { NumericArray } from "./numbers.ts";
import type { Reference } from "./reference.ts";
import type { DateUnit, TimeUnit } from "./times.ts";

type Spelling<Code extends string> = `${"" | "<" | ">" | "=" | "|"}${Code}`;
type Bytes<Kind extends string> = Spelling<`${Kind}${bigint}`>;
type Dates<Unit extends string> = Spelling<`M8[${Unit}]`> | `datetime64[${Unit}]`;
type Durations = Spelling<`m8[${TimeUnit}]`> | `timedelta64[${TimeUnit}]`;
type ComplexName = `complex${64 | 128 | 256}` | Spelling<`c${8 | 16 | 32}`>;

/** Each dtype that is a string, with what it reads as. */
type Readings =
  | ["int8" | Spelling<"i1">, Int8Array]
  | ["int16" | Spelling<"i2">, Int16Array]
  | ["int32" | Spelling<"i4">, Int32Array]
  | ["int64" | Spelling<"i8">, BigInt64Array]
  | ["uint8" | Spelling<"u1">, Uint8Array]
  | ["uint16" | Spelling<"u2">, Uint16Array]
  | ["uint32" | Spelling<"u4">, Uint32Array]
  | ["uint64" | Spelling<"u8">, BigUint64Array]
  | ["float16" | "float32" | "complex64" | Spelling<"f2" | "f4" | "c8">, Float32Array]
  | [`float${64 | 128}` | `complex${128 | 256}` | Spelling<"f8" | "f16" | "c16" | "c32">, Float64Array]
  | ["bool" | Spelling<"b1" | "?">, boolean[]]
  | ["string" | Bytes<"S" | "a"> | `S${number}`, string[]]
  | [Bytes<"V"> | `V${number}`, Uint8Array[]]
  | ["reference" | "regionReference", (Reference | null)[]]
  | [Dates<DateUnit>, Date[]]
  | [Dates<Exclude<TimeUnit, DateUnit>> | Durations, BigInt64Array];

type ReadingOf<D, R = Readings> = R extends [infer Names, infer Read]
  ? D extends Names
    ? Read
    : never
  : never;

/** Whether `D` leaves a name open, as `string`, `int${number}` and the composites of `Dtype` itself do. */
type IsOpen<D, Composite = Exclude<Dtype, string>> = D extends string
  ? {} extends Record<D, true>
    ? true
    : false
  : Composite extends D
    ? true
    : false;

/** A dtype that is spelt right needs nothing more. Any other is left to the running call, or judged part by part. */
type Doubt<D> = D extends SpeltDtype
  ? never
  : true extends IsOpen<D>
    ? "open"
    : D extends CheckedParts<D>
      ? "open"
      : "inParts";

type CheckedParts<D> = D extends { fields: infer F }
  ? { fields: { [Name in keyof F]: Checked<F[Name]> } }
  : D extends { array: infer Inner }
    ? { array: Checked<Inner>; shape: readonly number[] }
    : D extends { vlen: infer Inner }
      ? { vlen: Checked<Inner> }
      : D extends { enum: unknown; base?: infer Base }
        ? { enum: Record<string, number | bigint>; base?: Checked<Base> }
        : never;

/** A dtype in which every name is one that exists. */
type SpeltDtype =
  | DtypeName
  | Readings[0]
  | { fields: Record<string, SpeltDtype> }
  | { enum: Record<string, number | bigint>; base?: SpeltDtype }
  | { array: SpeltDtype; shape: readonly number[] }
  | { vlen: SpeltDtype };

/** As a look-up, this judges a caller's type parameter by its constraint. A conditional type would refuse it. */
type Checked<D> = SpeltDtype | { open: Dtype; inParts: CheckedParts<D> }[Doubt<D>];

/** The dtype `D` as an argument. A misspelt name does not compile, and a `string` is checked when the call runs. */
export type CheckedDtype<D> = D & NoInfer<Checked<D>>;

/**
 * The same check where no result depends on `D`. It may infer only a part of a union, but its errors suggest the right
 * name. The conditional type holds no value, and is what `D` is inferred from.
 */
export type SpellChecked<D> = Checked<D> | ([D] extends [never] ? D : never);

/** `Takes<D> extends Takes<string>` asks whether `D` is unknown. `string extends D` would make a `Dataset<D>` invariant. */
type Takes<D> = (dtype: D) => void;

/** The dtype of a new handle. One that is only a `string` or a `Dtype` says nothing. */
export type Told<D> = Takes<D> extends Takes<string> ? AnyDtype : D;

/** The fields `r` and `i` may be h5py's complex numbers, and the members `FALSE` and `TRUE` its booleans. */
type HasKeys<T, Keys> = [keyof T, Keys] extends [Keys, keyof T] ? true : false;

type CompositeValues<D> = D extends { fields: infer F }
  ? HasKeys<F, "r" | "i"> extends true
    ? Values
    : RowOf<F>[]
  : D extends { array: infer Inner }
    ? ValuesOf<Inner>
    : D extends { vlen: infer Inner }
      ? ValuesOf<Inner>[]
      : D extends { enum: infer Members }
        ? HasKeys<Members, "FALSE" | "TRUE"> extends true
          ? Values
          : ValuesOf<D extends { base: infer Base } ? Base : "base" extends keyof D ? Dtype : "int32">
        : Values;

type RowOf<F> = string extends keyof F ? Row : { -readonly [Name in keyof F]: ValueOf<F[Name]> };

/** What a read of the dtype `D` gives: `Uint16Array` for `"uint16"`, and an array of typed rows for `{ fields }`. */
export type ValuesOf<D> =
  Takes<D> extends Takes<string> ? Values : D extends Readings[0] ? ReadingOf<D> : CompositeValues<D>;

/** One element of the dtype `D`: a `number` for `"uint16"`, and a typed row for `{ fields }`. */
export type ValueOf<D> =
  Takes<D> extends Takes<string>
    ? Value
    : D extends ComplexName | { array: unknown }
      ? ValuesOf<D>
      : ValuesOf<D> extends infer Read extends ArrayLike<unknown>
        ? Read[number]
        : never;

/** The dtype of one field of `D`, or of rows of a list of its fields. */
export type Projected<D, Chosen> =
  Takes<D> extends Takes<string>
    ? Dtype
    : D extends { fields: infer F }
      ? Chosen extends keyof F
        ? F[Chosen]
        : Chosen extends readonly [keyof F, ...(keyof F)[]]
          ? { fields: Pick<F, Chosen[number]> }
          : Dtype
      : Dtype;

type TypedArrays = {
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array | Uint8ClampedArray;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  float32: Float32Array;
  float64: Float64Array;
};

type Scalars = {
  float64: number;
  int64: bigint;
  bool: boolean;
  string: string;
  "datetime64[ms]": Date;
};

type NameIn<Table, T> = { [Name in keyof Table]: T extends Table[Name] ? Name : never }[keyof Table];
type Scalar = Scalars[keyof Scalars];

/** The dtype that data gets without one. An array that may be empty says nothing, unless it is one of numbers. */
export type InferredDtype<T> = 0 extends 1 & T
  ? AnyDtype
  : T extends NumericArray | Uint8ClampedArray
    ? NameIn<TypedArrays, T>
    : T extends Scalar
      ? NameIn<Scalars, T>
      : T extends readonly [infer First, ...unknown[]]
        ? InferredDtype<First>
        : T extends readonly number[] | readonly (readonly number[])[]
          ? "float64"
          : T extends Record<string, Scalar>
            ? { fields: { -readonly [Name in keyof T]: NameIn<Scalars, T[Name]> } }
            : AnyDtype;

/** A dtype or a named type, as an argument. */
export type DtypeArgument<D> = SpellChecked<D> | NamedDtype;

/** The fields that a row of the type `T` surely lacks. */
type Lacking<F, T> = T extends Scalar | Reference | null | ArrayLike<unknown>
  ? never
  : [keyof T] extends [never]
    ? never
    : Exclude<`${keyof F & (string | number)}`, `${keyof T & (string | number)}`>;

type Completeness<F, T> = T extends unknown
  ? string extends keyof F
    ? "whole"
    : [Lacking<F, T extends readonly (infer Item)[] ? Item : T>] extends [never]
      ? "whole"
      : "lacking"
  : never;

/** Keeps rows that lack a field of `D` from compiling. Their values are checked when the call runs. */
export type WithFieldsOf<D, T> =
  Takes<D> extends Takes<string>
    ? unknown
    : D extends { fields: infer F }
      ? HasKeys<F, "r" | "i"> extends true
        ? unknown
        : {
            whole: unknown;
            lacking: Record<keyof F, unknown> | readonly Record<keyof F, unknown>[];
          }[Completeness<F, T>]
      : unknown;
