// Keeps cluster DNS's negative answers fresh while they are in demand. They last 5 s, and a node needs hundreds: the dead
// branches of its walks, and each Service's empty AAAA. So they are asked for together, a batch on one socket, and a
// reply only has to be compared with the one that is held. This decides nothing else: an answer that has changed, or
// does not come, is left to expire, and a flight then finds out what is true.
import type { Loop } from "../../base/loop.js";
import { fillRandom } from "../../base/random.js";
import type { Datagrams, Receiver, UdpSocket } from "../../net/datagrams.js";
import { CLASSIC_UDP, FLAGS, HEADER, ID, RCODE } from "../../wire/constants.js";
import { compareNegatives, isBareNegative } from "../../wire/negative.js";
import { Packet } from "../../wire/packet.js";
import { firstRecord } from "../../wire/reply.js";
import { type Counters, PREFETCH } from "../metrics/counters.js";
import type { RuntimeConfig } from "../runtime-config.js";
import { Flight } from "../upstream/flights.js";
import type { QueryWriter } from "../upstream/queries.js";
import type { Route } from "../upstream/route.js";
import type { Router } from "../upstream/router.js";
import type { Server } from "../upstream/server.js";
import { REFRESH_MS } from "../upstream/timeouts.js";
import type { Cache, Entry } from "./cache.js";
import type { ProbeFacts } from "./facts.js";
import { KEY_QUESTION } from "./key.js";

const MAX_WANTED = 2048;
/** A socket's buffer holds this many replies, and so does the server's. */
const BATCH = 64;
/** The time that a round has. It ends where a query would begin a flight of its own. */
const ROUND_MS = 200;
const LEAD_MS = REFRESH_MS + ROUND_MS;
/** A use this soon after the reply belongs to the lookup that asked for it, and shows no demand. */
const SAME_LOOKUP_MS = 100;
const DEMAND_SECONDS = 10;

export interface RevalidatorParts {
  loop: Loop;
  router: Router;
  datagrams: Datagrams;
  writer: QueryWriter;
  facts: ProbeFacts;
  counters: Counters;
}

export class Revalidator {
  /** How many rounds have ended. */
  rounds = 0;
  /** By the hash of a cache entry's key, the second until which it is in demand. */
  private readonly wanted = new Map<number, number>();
  /** Undefined while nothing is to be revalidated. */
  private cache: Cache | undefined = undefined;
  private configuredAt = 0.5;
  private roundAt = Infinity;

  // The round under way: what is left to ask for, and the batch that has been. IDs count up from `firstId`.
  private roundEndsAt = Infinity;
  private readonly due: number[] = [];
  private batch: (number | undefined)[] = [];
  private owed = 0;
  private readonly firstId = new Uint16Array(1);
  private sentAt = 0.5;
  private server: Server | undefined = undefined;
  private socket: UdpSocket | undefined = undefined;

  private readonly receiver: Receiver = { receive: (packet) => this.onReply(packet), fail: () => this.endRound() };
  private readonly question = new Flight();
  private readonly key = this.question.key;
  private readonly held = new Packet(CLASSIC_UDP);
  private readonly query = new Packet(CLASSIC_UDP);

  constructor(private readonly parts: RevalidatorParts) {
    parts.loop.addTask(() => this.tick());
  }

  /** What was stored before may have a TTL that this config would not give, and is not renewed. */
  configure({ config, cache }: RuntimeConfig): void {
    const overUdp = this.parts.router.cluster?.servers.every(({ spec }) => spec.protocol === "udp");
    this.cache = config.prefetch && overUdp ? cache : undefined;
    this.configuredAt = this.parts.loop.clock.now();
    this.wanted.clear();
  }

  /** A query has used the cache entry with this hash, or its fact. Allocates nothing for one that is in demand already. */
  noteUse(hash: number): void {
    this.want(hash, DEMAND_SECONDS, SAME_LOOKUP_MS);
  }

  want(hash: number, seconds: number, leastAgeMs = 0): void {
    const until = ((this.parts.loop.time[0] / 1000) | 0) + seconds;
    const known = this.wanted.get(hash);
    if (known === undefined ? this.adopt(hash, leastAgeMs) : known < until) this.wanted.set(hash, until);
  }

