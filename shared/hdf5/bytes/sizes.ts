/** The widths, in bytes, of a file's addresses and lengths. Pure encoders and decoders take this. */
export interface Sizes {
  readonly offsetSize: number;
  readonly lengthSize: number;
}
