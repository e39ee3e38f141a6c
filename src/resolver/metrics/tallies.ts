// What the page shows of one thread. It sees every query, so it allocates nothing, and all its tables have a fixed
// size: about 1 MiB when they are full, and 0.3 MiB more in audit mode. findings-reader.ts turns them into text.
import type { Config } from "../../config/config.js";
import { skipUnderscores } from "../../firewall/topology.js";
import { DEAD_BRANCH, SHORTCUT, STATIC, VERDICTS } from "../../firewall/verdict.js";
import type { Query } from "../server/query.js";
import { NOERROR, NXDOMAIN } from "../../wire/constants.js";
import type { Hasher } from "../../wire/hash.js";
import type { Observer } from "./observer.js";
import { AuditTally } from "./tally-audit.js";
import { TallyRing } from "./tally-ring.js";
import { TallyTable } from "./tally-table.js";
import { KINDS, Timeline } from "./tally-timeline.js";

const CACHED = KINDS.indexOf("cached");
const FORWARDED = KINDS.indexOf("forwarded");
const LOCAL = KINDS.indexOf("local");
const SAVED = KINDS.indexOf("saved");
const DENIED = KINDS.indexOf("denied");
const WOULD_DENY = KINDS.indexOf("wouldDeny");
const FAILED = KINDS.indexOf("failed");
const REJECTED = KINDS.indexOf("rejected");

const DASH = 0x2d;
const ZERO = 0x30;
const NINE = 0x39;
const MULTIPLIER = 0x9e3779b1 | 0;
/** In steps of the day's timeline: two busy hours. */
const HALF_LIFE = 8;

export class Tallies implements Observer {
  readonly since: number;
  /** By index of KINDS. */
  readonly totals = new Float64Array(KINDS.length);
  /** By verdict: the queries that it ended, or in audit mode would have. */
  readonly ended = new Float64Array(VERDICTS.length);
  readonly hour: Timeline;
  readonly day: Timeline;
  /** Leaks by group of names, client and rule; and by client alone, which shows one whose names never repeat. */
  readonly leaks: TallyTable;
  readonly leakers: TallyTable;
  /** What no rule stopped, and the upstream did not have. */
  readonly missing: TallyTable;
  /** A ring for each index of KINDS. Kinds that are rare have their own, where the common ones cannot push them out. */
  readonly recent: TallyRing[];
  audit: AuditTally | undefined = undefined;
  private steps = 0;

  /** `time[0]` is the present, and `epoch` the date at which it was 0. */
  constructor(
    private readonly hasher: Hasher,
    private readonly time: Float64Array,
    epoch = Date.now() - time[0],
  ) {
    this.since = time[0];
    this.hour = new Timeline(10_000, 360, time, epoch);
    this.day = new Timeline(900_000, 96, time, epoch);
    this.leaks = new TallyTable(256, 8, time);
    this.leakers = new TallyTable(64, 8, time);
    this.missing = new TallyTable(32, 8, time);
    const [usual, saved, leaks, faults] = [64, 32, 128, 32].map((size) => new TallyRing(size, time));
    const own = { saved, denied: leaks, wouldDeny: leaks, failed: faults, rejected: faults };
    this.recent = KINDS.map((kind) => (kind in own ? own[kind as keyof typeof own] : usual));
  }

  /** `now` is given because `time` stands still between queries. */
  configure(config: Config, now: number): this {
    if (config.firewall !== "audit") this.audit = undefined;
    else if (this.audit) this.audit.follow(config, now);
    else this.audit = new AuditTally(config, now, this.hasher, this.time);
    return this;
  }

  observe(query: Query): void {
    const kind = kindOf(query);
    this.totals[kind]++;
    this.hour.count(kind);
    if (this.day.count(kind) && ++this.steps % HALF_LIFE === 0) this.age();
    this.recent[kind].add(query);
    if (query.audited) {
      this.audit?.observe(query);
      if (query.verdict === DEAD_BRANCH) this.ended[DEAD_BRANCH.index]++;
    }
    if (kind === SAVED) {
      this.ended[query.verdict.index]++;
    } else if (kind === DENIED || kind === WOULD_DENY) {
      this.ended[query.verdict.index]++;
      this.leaks.count(groupHash(query), query.clientHash, query, query.name);
      this.leakers.count(query.clientHash, 0, query, query.name);
    } else if (kind === FORWARDED && query.rcode === NXDOMAIN && query.route?.name !== "cluster") {
      this.missing.count(groupHash(query), query.clientHash, query, query.name);
    }
  }

  private age(): void {
    this.leaks.age();
    this.leakers.age();
    this.missing.age();
  }
}

function kindOf(query: Query): number {
  const { verdict, rcode } = query;
  if (query.rejected) return REJECTED;
  if (query.wouldBeDenied && verdict !== DEAD_BRANCH) return WOULD_DENY;
  if (rcode !== NOERROR && rcode !== NXDOMAIN) return FAILED;
  if (verdict === SHORTCUT) return SAVED;
  if (verdict.action === "deny" && !query.audited) return verdict === DEAD_BRANCH ? SAVED : DENIED;
  if (verdict === STATIC || query.cache === "none") return LOCAL;
  return query.cache === "miss" ? FORWARDED : CACHED;
}

/** Of the client, the verdict and the name without the `N` of `SET-N`, so that a whole StatefulSet takes one slot. */
function groupHash({ name, clientHash, verdict }: Query): number {
  const { bytes } = name;
  const start = name.starts[skipUnderscores(name, name.labels - 1)];
  const end = start + bytes[start];
  const seed = clientHash ^ verdict.index;
  let dash = end;
  while (dash > start + 1 && bytes[dash] >= ZERO && bytes[dash] <= NINE) dash--;
  if (dash === end || dash === start + 1 || bytes[dash] !== DASH) return mix(seed, bytes, 0, name.length);
  return mix(mix(mix(seed, bytes, 0, start), bytes, start + 1, dash + 1), bytes, end + 1, name.length);
}

/** Several times cheaper than the proxy's own hash, and weaker. A collision only joins two of one client's rows. */
function mix(hash: number, bytes: Uint8Array, at: number, end: number): number {
  for (; at + 4 <= end; at += 4) {
    const word = bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
    hash = Math.imul(hash ^ word, MULTIPLIER);
    hash ^= hash >>> 15;
  }
  for (; at < end; at++) hash = Math.imul(hash ^ bytes[at], MULTIPLIER);
  return hash ^ (hash >>> 15);
}
