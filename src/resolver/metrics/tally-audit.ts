import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/config.js";
import { Patterns } from "../../firewall/patterns.js";
import type { Query } from "../server/query.js";
import type { Hasher } from "../../wire/hash.js";
import { Name } from "../../wire/name.js";
import { TallyTable } from "./tally-table.js";

/** Besides `allow`, the settings that verdicts rest on. */
const GROUNDS = ["search", "clusterDns", "clusterDomain", "clusterCidr", "zone", "deny", "relay"] as const;

/** In audit mode: the names whose real answer `enforce` would take away, and how much has been seen to find them. */
export class AuditTally {
  /** Few sets of many ways, so that the table is nearly full before it loses a name. */
  readonly changes: TallyTable;
  /** Since when it has watched under the present rules, and how many queries. */
  since: number;
  readonly queries = new Float64Array(1);

  constructor(
    private config: Config,
    now: number,
    private readonly hasher: Hasher,
    time: Float64Array,
  ) {
    this.changes = new TallyTable(16, 64, time);
    this.since = now;
  }

  /** Allocates nothing. */
  observe(query: Query): void {
    this.queries[0]++;
    if (!query.wouldChange) return;
    // After a rewrite it is the new name that the rules see, and that `allow` has to match.
    const { subject } = query;
    const hash = this.hasher.hash(subject.bytes, 0, subject.length);
    this.changes.count(hash, this.hasher.extra, query, subject);
  }

  /** Names that are allowed now leave the list. Where the past no longer vouches for the rest, the watch starts again. */
  follow(config: Config, now: number): void {
    const before = this.config;
    this.config = config;
    const allowed = new Set(config.allow.map(String));
    const lostAllow = before.allow.some((pattern) => !allowed.has(String(pattern)));
    const sameGrounds = GROUNDS.every((key) => isDeepStrictEqual(before[key], config[key]));
    if (sameGrounds && isDeepStrictEqual(before.allow, config.allow)) return;
    const allow = new Patterns(config.allow);
    const deny = new Patterns(config.deny);
    this.changes.remove(
      ({ name, verdict }) => allow.matches(Name.of(name)) || (verdict.rule === "deny" && !deny.matches(Name.of(name))),
    );
    if (sameGrounds && !lostAllow && this.changes.overflows === 0) return;
    this.since = now;
    this.queries[0] = this.changes.overflows = 0;
  }
}
