// What probes have found. Facts are kept apart from replies, so that a flood of names cannot push them out, and so
// that a reply which may not be cached still settles a rule for a moment. Looking one up allocates nothing.
import { LRUCache } from "lru-cache";
import type { Existence } from "../../firewall/evidence.js";
import {
  A,
  AAAA,
  ANCOUNT,
  CNAME,
  FLAGS,
  MAX_NAME,
  NOERROR,
  RCODE,
  RDATA,
  RDLENGTH,
  TYPE,
} from "../../wire/constants.js";
import type { Hasher } from "../../wire/hash.js";
import { LOWER } from "../../wire/name.js";
import { Packet } from "../../wire/packet.js";
import { firstRecord, skipRecord } from "../../wire/reply.js";
import type { Key } from "./key.js";

const MAX_FACTS = 8192;
const RECENT = 512;
/** No fact outlives this, whatever its TTL. */
export const MAX_FACT_MS = 30_000;

export class Fact {
  /** 62 bits of the question's hash. */
  hash = 0;
  check = 0;
  finding: Existence = "unknown";
  /** Whether an absent name is an alias, and it is only its target that is missing. */
  dangling = false;
  /** Equal for replies that lead to the same place. */
  signature = 0;
  expiresAt = 0.5;
  refreshing = false;
}

export class Facts {
  private readonly facts = new LRUCache<number, Fact>({ max: MAX_FACTS });
  /** By hash, the facts last found. A walk asks for the same few at every step. */
  private readonly recent = Array.from<Fact | undefined>({ length: RECENT });
  private readonly alias = new Packet(MAX_NAME);

  /** `time[0]` is the present. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
  ) {}

  get size(): number {
    return this.facts.size;
  }

  clear(): void {
    this.facts.clear();
    this.recent.fill(undefined);
  }

  find(key: Key): Fact | undefined {
    const slot = key.hash & (RECENT - 1);
    let fact = this.recent[slot];
    if (fact === undefined || fact.hash !== key.hash) fact = this.recent[slot] = this.facts.get(key.hash);
    return fact !== undefined && fact.check === key.check && fact.expiresAt > this.time[0] ? fact : undefined;
  }

  /** Without a reply, notes that the probe failed. That does not replace a fact that still holds. */
  learn(key: Key, reply: Packet | undefined, ms: number): Fact {
    const held = reply ? undefined : this.find(key);
    if (held) return held;
    const fact = this.facts.get(key.hash) ?? new Fact();
    this.recent[key.hash & (RECENT - 1)] = fact;
    fact.hash = key.hash;
    fact.check = key.check;
    fact.expiresAt = this.time[0] + Math.min(ms, MAX_FACT_MS);
    fact.refreshing = false;
    this.facts.set(key.hash, this.describe(fact, reply));
    return fact;
  }

  /** Sets what the reply says. */
  describe(fact: Fact, reply: Packet | undefined): Fact {
    const present = reply && (reply.get16(FLAGS) & RCODE) === NOERROR;
    fact.dangling = reply !== undefined && !present && reply.get16(ANCOUNT) > 0;
    fact.finding = reply ? (present ? "present" : "absent") : "unknown";
    fact.signature = present ? this.signatureOf(reply) : 0;
    return fact;
  }

  /** The addresses in any order. For an alias its target alone, since a load balancer's addresses vary. */
  private signatureOf(reply: Packet): number {
    const { alias, hasher } = this;
    let sum = 0;
    for (let left = reply.get16(ANCOUNT), at = firstRecord(reply); left > 0; left--, at = skipRecord(reply, at)) {
      const fixed = reply.skipName(at);
      const type = reply.get16(fixed + TYPE);
      const end = fixed + RDATA + reply.get16(fixed + RDLENGTH);
      if (type === A || type === AAAA) sum = (sum + hasher.hash(reply.bytes, fixed + RDATA, end)) | 0;
      if (type !== CNAME || reply.checkName(fixed + RDATA, end) < 0) continue;
      alias.length = 0;
      alias.addName(reply, fixed + RDATA);
      for (let i = 0; i < alias.length; i++) alias.bytes[i] = LOWER[alias.bytes[i]];
      return hasher.hash(alias.bytes, 0, alias.length, CNAME);
    }
    return sum;
  }
}
