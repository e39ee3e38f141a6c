import { statSync } from "node:fs";
import { STANDARD_INPUT } from "../../tools/analyze/lines.js";
import { EMPTY_FILE, Log } from "../../tools/analyze/log.js";
import { renderReport } from "../../tools/analyze/render.js";
import { buildReport } from "../../tools/analyze/report.js";
import { isHostName } from "../../tools/analyze/shapes.js";
import { configError } from "../../base/errors.js";
import { type Arguments, type FlagTable, helpText, parseArguments } from "../../base/flags.js";
import { ProgressBar, jsonText, plural, print, safeText, styleFor } from "../../base/terminal.js";

const INTRO = `
Usage: dnsweir analyze [FLAGS] FILE…

Reads query logs of Pi-hole, dnsmasq, CoreDNS or dnsweir, plain or gzipped; "-" or no FILE is standard input. Says
what share is cluster names and walk steps, who sent them, and which config stops them. It sends no query.

Exits 0 after a report, 1 if --fail-above is passed, and 2 if a flag is wrong or a file cannot be read.`;

const DEFAULT_TOP = 10;

const FLAGS: FlagTable = {
  json: { help: "Print the report as JSON" },
  "print-config": { help: "Print only the config, ready to be saved" },
  search: { value: "SUFFIX", repeatable: true, help: "The nodes' search suffixes (default: inferred)" },
  "cluster-domain": { value: "NAME", help: "The cluster's domain (default: inferred)" },
  top: { value: "N", help: `The length of each list (default: ${DEFAULT_TOP})` },
  "fail-above": { value: "PERCENT", help: "Exit 1 if more than this share of the queries leaked; 0 for any leak" },
};

export async function run(argv: string[]): Promise<number> {
  const args = parseArguments(argv, FLAGS);
  if (args.isOn("help")) {
    print(helpText(INTRO, FLAGS));
    return 0;
  }
  if (args.isOn("json") && args.isOn("print-config")) {
    throw configError('Give --json or --print-config, not both. The JSON has the config under "config".');
  }
  const given = { search: domains(args, "search"), clusterDomains: domains(args, "cluster-domain").slice(-1) };
  const top = numberFlag(args, "top", /^[1-9]\d{0,5}$/, "a whole number from 1 up") ?? DEFAULT_TOP;
  const limit = numberFlag(args, "fail-above", /^(?:100|\d\d?(?:\.\d+)?)%?$/, "a percentage from 0 to 100");
  if (args.positionals.length === 0 && process.stdin.isTTY) {
    throw configError("Name a log file, as in: dnsweir analyze /var/log/pihole/pihole.log");
  }
  const paths = args.positionals.length > 0 ? [...new Set(args.positionals)] : [STANDARD_INPUT];

  const log = new Log();
  const bar = new ProgressBar();
  try {
    const size = totalSize(paths);
    const showProgress = (): void => bar.update(size && log.bytes / size, plural(log.lines, "line"));
    for (const path of paths) await log.read(path, showProgress);
    const isUsable = log.files.some(({ formats }) => formats.length > 0);
    const report = isUsable && buildReport(log, { ...given, top, onPass: (done, what) => bar.update(done, what) });
    bar.clear();
    if (report && args.isOn("json")) print(jsonText(report));
    else if (report) print(args.isOn("print-config") ? report.config : renderReport(report, styleFor()));
    if (complain(log, isUsable) || !report) return 2;
    return limit !== undefined && 100 * report.leaked > limit * report.queries ? 1 : 0;
  } finally {
    bar.clear();
    log.close();
  }
}

/** Names each file that failed, and says whether that is an error. A log just rotated is empty, which is none. */
function complain(log: Log, isUsable: boolean): boolean {
  const failed = log.files.filter(({ error }) => error !== undefined);
  for (const { path, error, lines, formats } of failed) {
    const name = path === STANDARD_INPUT ? "standard input" : path;
    const sample = formats.length === 0 && log.samples.find((line) => line.path === path);
    const rest = formats.length > 0 ? ` The ${plural(lines, "line")} before that are in the report.` : "";
    process.stderr.write(`dnsweir: ${safeText(`Cannot read ${name}: ${error}.${rest}`)}\n`);
    if (sample) process.stderr.write(`  line ${sample.line}: ${safeText(sample.text, 160)}\n`);
  }
  return failed.some(({ error }) => error !== EMPTY_FILE || !isUsable);
}

function domains(args: Arguments, flag: string): string[] {
  const names = args.all(flag).flatMap((value) => value.split(","));
  return [...new Set(names)].map((text) => {
    const name = text
      .trim()
      .toLowerCase()
      .replace(/^\.|\.$/g, "");
    if (!isHostName(name)) throw configError(`--${flag} takes a domain name, not "${safeText(text)}".`);
    return name;
  });
}

function numberFlag(args: Arguments, flag: string, form: RegExp, wanted: string): number | undefined {
  const text = args.get(flag);
  if (text !== undefined && !form.test(text)) throw configError(`--${flag} takes ${wanted}, not "${safeText(text)}".`);
  return text === undefined ? undefined : Number.parseFloat(text);
}

/** Undefined if any of them is a pipe, or cannot be looked at. */
function totalSize(paths: string[]): number | undefined {
  try {
    const stats = paths.map((path) => statSync(path === STANDARD_INPUT ? "/dev/stdin" : path));
    return stats.every((stat) => stat.isFile()) ? stats.reduce((sum, { size }) => sum + size, 0) : undefined;
  } catch {
    return undefined;
  }
}
