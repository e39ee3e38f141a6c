// Draws a world from a seed. All names come from a few words, so that they collide in every way.
import { Dice } from "./dice.js";
import {
  C,
  type ClusterObject,
  type Fault,
  type Host,
  type Lookup,
  type Pod,
  type Suffix,
  type World,
} from "./world.js";

const NAMESPACES = ["default", "billing", "infra", "iot", "minio", "corp", "prod", "dev", "shop", "io", "net"];
const SERVICES = ["web", "db", "etcd", "minio", "ldap", "redis", "docker", "io", "iot", "de"];
const SETS = ["web", "etcd", "disk"];
const HOSTS = ["nas", "printer", "sw1", "example", "web-01", "web-1", ...SERVICES];
const PUBLIC_ENDINGS = ["com", "org", "io", "net", "de", "dev", "shop", "co.uk"];
const PRIVATE_ENDINGS = ["lan", "corp", "internal", "infra", "iot"];
const SEARCH_LISTS = [[], ["home.net"], ["home.net"], ["lan"], ["home.net", "lan"], ["iot.home.net", "home.net"]];
const SUFFIX_KINDS = ["plain", "plain", "wildcard", "wildcard", "rotating", "nodata"] as const;

const LOOKUPS = 500;
const STEMS = 40;
const SPAN_MS = 150_000;

export function drawWorld(seed: number): World {
  const dice = new Dice(seed);
  const noClusterDns = dice.flag(0.08);
  const suffixes = dice.pick(SEARCH_LISTS).map((name): Suffix => ({ name, kind: dice.pick(SUFFIX_KINDS) }));
  const podSuffix = dice.flag(0.3) && { name: "corp.example", kind: dice.pick(SUFFIX_KINDS) };
  const upstreams = dice.pick([
    undefined,
    undefined,
    "lan, public",
    noClusterDns ? undefined : "cluster, lan",
  ] as const);
  const cluster = drawCluster(dice);
  const zones = [...suffixes, ...(podSuffix ? [podSuffix] : [])].map(({ name }) => name);
  const stems = dice.times(STEMS, () => drawStem(dice, cluster, zones));
  const corednsHosts = [
    ...(dice.flag(0.2) ? [{ name: `db.eu.svc.${C}` }] : []),
    ...(upstreams === "cluster, lan" ? [{ name: "vault.internal" }] : []),
  ];
  const pods = dice.times(2 + dice.below(5), (id) => drawPod(dice, id, cluster, noClusterDns, podSuffix));
  return {
    seed,
    kubeDns: dice.flag(0.15),
    api: dice.flag(0.35),
    noClusterDns,
    upstreams,
    catchAllAlways: dice.flag(0.25),
    tightBudget: dice.flag(0.05),
    clusterTtl: dice.pick([5, 30]),
    outsideTtl: dice.pick([2, 30, 300]),
    suffixes,
    podSuffix,
    cluster,
    corednsHosts,
    hosts: drawHosts(dice, stems, zones),
    pods,
    faults: dice.times(dice.below(6), () => drawFault(dice)).sort((a, b) => a.at - b.at),
    lookups: drawLookups(dice, pods, [...stems, ...corednsHosts.map(({ name }) => name)]),
  };
}

function drawCluster(dice: Dice): ClusterObject[] {
  const changing = dice.flag(0.4);
  const objects = dice.times(3 + dice.below(7), (): ClusterObject => {
    const namespace = dice.pick(NAMESPACES);
    const life = changing && dice.flag(0.4) ? { [dice.pick(["from", "from", "until"])]: dice.below(SPAN_MS) } : {};
    if (dice.flag(0.15)) return { namespace, ...life };
    const unready = dice.flag(0.1);
    if (dice.flag(0.6)) return { namespace, service: dice.pick(SERVICES), unready, ...life };
    const set = dice.pick(SETS);
    const service = dice.pick([set, `${set}-headless`, dice.pick(SERVICES)]);
    return { namespace, service, set, replicas: 1 + dice.below(3), unready, ...life };
  });
  const clash = (a: ClusterObject, b: ClusterObject) =>
    a.namespace === b.namespace && (a.service === b.service || (a.set !== undefined && a.set === b.set));
  return objects.filter((object, index) => !objects.slice(0, index).some((other) => clash(object, other)));
}

