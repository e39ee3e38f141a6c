// One query's way, from top to bottom: accept, admit, answer locally, judge, fetch, reply.
//
// A cache hit and a denial run from `receive` to `finish` in one call, and allocate nothing: no string, object,
// closure, promise or view. A query that has to wait is parked on a flight, and comes back through `wake`.
import type { Topology } from "../firewall/topology.js";
import { LOOP, SHORTCUT, STATIC, type Verdict } from "../firewall/verdict.js";
import { addSoa, beginReply, composeAlias, composeRenamed, finalizeReply } from "../wire/compose.js";
import {
  A,
  AAAA,
  ANCOUNT,
  CLASSIC_UDP,
  FLAGS,
  MAX_MESSAGE,
  NOERROR,
  NXDOMAIN,
  RCODE,
  REFUSED,
  SERVFAIL,
} from "../wire/constants.js";
import { Packet } from "../wire/packet.js";
import { REPLY_CAPACITY, type Reply, rotateAddresses } from "../wire/reply.js";
import { IGNORE } from "../wire/request.js";
import type { ServiceChanges } from "./cache/service-changes.js";
import { type Fetched, Fetcher } from "./fetcher.js";
import { type Counters, IGNORED, NOT_ALLOWED, OVER_RATE } from "./metrics/counters.js";
import { noteReply } from "./metrics/reply-notes.js";
import type { ProbeParts, Probes } from "./probes.js";
import type { RuntimeConfig } from "./runtime-config.js";
import { type Channel, Query, type Transport } from "./server/query.js";
import type { Flight } from "./upstream/flights.js";
import type { QueryWriter } from "./upstream/queries.js";
import type { Route } from "./upstream/route.js";

export interface PipelineParts extends ProbeParts {
  probes: Probes;
  writer: QueryWriter;
  counters: Counters;
  changes: ServiceChanges;
}

export class Pipeline {
  plan!: RuntimeConfig;
  /** Queries received since the start, and those that have had no reply yet. */
  received = 0;
  pending = 0;
  private pool: Query | undefined = undefined;
  private readonly out = new Packet(REPLY_CAPACITY);
  private readonly composed = new Packet(REPLY_CAPACITY);
  private readonly fetcher: Fetcher;

  constructor(private readonly parts: PipelineParts) {
    this.fetcher = new Fetcher(parts, this.out);
  }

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
      this.conclude(query, this.fetcher.resume(query, reply, this.plan));
    } catch (error) {
      this.recover(query, error);
    }
  }

  learn(flight: Flight, reply: Reply | undefined): void {
    this.fetcher.learn(flight, reply, this.plan);
  }

  private admit(query: Query, rcode: number): boolean {
    const { clients, rateLimiter } = this.plan;
    const reason = !clients.identify(query) ? NOT_ALLOWED : !rateLimiter.allows(query) ? OVER_RATE : -1;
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
      forwarder.reportLoop(server);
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
      return this.send(query, this.out, this.out.get16(FLAGS) & RCODE);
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
      if (this.fetcher.park(query, probes.flight)) return;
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
    this.fetch(query, this.fetcher.routeFor(query, this.plan));
  }

  private fetch(query: Query, route: Route): void {
    this.conclude(query, this.fetcher.fetch(query, route, this.plan));
  }

  private conclude(query: Query, fetched: Fetched): void {
    if (fetched === "waiting") return;
    const reply = fetched === "answered" ? this.out : undefined;
    const dns64 = query.synthesis.by;
    if (dns64 === undefined && this.plan.local.dns64?.begin(query, reply)) return this.fetch(query, query.route!);
    if (dns64 === undefined ? reply : dns64.finish(query, reply)) this.deliver(query);
    else this.replyEmpty(query, SERVFAIL);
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
        : composeRenamed(composed, query, out, this.plan.local.answerNames(query));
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
    query.addresses = undefined;
    if (query.audited || this.plan.config.logQueries) noteReply(query, reply, this.plan);
    finalizeReply(reply, query, rcode, sizeLimit(query, this.plan.config.maxUdpSize));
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

function sizeLimit({ transport, edns }: Query, maxUdpSize: number): number {
  return transport === "tcp" ? MAX_MESSAGE : edns === 0 ? CLASSIC_UDP : Math.min(edns, maxUdpSize);
}
