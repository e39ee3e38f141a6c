// One query's way, from top to bottom: accept, admit, answer locally, judge, fetch, reply.
//
// A cache hit and a denial run from `receive` to `finish` in one call, and allocate nothing: no string, object,
// closure, promise or view. A query that has to wait is parked on a flight, and comes back through `wake`.
import type { Cache, Entry } from "./cache/cache.js";
import { Key } from "./cache/key.js";
import type { ServiceChanges } from "./cache/service-changes.js";
import type { Config } from "../config/config.js";
import type { Firewall } from "../firewall/firewall.js";
import type { Inventory } from "../firewall/inventory.js";
import type { Topology } from "../firewall/topology.js";
import { ALLOW, LOOP, SHORTCUT, STATIC, type Verdict } from "../firewall/verdict.js";
import { type ProbeParts, type Probes, dnssecFlagsOf } from "./probes.js";
import type { Clients } from "./server/clients.js";
import type { Gate } from "./server/gate.js";
import type { StaticAnswers } from "./server/static-answers.js";
import { type Channel, Query, type Transport } from "./server/query.js";
import { type Counters, IGNORED, NOT_ALLOWED, OVER_BUDGET, OVER_RATE, PREFETCH } from "./metrics/counters.js";
import type { Observer } from "./metrics/observer.js";
import type { Flight } from "./upstream/flights.js";
import type { QueryWriter } from "./upstream/queries.js";
import type { Route } from "./upstream/route.js";
import { CLUSTER_MS, GIVE_UP_MS, STALE_MS } from "./upstream/timeouts.js";
import { addSoa, finalizeReply, beginReply, composeAlias, composeRenamed } from "../wire/compose.js";
import {
  A,
  AAAA,
  ANCOUNT,
  CLASSIC_UDP,
  FLAGS,
  MAX_MESSAGE,
  MAX_UDP,
  NOERROR,
  NXDOMAIN,
  RCODE,
  REFUSED,
  SERVFAIL,
} from "../wire/constants.js";
import { Packet } from "../wire/packet.js";
import { REPLY_CAPACITY, type Reply, ageTtls, rotateAddresses } from "../wire/reply.js";
import { IGNORE } from "../wire/request.js";

/** The TTL of a stale answer (RFC 8767). */
const STALE_TTL = 30;
const LONGEST_TTL = 0x3fff_ffff;

export interface PipelineParts extends ProbeParts {
  probes: Probes;
  writer: QueryWriter;
  counters: Counters;
  changes: ServiceChanges;
}

/** All that follows from the config. It is replaced as a whole, between two turns. */
export interface RuntimeConfig {
  config: Config;
  topology: Topology;
  firewall: Firewall;
  local: StaticAnswers;
  clients: Clients;
  gate: Gate;
  cache: Cache;
  observers: Observer[];
  inventory: Inventory | undefined;
}

export class Pipeline {
  plan!: RuntimeConfig;
  /** Queries received since the start, and those that have had no reply yet. */
  received = 0;
  pending = 0;
  private pool: Query | undefined = undefined;
  private readonly key = new Key();
  private readonly out = new Packet(REPLY_CAPACITY);
  private readonly composed = new Packet(REPLY_CAPACITY);

  constructor(private readonly parts: PipelineParts) {}

  /** Returns whether the message will get a reply. */
  receive(message: Packet, peer: Int32Array, channel: Channel, transport: Transport): boolean {
    const query = this.pool ?? new Query();
    const rcode = query.parse(message);
    if (rcode === IGNORE) {
      this.parts.counters.events[IGNORED]++;
      this.pool = query;
      return false;
    }
    this.pool = query.next as Query | undefined;
    this.received = (this.received + 1) & 0xffffff;
    this.pending++;
    query.begin(peer, channel, transport, message.length);
    query.arrivedAt = this.parts.loop.time[0];
    try {
      if (this.admit(query, rcode) && !(query.tagAt !== 0 && this.cameBack(query, message))) this.start(query);
    } catch (error) {
      this.recover(query, error);
    }
    return true;
  }

  /** A wait is over: with the flight's reply, or without if the flight failed or the query's own time is up. */
  wake(query: Query, reply: Reply | undefined): void {
    try {
      if (query.stage !== "fetching") return this.judge(query);
      if (reply === undefined) return this.fail(query);
      this.out.copy(reply);
      this.deliver(query);
    } catch (error) {
      this.recover(query, error);
    }
  }

  learn(flight: Flight, reply: Reply | undefined): void {
    if (reply) this.plan.cache.store(flight.key, reply);
    if (flight.factMs > 0)
      this.parts.facts.learn(flight.key, reply, reply ? Math.max(1000 * reply.ttl, flight.factMs) : 1000);
  }

