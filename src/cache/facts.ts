// What probes have found. Facts are kept apart from replies, so that a reply which may not be cached still settles a
// rule for a moment. An expired fact stays as the last known one. Looking one up allocates nothing.
import { LRUCache } from "lru-cache";
import type { Existence } from "../firewall/evidence.js";
import { ANCOUNT, CNAME, HEADER, NOERROR, QUESTION_FIXED, RDATA, TYPE } from "../wire/constants.js";
import { copyRecords } from "../wire/copy.js";
import { type Hasher, SMALL_HASH } from "../wire/hash.js";
import { Name } from "../wire/name.js";
import { Packet } from "../wire/packet.js";
import { REPLY_CAPACITY, cnameTargetAt, firstRecord, hasRealRecord, rcodeOf, skipRecord } from "../wire/reply.js";
import type { Key } from "../upstream/key.js";

const MAX_FACTS = 8192;
const RECENT = 2048;

export class Fact {
  /** 62 bits of the question's hash. */
  hash = 0;
  check = 0;
  existence: Existence = "unknown";
  /** Whether an absent name is a CNAME, and it is only its target that is missing. */
  dangling = false;
  /** Whether it has a record of the type asked. A blocker's 0.0.0.0 or `::` is none. */
  hasRecords = false;
  /** The least and the greatest hash of its records' data. For a CNAME both are its target's, as a load balancer's vary. */
  lowest = 0;
  highest = 0;
  /** The size of its answer records once they are copied into another reply. */
  answerBytes = 0;
  /** When its reply came, until when it holds, and until when a failed probe is not repeated. */
  storedAt = -Infinity;
  expiresAt = -Infinity;
  failedUntil = -Infinity;
  /** Until when a look-alike counts as missing, without being asked for again. */
  missingUntil = -Infinity;
  fromFallback = false;

  get negative(): boolean {
    return this.existence === "absent";
  }
}

export class ProbeFacts {
  /** Called when a fact turns out otherwise than it was known. */
  onChange: (() => void) | undefined = undefined;
  private readonly facts = new LRUCache<number, Fact>({ max: MAX_FACTS });
  /** By hash, the facts last found. A walk asks for the same few at every step. */
  private readonly recent = Array.from<Fact | undefined>({ length: RECENT });
  private readonly target = new Name();
  private readonly copy = new Packet(REPLY_CAPACITY);

  /** `time[0]` is the present. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
  ) {}

  get size(): number {
    return this.facts.size;
  }

  /** The key's fact, which may have expired. */
  find(key: Key): Fact | undefined {
    const fact = this.withHash(key.hash);
    return fact !== undefined && fact.check === key.check ? fact : undefined;
  }

  /** Notes a reply that holds for `ms` more. Without a reply, notes that the probe failed, and what was known stays. */
  learn(key: Key, reply: Packet | undefined, ms: number): Fact {
    const fact = this.find(key) ?? new Fact();
    this.facts.set(key.hash, (this.recent[key.hash & (RECENT - 1)] = fact));
    fact.hash = key.hash;
    fact.check = key.check;
    if (reply === undefined) {
      fact.failedUntil = this.time[0] + ms;
      return fact;
    }
    const before = fact.existence;
    fact.storedAt = this.time[0];
    fact.expiresAt = this.time[0] + ms;
    fact.failedUntil = fact.missingUntil = -Infinity;
    this.describe(fact, reply);
    if (before !== "unknown" && before !== fact.existence) this.onChange?.();
    return fact;
  }

  clear(): void {
    this.facts.clear();
    this.recent.fill(undefined);
  }

  private withHash(hash: number): Fact | undefined {
    const slot = hash & (RECENT - 1);
    const fact = this.recent[slot];
    return fact !== undefined && fact.hash === hash ? fact : (this.recent[slot] = this.facts.get(hash));
  }

  private describe(fact: Fact, reply: Packet): void {
    const { copy } = this;
    const answers = reply.get16(ANCOUNT);
    const present = rcodeOf(reply) === NOERROR;
    fact.existence = present ? "present" : "absent";
    fact.dangling = !present && answers > 0;
    fact.hasRecords = present && hasRealRecord(reply);
    fact.lowest = fact.highest = fact.answerBytes = 0;
    if (!present || answers === 0) return;
    copy.copy(reply, firstRecord(reply));
    const whole = copyRecords(reply, copy.length, answers, copy, HEADER);
    fact.answerBytes = whole ? copy.length - firstRecord(reply) : REPLY_CAPACITY;
    this.sign(fact, whole ? copy : reply);
  }

  /** In a copy the names in the data are whole, and so do not depend on the question's. */
  private sign(fact: Fact, reply: Packet): void {
    const { target, hasher } = this;
    const asked = reply.get16(firstRecord(reply) - QUESTION_FIXED + TYPE);
    fact.lowest = SMALL_HASH;
    for (let left = reply.get16(ANCOUNT), at = firstRecord(reply); left > 0; left--, at = skipRecord(reply, at)) {
      const fixed = reply.skipName(at);
      if (reply.get16(fixed + TYPE) === asked && asked !== CNAME) {
        const hash = hasher.hash(reply.bytes, fixed + RDATA, skipRecord(reply, at)) & SMALL_HASH;
        fact.lowest = Math.min(fact.lowest, hash);
        fact.highest = Math.max(fact.highest, hash);
      } else if (cnameTargetAt(reply, at) >= 0) {
        target.readFrom(reply, fixed + RDATA);
        fact.lowest = fact.highest = hasher.hash(target.bytes, 0, target.length, CNAME) & SMALL_HASH;
        return;
      }
    }
  }
}
