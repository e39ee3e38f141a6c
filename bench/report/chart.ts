// Bar charts as SVG. The background is clear, and each colour has a contrast of 3:1 or more on white and on near black.
import type { Subject } from "../subjects.js";
import { figure } from "./text.js";

export interface Bar {
  label: string;
  value: number;
  kind: Subject["kind"];
}

/** Each has a scale of its own, which starts at zero. */
export interface Panel {
  title: string;
  bars: Bar[];
}

const WIDTH = 880;
const LINE = 20;
const BAR = 13;
const HEADING = 28;
const GAP = 18;
/** Room for a character of a 12 px label in the widest usual font. */
const CHARACTER = 7;
const VALUE_ROOM = 62;
/** A peer's bar that would dwarf all others is drawn broken off, at this multiple of the next longest. */
const CUT_AT = 1.4;
const DWARFS_AT = 3;
const INK = "#727c87";
const PAINT = { dnsweir: 'fill="#2a7fe0"', peer: 'fill="#848d97"', floor: 'fill="none" stroke="#848d97"' };

function text(x: number, y: number, content: string, attributes = ""): string {
  return `<text x="${x.toFixed(1)}" y="${y}"${attributes}>${escape(content)}</text>`;
}

function escape(content: string): string {
  return content.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** The value at the end of a panel's scale. */
function fullScale(bars: readonly Bar[]): number {
  const [first, second] = bars.toSorted((a, b) => b.value - a.value);
  const dwarfs = bars.length > 3 && first.kind === "peer" && first.value > DWARFS_AT * second.value;
  return (dwarfs && CUT_AT * second.value) || first.value || 1;
}

function drawBar(x: number, y: number, length: number, paint: string, broken: boolean): string {
  const piece = (from: number, width: number): string =>
    `<rect x="${(x + from).toFixed(1)}" y="${y}" width="${width.toFixed(1)}" height="${BAR}" rx="1.5" ${paint}/>`;
  return broken
    ? piece(0, length - 24) + [20, 12, 4].map((back) => piece(length - back, 4)).join("")
    : piece(0, length);
}

function drawPanel({ title, bars }: Panel, left: number, top: number, width: number): string[] {
  const axis = left + CHARACTER * Math.max(...bars.map(({ label }) => label.length)) + 10;
  const longest = fullScale(bars);
  const marks = bars.flatMap(({ label, value, kind }, index) => {
    const y = top + HEADING + index * LINE;
    const length = Math.max(1, Math.min(value / longest, 1) * (left + width - VALUE_ROOM - axis));
    const emphasis = kind === "dnsweir" ? ` ${PAINT.dnsweir}` : "";
    return [
      text(axis - 8, y + 11, label, ` text-anchor="end"${emphasis}`),
      drawBar(axis, y, length, PAINT[kind], value > longest),
      text(axis + length + 6, y + 11, figure(value), emphasis),
    ];
  });
  return [text(left + 2, top + 16, title, ' font-size="13" font-weight="600"'), ...marks];
}

export function chart(description: string, rows: readonly Panel[][]): string {
  const marks: string[] = [];
  let top = 0;
  for (const row of rows) {
    const panels = row
      .map(({ title, bars }) => ({ title, bars: bars.filter(({ value }) => Number.isFinite(value)) }))
      .filter(({ bars }) => bars.length > 0);
    if (panels.length === 0) continue;
    const width = WIDTH / panels.length;
    marks.push(...panels.flatMap((panel, column) => drawPanel(panel, column * width, top, width)));
    top += HEADING + LINE * Math.max(...panels.map(({ bars }) => bars.length)) + GAP;
  }
  const frame = `width="${WIDTH}" height="${top}" viewBox="0 0 ${WIDTH} ${top}" role="img"`;
  const font = `font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12" fill="${INK}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${frame} ${font}>`,
    `<title>${escape(description)}</title>`,
    ...marks,
    "</svg>\n",
  ].join("\n");
}

export function panel<Row extends { title: string; kind: Bar["kind"] }>(
  title: string,
  rows: readonly Row[],
  valueOf: (row: Row) => number,
): Panel {
  return { title, bars: rows.map((row) => ({ label: row.title, value: valueOf(row), kind: row.kind })) };
}
