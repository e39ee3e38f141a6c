// The passes after the first, in order: suffixes, wildcards, the cluster's objects, the counts, and the replay.
import { nameGroup } from "../../firewall/kubernetes-names.js";
import { Fact } from "./facts.js";
import { CLUSTER_KINDS, Classifier, type Kind, STEP_KINDS, isClusterKind } from "./classify.js";
import { Cluster, type StatefulSet, keyOf } from "./cluster.js";
import { configText } from "./config-text.js";
import { type Sightings, findingsOf } from "./findings.js";
import { Ledger } from "./ledger.js";
import { type FileSummary, type Log, Place, type Queries, type UnreadableLine, detailOf, forEachQuery } from "./log.js";
import { Ranges } from "./ranges.js";
import { type Remedy, RemedyBuilder } from "./remedy.js";
import { Replay, fateOf } from "./replay.js";
import { withoutServiceLabels } from "./shapes.js";
import { type Suffixes, inferSuffixes } from "./suffixes.js";
import { Suspects } from "./suspects.js";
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
  /** Of `leaked`, those that the firewall, given `config`, keeps from that resolver. */
  stoppedByConfig: number;
  /** Those that the resolver is still asked for, but whose client gets NXDOMAIN in place of a wildcard's answer. */
  correctedByConfig: number;
  /** The names of the rest. */
  remaining: { name: string; queries: number }[];
  /** Queries that are not in `leaked`, though they may be leaks. `findings` says which. */
  suspected: number;
  clusterDomain: string;
  search: readonly SearchSuffix[];
  statefulSets: (StatefulSet & { queries: number })[];
  clients: (Counts & { client: string })[];
  names: { name: string; kind: Kind; queries: number }[];
  findings: Finding[];
  /** As the library takes them. */
  options: Remedy;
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
  likelySearch?: string[];
  /** In place of the inferred ranges. */
  clusterCidr?: string[];
  /** Relays besides those that the log shows; with `onlyRelays`, in place of them. */
  relay?: string[];
  onlyRelays?: boolean;
  /** Whether the config is a shim's. Otherwise the log's formats decide. */
  isShim?: boolean;
  /** The length of each list. */
  top: number;
  /** Called before each pass, with the share of them that is done. */
  onPass?: (done: number, what: string) => void;
}

export function buildReport(log: Log, options: ReportOptions): Report {
  const { top, onPass } = options;
  onPass?.(0, "inferring suffixes");
  const world = new World(log, inferSuffixes(log, options));
  onPass?.(1 / 4, "inferring StatefulSets");
  const cluster = new Cluster(log, world);
  const ranges = new Ranges(log, options.clusterCidr);
  const isShim = options.isShim ?? log.isOutside;
  const counter = new Counter(world, cluster, ranges, isShim);
  let remedy: Remedy;
  let replayed: Replayed;
  try {
    onPass?.(2 / 4, "counting");
    log.forEachQuery((queries) => counter.add(queries));
    onPass?.(3 / 4, "replaying");
    remedy = { ...counter.remedy.finish(options.relay), ...(options.onlyRelays && { relay: options.relay }) };
    replayed = replayLeaks(counter.leaks, new Replay(remedy, isShim, world, cluster), top);
  } finally {
    counter.leaks.close();
  }

  const { kinds, clients, names, members } = counter;
  const suspects = counter.suspects.finish();
  const sum = (list: readonly number[]): number => list.reduce((total, value) => total + value, 0);
  const report = {
    queries: sum(Object.values(kinds)),
    clusterNames: sum(CLUSTER_KINDS.map((kind) => kinds[kind])),
    walkSteps: sum(STEP_KINDS.map((kind) => kinds[kind])),
    kinds,
    leaked: counter.leaked,
    ...replayed,
    suspected: suspects.queries,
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
    options: remedy,
    config: configText(remedy, isShim),
    lines: log.lines,
    unreadable: sum(log.files.map((file) => file.unreadable)),
    unreadableSamples: log.samples,
    files: log.files,
    truncated: log.facts.overflowed || cluster.overflowed || clients.overflowed || names.overflowed,
  };
  const symptoms = [...log.symptoms.values()].sort((a, b) => byText(a.id, b.id));
  return { ...report, findings: [...symptoms, ...findingsOf(report, counter), ...suspects.findings] };
}

type Replayed = Pick<Report, "stoppedByConfig" | "correctedByConfig" | "remaining">;

function replayLeaks(leaks: Ledger, replay: Replay, top: number): Replayed {
  const fates = { stopped: 0, corrected: 0, leaked: 0 };
  const remaining = new Tally(
    () => ({ queries: 0 }),
    ({ queries }) => queries,
  );
  forEachQuery(leaks, ({ name, type, client, times }) => {
    const fate = fateOf(replay.judge(name, type, replay.isRelay(client)));
    fates[fate] += times;
    if (fate === "leaked") remaining.at(name).queries += times;
  });
  return {
    stoppedByConfig: fates.stopped,
    correctedByConfig: fates.corrected,
    remaining: remaining
      .sorted()
      .slice(0, top)
      .map(([name, { queries }]) => ({ name, queries })),
  };
}

class Counter implements Sightings {
  readonly kinds: Record<Kind, number> = {
    member: 0,
    service: 0,
    full: 0,
    buried: 0,
    reverse: 0,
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
  readonly suspects: Suspects;
  readonly leaks = new Ledger();
  leaked = 0;
  leakedMembers = 0;
  strayFullNames = 0;
  private readonly classifier: Classifier;

  constructor(
    private readonly world: World,
    private readonly cluster: Cluster,
    ranges: Ranges,
    isShim: boolean,
  ) {
    this.classifier = new Classifier(world, cluster, ranges);
    this.remedy = new RemedyBuilder(world, cluster, isShim, ranges.cidrs);
    this.suspects = new Suspects(world, ranges);
  }

  add(queries: Queries): void {
    const { name, type, place, client, times } = queries;
    const outside = place === Place.Outside;
    const kind = this.classifier.kindOf(name, outside);
    const counts = this.clients.at(client);
    this.kinds[kind] += times;
    counts.queries += times;
    if (kind === "other" && place !== Place.Denied) this.suspects.add(name, times);
    if (kind === "other") return this.remedy.keep(name);
    counts[isClusterKind(kind) ? "clusterNames" : "walkSteps"] += times;
    if (kind === "member") {
      const set = this.cluster.setOf(withoutServiceLabels(this.world.stemOf(name)))!;
      this.members.set(set, (this.members.get(set) ?? 0) + times);
    }
    // CoreDNS passes on the reverse names that it lacks.
    const isKnownReverse = kind === "reverse" && this.world.facts.has(Fact.Answered, name);
    const stayedInside = !outside && (kind === "full" || kind === "inner" || isKnownReverse);
    if (stayedInside || place === Place.Denied) return;
    this.leaked += times;
    this.leaks.append(name, detailOf(queries), times);
    if (kind === "member") this.leakedMembers += times;
    if (kind === "full") this.strayFullNames += times;
    const group = this.names.at(isClusterKind(kind) ? nameGroup(name) : name);
    if (kind < group.kind || group.queries === 0) group.kind = kind;
    group.queries += times;
    this.remedy.stop(name, type, kind, outside ? client : undefined, times);
  }
}
