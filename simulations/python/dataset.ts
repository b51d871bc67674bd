// A dataset as the Python package reaches it: values by columns, and wide rows straight to and from the disk.
import { H5CoordError } from "../../shared/errors.ts";
import {
  product,
  resolveSelection,
  type Selection,
  type Slab,
  slabSize,
} from "../../shared/hdf5/datasets/selection.ts";
import { slabToWire } from "../../shared/hdf5/operations/content.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import type { WorkloadDataset } from "../hdf5/api.ts";
import { type Contents, WIDE } from "../hdf5/model.ts";
import { Again } from "./channel.ts";
import type { PythonSession } from "./session.ts";

export type Caller = <T>(call: () => Promise<T>) => Promise<T>;

/** What `hdf5.get` says of a dataset. */
interface Found {
  readonly address: number;
  readonly path: string;
  readonly signature: number;
  readonly shape: number[];
  readonly dtype: unknown;
}

const NUMBER_BYTES = 4;
const DIRECT_ABOVE = 64 * 1024;
const STAGED_RUN_BYTES = 16 * 1024;

export function toColumns(values: Contents): Uint8Array {
  if (values instanceof Int32Array)
    return new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  const texts = values.map((text) => Buffer.from(text));
  return Buffer.concat([new Uint8Array(Uint32Array.from(texts, ({ length }) => length).buffer), ...texts]);
}

export function toNumbers(bytes: Uint8Array): Int32Array {
  return new Int32Array(Uint8Array.from(bytes).buffer);
}

function toTexts(bytes: Uint8Array, count: number): string[] {
  let at = count * NUMBER_BYTES;
  return Array.from(toNumbers(bytes.subarray(0, at)), (length) =>
    Buffer.from(bytes.subarray(at, (at += length))).toString(),
  );
}

/** Writes each `width` values to reserved space, and gives where they lie. Undefined where they travel in the message. */
export async function stageRows(
  session: PythonSession,
  values: Contents,
  width: number,
): Promise<number[][] | undefined> {
  const { channel } = session;
  if (width < WIDE) return undefined;
  if (!channel.link && session.attempt) throw new Again();
  await channel.connected();
  const { disk } = channel;
  if (!disk) return undefined;
  const [bytes, size] = [toColumns(values), width * NUMBER_BYTES];
  const pieces: number[][] = [];
  for (let at = 0; at < bytes.length; at += size) {
    const { address } = await session.request("reserve", { kind: "raw", size });
    await disk.write(address as number, bytes.subarray(at, at + size));
    pieces.push([address as number, size]);
  }
  await disk.sync();
  return pieces;
}

export class PythonDataset implements WorkloadDataset {
  private readonly session: PythonSession;
  private readonly call: Caller;
  private readonly found: Found;
  private readonly at: object;
  private readonly row: number[];

  constructor(session: PythonSession, call: Caller, { object, mark }: Message) {
    this.session = session;
    this.call = call;
    const found = (this.found = object as Found);
    this.at = { address: found.address, path: found.path, signature: found.signature, mark };
    this.row = found.shape.slice(1);
  }

  read(): Promise<{ data: Contents }> {
    const { session, at, row } = this;
    return this.call(async () => {
      const shape = (await session.view("shape", { at, args: {} })).shape as number[];
      const isText = typeof this.found.dtype !== "string";
      if (shape[0] === 0) return { data: isText ? [] : new Int32Array(0) };
      const slab = shape.flatMap((length) => [0, length, 1]);
      if (shape.at(-1)! >= WIDE && session.channel.disk) {
        const pieces = row[0] === WIDE ? shape[0] : 1;
        const data = await session.transaction(false, () =>
          this.readLocated(slab, pieces, product(shape) / pieces),
        );
        if (data) return { data };
      }
      const { bytes = new Uint8Array(0) } = await session.view("read", { at, args: { slabs: [slab] } });
      return { data: isText ? toTexts(bytes, shape[0]) : toNumbers(bytes) };
    });
  }

