// What H5Web uses of the packages ndarray and ndarray-ops. They compile text to code, which the page's policy forbids.

type Elements = { length: number; [index: number]: unknown };

class NdArray {
  readonly data: Elements;
  readonly shape: number[];
  readonly stride: number[];
  readonly offset: number;

  constructor(data: Elements, shape: number[], stride: number[], offset: number) {
    this.data = data;
    this.shape = shape;
    this.stride = stride;
    this.offset = offset;
  }

  /** Such as "float32". */
  get dtype(): string {
    const name = this.data.constructor.name.toLowerCase();
    return name === "array" ? name : name.replace("array", "").replace("clamped", "_clamped");
  }

  get dimension(): number {
    return this.shape.length;
  }

  get size(): number {
    return this.shape.reduce((product, length) => product * length, 1);
  }

  get(...indices: number[]): unknown {
    let at = this.offset;
    for (let axis = 0; axis < this.shape.length; axis++) at += this.stride[axis] * indices[axis];
    return this.data[at];
  }

  /** Fixes the axes that are given an index. */
  pick(...indices: (number | null | undefined)[]): NdArray {
    const isFree = (_: number, axis: number): boolean => (indices[axis] ?? -1) < 0;
    const offset = this.stride.reduce(
      (sum, step, axis) => sum + step * Math.max(0, indices[axis] ?? 0),
      this.offset,
    );
    return new NdArray(this.data, this.shape.filter(isFree), this.stride.filter(isFree), offset);
  }

  transpose(...axes: number[]): NdArray {
    const reordered = (list: number[]): number[] => list.map((_, axis) => list[axes[axis] ?? axis]);
    return new NdArray(this.data, reordered(this.shape), reordered(this.stride), this.offset);
  }
}

export default function ndarray(data: Elements, shape = [data.length]): NdArray {
  const stride = shape.map((_, axis) =>
    shape.slice(axis + 1).reduce((product, length) => product * length, 1),
  );
  return new NdArray(data, [...shape], stride, 0);
}

/** Copies between two arrays of one shape. */
export function assign(to: NdArray, from: NdArray): void {
  const copy = (axis: number, toAt: number, fromAt: number): void => {
    if (axis === to.shape.length) to.data[toAt] = from.data[fromAt];
    else
      for (let i = 0; i < to.shape[axis]; i++)
        copy(axis + 1, toAt + i * to.stride[axis], fromAt + i * from.stride[axis]);
  };
  copy(0, to.offset, from.offset);
}
