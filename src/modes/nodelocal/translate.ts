// From a Corefile's server blocks to the native settings that do the same.
import type { Options } from "../../config/options.js";
import { type Endpoint, endpointText, isWildcard } from "../../net/address.js";
import { type Block, type Forward, type Reading, readBlock } from "./block.js";
import { type Directive, type Source, errorAt, placeText, unsupported } from "./corefile.js";
import { Layout, cacheIn, changesAt, parentsFirst, sameServers } from "./layout.js";
import { LocalAnswers } from "./local-answers.js";
import { REVERSE_ZONES, ROOT, isReverse, isWithin } from "./values.js";

export interface Context extends Source {
  defaultPort: number;
  /** Whether "every address" takes in IPv6. */
  ipv6: boolean;
  onNode: boolean;
  /** If the user names it. */
  clusterDomain?: string;
  /** The upstream Service's address, if it is known. */
  clusterDns?: string;
}

export interface Translation {
  options: Options;
  port: number;
  health: Endpoint[];
  ready: Endpoint[];
  lameduckSeconds: number;
  /** Where dnsweir does the same job in its own way, each with its line. */
  notes: string[];
}

export const DEFAULT_CLUSTER_DOMAIN = "cluster.local";
const SYSTEM_RESOLV_CONF = "/etc/resolv.conf";
/** Up to this many entries, a Corefile's capacities fit dnsweir's usual cache, which also heeds the memory limit. */
const USUAL_CAPACITY = 50_000;
/** The bounds of the native settings. */
const MAX_SECONDS = 604_800;
const IN_FLIGHT = { least: 2, most: 8192 };

const keyed = ([zone, value]: [string, string | number]): string | number =>
  zone === ROOT ? value : `${zone}=${value}`;

/** The one value that every line which sets it must agree on. */
function agreed<T>(values: [Directive, T | undefined][], what: string): T | undefined {
  const [first, ...rest] = values.filter(([, value]) => value !== undefined);
  const odd = rest.find(([, value]) => JSON.stringify(value) !== JSON.stringify(first[1]));
  if (odd) throw unsupported(odd[0], `It has ${what} for all zones: make this agree with ${placeText(first[0])}.`);
  return first?.[1];
}

/** No Corefile says which zone is the cluster's. It is the one that goes where reverse names or the Service go. */
function findClusterDomain(layout: Layout, clusterDns: string | undefined): string {
  const reverse = layout.forwardOf(REVERSE_ZONES[0]);
  const candidates = layout.blocks.flatMap((block) =>
    block.zones.flatMap((zone) => {
      const servers = zone === ROOT || isReverse(zone) ? undefined : layout.forwardOf(zone)?.servers;
      const toService = clusterDns !== undefined && sameServers(servers, [clusterDns]);
      const withReverse = reverse !== layout.forwardOf(ROOT) && sameServers(servers, reverse?.servers);
      const usual = zone === DEFAULT_CLUSTER_DOMAIN;
      // Every known layout puts `health` in the cluster's block.
      const score = (block.health.length > 0 ? 2 : 0) + (usual ? 1 : 0);
      return servers && (toService || withReverse || usual) ? [{ zone, score }] : [];
    }),
  );
  return candidates.toSorted((a, b) => b.score - a.score)[0]?.zone ?? DEFAULT_CLUSTER_DOMAIN;
}

function listening(blocks: Block[], reading: Reading): { listen: string[]; port: number } {
  const port = agreed(
    blocks.map((block) => [block.at, block.at.line === undefined ? undefined : block.port]),
    "one port",
  )!;
  const binds = blocks.flatMap(({ bind }) => bind ?? []);
  const hosts = agreed(
    binds.map(({ at, hosts: own }) => [at, [...new Set(own)].toSorted()]),
    "one set of addresses",
  );
  for (const { at, bind } of blocks) {
    if (hosts && !bind && at.line !== undefined)
      reading.note(at, "this block has no bind; it is served with the others.");
  }
  // In Go, either wildcard means both families.
  const everywhere = reading.any === "::" ? ["0.0.0.0", "::"] : ["0.0.0.0"];
  const listen = !hosts || hosts.some(isWildcard) ? everywhere : [...new Set(binds[0].hosts)];
  return { listen: listen.map((host) => endpointText({ host, port })), port };
}

