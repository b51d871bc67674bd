// The small file through which the owners of one open period speak to each other. Each keeps it open and reads its
// bytes, so no cached name can hide them. Every field is written by itself, since its neighbours are other hosts'.
//
//    0  1 once the open period has ended
//    1  1 once a coordinator has tried to take over from another machine
//    8  a question: 8 random bytes from a coordinator that doubts whether the owner runs
//   16  the owner's answer: the question, its term's number (4 bytes, little-endian), and the id of its epoch
//       (8 bytes) if it hears no other host, else zeros
//   64  a byte for each term, which is 1 once that is over
//
// Bytes past its end count as zeros, so it means the same after a power cut. Its version is that of `owner.json`.
import { readFully, readWhole, writeFully } from "../disk-io.ts";
import type { DiskFile } from "../environment.ts";

const AT = { ended: 0, moved: 1, question: 8, answer: 16, term: 24, cutOffEpoch: 28, marks: 64 };
const ANSWER_BYTES = 20;
/** Written ahead, so that a full disk can be recovered. */
const FIRST_BYTES = 512;

export interface Answer {
  question: string;
  term: number;
  cutOffEpoch: string;
}

export interface FenceState {
  /** Whether the term that was asked about is over. */
  isOver: boolean;
  question: string;
  answer: Answer;
}

export class Fence {
  readonly file: DiskFile;

  constructor(file: DiskFile) {
    this.file = file;
  }

  /** For a new one. */
  fill(): Promise<void> {
    return this.write(0, Buffer.alloc(FIRST_BYTES));
  }

  async read(term: number): Promise<FenceState> {
    const bytes = Buffer.alloc(AT.marks + term + 1);
    await readFully(this.file, [bytes], 0);
    const id = (at: number): string => bytes.toString("hex", at, at + 8);
    return {
      isOver: bytes[AT.ended] !== 0 || bytes[AT.marks + term] !== 0,
      question: id(AT.question),
      answer: { question: id(AT.answer), term: bytes.readUInt32LE(AT.term), cutOffEpoch: id(AT.cutOffEpoch) },
    };
  }

  /** The lowest term that has no mark at or above it. */
  async firstUnmarked(): Promise<number> {
    return (await readWhole(this.file)).subarray(AT.marks).lastIndexOf(1) + 1;
  }

  /** Marks are never taken back, so a late write does no harm. */
  endTermsBelow(term: number): Promise<void> {
    return this.write(AT.marks, Buffer.alloc(term, 1));
  }

  /** With the folder's lock. */
  setEnded(hasEnded: boolean): Promise<void> {
    return this.write(AT.ended, Buffer.of(Number(hasEnded)));
  }

  /** Whether the owner may have been on another machine than the record says, which a full disk keeps from changing. */
  async hasMoved(): Promise<boolean> {
    const byte = Buffer.alloc(1);
    await readFully(this.file, [byte], AT.moved);
    return byte[0] !== 0;
  }

  setMoved(): Promise<void> {
    return this.write(AT.moved, Buffer.of(1));
  }

  ask(question: string): Promise<void> {
    return this.write(AT.question, Buffer.from(question, "hex"));
  }

  answer({ question, term, cutOffEpoch }: Answer): Promise<void> {
    const bytes = Buffer.alloc(ANSWER_BYTES);
    bytes.write(question, "hex");
    bytes.writeUInt32LE(term, AT.term - AT.answer);
    bytes.write(cutOffEpoch, AT.cutOffEpoch - AT.answer, "hex");
    return this.write(AT.answer, bytes);
  }

  /** Every owner shares its lock, also one that has been replaced and does not know yet. Not for an owner to ask. */
  isVacant(): boolean {
    const isVacant = this.file.tryLock("exclusive");
    this.file.unlock();
    return isVacant;
  }

  private write(position: number, bytes: Uint8Array): Promise<void> {
    return writeFully(this.file, [bytes], position);
  }
}
