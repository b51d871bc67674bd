// The lines of a text, from a file that can be read again or from a stream that cannot.
import { H5CoordError } from "../../../shared/errors.ts";

const MAX_LINE_CHARACTERS = 2 ** 26;
const LINE = /[^\r\n]*(?:\r\n?|\n)/y;

export interface Line {
  /** From 1. */
  number: number;
  /** With its line end, which a quoted cell keeps. */
  text: string;
}

/** Lines come in pieces, each of which holds what had arrived by then. */
export interface TextInput {
  source: string;
  isStream: boolean;
  /** In bytes, where it is known. */
  size?: number;
  /** Reads from the start, and leaves it possible to do so again. */
  peek(): AsyncIterable<Line[]>;
  /** Reads from the start for the last time. */
  drain(): AsyncIterable<Line[]>;
}

function encodingOf(start: Buffer, given = "utf-8"): string {
  const mark = start.toString("hex", 0, 2);
  return mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : given;
}

export async function* linesOf(
  chunks: AsyncIterable<Buffer>,
  source: string,
  encoding?: string,
): AsyncGenerator<Line[]> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let [rest, number, afterReturn] = ["", 0, false];
  for await (const chunk of chunks) {
    decoder ??= new TextDecoder(encodingOf(chunk, encoding));
    const text = decoder.decode(chunk, { stream: true });
    if (text === "") continue;
    if (rest.length > MAX_LINE_CHARACTERS)
      throw new H5CoordError("INVALID_ARGUMENT", `Line ${number + 1} of ${source} is longer than 64 MiB`);
    const lines: Line[] = [];
    let at = 0;
    for (let match; (LINE.lastIndex = at), (match = LINE.exec(text)); rest = "") {
      // A line that ends in CR is given at once, so the LF that may follow is no new line.
      if (!(at === 0 && afterReturn && match[0] === "\n")) number++;
      lines.push({ number, text: rest + match[0] });
      at += match[0].length;
    }
    rest += text.slice(at);
    afterReturn = text.endsWith("\r");
    yield lines;
  }
  rest += decoder?.decode() ?? "";
  if (rest) yield [{ number: number + 1, text: rest }];
}

export function textOfStream(pieces: AsyncIterator<Line[]>, source: string): TextInput {
  const kept: Line[][] = [];
  async function* read(keep: boolean): AsyncGenerator<Line[]> {
    yield* kept;
    for (let next = await pieces.next(); !next.done; next = await pieces.next()) {
      if (keep) kept.push(next.value);
      yield next.value;
    }
  }
  return { source, isStream: true, peek: () => read(true), drain: () => read(false) };
}
