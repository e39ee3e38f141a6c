// Runs in the browser: the parts of the page that show a report.
import { filterRecent } from "../report/labels.js";
import type { Audit, Client, NameRow, Report } from "../../resolver/metrics/findings.js";
import { actionTag, explainLink } from "./box.js";
import { type Child, type Element, clockTime, el, figure, grid, snippet } from "./dom.js";

const NAMED_IN_ROW = 2;

/** Cuts a list to what is shown, and gives the button that shows more. */
export type Pager = <T>(rows: T[]) => [shown: T[], more: Element[]];

export function auditParts(report: Report, audit: Audit, page: Pager): Child[] {
  const { headline, caveats, changes, allowYaml } = audit;
  return [
    el("h2", "Can I enforce?"),
    el("p.headline", headline),
    ...caveats.map((caveat) => el("p.note", caveat)),
    ...(changes.length > 0 ? nameGrid(report, changes, page) : []),
    ...(allowYaml ? [el("h3", "Add this to the config, and these names keep their answers"), snippet(allowYaml)] : []),
  ];
}

export function tileParts({ nodes: [{ mode }], queries, outcomes, saved, clients }: Report): Child[] {
  const tile = (kind: string, title: string, value: string, detail: string): Element =>
    el("section.tile", el("h2", el(`i.${kind}`), title), el("strong", value), el("p.quiet", detail));
  const looked = outcomes.cached + outcomes.forwarded;
  const isAudit = mode === "audit";
  return [
    tile(
      "forwarded",
      "Queries",
      figure(queries),
      `${figure(outcomes.failed)} failed, ${figure(outcomes.rejected)} refused`,
    ),
    tile(
      isAudit ? "wouldDeny" : "denied",
      isAudit ? "Leaks let through" : "Leaks stopped",
      figure(saved.leaks),
      `from ${figure(clients.length)} ${clients.length === 1 ? "client" : "clients"}`,
    ),
    tile(
      "saved",
      isAudit ? "Lookups to be saved" : "Lookups saved",
      figure(saved.total),
      `the leaks, and ${figure(saved.walkSteps)} walk steps`,
    ),
    tile(
      "cached",
      "From the cache",
      looked > 0 ? `${figure((100 * outcomes.cached) / looked)}%` : "–",
      `${figure(outcomes.cached)} answers`,
    ),
  ];
}

export const LEAK_VIEWS = {
  "By name": (report: Report, page: Pager): Child[] =>
    report.leaks.length > 0
      ? [...nameGrid(report, report.leaks, page), ...footnotes(report, report.leaks)]
      : [
          el(
            "p.empty",
            report.nodes[0].mode === "off" ? "The firewall is off, so nothing is judged." : "No leak has been seen.",
          ),
        ],

  "By client": (report: Report, page: Pager): Child[] => {
    const [shown, more] = page(report.clients);
    const namesOf = ({ client }: Client): Element => {
      const own = report.leaks.flatMap((row) =>
        row.clients.filter((from) => from.client === client).map((from) => ({ row, from })),
      );
      const lines = own
        .sort((a, b) => b.from.queries - a.from.queries)
        .map(({ row, from }) => el("div", nameLink(report, row, from), " ", el("span.tag", row.rule)));
      return lines.length > 0 ? firstFew(lines) : el("span.quiet", "names that seldom repeat");
    };
    const rows = shown.map((client) => [clientLabel(client), namesOf(client), share(client, report.clients)]);
    return rows.length > 0
      ? [grid(["Client.lead", "Names", "Queries.number"], rows), ...more, ...footnotes(report, report.leaks)]
      : [el("p.empty", "No client has leaked.")];
  },

  "Not stopped": (report: Report, page: Pager): Child[] => [
    el(
      "p.quiet",
      "Names that were forwarded, and that the upstream did not have. Some may be leaks that no rule can see.",
    ),
    ...(report.missing.length > 0
      ? [...nameGrid(report, report.missing, page), ...footnotes(report, report.missing)]
      : [el("p.empty", "None so far.")]),
  ],
};

