// One query's way, from top to bottom: accept, admit, answer locally, judge, fetch, reply.
//
// A cache hit and a denial run from `receive` to `finish` in one call, and allocate nothing: no string, object,
// closure, promise or view. A query that has to wait is parked on a flight, and comes back through `wake`.
import { CLUSTER_NAME_NODATA, LOOP, SHORTCUT, STATIC } from "../firewall/verdict.js";
import { addSoa, beginReply, composeCname, composeRenamed, finalizeReply } from "../wire/compose.js";
import { ANCOUNT, CLASSIC_UDP, NOERROR, NXDOMAIN, REFUSED, SERVFAIL } from "../wire/constants.js";
import { Packet } from "../wire/packet.js";
import {
  MAX_TTL,
  REPLY_CAPACITY,
  type Reply,
  ageTtls,
  compressIfLarge,
  rcodeOf,
  shuffleAddresses,
} from "../wire/reply.js";
import { IGNORE } from "../wire/request.js";
import { type Fetched, Fetcher } from "./fetcher.js";
import type { Judge } from "./judge.js";
import { IGNORED, NOT_ALLOWED, OVER_BUDGET, OVER_RATE } from "./events.js";
import { noteReply } from "./reply-notes.js";
import type { ThreadParts } from "./thread-parts.js";
import type { RuntimeConfig } from "./runtime-config.js";
import { type Channel, Query, type Transport } from "./query.js";
import type { Flight } from "../upstream/flights.js";
import type { QueryWriter } from "../upstream/queries.js";
import type { Route } from "../upstream/route.js";
import type { Server } from "../upstream/server.js";

export interface PipelineParts extends ThreadParts {
  judge: Judge;
  writer: QueryWriter;
  /** Counts, by the indexes in events.ts. */
  events: Float64Array;
}

/** All that the pipeline knows of the kernel cache. */
export interface KernelHooks {
  /** A query has come to a socket, and is about to be noted in its client's walk. */
  arrive(query: Query): void;
  /** The socket has sent this reply, which the kernel may repeat. */
  replied(query: Query, reply: Packet, channel: Channel): void;
  /**
   * For `replay`: fills in a query that the kernel has answered, and its outcome. Returns the reply if it is needed.
   */
  readAnswered(query: Query): Packet | undefined;
}

export class Pipeline {
  runtime!: RuntimeConfig;
  kernel: KernelHooks | undefined = undefined;
  /** Queries received since the start, and those that have had no reply yet. */
  received = 0;
  pending = 0;
  private pool: Query | undefined = undefined;
  private readonly out = new Packet(REPLY_CAPACITY);
  private readonly composed = new Packet(REPLY_CAPACITY);
  private readonly fetcher: Fetcher;

  constructor(private readonly parts: PipelineParts) {
    this.fetcher = new Fetcher(parts, parts.events, this.out);
  }

