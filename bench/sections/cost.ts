// CPU time a query, for each subject under each load: one section for UDP and one for TCP.
import { type Cost, scripted, takeTurns, writeScript } from "../cost.js";
import { SOCKETS } from "../dnsperf.js";
import { HIT_NAMES, LOADS, type LoadName, MIX } from "../loads.js";
import { panel } from "../report/chart.js";
import { figure, fixed, list, paragraph, ratio, table } from "../report/text.js";
import { type Named, type Section, named } from "../section.js";
import { SUBJECTS } from "../subjects.js";
import type { Transport } from "../world.js";

export type CostRow = Named & Cost & { load: LoadName };

const LOAD_NAMES = Object.keys(LOADS) as LoadName[];

const MEANINGS: Record<LoadName, string> = {
  hit: `One of ${fixed(HIT_NAMES)} cached names.`,
  miss: "A public name never seen before, which the upstream answers at once.",
  junk: "A public name never seen before, under the pod's first search suffix. The right answer is NXDOMAIN.",
  mix: `Whole lookups at ndots:5, A and AAAA at each step: ${fixed(100 * MIX.publicShare)}% walk all five steps to one of
    ${fixed(MIX.publicNames)} public names, and the others find one of ${MIX.services} services at the first. Both are
    drawn by Zipf's law, and the cache holds only what the warm-up left in it.`,
};

/** Where dnsweir stands among the peers under one load. */
export function standing(rows: readonly CostRow[]): string {
  const own = rows.find(({ id }) => id === "dnsweir");
  const peers = rows.filter(({ kind }) => kind === "peer").toSorted((a, b) => a.microseconds - b.microseconds);
  if (!own || peers.length === 0) return "";
  const [cheapest] = peers;
  const won = own.slices.filter((microseconds, turn) => microseconds < cheapest.slices[turn]).length;
  const ahead = peers.filter(({ microseconds }) => microseconds <= own.microseconds).map(({ title }) => title);
  const place = ahead.length === 0 ? "less than every peer measured" : `more than ${list(ahead)}`;
  return `dnsweir costs ${place}. It was below ${cheapest.title}, the cheapest peer, in ${won} of ${own.slices.length} turns.`;
}

function costTable(rows: CostRow[]): string {
  const floor = rows.find(({ kind }) => kind === "floor")?.microseconds;
  const own = rows.find(({ id }) => id === "dnsweir")?.microseconds;
  return table(
    ["Subject", "CPU µs", "Range", "To floor", "To dnsweir", "Queries/s", "Passed on", "Peak MiB", "Wrong", "Lost"],
    rows.map((row) => [
      row.title,
      fixed(row.microseconds, 1),
      `${fixed(Math.min(...row.slices), 1)}–${fixed(Math.max(...row.slices), 1)}`,
      ratio(row.microseconds, floor),
      ratio(row.microseconds, own),
      figure(row.perSecond),
      `${fixed(100 * row.forwarded)}%`,
      fixed(row.peakMiB),
      fixed(row.wrong),
      fixed(row.lost),
    ]),
  );
}

function costSection(transport: Transport, introduction: string): Section<CostRow> {
  const title = `CPU time a query over ${transport.toUpperCase()}`;
  return {
    id: transport,
    title,
    async measure(rig) {
      const rows: CostRow[] = [];
      const hits = writeScript(rig, LOADS.hit, "hits");
      for (const load of LOAD_NAMES) {
        const script = writeScript(rig, LOADS[load]);
        const costs = await takeTurns(
          rig,
          rig.subjects.map((subject) => {
            const label = `${transport} ${load}, ${subject.title}`;
            return scripted(rig, label, subject, subject.kind === "floor" ? hits : script, transport);
          }),
        );
        rows.push(...costs.flatMap((cost, index) => (cost ? [{ ...named(rig.subjects[index]), ...cost, load }] : [])));
      }
      return rows;
    },
    render(rows, draw) {
      const under = (load: LoadName): CostRow[] => rows.filter((row) => row.load === load);
      const panels = LOAD_NAMES.map((load) =>
        panel(`${LOADS[load].title}: CPU µs a query`, under(load), (row) => row.microseconds),
      );
      return [
        paragraph(introduction),
        draw(transport, title, [panels.slice(0, 2), panels.slice(2)]),
        ...LOAD_NAMES.filter((load) => under(load).length > 0).flatMap((load) => [
          `### ${LOADS[load].title}, ${transport.toUpperCase()}`,
          paragraph(`${transport === "udp" ? MEANINGS[load] : ""} ${standing(under(load))}`),
          costTable(under(load)),
        ]),
      ];
    },
  };
}

export const udp = costSection(
  "udp",
  `Lower is better. The floor serves hits in every table. "Passed on" is the queries sent to the upstream or cluster
  DNS, as a share of those answered. Queries a second need not be a subject's limit: the load generator is often the slower side.`,
);

const hangingUp = SUBJECTS.filter(({ queriesPerConnection }) => queriesPerConnection).map(({ title }) => title);

export const tcp = costSection(
  "tcp",
  `The same loads, pipelined on ${SOCKETS} connections. ${list(hangingUp)} may close a connection after a number of
  queries, so dnsperf renews theirs before that, and their figures include accepting the new ones. dnsperf pauses at each
  renewal, which lowers their queries a second. dnsmasq forks for each connection; its children's CPU time is counted and
  their memory is not.`,
);
