// Runs in the browser: fetches the report again and again, and draws it.
import type { Report } from "../../resolver/metrics/findings.js";
import { askExplain } from "./box.js";
import { RANGES, drawChart } from "./chart.js";
import { browser, button, byId, clockTime, el, figure, getJson } from "./dom.js";
import { LEAK_VIEWS, type Pager, auditParts, recentParts, tileParts, upstreamParts } from "./sections.js";

const POLL_MS = 5000;
const REPORT_MS = 15_000;

let current: Report | undefined;
let paused = false;
const chosen = { range: "10 min" as keyof typeof RANGES, view: "By name" as keyof typeof LEAK_VIEWS };
const rowLimits = { audit: 8, leaks: 8, recent: 15 };

function pagerOf(list: keyof typeof rowLimits): Pager {
  return (rows) => {
    const left = rows.length - rowLimits[list];
    const showMore = (): void => {
      rowLimits[list] *= 4;
      draw();
    };
    return [
      rows.slice(0, rowLimits[list]),
      left > 0 ? [button("button.more", `Show more (${figure(left)})`, showMore)] : [],
    ];
  };
}

function draw(): void {
  if (!current) return;
  const { audit } = current;
  const [{ name, version, mode, since }] = current.nodes;
  const started = new Date(since).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  browser.document.title = `dnsweir on ${name}`;
  byId("node").replaceChildren(
    el("b", name),
    el(mode === "audit" || mode === "off" ? "span.tag.warn" : "span.tag.good", `firewall: ${mode}`),
    el("span.quiet", `v${version}, since ${started}`),
  );
  byId("audit").hidden = !audit;
  byId("audit").className = audit?.canEnforce ?? "";
  byId("audit").replaceChildren(...(audit ? auditParts(current, audit, pagerOf("audit")) : []));
  byId("tiles").replaceChildren(...tileParts(current));
  drawChart(current, chosen.range);
  byId("leaks").replaceChildren(...LEAK_VIEWS[chosen.view](current, pagerOf("leaks")));
  byId("upstreams").replaceChildren(...upstreamParts(current));
  byId("recent").replaceChildren(...recentParts(current, byId("filter").value, pagerOf("recent")));
}

function showProblem(text: string | undefined): void {
  byId("problem").hidden = text === undefined;
  byId("problem").replaceChildren(text ?? "");
}

async function poll(): Promise<void> {
  // Drawing would take away what the reader has selected, unfolded or reached with the keyboard.
  const isInUse =
    !browser.getSelection().isCollapsed ||
    browser.document.querySelector("details[open], table :focus-visible") !== null;
  if (!current || !(paused || isInUse || browser.document.hidden)) {
    try {
      current = await getJson<Report>("api/report", REPORT_MS);
      const [{ problem }] = current.nodes;
      showProblem(problem && `Not ready: ${problem}`);
      draw();
    } catch (error) {
      const stale = current ? ` This is how it was at ${clockTime(current.time, true)}.` : "";
      showProblem(`dnsweir does not answer (${(error as Error).message.trim()}).${stale}`);
    }
  }
  setTimeout(() => void poll(), POLL_MS);
}

function offer<K extends keyof typeof chosen>(id: string, key: K, options: Record<(typeof chosen)[K], unknown>): void {
  const labels = Object.keys(options) as (typeof chosen)[K][];
  const mark = (): void =>
    buttons.forEach((one, i) => one.setAttribute("aria-pressed", String(labels[i] === chosen[key])));
  const buttons = labels.map((label) =>
    button("button", label, () => {
      chosen[key] = label;
      mark();
      draw();
    }),
  );
  mark();
  byId(id).append(...buttons);
}

offer("ranges", "range", RANGES);
offer("views", "view", LEAK_VIEWS);
byId("filter").addEventListener("input", draw);
byId("pause").addEventListener("click", () => byId("pause").setAttribute("aria-pressed", String((paused = !paused))));
byId("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  void askExplain();
});
browser.addEventListener("resize", () => current && drawChart(current, chosen.range));
void poll();
