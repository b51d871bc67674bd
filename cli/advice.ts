// The library's messages advise programmers. This says the same to someone at a shell, who can only run commands.

/** Each phrase of the library that a command can come to print, with what takes its place. */
export const SHELL_ADVICE: readonly [phrase: string, replacement: string][] = [
  ["compressionLevel", "--compression-level"],
  ["compressionOptions", "--compression-options"],
  ["scaleOffset", "--scale-offset"],
  ["is an array of unsigned 32-bit integers", "takes unsigned 32-bit integers"],
  ["Use smaller chunks.", "Give smaller --chunks."],
  [
    "open it with { externalStorage: true }.",
    'give --external-storage to "h5coord cat", or to "h5coord cp", whose copy has the values inside.',
  ],
  [
    "readChunk, writeChunk and copy work on the stored bytes.",
    '"h5coord cp" copies them as they are stored, if it is given no chunks or filters.',
  ],
  ["cannot be changed. Copy it first.", 'cannot be changed. A copy by "h5coord cp --external-storage" can.'],
  ["; convert it with Number() if that is meant", "; give it as a float if that is meant"],
  ["it must be given as a bigint", "it must be written in full, with no point and no exponent"],
  ["Create it with null in maxShape for an axis that is to grow without limit.", "Append to a new dataset."],
  ["Create it with a maxShape to change that.", "Append to a new dataset."],
  [
    "Put its values into a dataset that is created anew.",
    '"h5coord cp --compression" stores its values anew.',
  ],
  ["Split it up.", "Do it in several smaller commands, or with larger --chunks."],
  ["Take a new one.", "Run the command again."],
  ["Open it again.", "Run the command again."],
  ["Get it again.", "Run the command again."],
  ["Open it in the same way, or wait until", "Wait until"],
  ["Open it through that one.", "Name that one in H5COORD_URL."],
  ["A longer leaseMs rides out pauses.", "A longer --lease rides out pauses."],
  ["Give a longer leaseMs.", "Give a longer --lease."],
  [" spaces. Delete some.", " spaces."],
];

/** JavaScript writes a long integer as 5n. */
const BIGINT_SUFFIX = /(?<=\b\d+)n(?= does not fit)|(?<=cannot hold -?\d+)n\b/g;

export function forShell(message: string): string {
  return SHELL_ADVICE.reduce(
    (text, [phrase, replacement]) => text.replaceAll(phrase, replacement),
    message.replace(BIGINT_SUFFIX, ""),
  );
}