/** A name as an application would type it. */
function drawStem(dice: Dice, cluster: ClusterObject[], zones: string[]): string {
  const known = dice.pick(cluster);
  const namespace = dice.flag(0.8) ? known.namespace : dice.pick(NAMESPACES);
  const service = (dice.flag(0.8) && known.service) || dice.pick(SERVICES);
  const host = dice.pick(HOSTS);
  const member = `${known.set ?? dice.pick(SETS)}-${dice.pick(["0", "1", "9", "01"])}`;
  const inCluster = dice.pick([service, `${member}.${service}`, `${member}.${service}`, `${host}.${service}`]);
  const site = `${dice.pick(["", "", "www."])}${host}.${dice.pick(PUBLIC_ENDINGS)}`;
  const stem = dice.pick([
    host,
    member,
    inCluster,
    inCluster,
    `${inCluster}.${namespace}`,
    `${inCluster}.${namespace}`,
    `${inCluster}.${namespace}.${dice.pick(["svc", `svc.${C}`, `svc.${C}`, "svc.clusterset.local"])}`,
    `${host}.${namespace}`,
    `${host}.${dice.pick(PRIVATE_ENDINGS)}`,
    site,
    site,
    site,
  ]);
  return zones.length > 0 && !stem.includes(".svc") && dice.flag(0.12) ? `${stem}.${dice.pick(zones)}` : stem;
}

function drawHosts(dice: Dice, stems: string[], zones: string[]): Host[] {
  const hosts = new Map<string, Host>();
  for (const stem of stems.filter((name) => !name.includes(".svc"))) {
    const looksPublic = PUBLIC_ENDINGS.some((ending) => stem.endsWith(`.${ending}`));
    const v4 = looksPublic && stem.length < 20 && dice.flag(0.1) ? 28 : undefined;
    if (dice.flag(looksPublic ? 0.7 : 0.25)) hosts.set(stem, { name: stem, v4, v6: dice.flag(0.3) && 1 });
    for (const name of zones.map((zone) => `${stem}.${zone}`)) {
      if (dice.flag(0.2)) hosts.set(name, { name, v6: dice.flag(0.2) && 1 });
    }
  }
  return [...hosts.values()];
}

function drawPod(dice: Dice, id: number, cluster: ClusterObject[], shim?: true, podSuffix?: Suffix): Pod {
  const lasting = cluster.filter(({ from, until }) => from === undefined && until === undefined);
  const behindRelay = shim ?? dice.flag(0.1);
  return {
    id,
    namespace: dice.pick([{ namespace: "default" }, ...lasting]).namespace,
    stub: dice.pick(["glibc", "glibc", "musl", "musl", "caching", "direct"] as const),
    ndots: dice.pick([5, 5, 5, 2, 1]),
    behindRelay,
    hostNetwork: behindRelay ? undefined : dice.flag(0.07),
    ownSuffix: podSuffix && dice.flag(0.5),
  };
}

function drawFault(dice: Dice): Fault {
  const at = dice.below(SPAN_MS);
  const ms = dice.pick([1000, 8000, 20_000, 60_000]);
  const of = dice.pick(["cluster", "cluster", "upstream", "upstream", "wan"] as const);
  const as = dice.pick(["silent", "silent", "servfail", "refused", of === "wan" ? "silent" : "closed"] as const);
  return dice.pick<Fault>([
    { kind: "delay", of, at, ms, by: dice.pick([100, 600, 1000, 1800, 2200]) },
    { kind: "delay", of, at: 0, ms: 2 * SPAN_MS, by: dice.pick([30, 600, 1000, 1800, 2200]) },
    { kind: "loss", of: dice.flag(0.5) ? "client" : of, at, ms, percent: dice.pick([5, 30]) },
    { kind: "outage", of, at, ms, as },
    { kind: "outage", of, at, ms, as },
    { kind: "pause", at, ms: dice.pick([500, 3000]) },
    { kind: "handover", at, ms: dice.pick([1000, 10_000]) },
    { kind: "reload", at, ms: 0 },
  ]);
}

/** In bursts, so that walks overlap, with pauses between them, so that evidence expires. */
function drawLookups(dice: Dice, pods: Pod[], names: string[]): Lookup[] {
  let at = 0;
  return dice.times(LOOKUPS, () => {
    at += dice.flag(0.75) ? dice.below(20) : dice.below((8 * SPAN_MS) / LOOKUPS);
    const name = dice.pick(names) + (dice.flag(0.04) ? "." : "");
    return { at, pod: dice.pick(pods).id, name, only: dice.flag(0.15) && dice.pick(["A", "AAAA"] as const) };
  });
}
