// Runs in the browser: queries a second, as stacked bars.
import { KIND_LABELS } from "../report/labels.js";
import type { Counts, Report } from "../../resolver/metrics/findings.js";
import { type Element, byId, clockTime, el, figure, shape } from "./dom.js";

type Kind = keyof Counts;

export const RANGES = {
  "10 min": { series: "hour", bars: 60, barMs: 10_000 },
  "1 hour": { series: "hour", bars: 60, barMs: 60_000 },
  "24 hours": { series: "day", bars: 96, barMs: 900_000 },
} as const;

const STACK = Object.keys(KIND_LABELS) as Kind[];
const PLOT = { left: 46, top: 8, height: 150, below: 22 };

export function drawChart(report: Report, range: keyof typeof RANGES): void {
  const { series, bars, barMs } = RANGES[range];
  const first = Math.floor(Date.parse(report.time) / barMs) - bars + 1;
  const stacks = Array.from({ length: bars }, () => STACK.map(() => 0));
  for (const point of report[series].points) {
    const stack = stacks[Math.min(Math.floor(Date.parse(point.time) / barMs) - first, bars - 1)] as
      | number[]
      | undefined;
    stack?.forEach((_, i) => (stack[i] += point[STACK[i]]));
  }
  const most = Math.max(...stacks.map((stack) => stack.reduce((sum, queries) => sum + queries)), 1);
  const topRate = roundUp((1000 * most) / barMs);
  const width = Math.max(byId("chart").clientWidth, 2 * PLOT.left);
  const pitch = (width - PLOT.left) / bars;
  const base = PLOT.top + PLOT.height;

  const drawBar = (stack: number[], at: number): Element => {
    const x = PLOT.left + at * pitch;
    let y = base;
    const parts = STACK.flatMap((kind, i) => {
      const height = ((1000 * stack[i]) / barMs / topRate) * PLOT.height;
      y -= height;
      return height > 0 ? [shape("rect", { class: kind, x, y, height, width: pitch * 0.8 })] : [];
    });
    const lines = STACK.flatMap((kind, i) => (stack[i] > 0 ? [`${KIND_LABELS[kind]}: ${figure(stack[i])}`] : []));
    const title = shape("title", {}, [clockTime((first + at) * barMs, true), ...lines].join("\n"));
    return shape("g", { class: "bar" }, title, ...parts);
  };
  const levels = [0, 0.5, 1].flatMap((share) => {
    const y = base - share * PLOT.height;
    const rate = (share * topRate).toLocaleString("en-US", { notation: "compact" });
    return [
      shape("line", { x1: PLOT.left, x2: width, y1: y, y2: y }),
      shape("text", { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" }, `${rate}/s`),
    ];
  });
  const every = bars / (range === "10 min" ? 5 : 4);
  const times = stacks.flatMap((_, at) => {
    const x = PLOT.left + at * pitch;
    const isShown = (first + at) % every === 0 && x < width - 20;
    return isShown
      ? [shape("text", { x, y: base + 17, "text-anchor": "middle" }, clockTime((first + at) * barMs, false))]
      : [];
  });
  const size = { width, height: base + PLOT.below, role: "img", "aria-label": `Queries a second over ${range}` };
  byId("chart").replaceChildren(shape("svg", size, ...levels, ...times, ...stacks.map(drawBar)));
  byId("legend").replaceChildren(
    ...STACK.flatMap((kind, i) => {
      const total = stacks.reduce((sum, stack) => sum + stack[i], 0);
      return total > 0 ? [el("li", el(`i.${kind}`), KIND_LABELS[kind], el("b", figure(total)))] : [];
    }),
  );
}

/** To a number whose half is round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}
