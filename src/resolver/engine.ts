// One thread of a proxy: turns a config into a plan for its pipeline, follows the files that the plan rests on, and
// shuts down without losing a query.
import { setTimeout as sleep } from "node:timers/promises";
import { type Assembly, type MakeDatagrams, assemble } from "./assembly.js";
import { Cache } from "./cache/cache.js";
import { flushNames, flushRoutes } from "./cache/flush.js";
import { type Config, cacheLimits, usesResolvConf } from "../config/config.js";
import { SystemResolvers } from "../config/system-resolvers.js";
import { watchFiles } from "../base/watch.js";
import { Firewall } from "../firewall/firewall.js";
import { Policies } from "../firewall/policy.js";
import { Shortcut } from "../firewall/shortcut.js";
import { Patterns, preparePatterns } from "../firewall/patterns.js";
import { publicSuffixes } from "../firewall/public-suffixes.js";
import { Topology } from "../firewall/topology.js";
import type { KernelCache } from "./kernel-cache/kernel-cache.js";
import type { Identity } from "./identity.js";
import type { ClusterWatcher, watchCluster } from "../kube/watcher.js";
import { type Clock, Loop } from "../base/loop.js";
import type { Addon } from "../net/addon.js";
import { DNS_PORT, type Endpoint } from "../net/address.js";
import { reaches } from "../net/own-addresses.js";
import type { Packet } from "../wire/packet.js";
import type { Model } from "./model.js";
import type { RuntimeConfig } from "./runtime-config.js";
import type { Channel } from "./server/query.js";
import { Acl } from "./server/acl.js";
import { podFinderOf } from "./server/pod-finder.js";
import { Clients } from "./server/clients.js";
import { RateLimiter } from "./server/rate-limiter.js";
import { StaticAnswers } from "./server/static-answers.js";
import { type MetricFamily, counter, gauge } from "./metrics/families.js";
import { type Logger, SILENT } from "../base/logger.js";
import { Observers } from "./metrics/observers.js";
import { upstreamMetrics } from "./metrics/upstream-metrics.js";
import type { VerdictEvent } from "./metrics/verdict-event.js";
import { type MakeLink, loadLinks } from "./upstream/links.js";
import { Name } from "../wire/name.js";

/** While closing, how often to see whether all is done. A pause this long with no query means that the queue is empty. */
const DRAIN_STEP_MS = 25;
const FAULT_LOG_MS = 10_000;

export interface EngineOptions {
  identity: Identity;
  clock: Clock;
  log: Logger;
  addon: Addon | undefined;
  /** Whether this thread logs what every thread finds alike, such as the state of a file. */
  first: boolean;
  /** Replaces the UDP sockets, as a simulation or a replay does. Configured with no address, the engine binds nothing. */
  datagrams?: MakeDatagrams;
  /** Replaces the client of the Kubernetes API, where the config asks for one. */
  watchCluster?: typeof watchCluster;
  /** Gives what is served by in place of what the config yields. `explain` puts its tracing in this way. */
  adapt?: (runtime: RuntimeConfig) => RuntimeConfig;
}

/** What a config yields before any file that may change is read. */
interface Prepared {
  config: Config;
  policies: Policies;
  rateLimiter: RateLimiter;
  cache: Cache;
  makeLink: MakeLink;
  local: StaticAnswers;
}

export class Engine {
  readonly parts: Assembly;
  readonly observers: Observers;
  private readonly log: Logger;
  private prepared!: Prepared;
  private system: SystemResolvers | undefined;
  private kernel: KernelCache | undefined;
  private kernelMetrics: (() => MetricFamily[]) | undefined;
  private shared = false;
  private watcher: ClusterWatcher | undefined;
  private unwatch: (() => void)[] = [];
  private faults = 0;
  private faultLoggedAt = -Infinity;

  constructor(private readonly options: EngineOptions) {
    const { identity, clock, log, addon, first, datagrams } = options;
    this.log = first ? log : { ...SILENT, error: (fields, message) => log.error(fields, message) };
    const loop = new Loop(clock, (error) => this.onFault(error));
    this.parts = assemble(identity, loop, log, addon, datagrams);
    this.observers = new Observers(this.parts, log, () => this.watcher);
  }

  get addresses(): Endpoint[] {
    return this.parts.listeners.addresses;
  }

  /** Why it cannot resolve outside names yet, if it cannot. */
  get unready(): string | undefined {
    if (this.parts.router.outside.servers.length > 0) return undefined;
    return this.system?.problem ?? "every upstream is dnsweir itself, which would be a loop.";
  }