  append(rows: Contents): Promise<number> {
    const shape = [rows.length / (this.row[0] ?? 1), ...this.row];
    return this.call(async () => {
      const { content, ...bulk } = await this.contentOf(rows, 0, shape[0]);
      const args = bulk.pieces ? { shape, content, phase: 0, aligned: true } : { shape };
      return (await this.session.change("append", { at: this.at, args, ...bulk })).start as number;
    });
  }

  write(selection: Selection, values: Contents | number): Promise<void> {
    const { slab } = resolveSelection(selection, this.found.shape);
    const rows = typeof values === "number" ? new Int32Array(slabSize(slab)).fill(values) : values;
    if (this.row[0] > WIDE) return this.call(() => this.writeContiguous(slab, rows));
    const [{ start, count }] = slab;
    return this.call(async () => {
      const { content, ...bulk } = await this.contentOf(rows, start, count, slabToWire(slab.slice(1)));
      await this.session.change("writeContent", { at: this.at, args: { content }, ...bulk });
    });
  }

  private async writeContiguous(slab: Slab, values: Contents): Promise<void> {
    const { session, at } = this;
    const run = slab[1].step === 1 ? slab[1].count : 1;
    const isStaged = values.length * NUMBER_BYTES > DIRECT_ABOVE && run * NUMBER_BYTES >= STAGED_RUN_BYTES;
    const pieces = isStaged ? await stageRows(session, values, values.length) : undefined;
    const slabs = [slabToWire(slab)];
    const content = { slabs: pieces ? [] : slabs, chunks: [], blocks: pieces ? slabs : [], origin: 0 };
    await session.change("writeContent", {
      at,
      args: { content },
      pieces,
      bytes: pieces ? undefined : toColumns(values),
    });
  }

  private async contentOf(
    rows: Contents,
    start: number,
    count: number,
    across = this.row.flatMap((length) => [0, length, 1]),
  ): Promise<{ content: object; pieces?: number[][]; bytes?: Uint8Array }> {
    const pieces = await stageRows(this.session, rows, this.row[0] ?? 1);
    const content = { slabs: [], chunks: [], blocks: [], origin: 0 };
    if (pieces)
      return { content: { ...content, chunks: pieces.map((_, index) => [start + index, 0]) }, pieces };
    const slab = [start, count, 1, ...across];
    return { content: { ...content, slabs: [slab] }, bytes: toColumns(rows) };
  }

  /** Each piece is a row of that width. The bytes count only if the transaction ends well. Undefined where they lie elsewhere for now. */
  private async readLocated(slab: number[], rows: number, width: number): Promise<Int32Array | undefined> {
    const { session } = this;
    const answer = await session.view("locate", { at: this.at, args: { slab, last: true } });
    const { disk } = session.channel;
    if (!disk) throw new Again();
    const bytes = answer.bytes as Uint8Array | undefined;
    if (!bytes?.length) return undefined;
    let at = NUMBER_BYTES + 8 * (3 * rows + 2 * (answer.patches as number));
    const numbers = new Float64Array(Uint8Array.from(bytes.subarray(NUMBER_BYTES, at)).buffer);
    const patches = Array.from({ length: answer.patches as number }, (_, index): [number, Uint8Array] => {
      const [address, length] = numbers.subarray(3 * rows + 2 * index);
      return [address, bytes.subarray(at, (at += length))];
    });
    const values = new Uint8Array(rows * width * NUMBER_BYTES);
    for (let row = 0; row < rows; row++) {
      const [address, size] = numbers.subarray(3 * row);
      const into = values.subarray(row * width * NUMBER_BYTES).subarray(0, size);
      let known = address + (size > 0 ? await disk.read(address, into) : 0);
      for (const [start, patch] of patches) {
        const [first, last] = [Math.max(start, address), Math.min(start + patch.length, address + size)];
        if (first < last) into.set(patch.subarray(first - start, last - start), first - address);
        if (first <= known) known = Math.max(known, last);
      }
      if (known < address + size)
        throw new H5CoordError("CORRUPT", `The file ends before the values at ${address}`);
    }
    return new Int32Array(values.buffer);
  }
}