  /** Returns whether the message will get a reply. */
  receive(message: Packet, peer: Int32Array, channel: Channel, transport: Transport): boolean {
    const query = this.newQuery();
    const rcode = query.parse(message);
    if (rcode === IGNORE) {
      this.parts.events[IGNORED]++;
      this.recycle(query);
      return false;
    }
    this.received = (this.received + 1) & 0xffffff;
    this.pending++;
    query.begin(peer, channel, transport, message.length);
    query.arrivedAt = this.parts.loop.time[0];
    query.policy = this.runtime.policies.outer;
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
      if (query.stage === "judging") return this.judge(query);
      if (query.stage === "reviewing") return this.review(query);
      this.conclude(query, this.fetcher.resume(query, reply, this.runtime));
    } catch (error) {
      this.recover(query, error);
    }
  }

  learn(flight: Flight, reply: Reply | undefined): void {
    this.fetcher.learn(flight, reply, this.runtime);
  }

  /** Notes, audits and counts the next query that the kernel has answered, as if a socket had. */
  replay(kernel: KernelHooks): void {
    const query = this.newQuery();
    const reply = kernel.readAnswered(query);
    this.runtime.clients.identify(query);
    this.rewrite(query);
    this.parts.judge.noteAnswered(query, this.runtime);
    if (reply) noteReply(query, reply, this.runtime);
    this.afterReply(query);
  }

  private admit(query: Query, rcode: number): boolean {
    const { clients, rateLimiter } = this.runtime;
    const reason = !clients.identify(query) ? NOT_ALLOWED : !rateLimiter.allows(query) ? OVER_RATE : -1;
    if (reason < 0 && rcode === NOERROR) return true;
    if (reason >= 0) this.parts.events[reason]++;
    query.rejected = true;
    this.replyEmpty(query, reason >= 0 ? REFUSED : rcode);
    return false;
  }

  /** If the query is one of ours that a server has passed back, handles it and returns true. */
  private cameBack(query: Query, message: Packet): boolean {
    const { router, writer, forwarder } = this.parts;
    const { topology, firewall } = this.runtime;
    const id = writer.returnedFrom(query, message);
    const server = id === undefined ? undefined : serverWithId(router.servers, id);
    if (server === undefined) return false;
    if (server.route !== router.cluster?.name || query.name.equals(firewall.facts.apiService)) {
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
    this.kernel?.arrive(query);
    this.rewrite(query);
    this.parts.judge.noteQuery(query, this.runtime);
    if (this.runtime.staticAnswers.answer(query, this.out)) {
      query.verdict = STATIC;
      return this.send(query, this.out, rcodeOf(this.out));
    }
    // Audited rules are applied after the reply has left, so that they delay nobody.
    query.audited = query.policy.audited !== 0;
    if (query.policy.enforced === 0 && (query.audited || query.policy.firewall === "off")) this.forward(query);
    else this.judge(query);
  }

  private rewrite(query: Query): void {
    const rewritten = this.runtime.staticAnswers.rewrite(query.name);
    if (rewritten) query.redirect(rewritten);
  }

  private judge(query: Query): void {
    const { judge, router, events } = this.parts;
    const flight = judge.decide(query, this.runtime, true);
    if (flight) {
      query.stage = "judging";
      if (this.parts.forwarder.wait(flight, query)) return;
      judge.decide(query, this.runtime, false);
    }
    const { action } = query.verdict;
    if (query.overBudget) events[OVER_BUDGET]++;
    if (query.overBudget || (action !== "forward" && action !== "release")) query.audited = false;
    if (action === "deny") this.replyEmpty(query, query.verdict === CLUSTER_NAME_NODATA ? NOERROR : NXDOMAIN);
    else if (action === "fail" || query.overBudget) this.replyEmpty(query, SERVFAIL);
    else if (action === "release") this.fetch(query, router.routeOutside(query.effectiveName));
    else this.forward(query);
  }

  private forward(query: Query): void {
    this.fetch(query, this.parts.router.routeFor(query.effectiveName));
  }

  private fetch(query: Query, route: Route): void {
    if (this.runtime.staticAnswers.answerJudged(query, this.out)) this.send(query, this.out, NOERROR);
    else this.conclude(query, this.fetcher.fetch(query, route, this.runtime));
  }

  private conclude(query: Query, fetched: Fetched): void {
    if (fetched === "waiting") return;
    const reply = fetched === "answered" ? this.out : undefined;
    const dns64 = query.synthesis.by;
    if (dns64 === undefined && this.runtime.staticAnswers.dns64?.begin(query, reply))
      return this.fetch(query, query.route!);
    if (!(dns64 === undefined ? reply : dns64.finish(query, reply))) return this.replyEmpty(query, SERVFAIL);
    if (dns64 !== undefined) compressIfLarge(this.out);
    this.deliver(query);
  }

  /** `out` holds a reply for the query's effective name. */
  private deliver(query: Query): void {
    const { out, composed } = this;
    const rcode = rcodeOf(out);
    const { rotate } = this.runtime.config;
    // The cache would freeze CoreDNS's own shuffle, and send every connection to one pod of a headless Service.
    const rotates = rotate === "cluster" ? query.route!.startsAtClusterDns : rotate;
    if (rotates && out.get16(ANCOUNT) > 1 && shuffleAddresses(out)) query.validUntil = -Infinity;
    if (query.effectiveName === query.name) return this.send(query, out, rcode);
    // A CNAME would end the walk of a stub that asks for this type alone, and a later step may have it.
    if (
      query.verdict === SHORTCUT &&
      out.get16(ANCOUNT) === 0 &&
      query.context.baseLabels !== query.effectiveName.labels
    )
      return this.replyEmpty(query, rcode);
    const isComposed =
      query.verdict === SHORTCUT
        ? composeCname(composed, query, query.effectiveName, out)
        : composeRenamed(composed, query, out, this.runtime.staticAnswers.answerNames(query));
    if (!isComposed) return this.replyEmpty(query, SERVFAIL);
    compressIfLarge(composed);
    this.send(query, composed, rcode);
  }

  private replyEmpty(query: Query, rcode: number): void {
    beginReply(this.out, query, rcode);
    if (rcode === NXDOMAIN || rcode === NOERROR) addSoa(this.out);
    this.send(query, this.out, rcode);
  }

  private send(query: Query, reply: Packet, rcode: number): void {
    query.rcode = rcode;
    query.answers = reply.get16(ANCOUNT);
    query.addresses = undefined;
    if (query.audited || this.runtime.config.logQueries) noteReply(query, reply, this.runtime);
    if (mustBeAskedAgain(query)) ageTtls(reply, MAX_TTL, 0);
    finalizeReply(reply, query, rcode, query.sizeLimit(this.runtime.config.maxUdpSize));
    query.replyBytes = reply.length;
    query.microseconds = ((this.parts.loop.time[0] - query.arrivedAt) * 1000) | 0;
    // Up to here, `recover` can still answer.
    const { channel } = query;
    query.channel = undefined;
    this.pending--;
    channel?.send(reply, query.peer);
    this.parts.judge.noteReply(query);
    if (channel && !query.rejected) this.kernel?.replied(query, reply, channel);
    this.afterReply(query);
  }

  private afterReply(query: Query): void {
    if (!this.parts.judge.needsReview(query, this.runtime)) return this.finish(query);
    query.arrivedAt = this.parts.loop.time[0];
    query.stage = "arriving";
    this.review(query);
  }

  private review(query: Query): void {
    const { judge, forwarder } = this.parts;
    const flight = judge.review(query, this.runtime, true);
    if (flight) {
      query.stage = "reviewing";
      if (forwarder.wait(flight, query)) return;
      judge.review(query, this.runtime, false);
    }
    this.finish(query);
  }

  private finish(query: Query): void {
    const { observers } = this.runtime;
    for (let i = 0; i < observers.length; i++) observers[i].observe(query);
    this.recycle(query);
  }

  private newQuery(): Query {
    const query = this.pool ?? new Query();
    this.pool = query.next;
    return query;
  }

  private recycle(query: Query): void {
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

/**
 * Whether a stub must not cache this negative answer. It would skip `X.C`, by which its next walk is recognized. And it
 * would pair a declined shortcut for one of A and AAAA with a later shortcut for the other, and lose a family. And it
 * would take the denial of a later step for that of a full name with the same spelling.
 */
function mustBeAskedAgain({ context, declined, rcode, answers, tagAt, verdict, audited }: Query): boolean {
  if (context.source === "third-step") return (rcode === NXDOMAIN || answers === 0) && tagAt === 0;
  if (declined) return rcode === NXDOMAIN;
  return (context.walked || context.source === "own-suffix") && verdict.action === "deny" && !audited;
}

/** A closure within `cameBack` would be allocated for every query that has a tag. */
function serverWithId(servers: Server[], id: number): Server | undefined {
  return servers.find((known) => known.id === id);
}
