import { DnsweirError, configError } from "../../base/errors.js";
import { conclude } from "../../inspect/report/conclude.js";
import { fromNode, mergeFindings } from "../../inspect/report/merge.js";
import { renderReport } from "../../inspect/report/render.js";
import type { Findings } from "../../resolver/metrics/findings.js";
import { addressOf, readFindings } from "../../inspect/report/sources.js";
import { type FlagTable, helpText, parseArguments } from "../../base/flags.js";
import { jsonText, print, safeText, styleFor } from "../../base/terminal.js";

const INTRO = `
Usage: dnsweir report [FLAGS] [SOURCE …]

Prints what the page on the admin port shows, for one running proxy or several together. A SOURCE is an admin port
(HOST[:PORT] or a URL), a file of "dnsweir report --json", or - for standard input. The default is 127.0.0.1:9253.

Exits 0 with a report, 1 if a source could not be read, 2 if a flag is wrong, and 3 if an audit has found names that
enforcing would change.`;

const FLAGS: FlagTable = {
  json: { help: "Print the whole report as JSON" },
  admin: { value: "ADDR:PORT", repeatable: true, help: "A SOURCE (default: DNSWEIR_ADMIN, or 127.0.0.1:9253)" },
  token: { value: "TOKEN", help: "The proxies' admin-token (default: DNSWEIR_ADMIN_TOKEN)" },
  top: { value: "N", help: "Rows in each list (default: 10)" },
  filter: { value: "TEXT", help: "Show only the recent verdicts that have all these words" },
};

/** Sources that are read at once. */
const BATCH = 32;

export async function run(argv: string[]): Promise<number> {
  const args = parseArguments(argv, FLAGS);
  if (args.isOn("help")) {
    print(helpText(INTRO, FLAGS));
    return 0;
  }
  const top = args.get("top") ?? "10";
  if (!/^[1-9]\d*$/.test(top)) throw configError(`--top takes a whole number from 1, not "${safeText(top)}".`);
  const given = [...args.positionals, ...args.all("admin")];
  const named = given.length > 0 ? given : [ownAdmin(process.env)];
  // One that is named twice would be counted twice.
  const sources = [...new Map(named.map((source) => [addressOf(source)?.href ?? source, source])).values()];
  const token = args.get("token") ?? process.env.DNSWEIR_ADMIN_TOKEN?.trim();

  const found: [source: string, findings: Findings][] = [];
  const gaps: string[] = [];
  for (let at = 0; at < sources.length; at += BATCH) {
    const batch = sources.slice(at, at + BATCH);
    const results = await Promise.allSettled(batch.map((source) => readFindings(source, token)));
    for (const [i, result] of results.entries()) {
      if (result.status === "fulfilled") found.push([batch[i], result.value]);
      else if (result.reason instanceof DnsweirError)
        gaps.push(`${safeText(batch[i])} is left out: ${result.reason.message}`);
      else throw result.reason;
    }
  }
  for (const gap of gaps) process.stderr.write(`dnsweir: ${gap}\n`);
  if (found.length === 0) return 1;

  const report = conclude(mergeFindings(sources.length > 1 ? underTheirNames(found) : [found[0][1]]), gaps);
  const view = { top: Number(top), filter: args.get("filter") ?? "" };
  print(args.isOn("json") ? jsonText({ ...report, errors: gaps }) : renderReport(report, view, styleFor()));
  return gaps.length > 0 ? 1 : report.audit?.canEnforce === "no" ? 3 : 0;
}

/** Each proxy goes by its own name, or by its source where two have the same. */
function underTheirNames(found: [source: string, findings: Findings][]): Findings[] {
  const names = found.map(([source, { nodes }]) => nodes[0]?.name ?? source);
  const isUnique = (name: string): boolean => names.indexOf(name) === names.lastIndexOf(name);
  return found.map(([source, findings], i) => fromNode(findings, isUnique(names[i]) ? names[i] : source));
}

/** In a proxy's own container, its variable says where it listens. */
function ownAdmin({ DNSWEIR_ADMIN: admin }: NodeJS.ProcessEnv): string {
  if (!admin || admin === "off") return "127.0.0.1:9253";
  return admin.replace(/^(0\.0\.0\.0|\[::\])?:(?=\d+$)/, "127.0.0.1:");
}
