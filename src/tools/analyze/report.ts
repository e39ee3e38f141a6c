// The passes after the first, in order: suffixes, wildcards, the cluster's objects, and then the counts.
import { nameGroup } from "../../firewall/kubernetes-names.js";
import { CLUSTER_KINDS, Classifier, type Kind, STEP_KINDS, isClusterKind } from "./classify.js";
import { Cluster, type StatefulSet, keyOf } from "./cluster.js";
import { configText } from "./config-text.js";
import { type Sightings, findingsOf } from "./findings.js";
import { type FileSummary, type Log, Place, type UnreadableLine } from "./log.js";
import { type Remedy, RemedyBuilder } from "./remedy.js";
import { withoutServiceLabels } from "./shapes.js";
import { type Suffixes, inferSuffixes } from "./suffixes.js";
import type { Finding } from "./symptoms.js";
import { Tally, byText } from "./tally.js";
import { type SearchSuffix, World } from "./world.js";

interface Counts {
  queries: number;
  clusterNames: number;
  walkSteps: number;
}

/** What `--json` prints. Every count is of queries, not of different names. */
export interface Report extends Counts {
  kinds: Record<Kind, number>;
  /** Cluster names and walk steps that reached, or were sent on to, a resolver outside the cluster. */
  leaked: number;
  /** Of `leaked`, those that `config` stops. */
  stoppedByConfig: number;
  clusterDomain: string;
  search: readonly SearchSuffix[];
  statefulSets: (StatefulSet & { queries: number })[];
  clients: (Counts & { client: string })[];
  names: { name: string; kind: Kind; queries: number }[];
  findings: Finding[];
  /** As the library takes them. */
  options: Remedy["options"];
  /** The same as a config file. */
  config: string;
  lines: number;
  unreadable: number;
  unreadableSamples: UnreadableLine[];
  files: FileSummary[];
  /** Whether a table reached its limit. */
  truncated: boolean;
}

export interface ReportOptions extends Partial<Suffixes> {
  /** The length of each list. */
  top: number;
  /** Called before each pass, with the share of them that is done. */
  onPass?: (done: number, what: string) => void;
}

export function buildReport(log: Log, options: ReportOptions): Report {
  const { top, onPass } = options;
  onPass?.(0, "inferring suffixes");
  const world = new World(log, inferSuffixes(log, options));
  onPass?.(1 / 3, "inferring StatefulSets");
  const cluster = new Cluster(log, world);
  onPass?.(2 / 3, "counting");
  const counter = new Counter(world, cluster);
  log.queries.forEach((name, detail, times) => counter.add(name, detail[0], detail.slice(1), times));

  const { kinds, clients, names, members } = counter;
  const remedy = counter.remedy.finish();
  const sum = (list: readonly number[]): number => list.reduce((total, value) => total + value, 0);
  const report = {
    queries: sum(Object.values(kinds)),
    clusterNames: sum(CLUSTER_KINDS.map((kind) => kinds[kind])),
    walkSteps: sum(STEP_KINDS.map((kind) => kinds[kind])),
    kinds,
    leaked: counter.leaked,
    stoppedByConfig: remedy.stops,
    clusterDomain: world.clusterDomains[0],
    search: world.search,
    statefulSets: [...cluster.sets.values()]
      .map((set) => ({ ...set, queries: members.get(set) ?? 0 }))
      .sort((a, b) => b.queries - a.queries || byText(keyOf(a), keyOf(b)))
      .slice(0, top),
    clients: clients
      .sorted()
      .slice(0, top)
      .map(([client, counts]) => ({ client, ...counts })),
    names: names
      .sorted()
      .slice(0, top)
      .map(([name, counts]) => ({ name, ...counts })),
    options: remedy.options,
    config: configText(
      remedy.options,
      log.files.some(({ formats }) => formats.includes("dnsmasq")),
    ),
    lines: log.lines,
    unreadable: sum(log.files.map((file) => file.unreadable)),
    unreadableSamples: log.samples,
    files: log.files,
    truncated: log.facts.overflowed || cluster.overflowed || clients.overflowed || names.overflowed,
  };
  const symptoms = [...log.symptoms.values()].sort((a, b) => byText(a.id, b.id));
  return { ...report, findings: [...symptoms, ...findingsOf(report, counter)] };
}

class Counter implements Sightings {
  readonly kinds: Record<Kind, number> = {
    member: 0,
    service: 0,
    full: 0,
    buried: 0,
    searched: 0,
    doubled: 0,
    inner: 0,
    other: 0,
  };
  readonly clients = new Tally<Counts>(
    () => ({ queries: 0, clusterNames: 0, walkSteps: 0 }),
    // By waste, and then by all their queries.
    ({ queries, clusterNames, walkSteps }) => clusterNames + walkSteps + queries / (queries + 1),
  );
  /** The leaked ones, grouped. */
  readonly names = new Tally(
    () => ({ kind: "other" as Kind, queries: 0 }),
    ({ queries }) => queries,
  );
  readonly members = new Map<StatefulSet, number>();
  readonly remedy: RemedyBuilder;
  leaked = 0;
  leakedMembers = 0;
  strayFullNames = 0;
  private readonly classifier: Classifier;

  constructor(
    private readonly world: World,
    private readonly cluster: Cluster,
  ) {
    this.classifier = new Classifier(world, cluster);
    this.remedy = new RemedyBuilder(world, cluster);
  }

  add(name: string, place: string, client: string, times: number): void {
    const outside = place === Place.Outside;
    const kind = this.classifier.kindOf(name, outside);
    const counts = this.clients.at(client);
    this.kinds[kind] += times;
    counts.queries += times;
    if (kind === "other") return this.remedy.keep(name);
    counts[isClusterKind(kind) ? "clusterNames" : "walkSteps"] += times;
    if (kind === "member") {
      const set = this.cluster.setOf(withoutServiceLabels(this.world.stemOf(name)))!;
      this.members.set(set, (this.members.get(set) ?? 0) + times);
    }
    const stayedInside = !outside && (kind === "full" || kind === "inner");
    if (stayedInside || place === Place.Denied) return;
    this.leaked += times;
    if (kind === "member") this.leakedMembers += times;
    if (kind === "full") this.strayFullNames += times;
    const group = this.names.at(isClusterKind(kind) ? nameGroup(name) : name);
    if (kind < group.kind || group.queries === 0) group.kind = kind;
    group.queries += times;
    this.remedy.stop(name, kind, outside ? client : undefined, times);
  }
}
