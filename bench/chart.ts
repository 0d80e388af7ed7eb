// Draws the chart of docs/performance.md: `npm run -s bench -- --json | node bench/dist/chart.js`
import { json } from "node:stream/consumers";

interface Row {
  readonly measure: string;
  readonly contender: string;
  readonly ratio?: number;
}

const { rows } = (await json(process.stdin)) as { rows: Row[] };
// Many clusters have a table of their own, against another Go program.
const bars = rows.filter(
  ({ measure, contender, ratio }) =>
    contender === "keelson" && ratio !== undefined && !/clusters/i.test(measure),
);
const left = 340;
const rowHeight = 24;
const top = 40;
const unit = 380 / Math.max(1, ...bars.map(({ ratio = 0 }) => ratio));
const height = top + bars.length * rowHeight + 10;

const shapes = bars.map(({ measure, ratio = 0 }, index) => {
  const y = top + index * rowHeight;
  const label = measure.replace(/, (MiB|ms|us)$/, "");
  const width = Math.round(ratio * unit);
  return `<text x="${left - 8}" y="${y + 13}" text-anchor="end">${label}</text>
<rect x="${left}" y="${y}" width="${width}" height="17" fill="${ratio <= 1 ? "#2b7bba" : "#d9822b"}"/>
<text x="${left + width + 5}" y="${y + 13}">${ratio.toFixed(2)}</text>`;
});
console.log(`<svg xmlns="http://www.w3.org/2000/svg" width="780" height="${height}" font-family="sans-serif" font-size="13">
<rect width="780" height="${height}" fill="white"/>
<text x="${left + unit}" y="22" text-anchor="middle">controller-runtime = 1 (lower is better)</text>
<line x1="${left + unit}" x2="${left + unit}" y1="30" y2="${height}" stroke="#999"/>
${shapes.join("\n")}
</svg>`);
