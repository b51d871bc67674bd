// Reads what stands in NumPy's square brackets, such as [0, ::2, [1, 3]] or ["time"][-10:].
import { H5CoordError } from "../../../shared/errors.ts";
import type { Fields } from "../../../shared/hdf5/datasets/scattered/fields.ts";

export interface Range {
  start: number | null;
  stop: number | null;
  step: number;
}

/** A list, or lists within lists, in C order. */
export interface IndexArray {
  shape: number[];
  values: (number | boolean)[];
}

/** Null is `None`, which adds an axis. */
export type Index = number | Range | IndexArray | "..." | null;

export interface Subscript {
  indices: Index[];
  fields?: Fields;
}

type Literal = number | boolean | { name: string } | Literal[];

const TOKEN = /"[^"]*"|'[^']*'|\.\.\.|[+-]?[\w.]+|\S/g;
const CLOSING: Partial<Record<string, string>> = { "[": "]", "(": ")" };
const NONE = ["None", "np.newaxis", "numpy.newaxis"];
/** HDF5's limit on axes. */
const MAX_DEPTH = 32;

class Parser {
  readonly #text: string;
  /** The next one is the last. */
  readonly #tokens: string[];

  constructor(text: string) {
    this.#text = text;
    this.#tokens = [...(text.match(TOKEN) ?? [])].reverse();
  }

  parse(): Subscript {
    const subscript: Subscript = { indices: [] };
    while (this.#tokens.length > 0) {
      if (!this.#take("[")) throw this.#unexpected();
      const items = this.#sequence("]", () => this.#item());
      if (items.length === 0) throw this.#invalid("has nothing in its brackets");
      const indices = items.flatMap((item) => this.#sort(item, subscript));
      if (indices.length === 0) continue;
      if (subscript.indices.length > 0) throw this.#invalid("needs all its indices in one pair of brackets");
      subscript.indices = indices;
    }
    return subscript;
  }

  /** Notes the names of fields, and gives the indices. */
  #sort(item: Literal | Range | "..." | null, subscript: Subscript): Index[] {
    if (typeof item === "boolean") throw this.#invalid("has True or False outside a list");
    const list = Array.isArray(item) ? item : [item];
    const names = list.flatMap((each) => (each instanceof Object && "name" in each ? each.name : []));
    if (names.length === 0) return [Array.isArray(item) ? this.#array(item) : (item as Index)];
    if (names.length < list.length) throw this.#invalid("mixes fields and indices in a list");
    const { fields } = subscript;
    subscript.fields = fields === undefined && !Array.isArray(item) ? names[0] : [fields ?? [], names].flat();
    return [];
  }

  #array(list: Literal[]): IndexArray {
    const shape: number[] = [];
    let values: Literal[] = [list];
    while (values.some(Array.isArray)) {
      const { length } = values.find(Array.isArray)!;
      if (!values.every((row) => Array.isArray(row) && row.length === length))
        throw this.#invalid("has lists of different lengths within a list");
      shape.push(length);
      values = values.flat();
    }
    if (["number", "boolean"].some((kind) => values.every((value) => typeof value === kind)))
      return { shape, values: values as IndexArray["values"] };
    throw this.#invalid("has a list that is neither all integers nor all True and False");
  }

  #item(): Literal | Range | "..." | null {
    if (this.#take("...")) return "...";
    // An empty tuple selects everything, and is how h5py reads a scalar.
    if (this.#tokens.at(-2) === ")" && this.#tokens.at(-3) === "]" && this.#take("("))
      return (this.#take(")"), "...");
    const first = this.#tokens.at(-1) === ":" || this.#takeNone() ? null : this.#literal(0);
    if (!this.#take(":")) return first;
    if (first !== null && typeof first !== "number")
      throw this.#invalid("has a slice that starts at no integer");
    const stop = this.#bound();
    const step = (this.#take(":") ? this.#bound() : null) ?? 1;
    if (step === 0) throw this.#invalid("has a step of 0");
    return { start: first, stop, step };
  }

  #bound(): number | null {
    return [":", ",", "]"].includes(this.#tokens.at(-1) ?? "") || this.#takeNone() ? null : this.#integer();
  }

  #literal(depth: number): Literal {
    const token = this.#tokens.at(-1) ?? "";
    const closing = CLOSING[token];
    // Python takes a lone tuple for several indices, and one among others for a list.
    if (token === "(" && depth === 0) throw this.#invalid("has parentheses. Write a list in square brackets");
    if (closing && depth < MAX_DEPTH && this.#take(token))
      return this.#sequence(closing, () => this.#literal(depth + 1));
    if (this.#take("True")) return true;
    if (this.#take("False")) return false;
    return /^(".*"|'.*')$/s.test(token) && this.#take(token) ? { name: token.slice(1, -1) } : this.#integer();
  }

  #integer(): number {
    const token = this.#tokens.at(-1) ?? "";
    if (!/^[+-]?\d+(_\d+)*$/.test(token)) throw this.#unexpected();
    const value = Number(this.#tokens.pop()!.replaceAll("_", "")) + 0;
    if (Number.isSafeInteger(value)) return value;
    throw this.#invalid(`has ${token}, which is too large`);
  }

  #sequence<T>(closing: string, item: () => T): T[] {
    const items: T[] = [];
    while (!this.#take(closing)) {
      items.push(item());
      if (!this.#take(",") && this.#tokens.at(-1) !== closing) throw this.#unexpected();
    }
    return items;
  }

  #take(token: string): boolean {
    return this.#tokens.at(-1) === token && this.#tokens.pop() !== undefined;
  }

  #takeNone(): boolean {
    return NONE.some((name) => this.#take(name));
  }

  #unexpected(): H5CoordError {
    const token = this.#tokens.at(-1);
    return this.#invalid(
      `${token === undefined ? "ends too early" : `cannot have ${token} there`}. ` +
        `Write it as in NumPy, with the names of fields in quotes: [0, 10:20, ::2], [..., [1, 3]] or ["time"]`,
    );
  }

  #invalid(problem: string): H5CoordError {
    return new H5CoordError("INVALID_ARGUMENT", `The selection ${this.#text} ${problem}`);
  }
}

export function parseSubscript(text: string): Subscript {
  return new Parser(text).parse();
}
