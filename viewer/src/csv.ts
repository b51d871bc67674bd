// The CSV of "Export". H5Web's own leaves text bare, so a comma would shift a row and a spreadsheet would run a formula.
import { guard } from "../../cli/file-commands/table/cells.ts";
import { lengthsOf, type Part, type ValueType } from "../../cli/view/messages.ts";

function textCell(text: string): string {
  const guarded = guard(text);
  return /^$|[\s",;|]|^#/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

function cellOf(type: ValueType, element: unknown): string {
  if (type.class === "Compound")
    return type.fields.map(([, field], i) => cellOf(field, (element as unknown[])[i])).join();
  if (type.class === "Complex") {
    const [real, imaginary] = element as number[];
    return `${real}${imaginary < 0 ? "" : "+"}${imaginary}j`;
  }
  const text = type.class === "Enumeration" ? type.mapping[element as number] : element;
  return typeof text === "string" ? textCell(text) : String(element);
}

/** Of text, complex numbers or compound rows. */
export function tableCsv(type: ValueType, part: Part, elements: ArrayLike<unknown>): string {
  const [, width = 1] = lengthsOf(part);
  const header = type.class === "Compound" ? `${type.fields.map(([name]) => textCell(name)).join()}\n` : "";
  const cells = Array.from(elements, (each, i) => cellOf(type, each) + ((i + 1) % width === 0 ? "\n" : ","));
  return header + cells.join("");
}

/** H5Web's CSV of numbers has the axis and the errors of a curve too, under labels that come from the file. */
export function withLabelsAsText(csv: string): string {
  return csv.replace(/[^,\n]+/g, (cell) =>
    cell === "NaN" || !Number.isNaN(Number(cell)) ? cell : textCell(cell),
  );
}
