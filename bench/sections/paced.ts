// Whole lookups from a pod, at a real node's pace and over its mix of names.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Pod } from "../pod.js";
import { machineCpuNs, output } from "../processes.js";
import { fixed, list, paragraph, table } from "../report/text.js";
import type { Rig, Server } from "../rig.js";
import { type Named, type Section, named } from "../section.js";
import { BUILD } from "../setup.js";
import { percentile, seededRandom, zipf } from "../statistics.js";
import { type Subject, dnsweir } from "../subjects.js";
import { CLUSTER_DOMAIN, NODE_SUFFIX, SEARCH, publicName, rightAnswer, serviceName } from "../world.js";

/** A name as the application types it, and the name that it should reach. */
export type Lookup = readonly [typed: string, full: string];

/** All but `wrong` are for each lookup, and times are in microseconds. */
export interface PacedRow extends Named {
  queries: number;
  median: number;
  p99: number;
  proxyCpu: number;
  machineCpu: number;
  wrong: number;
}

const RATE = 200;
const SECONDS = 7;
const WARM_LOOKUPS = 3000;
const UNPACED = 1e6;

const remote = (index: number): string => `backend-${index}.billing.svc.${CLUSTER_DOMAIN}`;
const onLan = (index: number): string => `box-${index}.${NODE_SUFFIX}`;
const inFull = (name: string): Lookup => [name, name];

const KINDS: readonly { what: string; percent: number; names: number; lookup: (index: number) => Lookup }[] = [
  { what: "public names", percent: 45, names: 300, lookup: (i) => inFull(publicName(`site-${i}`)) },
  { what: "`SERVICE`", percent: 15, names: 40, lookup: (i) => [`service-${i}`, serviceName(i)] },
  { what: "`SERVICE.NAMESPACE`", percent: 15, names: 40, lookup: (i) => [`backend-${i}.billing`, remote(i)] },
  { what: "services in full", percent: 20, names: 40, lookup: (i) => inFull(remote(i)) },
  { what: "LAN hosts", percent: 2, names: 10, lookup: (i) => [`box-${i}`, onLan(i)] },
  { what: "LAN hosts in full", percent: 3, names: 10, lookup: (i) => inFull(onLan(i)) },
];

const VARIANTS = [
  dnsweir("dnsweir", "dnsweir"),
  dnsweir("shortcut", "dnsweir `--shortcut answer`", { shortcut: "answer" }),
  dnsweir("kernel", "dnsweir `--kernel-cache`", { "kernel-cache": true }),
  dnsweir("both", "dnsweir with both", { shortcut: "answer", "kernel-cache": true }),
];
const WITH_KERNEL_CACHE = ["kernel", "both"];

/** Kinds by their share, and names within a kind by Zipf's law. */
export function drawLookups(count: number, seed: number): Lookup[] {
  const random = seededRandom(seed);
  const byPercent = KINDS.flatMap(({ percent, names, lookup }) => {
    const rank = zipf(names, random);
    return Array.from({ length: percent }, () => () => lookup(rank()));
  });
  return Array.from({ length: count }, () => byPercent[Math.floor(random() * byPercent.length)]());
}

/** Reads what programs/paced.c printed for `lookups`. */
export function parsePaced(text: string, lookups: readonly Lookup[]): Pick<PacedRow, "median" | "p99" | "wrong"> {
  const lines = text.match(/.+/g)?.map((line) => line.split(" ")) ?? [];
  const times = lines.map(([time]) => Number(time)).toSorted((a, b) => a - b);
  const wrong = lookups.filter(([, name], index) => lines.at(index)?.[1] !== rightAnswer({ name, type: "A" }).address);
  return { median: percentile(times, 50), p99: percentile(times, 99), wrong: wrong.length };
}

async function measureOne(rig: Rig, pod: Pod, { subject, address, daemon }: Server): Promise<PacedRow> {
  const file = join(rig.scratch, "paced.txt");
  const run = (lookups: readonly Lookup[], rate: number): Promise<string> => {
    writeFileSync(file, lookups.map(([typed]) => `${typed}\n`).join(""));
    return output(rig.onAnyCore(pod.inside([join(BUILD, "paced"), String(rate), file])), 30 + lookups.length / rate);
  };
  rig.usePodResolver(address);
  const lookups = drawLookups(Math.ceil(RATE * SECONDS * rig.scale), 1);
  const warm = drawLookups(Math.ceil(WARM_LOOKUPS * Math.min(rig.scale, 1)), 2);
  await run([...new Map(lookups), ...warm], UNPACED);

  const [sent, proxy, machine] = [pod.datagramsSent, daemon.usage().cpuNs, machineCpuNs()];
  const text = await run(lookups, RATE);
  const each = (nanoseconds: number): number => nanoseconds / 1000 / lookups.length;
  const machineCpu = each(machineCpuNs() - machine);
  const proxyCpu = each(daemon.usage().cpuNs - proxy);
  if (WITH_KERNEL_CACHE.includes(subject.id)) await requireKernelAnswers(address);
  const queries = (pod.datagramsSent - sent) / lookups.length;
  return { ...named(subject), ...parsePaced(text, lookups), queries, proxyCpu, machineCpu };
}

/** Where the kernel cache cannot load, the sockets serve, and their figures must not pass for its own. */
async function requireKernelAnswers(address: string): Promise<void> {
  const metrics = await (await fetch(`http://${address}:9253/metrics`)).text();
  if (!/^dnsweir_kernel_cache_answers_total [1-9]/m.test(metrics))
    throw new Error("the kernel answered nothing: it needs root, clang and Linux 6.6");
}

export const paced: Section<PacedRow> = {
  id: "paced",
  title: "A lookup at a node's pace",
  async measure(rig) {
    const subjects = rig.subjects.flatMap((subject): Subject[] =>
      subject.id === "dnsweir" ? VARIANTS : subject.version ? [subject] : [],
    );
    const summary = ({ median, proxyCpu, wrong }: PacedRow): string =>
      `${fixed(median)} µs, ${fixed(proxyCpu)} µs of CPU, ${wrong} wrong`;
    const pod = await Pod.create();
    const rows: PacedRow[] = [];
    for (const subject of subjects) {
      const work = (): Promise<PacedRow> => rig.serving(subject, (server) => measureOne(rig, pod, server), "node");
      rows.push(...(await rig.step(`paced, ${subject.title}`, work, summary)));
    }
    await pod.stop();
    return rows;
  },
  render: (rows, _draw, scale, versions) => [
    table(
      ["For each lookup", "Queries", "Median µs", "p99 µs", "Proxy's CPU µs", "Machine's CPU µs", "Wrong"],
      rows.map(({ title, kind, queries, median, p99, proxyCpu, machineCpu, wrong }) => [
        kind === "peer" ? `${title} ${versions[title]}` : title,
        fixed(queries, 1),
        ...[median, p99, proxyCpu, machineCpu, wrong].map((value) => fixed(value)),
      ]),
    ),
    paragraph(`A pod behind a veth pair calls \`getaddrinfo\` ${RATE} times a second for ${fixed(SECONDS * scale, 1)} s, after a
      warm-up, at \`ndots:5\` with ${SEARCH.length} search suffixes. The mix is
      ${list(KINDS.map(({ what, percent }) => `${percent}% ${what}`))}, each by Zipf's law. Nothing is pinned to a core. The
      machine's CPU time is that of all its tasks, so it counts the pod, and what the kernel cache does in the pod's system
      calls.`),
  ],
};
