// Writes performance.md and its charts. Each sentence either comes from the results or holds whatever they are.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { CHECKED_REPLIES, SLICES, SLICE_SECONDS, WARM_SECONDS } from "../cost.js";
import { OUTSTANDING, SOCKETS } from "../dnsperf.js";
import type { Result } from "../results.js";
import type { Draw, Section } from "../section.js";
import { CACHE_ENTRIES } from "../subjects.js";
import { chart } from "./chart.js";
import { bullets, fixed, paragraph } from "./text.js";

export interface Part {
  section: Section;
  result: Result | undefined;
}

const CHARTS = "charts";

const INTRODUCTION = "Times depend on the machine and move from run to run: compare the rows of one table.";

const FAST_PATH = [
  "## How the fast path works",
  bullets([
    `All DNS logic is TypeScript. A small C addon moves up to 64 datagrams with each \`recvmmsg\` or \`sendmmsg\`, through
      memory that it shares with JavaScript, so a batch takes one call into JavaScript and a packet needs no object. Where
      the addon cannot load, \`node:dgram\` carries the same code.`,
    `Replies are cached as wire bytes under a seeded hash of the question. A hit copies them and patches the ID, the
      question's case, the TTLs and the OPT record. Nothing is decoded into strings or objects.`,
    `The walk steps of a public name share a dead branch, such as \`com.shop.svc.cluster.local\`. One cached probe of it
      answers them all, so a step never seen before needs no query and no cache entry.`,
    "Walks are tracked in a table of fixed size, and metrics are counted in typed arrays that are read at each scrape.",
  ]),
  "## More cores",
  paragraph(`\`--workers N\` serves from N threads of one process. The kernel spreads queries over them by source port, so the
    steps of one walk reach different threads; they therefore share one walk table. Each has a cache of its own, which costs
    memory and means that a name may be fetched once by each. Their metrics are added up, and a thread that dies is replaced.`),
  paragraph(`Every figure here is for one worker. Two cores cannot show how workers scale, because the load takes
    one of them. No scaling was measured, and none is claimed.`),
];

const METHOD = [
  "## Method",
  "```sh\napt-get install clang dnsperf gcc iproute2 dnsmasq-base unbound dnsdist   # and put coredns on PATH\nnpm run bench                                  # everything, in about 12 minutes\nnpm run bench -- --section paced               # the first table alone, in under 2\nnpm run bench -- --section udp --subject floor --subject dnsweir --out /tmp/bench\nnpm run bench -- --help\n```",
  bullets([
    `The floor is a C server that keeps nothing, so nearly all of its cost is the kernel's. A bar that ends in dashes is cut short.`,
    `The run has its own network, mount and PID namespaces, so no query can leave. It needs root or
      user namespaces, and root for the kernel cache. A peer that is not installed or does not start is skipped and named.`,
    `Each measurement has a new process, pinned to one core in all but the first table. dnsperf and a C program that plays both the upstream and cluster
      DNS run on the other cores. As cluster DNS, it answers as CoreDNS's kubernetes plugin does.`,
    `dnsperf keeps up to ${OUTSTANDING} queries outstanding on ${SOCKETS} sockets. After ${WARM_SECONDS} s of warm-up it runs
      ${SLICES} slices of ${SLICE_SECONDS} s, both times \`--scale\`. The subjects of one table take turns at each slice, so that a machine whose speed drifts slows them all alike; short-lived answers expire between turns. CPU time is user and system time of all threads and
      children, from /proc, for each right reply; tables give the median slice and the range. It includes the kernel's work of
      delivering on loopback, and no network card's. Peak memory is the process's highest resident size.`,
    `Every reply's rcode is counted against what its load should give. During each warm-up a second client also reads
      ${CHECKED_REPLIES} replies in full, and compares the question and the records: each name has its own address. A query
      with no reply after 1 s is lost. Wrong and lost replies include the warm-up's.`,
    `dnsweir runs on its defaults, with the firewall, walk tracking and metrics on. CoreDNS has NodeLocal DNSCache's Corefile,
      which reaches cluster DNS over TCP. Unbound does not validate. dns2 is a plain caching forwarder on that library's server
      and client. Caches are set to ${fixed(CACHE_ENTRIES)} entries, and Unbound's to 48 MiB. None logs queries.
      [bench/subjects.ts](../bench/subjects.ts) has every config.`,
  ]),
];

function describeRun({ circumstances: { Date: date, Machine: machine, ...versions } }: Result): string {
  const programs = Object.entries(versions).map((pair) => pair.join(" "));
  return paragraph(`Run on ${date}, on ${machine}: ${programs.join("; ")}.`);
}

function renderPart({ section, result }: Part, draw: Draw): string[] {
  const heading = `## ${section.title}`;
  const body = result?.rows.length
    ? section.render(result.rows, draw, result.scale, result.circumstances)
    : ["No results."];
  const failures = (result?.failures ?? []).map((failure) => `\`${failure.replaceAll("`", "'")}\``);
  const short =
    result && result.scale < 1 ? "**This was a shortened run, too short for its figures to be trusted.**" : "";
  return [heading, short, ...body, ...(failures.length > 0 ? ["Not measured:", bullets(failures)] : [])];
}

/** Puts a part in the place of the one with its heading, or else before the first of the parts that follow it. */
function replacePart(page: string[], text: string, laterHeadings: readonly string[]): string[] {
  const headings = page.map((part) => part.split("\n", 1)[0]);
  const own = headings.indexOf(text.split("\n", 1)[0]);
  if (own >= 0) return page.with(own, text);
  const next = headings.findIndex((heading) => laterHeadings.includes(heading));
  return page.toSpliced(next < 0 ? page.length : next, 0, text);
}

/** Returns the page's path. With `only`, all else on a page that exists stays as it is. */
export function writePage(directory: string, parts: readonly Part[], only?: readonly Section[]): string {
  mkdirSync(join(directory, CHARTS), { recursive: true });
  const draw: Draw = (name, description, rows) => {
    writeFileSync(join(directory, CHARTS, `${name}.svg`), chart(description, rows));
    return `![${description}](${CHARTS}/${name}.svg)`;
  };
  const path = join(directory, "performance.md");
  const keeping = only !== undefined && existsSync(path);
  const frame = ["# Performance", INTRODUCTION, ...FAST_PATH, ...METHOD].join("\n\n");
  let page = (keeping ? readFileSync(path, "utf8").trimEnd() : frame).split(/\n\n(?=## )/);
  const headings = [...parts.map(({ section }) => `## ${section.title}`), FAST_PATH[0]];
  let described: Result | undefined;
  for (const [index, part] of parts.entries()) {
    const { section, result } = part;
    if (keeping && !(result && only.includes(section))) continue;
    const blocks = renderPart(part, draw);
    // The leading part is often run again alone, so the next one does not lean on it.
    if (result && (index <= 1 || !isDeepStrictEqual(result.circumstances, described?.circumstances))) {
      blocks.push(describeRun(result));
      described = result;
    }
    page = replacePart(page, blocks.filter(Boolean).join("\n\n"), headings.slice(index + 1));
  }
  writeFileSync(path, `${page.join("\n\n")}\n`);
  return path;
}