export function upstreamParts({ upstreams }: Report): Child[] {
  const rows = upstreams.map(({ address, route, down, queries, replies, replySeconds, failures }) => [
    el("code", address),
    route,
    el(down ? "span.tag.bad" : "span.tag.good", down ? `down: ${down}` : "up"),
    Object.entries(failures)
      .map(([cause, times]) => `${figure(times)} ${cause}`)
      .join(", ") || "none",
    replies > 0 ? `${figure((1000 * replySeconds) / replies)} ms` : "–",
    figure(queries),
  ]);
  const headings = [
    "Server.lead",
    "Route",
    "State",
    "Failures.titled",
    "Mean reply.number.titled",
    "Queries.number.titled",
  ];
  return [rows.length > 0 ? grid(headings, rows) : el("p.empty", "There is no upstream.")];
}

export function recentParts(report: Report, filter: string, page: Pager): Child[] {
  const [shown, more] = page(filterRecent(report, filter));
  const rows = shown.map((event) => [
    clockTime(event.time, true),
    explainLink(event.name, stemOf(report, event.name, event.rule), event, event.type),
    event.type,
    event.pod ?? event.client,
    el("span.tag", event.rule),
    actionTag(event.action),
    el("span", event.rcode, el("span.quiet", event.times > 1 ? ` ×${event.times}` : "")),
  ]);
  const headings = ["Time.quiet", "Name.lead", "Type", "Client", "Rule", "Action", "Reply"];
  return [
    rows.length > 0 ? grid(headings, rows) : el("p.empty", filter ? "No verdict matches." : "No query yet."),
    ...more,
  ];
}

function nameGrid(report: Report, all: NameRow[], page: Pager): Element[] {
  const [shown, more] = page(all);
  const rows = shown.map((row) => [
    nameLink(report, row, row.clients[0]),
    el("span.tag", row.rule),
    firstFew(row.clients.map(clientLabel), 1),
    share(row, all),
  ]);
  return [grid(["Name.lead", "Rule", "Clients", "Queries.number"], rows), ...more];
}

function footnotes({ advice, exact }: Report, rows: NameRow[]): Element[] {
  const entries = [...new Set(rows.map(({ rule }) => rule))].flatMap((rule) => [
    el("dt", el("span.tag", rule)),
    el("dd", `${advice[rule].why} `, el("span.cure", advice[rule].cure)),
  ]);
  const rough = exact ? [] : [el("p.quiet", "Rare names were dropped from this list, and counts are lower bounds.")];
  return [...rough, el("dl.advice", ...entries)];
}

function nameLink(report: Report, { name, example, rule }: NameRow, from: Client | undefined): Element {
  const link = explainLink(name, stemOf(report, example, rule), from);
  link.setAttribute("title", `Explain ${example}`);
  return link;
}

/** What the application most likely typed: a name under one of these rules was reached by a walk, and any other is whole. */
function stemOf({ nodes: [{ search }] }: Report, name: string, rule: string): string {
  if (!["cluster-name", "public-name", "catch-all", "doubled", "buried"].includes(rule))
    return name === "." ? name : `${name}.`;
  const suffix = search.find((known) => name.endsWith(`.${known}`));
  return suffix ? name.slice(0, -suffix.length - 1) : name;
}

function clientLabel({ client, pod }: Client): Element {
  return pod ? el("div", pod, " ", el("span.quiet", client)) : el("div", client);
}

/** The rest unfold on a click. */
function firstFew(lines: Element[], shown = NAMED_IN_ROW): Element {
  const rest = lines.slice(shown);
  const folded = rest.length > 0 ? [el("details", el("summary", `${rest.length} more`), ...rest)] : [];
  return el("div.few", ...lines.slice(0, shown), ...folded);
}

function share({ queries }: { queries: number }, [largest]: { queries: number }[]): Element {
  const meter = el("progress");
  meter.setAttribute("value", String(queries / largest.queries));
  meter.setAttribute("aria-hidden", "true");
  return el("div.share", figure(queries), meter);
}
