// Tables and quantities, for people.

/** The JSON status has the rest. */
export const MAX_ROWS = 200;

export interface Table {
  title: string;
  columns: { title: string; numeric: boolean }[];
  rows: string[][];
  /** How many rows are left out. */
  more: number;
}

/** A column whose title starts with "#" holds numbers. */
export function tableOf(title: string, columns: string[], rows: string[][], count = rows.length): Table {
  return {
    title,
    columns: columns.map((column) => ({ title: column.replace("#", ""), numeric: column.startsWith("#") })),
    rows: rows.slice(0, MAX_ROWS),
    more: Math.max(0, count - MAX_ROWS),
  };
}

export function total<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((sum, item) => sum + of(item), 0);
}

export function bytes(count: number): string {
  const units = ["KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = units.findLastIndex((_, at) => count >= 1024 ** (at + 1));
  return power < 0 ? `${count} B` : `${(count / 1024 ** (power + 1)).toFixed(1)} ${units[power]}`;
}

export function duration(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${(ms / 1000).toFixed(1)} s`;
  if (hours === 0) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}
