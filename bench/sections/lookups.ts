// What an application feels: getaddrinfo of a public name from a pod.
import { join } from "node:path";
import { warmUp, writeScript } from "../cost.js";
import { LOADS } from "../loads.js";
import { output } from "../processes.js";
import { panel } from "../report/chart.js";
import { fixed, paragraph, table } from "../report/text.js";
import type { Counts, Rig, Server } from "../rig.js";
import { type Named, type Section, named } from "../section.js";
import { BUILD } from "../setup.js";
import { percentile } from "../statistics.js";
import { dnsweir } from "../subjects.js";
import { CLUSTER_DNS, SEARCH, publicName, rightAnswer } from "../world.js";

/** The counts are for each lookup. */
interface Pass extends Counts {
  lookups: number;
  medianMs: number;
  p90Ms: number;
  wrong: number;
}

interface Passes {
  first: Pass;
  again: Pass;
}

const DELAY_US = 1000;
/** Few enough that the second pass ends within the 5 s for which a node's cache keeps the cluster's NXDOMAINs. */
const LOOKUPS = 120;
const WARM_LOOKUPS = 40;
const DIRECT: Named = { id: "direct", title: "No proxy", kind: "floor" };
const PASS_TITLES = { first: "A new name", again: "The same name again" };
const PASSES = ["first", "again"] as const;

/** Reads what programs/lookup.c printed for `names`. A lookup is right if it gave both addresses and no other. */
export function parseLookups(text: string, names: readonly string[]): { milliseconds: number[]; wrong: number } {
  const lines = text
    .trimEnd()
    .split("\n")
    .map((line) => line.split(" "));
  const wrong = names.filter((name, index) => {
    const due = (["A", "AAAA"] as const).map((type) => rightAnswer({ name, type }).address);
    return lines.at(index)?.slice(1).toSorted().join() !== due.join();
  });
  return { milliseconds: lines.map(([time]) => Number(time) / 1000).toSorted((a, b) => a - b), wrong: wrong.length };
}

async function pass(rig: Rig, label: string, lookups: number): Promise<Pass> {
  const names = Array.from({ length: lookups }, (_, index) => publicName(`${label}-${index}`));
  const before = await rig.counts();
  const { milliseconds, wrong } = parseLookups(await output([join(BUILD, "lookup"), ...names], 10), names);
  const after = await rig.counts();
  return {
    lookups,
    medianMs: percentile(milliseconds, 50),
    p90Ms: percentile(milliseconds, 90),
    cluster: (after.cluster - before.cluster) / lookups,
    upstream: (after.upstream - before.upstream) / lookups,
    wrong,
  };
}

async function lookUpThrough(rig: Rig, id: string, nameserver: string): Promise<Passes> {
  rig.usePodResolver(nameserver);
  const lookups = Math.ceil(LOOKUPS * Math.min(rig.scale, 1));
  await pass(rig, `warm-${id}`, WARM_LOOKUPS);
  return { first: await pass(rig, `app-${id}`, lookups), again: await pass(rig, `app-${id}`, lookups) };
}

export const lookups: Section<Named & Passes> = {
  id: "lookups",
  title: "What an application feels",
  async measure(rig) {
    const subjects = rig.subjects.flatMap((subject) => {
      if (subject.id !== "dnsweir") return subject.kind === "peer" ? [subject] : [];
      return ["nxdomain", "answer"].map((shortcut) => dnsweir(shortcut, `dnsweir, ${shortcut}`, { shortcut }));
    });
    await rig.resetWorld(DELAY_US);
    const rows: (Named & Passes)[] = [];
    const measure = async (who: Named, work: () => Promise<Passes>): Promise<void> => {
      const summary = ({ first, again }: Passes): string =>
        `${fixed(first.medianMs, 2)} ms, then ${fixed(again.medianMs, 2)} ms, ${first.wrong + again.wrong} wrong`;
      for (const passes of await rig.step(`lookups, ${who.title}`, work, summary))
        rows.push({ ...named(who), ...passes });
    };
    await measure(DIRECT, () => lookUpThrough(rig, DIRECT.id, CLUSTER_DNS));
    const script = writeScript(rig, LOADS.mix);
    const warmed = async (server: Server): Promise<Passes> => {
      // Its rcodes are not judged here, since `--shortcut answer` rightly changes them.
      await warmUp(rig, server, script, "udp");
      return lookUpThrough(rig, server.subject.id, server.address);
    };
    for (const subject of subjects) await measure(subject, () => rig.serving(subject, warmed));
    return rows;
  },
  render(rows, draw) {
    const panels = [
      PASSES.map((key) => panel(`${PASS_TITLES[key]}: median ms`, rows, (row) => row[key].medianMs)),
      [
        panel(`${PASS_TITLES.first}: queries to cluster DNS`, rows, ({ first }) => first.cluster),
        panel(`${PASS_TITLES.first}: queries to the upstream`, rows, ({ first }) => first.upstream),
      ],
    ];
    return [
      paragraph(`A C program calls libc's \`getaddrinfo\` for ${rows[0].first.lookups} public names, one at a time, and then
        for the same names again. Its resolv.conf has \`ndots:5\` and \`search ${SEARCH.join(" ")}\`. Cluster DNS and the
        upstream are each ${DELAY_US / 1000} ms away. With no proxy the program asks cluster DNS, which keeps outside answers
        for 30 s; one that it does not have costs the upstream's delay too, and counts as a query there. dnsweir runs once
        with each \`--shortcut\`. Each proxy is first warmed up with the mix and ${WARM_LOOKUPS} other lookups. Queries are for each lookup,
        with probes and health checks included, and both addresses of every lookup are checked.`),
      draw("lookups", "The time that getaddrinfo takes, and the queries that it causes", panels),
      ...PASSES.flatMap((key) => [
        `### ${PASS_TITLES[key]}`,
        table(
          ["Through", "p50 ms", "p90 ms", "To cluster DNS", "To the upstream", "Wrong"],
          rows.map(({ title, [key]: { medianMs, p90Ms, cluster, upstream, wrong } }) => [
            title,
            ...[medianMs, p90Ms, cluster, upstream].map((value) => fixed(value, 2)),
            fixed(wrong),
          ]),
        ),
      ]),
    ];
  },
};