  private onReply(packet: Packet): void {
    const index = (packet.get16(ID) - this.firstId[0]) & 0xffff;
    const hash = packet.length > HEADER && index < this.batch.length ? this.batch[index] : undefined;
    if (hash === undefined) return;
    const { cache, key, held, server } = this;
    const { facts, loop } = this.parts;
    server?.timed(packet.get16(FLAGS) & RCODE, ((loop.now - this.sentAt) * 1000) | 0);
    const entry = this.load(hash);
    const comparison = entry && compareNegatives(packet, held);
    if (entry && comparison !== "other") {
      facts.renew(hash, entry);
      cache?.renew(key, entry, comparison === "same" ? undefined : held);
    }
    this.batch[index] = undefined;
    if (--this.owed === 0) this.askNext();
  }

  private adopt(hash: number, leastAgeMs: number): boolean {
    const { loop } = this.parts;
    const entry = this.wanted.size < MAX_WANTED ? this.cache?.peekAt(hash) : undefined;
    if (entry === undefined || loop.time[0] - entry.storedAt < leastAgeMs) return false;
    const dueAt = entry.storedAt + 1000 * entry.ttl - LEAD_MS;
    if (dueAt < loop.time[0] || !this.load(hash)) return false;
    if (dueAt < this.roundAt) loop.wakeAt((this.roundAt = dueAt));
    return true;
  }

  /** Sets `key` and `held`, if the entry is of the kind that is renewed. */
  private load(hash: number): Entry | undefined {
    const { key, held } = this;
    const entry = this.cache?.readAt(hash, key, held);
    if (entry === undefined || key.route !== this.parts.router.cluster?.id || !isBareNegative(held)) return undefined;
    key.questionEnd = KEY_QUESTION + firstRecord(held) - HEADER;
    const isPlain = !entry.fromFallback && entry.errorBytes === 0 && entry.storedAt >= this.configuredAt;
    return isPlain && 1000 * entry.ttl > 2 * LEAD_MS ? entry : undefined;
  }

  private tick(): number {
    const { now } = this.parts.loop;
    if (now >= this.roundEndsAt) this.endRound();
    if (now >= this.roundAt && this.roundEndsAt === Infinity) this.beginRound(now);
    return this.roundEndsAt < Infinity ? this.roundEndsAt : this.roundAt;
  }

  /** Takes in all that are past half their life, so that they stay together from then on. */
  private beginRound(now: number): void {
    const { wanted, cache, due } = this;
    this.roundAt = Infinity;
    wanted.forEach((until, hash) => {
      const entry = cache?.peekAt(hash);
      const life = 1000 * (entry?.ttl ?? 0);
      if (!entry?.negative || 1000 * until < now || entry.storedAt + life <= now) return void wanted.delete(hash);
      const isDue = 2 * (now - entry.storedAt) >= life;
      if (isDue) due.push(hash);
      this.roundAt = Math.min(this.roundAt, (isDue ? now : entry.storedAt) + life - LEAD_MS);
    });
    this.roundEndsAt = now + ROUND_MS;
    this.askNext();
  }

  /** A batch leaves when the one before has been answered, so a slow server is soon left alone. */
  private askNext(): void {
    const { router, datagrams } = this.parts;
    const route = router.cluster;
    const server = (this.server = this.due.length > 0 ? route?.pick([], undefined, true) : undefined);
    if (route === undefined || server?.state !== "up" || route.isFallback(server)) return this.endRound();
    this.socket?.close();
    try {
      this.socket = datagrams.connect(server.spec, this.receiver);
    } catch {
      this.socket = undefined;
      return this.endRound();
    }
    this.ask(this.socket, route, server);
    if (this.owed === 0) this.askNext();
  }

  private ask(socket: UdpSocket, route: Route, server: Server): void {
    const { loop, writer, counters } = this.parts;
    const { query, question } = this;
    const batch = (this.batch = this.due.splice(0, BATCH) as (number | undefined)[]);
    question.route = route;
    question.noEdns = server.noEdnsUntil > loop.now;
    const [firstId] = fillRandom(this.firstId);
    this.sentAt = loop.now;
    this.owed = 0;
    for (let index = 0; index < batch.length; index++) {
      if (!this.load(batch[index]!)) {
        batch[index] = undefined;
        continue;
      }
      question.id = firstId + index;
      writer.write(query, question, server);
      socket.send(query, undefined);
      this.owed++;
    }
    server.queries += this.owed;
    counters.events[PREFETCH] += this.owed;
  }

  private endRound(): void {
    this.socket?.close();
    this.socket = this.server = undefined;
    this.due.length = this.batch.length = 0;
    this.roundEndsAt = Infinity;
    this.rounds++;
  }
}
