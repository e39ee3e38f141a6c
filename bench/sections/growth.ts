// Whether dnsweir's cost a query depends on how many names, clients or patterns it has.
import { type Tally, ask } from "../client.js";
import {
  type Cost,
  type Entrant,
  SLICES,
  SLICE_SECONDS,
  WARM_SECONDS,
  addUp,
  scripted,
  takeTurns,
  writeScript,
} from "../cost.js";
import { LOADS, deniedBy, denyPatterns, hits } from "../loads.js";
import type { Panel } from "../report/chart.js";
import { fixed, paragraph, ratio, table } from "../report/text.js";
import type { Rig, Server } from "../rig.js";
import type { Section } from "../section.js";
import { dnsweir } from "../subjects.js";

interface Dimension {
  title: string;
  sizes: number[];
  entrant(rig: Rig, size: number, label: string): Entrant;
}

type GrowthRow = Cost & { dimension: string; size: number };

/** More than an entry takes, so that nothing is evicted. */
const BYTES_A_NAME = 256;
/** For the few names that are asked besides. */
const SPARE_ENTRIES = 1000;
const PATTERNS_CHECKED = 100;

const DIMENSIONS: Dimension[] = [
  {
    title: "Cached names",
    sizes: [10_000, 100_000, 1_000_000],
    entrant(rig, size, label) {
      const limits = { "cache-entries": size + SPARE_ENTRIES, "cache-bytes": size * BYTES_A_NAME };
      const script = writeScript(rig, hits(size), `names-${size}`);
      return scripted(rig, label, dnsweir("names", "dnsweir", limits), script, "udp");
    },
  },
  {
    title: "Clients",
    sizes: [10, 100, 1000],
    entrant(rig, clients, label) {
      const drive = async (
        { address }: Server,
        part: number,
        seconds: number,
      ): Promise<Tally & { seconds: number }> => ({
        ...(await ask(address, LOADS.mix.questions(part), { clients, seconds })),
        seconds,
      });
      return {
        label,
        subject: dnsweir("clients", "dnsweir"),
        // This client is slower than dnsperf, and takes longer to warm the server up.
        warm: (server) => drive(server, SLICES, 2 * WARM_SECONDS * rig.scale),
        drive: (server, slice) => drive(server, slice, SLICE_SECONDS * rig.scale),
      };
    },
  },
  {
    title: "Patterns",
    sizes: [10, 100, 1000, 10_000],
    entrant(rig, size, label) {
      const deny = denyPatterns(size);
      const entrant = scripted(
        rig,
        label,
        dnsweir("patterns", "dnsweir", { deny }),
        writeScript(rig, LOADS.hit),
        "udp",
      );
      const covered = deny.slice(-PATTERNS_CHECKED).map(deniedBy);
      return {
        ...entrant,
        warm: async (server) => addUp([await ask(server.address, covered), await entrant.warm(server)]),
      };
    },
  },
];

export const growth: Section<GrowthRow> = {
  id: "growth",
  title: "Growth",
  async measure(rig) {
    if (!rig.subjects.some(({ id }) => id === "dnsweir")) return [];
    const rows = [];
    for (const dimension of DIMENSIONS) {
      const { title, sizes } = dimension;
      const entrants = sizes.map((size) =>
        dimension.entrant(rig, size, `growth, ${fixed(size)} ${title.toLowerCase()}`),
      );
      const costs = await takeTurns(rig, entrants);
      rows.push(...costs.flatMap((cost, index) => (cost ? [{ ...cost, dimension: title, size: sizes[index] }] : [])));
    }
    return rows;
  },
  render(rows, draw) {
    const along = (dimension: string): GrowthRow[] => rows.filter((row) => row.dimension === dimension);
    const panels = DIMENSIONS.map(({ title }): Panel => ({
      title: `${title}: CPU µs a query`,
      bars: along(title).map(({ size, microseconds }) => ({
        label: fixed(size),
        value: microseconds,
        kind: "dnsweir",
      })),
    }));
    return [
      paragraph(`dnsweir alone, over UDP. Names: hits drawn evenly from a cache that holds them all, with
        \`--cache-entries\` and \`--cache-bytes\` raised to fit. Clients: the mix, with each lookup from the next of so many
        source addresses. dnsperf has only one, so the benchmark's own client sends these and reads every reply in full; it is
        slower, so compare these rows only with each other. Patterns: hits that pass so many \`--deny\` patterns (exact
        names, suffixes, prefixes, substrings and some with two wildcards), while names that they cover must be denied.`),
      draw("growth", "CPU time a query as names, clients and patterns grow", [panels]),
      table(
        ["What grows", "To", "CPU µs", "To the smallest", "Passed on", "Peak MiB", "Wrong", "Lost"],
        rows.map((row) => [
          row.dimension,
          fixed(row.size),
          fixed(row.microseconds, 1),
          ratio(row.microseconds, along(row.dimension)[0].microseconds),
          `${fixed(100 * row.forwarded, 1)}%`,
          fixed(row.peakMiB),
          fixed(row.wrong),
          fixed(row.lost),
        ]),
      ),
    ];
  },
};
