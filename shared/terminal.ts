/** Control characters, line breaks, and the marks that change the direction of text. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Users' text on one line, with all that a terminal would act on written as `\u001b`. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escaped);
}

/** The same, but line feeds stay. JSON text keeps its meaning. */
export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}