  private admit(query: Query, rcode: number): boolean {
    const { clients, gate } = this.plan;
    const reason = !clients.identify(query) ? NOT_ALLOWED : !gate.withinRate(query) ? OVER_RATE : -1;
    if (reason < 0 && rcode === NOERROR) return true;
    if (reason >= 0) this.parts.counters.events[reason]++;
    query.rejected = true;
    this.replyEmpty(query, reason >= 0 ? REFUSED : rcode);
    return false;
  }

  /** Deals with a query that we sent ourselves, and says whether this is one. */
  private cameBack(query: Query, message: Packet): boolean {
    const { router, writer, forwarder } = this.parts;
    const { topology, firewall } = this.plan;
    const id = writer.returnedFrom(query, message);
    const server = router.servers.find((known) => known.id === id);
    if (server === undefined) return false;
    if (server.route !== router.cluster?.name || query.name.equals(firewall.apiService)) {
      forwarder.markDown(server, "loop");
      query.verdict = LOOP;
      // REFUSED travels back along the loop, and sends the query that began it on to the next upstream.
      this.replyEmpty(query, REFUSED);
    } else if (topology.belongsToCluster(query.name)) {
      query.returned = true;
      this.judge(query);
    } else {
      this.fetch(query, router.routeOutside(query.name));
    }
    return true;
  }

  private start(query: Query): void {
    const { config, topology, local } = this.plan;
    const { name } = query;
    if (config.firewall !== "off" && name.endsWith(topology.domain)) {
      this.parts.walks.note(query.clientHash, name, name.labels - topology.domain.labels);
    }
    const rewritten = local.rewrite(name);
    if (rewritten) query.redirect(rewritten);
    if (local.answer(query, this.out)) {
      query.verdict = STATIC;
      return this.send(query, this.out, NOERROR);
    }
    if (config.firewall === "enforce" || config.firewall === "strict") return this.judge(query);
    // An audit judges after the reply has left, so that it delays nobody.
    query.audited = config.firewall === "audit";
    this.forward(query);
  }

  private judge(query: Query): void {
    const { probes, walks } = this.parts;
    const { config, firewall, inventory, topology } = this.plan;
    const { subject, clientHash } = query;
    probes.reset(query, query.relay, inventory?.current ? inventory : undefined);
    const eligible = config.shortcut === "answer" && mayTakeShortcut(query, topology);
    const chosen = eligible ? walks.chosen(clientHash, subject) : false;
    let verdict: Verdict;
    if (query.returned) verdict = firewall.decideReturned(subject);
    else verdict = chosen ? SHORTCUT : firewall.decide(subject, query.type, chosen === undefined);
    if (probes.flight !== undefined) {
      query.stage = "judging";
      if (this.park(query, probes.flight)) return;
      // A verdict on half the evidence could leak a name, or deny a real one.
      return query.audited ? this.finish(query) : this.replyEmpty(query, SERVFAIL);
    }
    // Another thread may have chosen otherwise in the meantime.
    if (eligible && walks.choose(clientHash, subject, verdict === SHORTCUT) !== (verdict === SHORTCUT))
      return this.judge(query);
    query.verdict = verdict;
    if (query.audited) this.finish(query);
    else this.enforce(query, verdict);
  }

  private enforce(query: Query, { action }: Verdict): void {
    if (action === "deny") return this.replyEmpty(query, NXDOMAIN);
    if (action === "fail") return this.replyEmpty(query, SERVFAIL);
    if (action === "release") return this.fetch(query, this.parts.router.routeOutside(query.subject));
    if (action === "alias") query.redirect(query.name, query.name.labels - this.plan.topology.services.labels - 1);
    this.forward(query);
  }

  private forward(query: Query): void {
    const { router } = this.parts;
    const { topology } = this.plan;
    const { subject } = query;
    const route = router.routeFor(subject);
    // A name that is only tried at cluster DNS must not go down with it.
    const tried = route === router.cluster && (query.verdict === ALLOW || !topology.belongsToCluster(subject));
    if (tried) query.fallback = router.routeOutside(subject);
    this.fetch(query, route);
  }

  private fetch(query: Query, route: Route): void {
    const { forwarder, counters, loop, router } = this.parts;
    const { config, cache, local } = this.plan;
    query.route = route;
    if (local.hidesAaaa(query)) {
      beginReply(this.out, query, NOERROR);
      addSoa(this.out);
      return this.deliver(query);
    }
    const entry = this.findCached(query, route);
    const age = entry ? cache.age(entry) : 0;
    if (entry && age < entry.ttl) {
      query.cache = "hit";
      ageTtls(this.out, age, 0);
      if (config.prefetch && cache.wantsRefresh(entry) && forwarder.join(this.key, route, query.clientHash))
        counters.events[PREFETCH]++;
      return this.deliver(query);
    }

    query.cache = "miss";
    const flight = forwarder.join(this.key, route, query.clientHash);
    if (flight === undefined) counters.events[OVER_BUDGET]++;
    const stale = entry !== undefined && cache.canServeStale(entry, config.serveStale);
    if (flight === undefined || (stale && route.down)) return this.fail(query);
    query.stage = "fetching";
    query.wakeAt = query.arrivedAt + (stale || query.fallback ? STALE_MS : GIVE_UP_MS);
    if (route === router.cluster && route.down) query.wakeAt = Math.min(query.wakeAt, loop.now + CLUSTER_MS);
    if (!this.park(query, flight)) this.fail(query);
  }

