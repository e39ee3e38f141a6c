// Reads one thread's tallies as text and plain data.
import { hostname } from "node:os";
import type { Assembly } from "../assembly.js";
import { VERDICTS } from "../../firewall/verdict.js";
import { nameGroup } from "../../firewall/kubernetes-names.js";
import type { Tallies } from "./tallies.js";
import type { TableRow } from "./tally-table.js";
import { KINDS, type Timeline } from "./tally-timeline.js";
import { describeQuery } from "./verdict-event.js";
import type { Server } from "../upstream/server.js";
import { VERSION } from "../../base/version.js";
import type { Client, Counts, Findings, NameRow, Series, Upstream } from "./findings.js";

/** Reading holds the serving thread up, so the rarest leaks are left unread. */
const MAX_ROWS = 1024;

type PodName = (address: string) => string | undefined;

export function snapshot(tallies: Tallies, { loop, router, pipeline }: Assembly, podName: PodName): Findings {
  const { config, topology } = pipeline.plan;
  const { audit, leaks, leakers, missing } = tallies;
  const now = loop.clock.now();
  // Taken afresh each time: a host without a clock battery learns the date after it has begun to serve.
  const offset = Date.now() - now;
  const dateOf = (at: number, step = 1): string => new Date(Math.round((at + offset) / step) * step).toISOString();

  const clientOf = ({ client, queries }: TableRow): Client => ({ client, pod: podName(client), queries });
  const exactRow = (row: TableRow): NameRow => ({
    name: row.name,
    example: row.name,
    rule: row.verdict.rule,
    queries: row.queries,
    lastSeen: dateOf(row.lastAt),
    clients: [clientOf(row)],
  });
  const groupRow = (row: TableRow): NameRow => ({ ...exactRow(row), name: nameGroup(row.name) });
  const seriesOf = (timeline: Timeline): Series => ({
    stepSeconds: timeline.stepMs / 1000,
    points: timeline
      .read(now)
      .map(([start, counts]) => ({ time: dateOf(start, timeline.stepMs), ...countsOf(counts) })),
  });
  const rules: Record<string, number> = {};
  for (const { rule, index } of VERDICTS) {
    if (tallies.ended[index] > 0) rules[rule] = (rules[rule] ?? 0) + tallies.ended[index];
  }

  return {
    time: dateOf(now),
    nodes: [
      {
        name: config.nodeName ?? hostname(),
        version: VERSION,
        mode: config.firewall,
        search: topology.suffixes.map(String),
        since: dateOf(tallies.since),
      },
    ],
    outcomes: countsOf(tallies.totals),
    rules,
    hour: seriesOf(tallies.hour),
    day: seriesOf(tallies.day),
    leaks: leaks.rows(MAX_ROWS).map(groupRow),
    clients: leakers.rows().map(clientOf),
    missing: missing.rows().map(groupRow),
    exact: leaks.overflows + leakers.overflows + missing.overflows === 0 && leaks.size <= MAX_ROWS,
    upstreams: router.servers.map(upstreamOf),
    recent: [...new Set(tallies.recent)].flatMap((ring) =>
      ring.read((query, at) => ({ time: dateOf(at), ...describeQuery(query, podName) })),
    ),
    audit: audit && {
      since: dateOf(audit.since),
      queries: audit.queries[0],
      complete: audit.changes.overflows === 0,
      changes: audit.changes.rows().map(exactRow),
    },
  };
}

function countsOf(counts: ArrayLike<number>): Counts {
  return Object.fromEntries(KINDS.map((kind, index) => [kind, counts[index]])) as Counts;
}

function upstreamOf({ route, label, down, queries, durations, failures }: Server): Upstream {
  const samples = durations.flatMap((histogram) => histogram?.samples("", {}) ?? []);
  const total = (series: string): number =>
    samples.reduce((sum, { metricName, value }) => (metricName === series ? sum + value : sum), 0);
  return {
    route,
    address: label,
    down,
    queries,
    replies: total("_count"),
    replySeconds: total("_sum"),
    failures: Object.fromEntries(Object.entries(failures).filter(([, times]) => times > 0)),
  };
}
