// A report for a terminal. It may have come over the network, so every string of it goes through `safeText`.
import { type Style, count, percent, plural, safeText, table, wrap } from "../../base/terminal.js";
import { KINDS } from "../../resolver/metrics/tally-timeline.js";
import { duration } from "./conclude.js";
import { KIND_LABELS, filterRecent, who } from "./labels.js";
import type { Audit, NameRow, Report, Upstream } from "../../resolver/metrics/findings.js";

const BARS = "▁▂▃▄▅▆▇█";
const MINUTES = 60;
const CLIENTS_OF_NAME = 2;

export interface View {
  /** Rows in each list. */
  top: number;
  /** Keeps the recent verdicts that have all its words. */
  filter: string;
}

export function renderReport(report: Report, { top, filter }: View, style: Style): string {
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? ["", style.bold(title), ...lines] : [];
  const heading = (...cells: string[]): string[] => cells.map(style.dim);
  const { audit, saved, clients, upstreams } = report;
  const isAudit = report.nodes.every(({ mode }) => mode === "audit" || mode === "off");
  const recent = filterRecent(report, filter).map(({ time, name, type, rule, action, rcode, times, ...from }) =>
    [time.slice(11, 19), who(from), name, type, rule, action, rcode, times > 1 ? `×${times}` : ""].map((cell) =>
      safeText(cell),
    ),
  );
  const advice = Object.entries(report.advice).flatMap(([rule, { why, cure }]) => [
    `  ${style.cyan(rule)}`,
    ...wrap(`${why} ${cure}`.trim(), "    "),
  ]);
  const lines = [
    ...report.nodes.map(({ name, version, mode, since, problem }) => {
      const age = duration((Date.parse(report.time) - Date.parse(since)) / 1000);
      const line = safeText(`${name}: dnsweir ${version}, firewall ${mode}, up ${age}`);
      return problem ? `${line}. ${style.red(safeText(`Not ready: ${problem}`))}` : line;
    }),
    ...section("Can I enforce?", audit ? auditLines(audit, top, style) : []),
    ...section(`${plural(report.queries, "query", "queries")}, and the last hour by the minute`, outcomeLines(report)),
    ...section(isAudit ? "Lookups that enforcing would save" : "Lookups saved", [
      `  ${count(saved.total)}: ${plural(saved.walkSteps, "walk step")} ended early, and ${plural(saved.leaks, "leak")}`,
    ]),
    ...section("Top leaking names", report.leaks.length > 0 ? nameLines(report.leaks, top, style) : ["  None."]),
    ...section(
      "Top leaking clients",
      table(
        clients.slice(0, top).map((client) => [count(client.queries), safeText(who(client))]),
        "r",
      ),
    ),
    ...section("Forwarded, and missing upstream", nameLines(report.missing, top, style)),
    ...(report.exact
      ? []
      : ["", style.dim("  Rare names were dropped from these lists, and counts are lower bounds.")]),
    ...section("Why, and what to change", advice),
    ...section(
      "Upstreams",
      table(
        [
          heading("server", "route", "state", "queries", "mean", "failures"),
          ...upstreams.map((upstream) => upstreamCells(upstream, style)),
        ],
        "lllrr",
      ),
    ),
    ...section("Recent verdicts (UTC)", table(recent.slice(0, top))),
  ];
  return `${lines.join("\n")}\n`;
}

function auditLines(audit: Audit, top: number, style: Style): string[] {
  const paint = { yes: style.green, "so-far": style.yellow, no: style.red }[audit.canEnforce];
  const allow =
    audit.allowYaml && `\nAdd this to the config, and these names keep their answers:\n\n${audit.allowYaml}`;
  return [
    `  ${paint(audit.headline)}`,
    ...audit.caveats.flatMap((caveat) => wrap(safeText(caveat), "  ")),
    ...(audit.changes.length > 0 ? ["", ...nameLines(audit.changes, top, style)] : []),
    ...(allow ? [allow.trimEnd()] : []),
  ];
}

function outcomeLines({ outcomes, queries, hour, time }: Report): string[] {
  const rows = KINDS.filter((kind) => outcomes[kind] > 0).map((kind) => {
    const minutes = Array.from({ length: MINUTES }, () => 0);
    for (const point of hour.points) {
      const age = Math.max(Math.floor((Date.parse(time) - Date.parse(point.time)) / 60_000), 0);
      if (age < MINUTES) minutes[MINUTES - 1 - age] += point[kind];
    }
    const most = Math.max(...minutes);
    const bars = minutes.map((value) => (value > 0 ? BARS[Math.ceil((BARS.length * value) / most) - 1] : "·"));
    return [KIND_LABELS[kind], count(outcomes[kind]), percent(outcomes[kind], queries), bars.join("")];
  });
  return rows.length > 0 ? table(rows, "lrr") : ["  None yet."];
}

function nameLines(rows: NameRow[], top: number, style: Style): string[] {
  const cells = rows.slice(0, top).map(({ queries, name, rule, clients }) => {
    const others = clients.length > CLIENTS_OF_NAME ? ` and ${clients.length - CLIENTS_OF_NAME} more` : "";
    const from = clients.slice(0, CLIENTS_OF_NAME).map(who).join(", ") + others;
    return [count(queries), safeText(name), style.cyan(safeText(rule)), safeText(from)];
  });
  const more = rows.length > top ? [style.dim(`  and ${count(rows.length - top)} more: raise --top`)] : [];
  return [...table(cells, "r"), ...more];
}

function upstreamCells(upstream: Upstream, style: Style): string[] {
  const { node, address, route, down, queries, replies, replySeconds, failures } = upstream;
  const causes = Object.entries(failures).map(([cause, times]) => `${count(times)} ${cause}`);
  return [
    safeText(node ? `${address} from ${node}` : address),
    safeText(route),
    down ? style.red(safeText(`down: ${down}`)) : style.green("up"),
    count(queries),
    replies > 0 ? `${((1000 * replySeconds) / replies).toFixed(1)} ms` : "-",
    safeText(causes.join(", ")),
  ];
}
