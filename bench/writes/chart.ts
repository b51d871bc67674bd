// The headline chart: h5coord beside its peer, each pair on a scale of its own.

export interface Pair {
  title: string;
  unit: string;
  peer: string;
  ours: number;
  theirs: number;
}

const WIDTH = 790;
const LEFT = 220;
const MAX_BAR = 340;
const PAIR_HEIGHT = 52;

function bar(y: number, share: number, colour: string, label: string): string {
  const width = Math.round(share * MAX_BAR);
  return (
    `<rect x="${LEFT}" y="${y}" width="${width}" height="17" fill="${colour}"/>` +
    `<text x="${LEFT + width + 6}" y="${y + 13}">${label}</text>`
  );
}

export function drawChart(pairs: readonly Pair[], caption: string): string {
  const height = PAIR_HEIGHT * pairs.length + 40;
  const rows = pairs.map(({ title, unit, peer, ours, theirs }, index) => {
    const y = 12 + PAIR_HEIGHT * index;
    const most = Math.max(ours, theirs);
    const amount = (rate: number): string => `${Math.round(rate).toLocaleString("en")}${unit}`;
    return (
      `<text x="${LEFT - 10}" y="${y + 23}" text-anchor="end" font-weight="bold">${title}</text>` +
      bar(y, ours / most, "#1f6feb", `h5coord: ${amount(ours)} (${(ours / theirs).toFixed(1)}x)`) +
      bar(y + 19, theirs / most, "#9aa4af", `h5py, ${peer}: ${amount(theirs)}`)
    );
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="${WIDTH}" height="${height}" fill="white"/>`,
    ...rows,
    `<text x="${LEFT}" y="${height - 12}" fill="#57606a">${caption}</text>`,
    "</svg>\n",
  ].join("\n");
}
