// The firewall's evidence, as a serving proxy has it: the walk table, the facts, the cache, and probes for the rest.
// What is known is found without allocating.
import type { Cache } from "./cache/cache.js";
import { Fact, type Facts, MAX_FACT_MS } from "./cache/facts.js";
import { Key, WITH_CD, WITH_DO } from "./cache/key.js";
import { type Evidence, type Existence, A_WHILE, NOT_WALKED } from "../firewall/evidence.js";
import type { Inventory } from "../firewall/inventory.js";
import type { Walks } from "../firewall/walks.js";
import type { Loop } from "../base/loop.js";
import type { StaticAnswers } from "./server/static-answers.js";
import { Query } from "./server/query.js";
import type { Flight } from "./upstream/flights.js";
import type { Forwarder } from "./upstream/forwarder.js";
import type { Route } from "./upstream/route.js";
import type { Router } from "./upstream/router.js";
import { CLUSTER_MS } from "./upstream/timeouts.js";
import { A, AAAA, CD, IN } from "../wire/constants.js";
import type { Hasher } from "../wire/hash.js";
import { Name } from "../wire/name.js";
import { Packet } from "../wire/packet.js";
import { REPLY_CAPACITY } from "../wire/reply.js";

/** A probe's outcome holds at least this long, so that the queries that waited for it can use it. */
const LEAST_FACT_MS = 1000;
/** A cluster fact that is used this close to its end is probed again, so that nobody has to wait for it. */
const REFRESH_MS = 500;

/** The wait for a cluster DNS that was last seen down: enough for one that is back. */
const GLANCE_MS = 50;
/** A walk outlives the wait of its step by this much, so that the verdict and the next step still find it. */
const NEXT_STEP_MS = 100;

const UNKNOWN = new Fact();

export interface ProbeParts {
  loop: Loop;
  hasher: Hasher;
  walks: Walks;
  facts: Facts;
  router: Router;
  forwarder: Forwarder;
  nonceLabel: Name;
}

/** What changes when the config does. */
export interface ProbeSettings {
  cache: Cache;
  local: StaticAnswers;
  /** Seconds past its expiry that an answer may stand in. */
  serveStale: number;
}

export function dnssecFlagsOf({ dnssecOk, flags }: Query): number {
  return (dnssecOk ? WITH_DO : 0) | (flags & CD ? WITH_CD : 0);
}

/** An ExternalName is a service, whatever has become of its target. */
function clusterFinding({ dangling, finding }: Fact): Existence {
  return dangling ? "present" : finding;
}

export class Probes implements Evidence {
  relay = false;
  waiting = false;
  inventory: Inventory | undefined = undefined;
  /** While `waiting`: the first flight that the verdict hangs on. The query's `wakeAt` says until when. */
  flight: Flight | undefined = undefined;
  settings!: ProbeSettings;

  private query = new Query();
  /** The reading of the query's name that was walked most recently. */
  private latestWalk = NOT_WALKED;
  private walkedStem = 0;
  private readonly key = new Key();
  private readonly reply = new Packet(REPLY_CAPACITY);
  private readonly label = new Name();
  private readonly stale = new Fact();

  constructor(private readonly parts: ProbeParts) {}

  /** Turns to another query, or to the same one afresh. */
  reset(query: Query, relay: boolean, inventory: Inventory | undefined): void {
    this.query = query;
    this.relay = relay;
    this.inventory = inventory;
    this.waiting = false;
    this.flight = undefined;
    this.latestWalk = NOT_WALKED;
  }

  recency(name: Name, labels: number): number {
    const recency = this.parts.walks.recency(this.query.clientHash, name, labels);
    if (recency < this.latestWalk) {
      this.latestWalk = recency;
      this.walkedStem = labels;
    }
    return recency;
  }

  namespace(name: Name, labels: number): Name | undefined {
    return this.parts.walks.namespace(this.query.clientHash, name, labels, this.label) ? this.label : undefined;
  }

  begun(name: Name, labels: number): boolean {
    return this.parts.walks.begun(this.query.clientHash, name, labels);
  }

  isLocal(name: Name): boolean {
    const { local } = this.settings;
    return local.hasHost(name) || local.rewrite(name) !== undefined;
  }

  inCluster(name: Name): Existence {
    const { router, hasher, loop, facts } = this.parts;
    const route = router.cluster;
    if (route === undefined) return "unknown";
    this.key.aim(hasher, route.id, name, A, IN);
    const fact = facts.find(this.key);
    const settled = fact !== undefined && fact.expiresAt - loop.time[0] >= REFRESH_MS;
    return settled ? clusterFinding(fact) : this.askCluster(name, route);
  }