function routes(layout: Layout, clusterDomain: string, closed: Set<string>, reading: Reading): Options {
  const cuts = parentsFirst([...layout.cuts, clusterDomain, ...REVERSE_ZONES]);
  const isClosed = (name: string): boolean => [...closed].some((zone) => isWithin(name, zone));
  for (const zone of cuts) {
    const block = layout.blockOf(zone);
    if (block && !layout.forwardOf(zone) && !isClosed(zone)) {
      throw errorAt(block.at, `nothing forwards the names under "${zone}". Give this block a forward that takes them.`);
    }
  }
  if (!layout.blockOf(ROOT)) {
    reading.note(
      layout.blocks[0].at,
      `no block serves "."; other names go to the nameservers of ${SYSTEM_RESOLV_CONF}.`,
    );
  }

  const cluster = layout.forwardOf(clusterDomain)?.servers ?? [];
  for (const zone of cuts.filter((cut) => isWithin(cut, clusterDomain))) {
    const forward = layout.forwardOf(zone);
    if (forward && !sameServers(forward.servers, cluster)) {
      throw unsupported(
        forward.at,
        `It sends every name under ${clusterDomain} to cluster DNS. Forward ${zone} from there.`,
      );
    }
  }
  const serversOf = (zone: string): string[] | undefined => {
    const servers = layout.forwardOf(zone)?.servers;
    return servers && servers.join() === cluster.join() ? ["cluster"] : servers;
  };
  // Without any setting, the cluster domain and the reverse zones go to cluster DNS.
  const trees = [clusterDomain, ...REVERSE_ZONES];
  const treeOf = (zone: string): string | undefined => trees.find((tree) => isWithin(zone, tree));
  const root = serversOf(ROOT);
  const zone = [undefined, ...trees]
    .flatMap((tree) =>
      changesAt(
        cuts.filter((cut) => cut !== ROOT && treeOf(cut) === tree),
        serversOf,
        tree ? ["cluster"] : root,
      ),
    )
    .flatMap(([name, servers]) => servers.map((server) => `${name}=${server}`));

  const forwards = layout.blocks.flatMap((block) => block.forwards);
  const file = agreed(
    forwards.map(({ at, file: own }) => [at, own]),
    "one resolv.conf",
  );
  const several = ({ servers, file: own }: Forward): boolean => servers.length > 1 || own !== undefined;
  const policyOf = (name: string): string | undefined => {
    const forward = layout.forwardOf(name);
    return forward && several(forward) ? forward.policy : undefined;
  };
  const limitOf = (name: string): number =>
    Math.min(Math.max(layout.forwardOf(name)?.maxConcurrent ?? Infinity, IN_FLIGHT.least), IN_FLIGHT.most);
  const limited = forwards.some(({ maxConcurrent }) => maxConcurrent !== undefined);
  return {
    upstream: root ?? ["resolv.conf"],
    resolvConf: file === SYSTEM_RESOLV_CONF ? undefined : file,
    clusterDns: cluster,
    clusterDomain,
    zone,
    policy: changesAt(cuts, policyOf, "sequential").map((change) => String(keyed(change))),
    maxInFlight: limited ? changesAt(cuts, limitOf).map(keyed) : [],
    tlsCa: agreed(
      forwards.map(({ at, tlsCa }) => [at, tlsCa]),
      "one CA file",
    ),
  };
}

function caching(layout: Layout, reading: Reading): Options {
  const ttls = (kind: "success" | "denial"): (string | number)[] =>
    changesAt(layout.cuts, (zone) => {
      const block = layout.blockOf(zone);
      const cache = cacheIn(block, zone);
      const off = !cache || cache.disabled[kind].some((disabled) => isWithin(zone, disabled));
      return block && (off ? 0 : Math.min(cache[`${kind}Ttl`], MAX_SECONDS));
    }).map(keyed);
  const caches = layout.blocks.flatMap(({ cache }) => cache ?? []);
  const capacity = caches.reduce((sum, cache) => sum + cache.capacity, 0);
  const stale = layout.blocks.find(({ cache }) => cache?.staleSeconds);
  if (stale && caches.some(({ staleSeconds }) => staleSeconds === 0)) {
    reading.note(stale.at, "this block's serve_stale holds for every zone.");
  }
  return {
    cacheEntries: capacity > USUAL_CAPACITY ? capacity : undefined,
    maxTtl: ttls("success"),
    maxNegativeTtl: ttls("denial"),
    serveStale: Math.min(Math.max(0, ...caches.map(({ staleSeconds }) => staleSeconds)), MAX_SECONDS),
    prefetch: caches.some(({ prefetch }) => prefetch),
  };
}

export function translate(directives: Directive[], context: Context): Translation {
  const notes = new Map<string, string>();
  const reading: Reading = {
    any: context.ipv6 ? "::" : "0.0.0.0",
    defaultPort: context.defaultPort,
    // The same line in each of four blocks gets one note.
    note(at, message) {
      if (!notes.has(message)) notes.set(message, `${placeText(at)}: ${message}`);
    },
  };
  const blocks = directives.map((directive) => readBlock(directive, reading));
  const layout = new Layout(blocks);
  const clusterDomain = context.clusterDomain ?? findClusterDomain(layout, context.clusterDns);
  const local = new LocalAnswers(layout, { ...context, ...reading, clusterDomain });
  const { listen, port } = listening(blocks, reading);
  const metrics = blocks.flatMap(({ prometheus }) => prometheus ?? []);
  const isOn = (name: string): boolean => blocks.some(({ switches }) => switches.has(name));
  const options: Options = {
    listen,
    ...routes(layout, clusterDomain, local.closed, reading),
    ...local.options(),
    ...caching(layout, reading),
    admin:
      agreed(
        metrics.map(({ at, endpoint }) => [at, endpointText(endpoint)]),
        "one metrics address",
      ) ?? "off",
    corednsMetrics: metrics.length > 0 ? blocks.flatMap((block) => block.zones) : [],
    rotate: isOn("loadbalance") || undefined,
    logLevel: isOn("debug") ? "debug" : undefined,
    logQueries: isOn("log") || undefined,
  };
  const isSet = ([, value]: [string, unknown]): boolean =>
    Array.isArray(value) ? value.length > 0 : value !== undefined;
  return {
    options: Object.fromEntries(Object.entries(options).filter(isSet)),
    port,
    health: blocks.flatMap(({ health }) => health),
    ready: blocks.flatMap(({ ready }) => ready),
    lameduckSeconds: Math.max(...blocks.map(({ lameduckSeconds }) => lameduckSeconds)),
    notes: [...notes.values()],
  };
}
