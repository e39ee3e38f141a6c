// The data of the page, of its JSON and of `dnsweir report`. Names are spelled as in the query log, and times in ISO 8601.
import type { Kind } from "./tally-timeline.js";
import type { VerdictEvent } from "./verdict-event.js";

export type Counts = Record<Kind, number>;

export interface Client {
  client: string;
  /** `namespace/name` of the pod that has the address now, where the API tells. */
  pod?: string;
  /** In a report of several proxies, the one that saw it. */
  node?: string;
  queries: number;
}

export interface NameRow {
  /** In `leaks` and `missing` a group, such as `etcd-*.etcd`. */
  name: string;
  /** One name that was really asked. */
  example: string;
  rule: string;
  /** A lower bound, once its table has overflowed. */
  queries: number;
  lastSeen: string;
  clients: Client[];
}

export interface Series {
  stepSeconds: number;
  /** Only the steps that had queries, the oldest first. */
  points: ({ time: string } & Counts)[];
}

export interface Upstream {
  node?: string;
  route: string;
  address: string;
  /** Why it is passed over, while it is. */
  down?: string;
  queries: number;
  replies: number;
  /** The time that those replies took, together. */
  replySeconds: number;
  failures: Record<string, number>;
}

export interface Node {
  name: string;
  version: string;
  mode: string;
  /** The outer search suffixes, the longest first. */
  search: string[];
  since: string;
  /** Why it is not ready, if it is not. */
  problem?: string;
}

export interface AuditFindings {
  since: string;
  queries: number;
  /** False if names may be missing from `changes`. */
  complete: boolean;
  changes: NameRow[];
}

/** What one thread has seen, or any number of threads and proxies together. */
export interface Findings {
  time: string;
  nodes: Node[];
  outcomes: Counts;
  /** The queries that each rule ended, or in audit mode would have. */
  rules: Record<string, number>;
  hour: Series;
  day: Series;
  leaks: NameRow[];
  /** Who sent the leaks. */
  clients: Client[];
  /** What no rule stopped, and the upstream did not have. */
  missing: NameRow[];
  /** False if rare names were left out of the three lists above. */
  exact: boolean;
  upstreams: Upstream[];
  /** The latest first. */
  recent: (VerdictEvent & { time: string; node?: string })[];
  audit?: AuditFindings;
}

export interface Audit extends AuditFindings {
  /** `so-far`: nothing would change, but too little has been seen to rely on that. */
  canEnforce: "yes" | "so-far" | "no";
  headline: string;
  caveats: string[];
  /** The patterns that lift `changes`, and the same as a config file's lines and as a shell's words. */
  allow: string[];
  allowYaml: string;
  allowFlags: string;
}

/** The findings and what follows from them. */
export interface Report extends Findings {
  queries: number;
  /** Queries that cluster DNS and the upstream were spared, or in audit mode would be. The cache's hits are apart. */
  saved: { total: number; walkSteps: number; leaks: number };
  /** For each rule in the lists, what it means and what to change. */
  advice: Record<string, { why: string; cure: string }>;
  audit?: Audit;
}