  private askCluster(name: Name, route: Route): Existence {
    const { hasher, loop } = this.parts;
    this.key.set(hasher, route.id, name, A, IN, 0, undefined);
    const fact = this.known(name);
    if (fact === undefined) {
      const flight = this.probe(name, route);
      const patience = route.down ? GLANCE_MS : CLUSTER_MS;
      if (flight) this.waitFor(flight, Math.min(flight.startedAt + patience, this.query.arrivedAt + A_WHILE));
      return "unknown";
    }
    if (!fact.refreshing && fact.expiresAt - loop.time[0] < REFRESH_MS) {
      fact.refreshing = true;
      this.probe(name, route);
    }
    return clusterFinding(fact);
  }

  outside(name: Name, type: number, patience: number): Existence {
    const { local } = this.settings;
    if (local.hasHost(name)) return "present";
    // Its answer is another name's, which is not asked for here. The walk goes on as it would without us.
    if (local.rewrite(name)) return "absent";
    return this.findOutside(name, type, patience, !this.waiting).finding;
  }

  sameReplies(a: Name, b: Name, patience: number): boolean {
    const mayAsk = !this.waiting;
    const sameV4 = this.sameFor(a, b, A, patience, mayAsk);
    return this.sameFor(a, b, AAAA, patience, mayAsk && (sameV4 || this.waiting)) && sameV4;
  }

  private sameFor(a: Name, b: Name, type: number, patience: number, mayAsk: boolean): boolean {
    const { finding, signature } = this.findOutside(a, type, patience, mayAsk);
    if (finding === "absent") return false;
    const other = this.findOutside(b, type, patience, mayAsk);
    return finding === "present" && finding === other.finding && signature === other.signature;
  }

  /** Asks as the client would, so that its own query finds the reply in the cache. */
  private findOutside(name: Name, type: number, patience: number, mayAsk: boolean): Fact {
    const { query } = this;
    const route = this.parts.router.routeFor(name);
    this.key.set(this.parts.hasher, route.id, name, type, IN, dnssecFlagsOf(query), route.clientOf(query));
    const fact = this.known(name);
    if (fact !== undefined) return fact.finding === "unknown" ? this.staleFact() : fact;
    if (!mayAsk) return UNKNOWN;
    const flight = this.probe(name, route);
    const stale = this.staleFact();
    // The client would be given that same stale answer.
    if (stale !== UNKNOWN && route.down) return stale;
    return flight && this.waitFor(flight, query.arrivedAt + patience) ? UNKNOWN : stale;
  }

  /** The fact for `key`, from the facts or else from a cached reply. */
  private known(name: Name): Fact | undefined {
    const { facts, loop } = this.parts;
    const fact = facts.find(this.key);
    if (fact !== undefined) return fact;
    const entry = this.settings.cache.find(this.key, this.reply);
    const left = entry ? entry.storedAt + 1000 * entry.ttl - loop.now : 0;
    return left > 0 ? facts.learn(this.key, this.reply, this.isNonce(name) ? MAX_FACT_MS : left) : undefined;
  }

  private staleFact(): Fact {
    const { cache, serveStale } = this.settings;
    const entry = cache.find(this.key, this.reply);
    return entry && cache.canServeStale(entry, serveStale)
      ? this.parts.facts.describe(this.stale, this.reply)
      : UNKNOWN;
  }

  private probe(name: Name, route: Route): Flight | undefined {
    const flight = this.parts.forwarder.join(this.key, route, this.query.clientHash);
    // A made-up name will not come to exist, whatever its TTL.
    if (flight) flight.factMs = this.isNonce(name) ? MAX_FACT_MS : LEAST_FACT_MS;
    return flight;
  }

  private isNonce(name: Name): boolean {
    return name.labelIs(0, this.parts.nonceLabel);
  }

  private waitFor(flight: Flight, until: number): boolean {
    const { loop, walks } = this.parts;
    const { query } = this;
    if (until <= loop.now) return false;
    if (!this.waiting) {
      this.flight = flight;
      query.wakeAt = until;
      const ms = Math.ceil(until - loop.now) + NEXT_STEP_MS;
      if (this.latestWalk !== NOT_WALKED) walks.prolong(query.clientHash, query.subject, this.walkedStem, ms);
    }
    return (this.waiting = true);
  }
}