  /** Sets `key`, and leaves the entry's reply in `out`. */
  private findCached(query: Query, route: Route): Entry | undefined {
    const { hasher, router, changes } = this.parts;
    const { cache, topology } = this.plan;
    const { subject } = query;
    this.key.set(
      hasher,
      route.id,
      subject,
      query.type,
      query.class,
      dnssecFlagsOf(query),
      route.perClient ? query.client : undefined,
    );
    const entry = cache.find(this.key, this.out);
    return entry && route === router.cluster && changes.outdates(entry, subject, topology.services) ? undefined : entry;
  }

  private park(query: Query, flight: Flight): boolean {
    if (this.parts.forwarder.wait(flight, query)) return true;
    this.parts.counters.events[OVER_BUDGET]++;
    return false;
  }

  /** No answer came in time: a stale one stands in, or the fallback is tried, or it is SERVFAIL. Never NXDOMAIN. */
  private fail(query: Query): void {
    const { cache, config } = this.plan;
    const { route, fallback } = query;
    const entry = route && this.findCached(query, route);
    if (entry && cache.canServeStale(entry, config.serveStale)) {
      query.cache = "stale";
      ageTtls(this.out, LONGEST_TTL, STALE_TTL);
      return this.deliver(query);
    }
    if (fallback === undefined) return this.replyEmpty(query, SERVFAIL);
    query.fallback = undefined;
    query.fellBack = true;
    this.fetch(query, fallback);
  }

  /** `out` holds a reply for the query's subject. */
  private deliver(query: Query): void {
    const { out, composed } = this;
    const rcode = out.get16(FLAGS) & RCODE;
    // The upstream cannot speak for the absence of a name that cluster DNS might have had.
    if (query.fellBack && out.get16(ANCOUNT) === 0) return this.replyEmpty(query, SERVFAIL);
    if (this.plan.config.rotate) rotateAddresses(out, (Math.random() * 0x10000) | 0);
    if (query.subject === query.name) return this.send(query, out, rcode);
    const whole =
      query.verdict === SHORTCUT
        ? composeAlias(composed, query, query.subject, out)
        : composeRenamed(composed, query, out);
    if (whole) this.send(query, composed, rcode);
    else this.replyEmpty(query, SERVFAIL);
  }

  private replyEmpty(query: Query, rcode: number): void {
    beginReply(this.out, query, rcode);
    if (rcode === NXDOMAIN) addSoa(this.out);
    this.send(query, this.out, rcode);
  }

  private send(query: Query, reply: Packet, rcode: number): void {
    const { channel } = query;
    query.channel = undefined;
    this.pending--;
    query.rcode = rcode;
    query.answers = reply.get16(ANCOUNT);
    finalizeReply(reply, query, rcode, sizeLimit(query));
    query.replyBytes = reply.length;
    query.microseconds = ((this.parts.loop.time[0] - query.arrivedAt) * 1000) | 0;
    channel?.send(reply, query.peer);
    if (!query.audited) return this.finish(query);
    query.arrivedAt = this.parts.loop.time[0];
    this.judge(query);
  }

  private finish(query: Query): void {
    const { observers } = this.plan;
    for (let i = 0; i < observers.length; i++) observers[i].observe(query);
    query.next = this.pool;
    this.pool = query;
  }

  /** A fault in our own code costs one query. It is left out of the pool, as its state is unknown. */
  private recover(query: Query, error: unknown): void {
    this.parts.loop.onFault(error);
    if (query.channel === undefined) return;
    this.pending--;
    beginReply(this.out, query, SERVFAIL);
    finalizeReply(this.out, query, SERVFAIL, CLASSIC_UDP);
    query.channel.send(this.out, query.peer);
  }
}

/** A made-up CNAME would fail a client that validates. */
function mayTakeShortcut({ type, name, subject, audited, returned, dnssecOk }: Query, { services }: Topology): boolean {
  return (
    (type === A || type === AAAA) && !audited && !returned && !dnssecOk && subject === name && name.endsWith(services)
  );
}

function sizeLimit({ transport, edns }: Query): number {
  return transport === "tcp" ? MAX_MESSAGE : edns === 0 ? CLASSIC_UDP : Math.min(edns, MAX_UDP);
}
