// Tells a wildcard's reply from a real record, by sampling what the suffix answers for names that cannot exist.
// Allocates nothing while the suffix is known.
import { LAST_PROBE_MS, SHORT_PROBE_MS, type WildcardMatch } from "../firewall/evidence.js";
import {
  FEW_SAMPLES,
  MANY_SAMPLES,
  NEVER_SAMPLED,
  NO_WILDCARD,
  ONE_SAMPLE,
  ROTATING,
  WILDCARD,
} from "../firewall/wildcard-table.js";
import { A, AAAA, MAX_LABEL } from "../wire/constants.js";
import { Name } from "../wire/name.js";
import type { Fact } from "../cache/facts.js";
import type { Prober } from "./prober.js";
import type { ThreadParts } from "./thread-parts.js";

/** By depth. Four samples show that a wildcard rotates, and 64 see each of eight random addresses. */
const SAMPLES = [1, 4, 64];
/** The samples' names change this often, so that no cache on the way can answer for long. */
const ROUND_SECONDS = 10;
/** How much older than now the samples may be, unless the reply is older still: for a match, and for a difference. */
const MATCH_SECONDS = 60;
const DIFFERENCE_SECONDS = 10;
/** A rotating wildcard is asked for all its addresses no more often than this. */
const ROTATION_SECONDS = 300;
const DASH = 0x2d;
const LETTER_A = 0x61;

export class WildcardProbes {
  private readonly sample = new Name();
  private readonly label = new Uint8Array(MAX_LABEL + 2);

  constructor(
    private readonly parts: ThreadParts,
    private readonly prober: Prober,
  ) {}

  /** The suffix is what follows the name's first `baseLabels` labels. */
  match(name: Name, baseLabels: number, type: number): WildcardMatch {
    const { prober } = this;
    const route = this.parts.router.routeFor(name);
    const v4 = prober.find(name, route, A, LAST_PROBE_MS);
    if (v4.existence === "absent") return "no";
    // With a slow server, there is no time to fetch the query's own reply afterwards.
    if (prober.question && !prober.awaitsSoon) prober.find(name, route, type, LAST_PROBE_MS);
    const first = this.compare(name, baseLabels, A, v4);
    if (first === "no" || prober.awaitsSoon) return first;
    const v6 = prober.find(name, route, AAAA, LAST_PROBE_MS);
    const lacksV6 = v6.existence === "absent" || prober.runtime.staticAnswers.hidesAaaaOf(name);
    const second = lacksV6 ? "yes" : this.compare(name, baseLabels, AAAA, v6);
    // A name whose A is the wildcard's is not cleared by a failure or an NXDOMAIN for AAAA.
    if (second === "no" || (first === "yes" && second === "yes" && this.hasOwnRecords(name, baseLabels, type)))
      return "no";
    return first === "yes" && prober.question ? "possibly" : first;
  }

  /** Whether the name has records of this type, and they are not the wildcard's. */
  private hasOwnRecords(name: Name, baseLabels: number, type: number): boolean {
    if (type === A || type === AAAA) return false;
    const own = this.prober.find(name, this.parts.router.routeFor(name), type, LAST_PROBE_MS);
    return own.answerBytes > 0 && this.compare(name, baseLabels, type, own) !== "yes";
  }