  /**
   * Starts serving by this config, or changes to it. If it throws, the config before stays in force.
   * Without `bind`, the first call leaves the listening to a later `bind`.
   */
  async configure(config: Config, listen: readonly Endpoint[] = config.listen, bind = true): Promise<void> {
    await preparePatterns(config.allow, config.deny, config.nxdomain);
    await preparePatterns(...config.scopes.flatMap(({ allow, deny }) => [allow, deny]));
    const before = this.prepared as Prepared | undefined;
    const limits = cacheLimits(config);
    const sameCache = before?.cache.limits.entries === limits.entries && before.cache.limits.bytes === limits.bytes;
    const prepared: Prepared = {
      config,
      policies: new Policies(config),
      rateLimiter: new RateLimiter(config, this.parts.loop.time),
      cache: sameCache ? before.cache : new Cache(limits, this.parts.loop),
      local: await StaticAnswers.load(config, this.log),
      makeLink: await loadLinks(config, this.log),
    };
    publicSuffixes();
    await this.observers.load(config);
    if (!before) {
      await this.watchApi(config);
      if (config.kernelCache && this.options.first) await this.openKernelCache(config);
      // The first query may come as soon as the first address is bound.
      this.adopt(prepared, listen);
    }
    if (bind) await this.bind(listen, prepared);
  }

  async bind(listen: readonly Endpoint[], prepared: Prepared = this.prepared): Promise<void> {
    await this.parts.listeners.set(listen, prepared.config.freebind);
    this.adopt(prepared, this.addresses);
  }

  /** Says whether another instance shares this one's walk table, before it does. */
  share(shared: boolean): void {
    this.shared = shared;
    this.kernel?.pause(shared);
  }

  /** Sets or removes the one receiver of verdict events. Without one, none are made. */
  onVerdict(listener: ((event: VerdictEvent) => void) | undefined): void {
    this.observers.listener = listener;
    if (this.prepared) this.parts.pipeline.plan.observers = this.observers.select(this.parts.pipeline.plan);
  }

  /** Drops the cached replies for the names that match, or else all. Returns how many those were. */
  flush(pattern: string | undefined): number {
    this.kernel?.forgetAll();
    return flushNames(this.prepared.cache, this.parts, pattern === undefined ? undefined : new Patterns([pattern]));
  }

  model(): Model {
    const { pipeline, router, remembered } = this.parts;
    const remembers: Model["remembers"] = (name, from, to) => remembered.has(name, from, to);
    const { identity } = this.options;
    return { runtime: pipeline.plan, router, identity, own: this.addresses, unready: this.unready, remembers };
  }

  /** Serves one query that came by no socket, with no limit on the reply's size. */
  receive(message: Packet, peer: Int32Array, channel: Channel): void {
    this.parts.loop.turn(() => this.parts.pipeline.receive(message, peer, channel, "tcp"));
  }

  metrics(): MetricFamily[] {
    const { pipeline, router, tcp, listeners } = this.parts;
    const { cache, observers } = pipeline.plan;
    return [
      // First, since it brings the other counts up to date.
      ...(this.kernelMetrics?.() ?? []),
      ...observers.flatMap((observer) => observer.metrics?.() ?? []),
      ...upstreamMetrics(router),
      gauge("dnsweir_cache_entries", "Replies in the cache.", cache.size),
      gauge("dnsweir_cache_bytes", "Memory that those replies take.", cache.bytes),
      counter(
        "dnsweir_walk_evictions_total",
        "Walks that were forgotten while they were open, because their table was full.",
        this.parts.walkTable.evictions,
      ),
      gauge("dnsweir_tcp_connections", "Open client connections.", tcp.size),
      counter("dnsweir_tcp_evictions_total", "Connections closed to keep within a limit.", tcp.evicted),
      counter(
        "dnsweir_udp_drops_total",
        "Queries that the kernel dropped because the socket's queue was full.",
        listeners.drops,
      ),
      counter(
        "dnsweir_internal_errors_total",
        "Faults in dnsweir's own code. Each costs one query at most.",
        this.faults,
      ),
      ...(this.watcher
        ? [gauge("dnsweir_api_current", "Whether facts come from the API.", Number(this.watcher.current), "min")]
        : []),
    ];
  }

