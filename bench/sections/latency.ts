// How long a cache hit takes at fixed rates.
import type { Tally } from "../client.js";
import { warmUp, writeScript } from "../cost.js";
import { type QueryFile, dnsperf } from "../dnsperf.js";
import { LOADS } from "../loads.js";
import { panel } from "../report/chart.js";
import { figure, fixed, paragraph, table } from "../report/text.js";
import type { Server } from "../rig.js";
import { type Named, type Section, named } from "../section.js";
import { TAIL_SAMPLES, isWellSampled, percentile } from "../statistics.js";

interface Latency extends Tally {
  rate: number;
  reached: number;
  samples: number;
  /** Microseconds, for each of PERCENTS. */
  percentiles: number[];
  cpuMicroseconds: number;
}

const PERCENTS = [50, 99, 99.9];
const RUNS = [
  { rate: 500, seconds: 6 },
  { rate: 5000, seconds: 2.1 },
  { rate: 15_000, seconds: 1 },
];

async function atRate({ address, daemon }: Server, file: QueryFile, rate: number, seconds: number): Promise<Latency> {
  const { cpuNs } = daemon.usage();
  const { latencies, right, wrong, lost, sent } = await dnsperf(address, file, { rate, seconds });
  return {
    rate,
    reached: sent / seconds,
    samples: latencies.length,
    percentiles: PERCENTS.map((percent) => percentile(latencies, percent)),
    cpuMicroseconds: (daemon.usage().cpuNs - cpuNs) / 1000 / right,
    right,
    wrong,
    lost,
  };
}

export const latency: Section<Named & Latency> = {
  id: "latency",
  title: "Latency at fixed rates",
  async measure(rig) {
    const script = writeScript(rig, LOADS.hit);
    const rows = [];
    for (const subject of rig.subjects) {
      const work = async (server: Server): Promise<Latency[]> => {
        const { wrong, lost } = await warmUp(rig, server, script, "udp");
        const runs = [];
        for (const { rate, seconds } of RUNS)
          runs.push(await atRate(server, script.slices[0], rate, seconds * rig.scale));
        runs[0].wrong += wrong;
        runs[0].lost += lost;
        return runs;
      };
      const summary = (runs: Latency[]): string =>
        `p99 ${runs.map(({ percentiles }) => fixed(percentiles[1])).join(" / ")} µs`;
      const runs = await rig.step(`latency, ${subject.title}`, () => rig.serving(subject, work), summary);
      rows.push(...runs.flat().map((run) => ({ ...named(subject), ...run })));
    }
    return rows;
  },
  render(rows, draw) {
    const groups = RUNS.map(({ rate }) => ({ rate: fixed(rate), group: rows.filter((row) => row.rate === rate) }));
    const panels = groups.map(({ rate, group }) =>
      [0, 1].map((at) =>
        panel(`${rate} queries a second: p${PERCENTS[at]} in µs`, group, (row) => row.percentiles[at]),
      ),
    );
    return [
      paragraph(`Cache hits over UDP, in µs from sending to receiving, as dnsperf reports each query. It sends on time
        whether or not replies have come, and its own share is in the floor's figures too. A quiet node sees about the
        first rate, at which a server is woken for every query, so the CPU time of each is higher than under load. A lost
        query has no latency and is counted apart. A percentile marked † has fewer than ${TAIL_SAMPLES} samples above it
        and is only a hint: \`--scale 4\` takes enough at every rate.`),
      draw("latency", "Median and 99th percentile latency of a cache hit at fixed rates", panels),
      ...groups.flatMap(({ rate, group }) => [
        `### ${rate} queries a second`,
        table(
          ["Subject", ...PERCENTS.map((percent) => `p${percent}`), "Samples", "Sent/s", "CPU µs", "Wrong", "Lost"],
          group.map((row) => [
            row.title,
            ...PERCENTS.map(
              (percent, at) => `${isWellSampled(row.samples, percent) ? "" : "† "}${fixed(row.percentiles[at])}`,
            ),
            fixed(row.samples),
            figure(row.reached),
            fixed(row.cpuMicroseconds, 1),
            fixed(row.wrong),
            fixed(row.lost),
          ]),
        ),
      ]),
    ];
  },
};