  private compare(name: Name, baseLabels: number, type: number, own: Fact): WildcardMatch {
    const { wildcards, hasher } = this.parts;
    const { prober } = this;
    const record = wildcards.open(hasher.hash(name.bytes, name.starts[baseLabels], name.length, type));
    const hasReply = own.existence === "present";
    // Until the name has its reply, it may turn out not to exist, and then no sample is needed.
    if (!hasReply && (!prober.question || prober.awaitsSoon))
      return wildcards.state(record) === NO_WILDCARD ? "no" : "possibly";

    const arrival = (prober.query.arrivedAt / 1000) | 0;
    const replied = hasReply ? (own.storedAt / 1000) | 0 : arrival;
    let complete = true;
    for (let depth = ONE_SAMPLE; depth <= MANY_SAMPLES; depth++) {
      const state = wildcards.state(record);
      const matches = hasReply && wildcards.has(record, own.lowest) && wildcards.has(record, own.highest);
      if (depth > ONE_SAMPLE && (matches || state === NO_WILDCARD)) break;
      if (depth === MANY_SAMPLES && state !== ROTATING) break;
      // One sample settles a suffix that had no wildcard, or a name that is known to get the wildcard's reply.
      const wanted = depth === ONE_SAMPLE && !matches && state !== NO_WILDCARD ? FEW_SAMPLES : depth;
      const age = depth === MANY_SAMPLES ? ROTATION_SECONDS : matches ? MATCH_SECONDS : DIFFERENCE_SECONDS;
      if (wildcards.wasSampled(record, wanted, Math.min(replied, arrival - age))) continue;
      if (!(complete = this.takeSamples(name, baseLabels, type, record, wanted))) break;
    }

    const state = wildcards.state(record);
    if (state === NO_WILDCARD) return "no";
    if (!hasReply) return "possibly";
    if (state === NEVER_SAMPLED) return "unknown";
    if (wildcards.has(record, own.lowest) && wildcards.has(record, own.highest)) return "yes";
    // Without new samples the old ones stay in force, if there ever were enough.
    return complete || wildcards.wasSampled(record, state === ROTATING ? MANY_SAMPLES : FEW_SAMPLES, 0)
      ? "no"
      : "possibly";
  }

  /** Adds what the samples show to the record. False while some are missing. */
  private takeSamples(name: Name, baseLabels: number, type: number, record: number, depth: number): boolean {
    const { wildcards, router, loop, facts } = this.parts;
    const { prober, sample } = this;
    const route = router.routeFor(name);
    const round = (prober.query.arrivedAt / 1000 / ROUND_SECONDS) | 0;
    const before = wildcards.state(record);
    // A suffix that had no wildcard does not hold its names up for long.
    const timeoutMs = before === NO_WILDCARD ? SHORT_PROBE_MS : LAST_PROBE_MS;
    // A server that is merely slow looks down too, so its samples are done without only if there are older ones.
    const isSpared = route.down && wildcards.wasSampled(record, depth, 0);
    let heard = 0;
    let first: Fact | undefined;
    let state = depth === FEW_SAMPLES || before < WILDCARD ? WILDCARD : before;
    for (let i = 0; i < SAMPLES[depth]; i++) {
      if (!this.spell(name, baseLabels, round, i)) return false;
      const fact = prober.find(sample, route, type, isSpared ? 0 : timeoutMs);
      // A fallback upstream may not know the suffix at all.
      if (fact.existence === "unknown" || (fact.negative && fact.fromFallback)) continue;
      heard++;
      if (fact.existence === "absent") continue;
      first ??= fact;
      if (fact.lowest !== first.lowest || fact.highest !== first.highest) state = ROTATING;
      wildcards.add(record, fact.lowest);
      wildcards.add(record, fact.highest);
    }
    const complete = heard === SAMPLES[depth];
    if (first) wildcards.setState(record, complete ? state : Math.max(state, before));
    else if (complete) wildcards.setState(record, NO_WILDCARD);
    if (complete) wildcards.noteSampled(record, depth, (loop.time[0] / 1000) | 0);
    if (before !== NEVER_SAMPLED && before !== wildcards.state(record)) facts.onChange?.();
    return complete;
  }

  /** Writes `NONCE-ROUND-INDEX.SUFFIX` to `sample`, with the numbers as letters. False if that is too long. */
  private spell(name: Name, baseLabels: number, round: number, index: number): boolean {
    const { label } = this;
    const nonce = this.parts.nonceLabel;
    let size = nonce.bytes[0];
    for (let i = 1; i <= size; i++) label[i] = nonce.bytes[i];
    label[++size] = DASH;
    const serial = (round << 8) | index;
    for (let shift = 20; shift >= 0; shift -= 4) label[++size] = LETTER_A + ((serial >> shift) & 0xf);
    label[0] = size;
    label[size + 1] = 0;
    this.sample.read(label, 0, label.length);
    return this.sample.append(name, baseLabels);
  }
}
