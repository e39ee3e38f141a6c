// Gets the answer to a query that the firewall has let through: from the cache, from an upstream, or stale.
// A cache hit allocates nothing.
import type { Loop } from "../base/loop.js";
import { ALLOW } from "../firewall/verdict.js";
import { addSoa, beginReply } from "../wire/compose.js";
import { NOERROR } from "../wire/constants.js";
import type { Hasher } from "../wire/hash.js";
import type { Packet } from "../wire/packet.js";
import { type Reply, ageTtls } from "../wire/reply.js";
import type { Entry } from "./cache/cache.js";
import type { Facts } from "./cache/facts.js";
import { Key } from "./cache/key.js";
import type { ServiceChanges } from "./cache/service-changes.js";
import { type Counters, OVER_BUDGET, PREFETCH } from "./metrics/counters.js";
import { dnssecFlagsOf } from "./probes.js";
import type { RuntimeConfig } from "./runtime-config.js";
import type { Query } from "./server/query.js";
import type { Flight } from "./upstream/flights.js";
import type { Forwarder } from "./upstream/forwarder.js";
import type { Route } from "./upstream/route.js";
import type { Router } from "./upstream/router.js";
import { CLUSTER_MS, STALE_MS } from "./upstream/timeouts.js";

/** The TTL of a stale answer (RFC 8767). */
const STALE_TTL = 30;
const LONGEST_TTL = 0x3fff_ffff;

/** `answered`: the output packet holds a reply for the query's subject. `waiting`: the query is parked on a flight. */
export type Fetched = "answered" | "waiting" | "failed";

export interface FetcherParts {
  loop: Loop;
  hasher: Hasher;
  facts: Facts;
  router: Router;
  forwarder: Forwarder;
  counters: Counters;
  changes: ServiceChanges;
}

export class Fetcher {
  private readonly key = new Key();

  constructor(
    private readonly parts: FetcherParts,
    private readonly out: Packet,
  ) {}

  /** Also sets the query's `fallback`. */
  routeFor(query: Query, { topology }: RuntimeConfig): Route {
    const { router } = this.parts;
    const { subject } = query;
    const route = router.routeFor(subject);
    // A name that is only tried at cluster DNS must not go down with it.
    const tried = route === router.cluster && (query.verdict === ALLOW || !topology.belongsToCluster(subject));
    if (tried) query.fallback = router.routeOutside(subject);
    return route;
  }

  fetch(query: Query, route: Route, runtime: RuntimeConfig): Fetched {
    const { forwarder, counters, loop, router } = this.parts;
    const { config, cache, local } = runtime;
    query.route = route;
    if (local.hidesAaaa(query)) {
      beginReply(this.out, query, NOERROR);
      addSoa(this.out);
      return "answered";
    }
    const entry = this.findCached(query, route, runtime);
    const age = entry ? cache.age(entry) : 0;
    if (entry && age < entry.ttl) {
      query.cache = "hit";
      ageTtls(this.out, age, 0);
      if (config.prefetch && cache.wantsRefresh(entry) && forwarder.join(this.key, route, query.clientHash))
        counters.events[PREFETCH]++;
      return "answered";
    }

    query.cache = "miss";
    const flight = forwarder.join(this.key, route, query.clientHash);
    if (flight === undefined) counters.events[OVER_BUDGET]++;
    const stale = entry !== undefined && cache.canServeStale(entry, config.serveStale);
    if (flight === undefined || (stale && route.down)) return this.fail(query, runtime);
    query.stage = "fetching";
    query.wakeAt = query.arrivedAt + (stale || query.fallback ? STALE_MS : flight.limitMs);
    if (route === router.cluster && route.down) query.wakeAt = Math.min(query.wakeAt, loop.now + CLUSTER_MS);
    return this.park(query, flight) ? "waiting" : this.fail(query, runtime);
  }

  /** The query's wait is over. Without a reply, the flight has failed or the query's own time is up. */
  resume(query: Query, reply: Reply | undefined, runtime: RuntimeConfig): Fetched {
    if (reply === undefined) return this.fail(query, runtime);
    this.out.copy(reply);
    return "answered";
  }

  learn(flight: Flight, reply: Reply | undefined, { cache }: RuntimeConfig): void {
    if (reply) cache.store(flight.key, reply);
    if (flight.factMs > 0)
      this.parts.facts.learn(flight.key, reply, reply ? Math.max(1000 * reply.ttl, flight.factMs) : 1000);
  }

  /** False if the client is over its budget. */
  park(query: Query, flight: Flight): boolean {
    if (this.parts.forwarder.wait(flight, query)) return true;
    this.parts.counters.events[OVER_BUDGET]++;
    return false;
  }

  /** Sets `key`, and leaves the entry's reply in `out`. */
  private findCached(query: Query, route: Route, { cache, topology }: RuntimeConfig): Entry | undefined {
    const { hasher, router, changes } = this.parts;
    const { subject } = query;
    const client = route.perClient ? query.client : undefined;
    this.key.set(hasher, route.id, subject, query.type, query.class, dnssecFlagsOf(query), client);
    const entry = cache.find(this.key, this.out);
    return entry && route === router.cluster && changes.outdates(entry, subject, topology.services) ? undefined : entry;
  }

  /** No answer came in time: a stale one is served, or the fallback is tried, or the query fails. */
  private fail(query: Query, runtime: RuntimeConfig): Fetched {
    const { cache, config } = runtime;
    const { route, fallback } = query;
    const entry = route && this.findCached(query, route, runtime);
    if (entry && cache.canServeStale(entry, config.serveStale)) {
      query.cache = "stale";
      ageTtls(this.out, LONGEST_TTL, STALE_TTL);
      return "answered";
    }
    if (fallback === undefined) return "failed";
    query.fallback = undefined;
    query.fellBack = true;
    return this.fetch(query, fallback, runtime);
  }
}