  /** Takes no new clients, answers what has come, for `graceMs` at most, and closes. */
  async close(graceMs: number): Promise<void> {
    const { listeners, pipeline, tcp, loop, datagrams, router } = this.parts;
    for (const unwatch of this.unwatch) unwatch();
    const detached = this.kernel?.close();
    listeners.retire();
    for (let waited = 0, received = -1; waited < graceMs; waited += DRAIN_STEP_MS) {
      if (received === pipeline.received && pipeline.pending === 0 && tcp.size === 0) break;
      received = pipeline.received;
      await sleep(DRAIN_STEP_MS);
      loop.turn(() => tcp.closeFinished());
    }
    loop.turn(() => listeners.close());
    loop.stop();
    tcp.closeAll();
    datagrams.close();
    for (const server of router.servers) server.link.reset();
    this.watcher?.close();
    await detached;
  }

  private adopt(prepared: Prepared, own: readonly Endpoint[]): void {
    const { config } = (this.prepared = prepared);
    const needsFile = config.search === undefined || usesResolvConf(config);
    if (this.system?.path !== config.resolvConf) this.system = new SystemResolvers(config.resolvConf, this.log);
    if (!needsFile) this.system = undefined;
    for (const unwatch of this.unwatch) unwatch();
    const files = this.system?.files ?? [];
    // Watching starts before reading, so that no change falls between the two.
    this.unwatch = [
      ...(files.length > 0
        ? [
            watchFiles(
              () => files,
              () => this.replan(own),
            ),
          ]
        : []),
      prepared.local.watch(this.log, (local) => {
        prepared.local = local;
        this.replan(own);
      }),
    ];
    this.replan(own);
  }

  private replan(own: readonly Endpoint[]): void {
    const { router, probes, pipeline, nonceLabel } = this.parts;
    const { config, policies, rateLimiter, cache, local, makeLink } = this.prepared;
    const isSelf = (endpoint: Endpoint): boolean => reaches(endpoint, own);
    const before = this.describeRoutes();
    this.system?.read((host) => isSelf({ host, port: DNS_PORT }), usesResolvConf(config));
    const topology = new Topology({
      clusterDomain: config.clusterDomain,
      search: config.search ?? this.system?.search.map((suffix) => Name.of(suffix)) ?? [],
      zones: config.zone.map(([zone]) => zone),
      clusterCidr: config.clusterCidr,
      hasClusterDns: config.clusterDns.length > 0,
      nonceLabel,
    });
    const moved = router.configure(config, { topology, nameservers: this.system?.nameservers ?? [], isSelf, makeLink });
    flushRoutes(cache, this.parts, moved);
    this.parts.tcp.shareWith(config.workers);
    const firewall = new Firewall(topology, probes);
    const clients = new Clients(
      this.parts.hasher,
      new Acl(config),
      config.relay,
      podFinderOf(topology, this.watcher?.pods),
    );
    const observers = this.observers.select({ config, topology, local, policies });
    const runtime: RuntimeConfig = {
      config,
      topology,
      policies,
      evidence: probes,
      firewall,
      shortcut: new Shortcut(topology, firewall, probes),
      local,
      clients,
      rateLimiter,
      cache,
      observers,
      inventory: this.watcher,
    };
    pipeline.plan = this.options.adapt?.(runtime) ?? runtime;
    this.kernel?.restart();
    const after = this.describeRoutes();
    if (JSON.stringify(before) !== JSON.stringify(after)) this.log.info(after, "forwarding");
  }

  private describeRoutes(): object {
    const { router, pipeline } = this.parts;
    if (router.routes.length === 0) return {};
    const routes = router.routes.map(({ name, servers }) => [name, servers.map(({ label }) => label)] as const);
    return {
      ...Object.fromEntries(routes),
      search: pipeline.plan.topology.suffixes.map((suffix) => suffix.toString()),
    };
  }

  private async openKernelCache(config: Config): Promise<void> {
    const { kernelCacheMetrics, openKernelCache } = await import("./kernel-cache/kernel-cache.js");
    this.kernel = await openKernelCache(this.parts, config, this.log);
    this.kernel?.pause(this.shared);
    this.kernelMetrics = () => kernelCacheMetrics(this.kernel);
  }

  private async watchApi({ kubeconfig, watchApi, nodeName }: Config): Promise<void> {
    if (kubeconfig === undefined && !watchApi) return;
    const watch = this.options.watchCluster ?? (await import("../kube/watcher.js")).watchCluster;
    const onServiceChange = (service: string, namespace: string): void => this.parts.changes.note(service, namespace);
    this.watcher = watch({ kubeconfig, nodeName, log: this.log, onServiceChange });
  }

  private onFault(error: unknown): void {
    const { now } = this.parts.loop;
    this.faults++;
    if (now < this.faultLoggedAt + FAULT_LOG_MS) return;
    this.faultLoggedAt = now;
    this.log.error({ reason: error instanceof Error ? error.stack : String(error) }, "internal error; serving goes on");
  }
}
