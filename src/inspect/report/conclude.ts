// What follows from findings: the totals, the advice, and the answer to "can I enforce?".
import { plural } from "../../base/terminal.js";
import { ADVICE } from "./advice.js";
import { allowPattern } from "../../firewall/allow-pattern.js";
import { allowFlags, allowYaml } from "./allow.js";
import type { Audit, AuditFindings, Findings, Report } from "../../resolver/metrics/findings.js";

/** A nightly job has run once by then. */
const ENOUGH_SECONDS = 86_400;
const ENOUGH_QUERIES = 1000;

/** `gaps` says which threads or proxies could not be heard. */
export function conclude(findings: Findings, gaps: readonly string[] = []): Report {
  const { time, nodes, audit, ...seen } = findings;
  const { outcomes, rules } = findings;
  const walkSteps = (rules["dead-branch"] ?? 0) + (rules.shortcut ?? 0);
  const leaks = outcomes.denied + outcomes.wouldDeny;
  const shown = new Set([...findings.leaks, ...findings.missing, ...(audit?.changes ?? [])].map(({ rule }) => rule));
  return {
    time,
    nodes,
    audit: audit && judge({ ...audit, complete: audit.complete && gaps.length === 0 }, findings, gaps),
    queries: Object.values(outcomes).reduce((sum, queries) => sum + queries, 0),
    saved: { total: walkSteps + leaks, walkSteps, leaks },
    ...seen,
    advice: Object.fromEntries(Object.entries(ADVICE).filter(([rule]) => shown.has(rule))),
  };
}

function judge(audit: AuditFindings, findings: Findings, gaps: readonly string[]): Audit {
  const names = [...new Set(audit.changes.map(({ name }) => name))];
  const allow = names.flatMap((name) => allowPattern(name) ?? []).sort();
  const seconds = (Date.parse(findings.time) - Date.parse(audit.since)) / 1000;
  const watched = `${plural(audit.queries, "query", "queries")} in ${duration(seconds)}`;
  const isEarly = seconds < ENOUGH_SECONDS || audit.queries < ENOUGH_QUERIES;
  const blind = findings.nodes.filter(({ mode }) => mode === "off").length;
  const failed = findings.upstreams.some(({ down }) => down);

  const caveats = [...gaps];
  if (findings.audit?.complete === false) {
    caveats.push(
      'The list is incomplete: more names would change than its table holds. The log has a line for each, starting "audit:".',
    );
  }
  if (isEarly)
    caveats.push(`Little has been seen yet: ${watched}. Let a full day pass, so that nightly jobs have run.`);
  if (blind > 0) caveats.push(`The firewall is off on ${plural(blind, "proxy", "proxies")}, where nothing is audited.`);
  if (failed) caveats.push("An upstream is down. A name that gets no answer now may have a real one.");
  const canEnforce = names.length > 0 ? "no" : caveats.length > 0 ? "so-far" : "yes";
  if (allow.length < names.length) {
    caveats.push(
      `The allow list leaves out ${plural(names.length - allow.length, "name")} with a literal *, which allow would ` +
        "read as a wildcard. Add such a name by hand only if you mean that.",
    );
  }
  if (audit.changes.some(({ rule }) => rule === "public-name" || rule === "catch-all")) {
    caveats.push(
      "Under public-name and catch-all, today's answer may be a wildcard's that captures a public name. Enforcing " +
        "cures that: allow only the names that you mean to keep.",
    );
  }
  const headline = {
    no: `Not yet: ${audit.complete ? "" : "at least "}${plural(names.length, "name")} with a real answer would be denied.`,
    "so-far": "So far, yes: no lookup that had a real answer would change.",
    yes: `Yes: no lookup that had a real answer would change, of ${watched}.`,
  }[canEnforce];
  return { canEnforce, headline, caveats, allow, allowYaml: allowYaml(allow), allowFlags: allowFlags(allow), ...audit };
}

/** In the largest unit of which there are two. */
export function duration(seconds: number): string {
  const units = Object.entries({ day: 86_400, hour: 3600, minute: 60 });
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return plural(Math.max(Math.floor(seconds / size), 0), unit);
}
