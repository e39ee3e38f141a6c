import type { Name } from "../wire/name.js";
import type { Inventory } from "./inventory.js";

/** A rule that needs a fact does not fire on `unknown`. */
export type Existence = "present" | "absent" | "unknown";

// How long after its arrival a query may wait for a probe outside the cluster, in milliseconds.
/** For the bare name, before trying to do without it. */
export const BRIEFLY = 900;
/** For all that leaves a right answer possible. It ends before a stale answer is due, and before a 2 s stub gives up. */
export const A_WHILE = 1600;
/** For when the only other outcome is SERVFAIL. It ends before a stub's usual 5 s. */
export const TO_THE_END = 3500;

/** The `recency` of a stem that the client has not walked. Every other is smaller. */
export const NOT_WALKED = 0x4000_0000;

/**
 * What is known about the query being judged, beyond its name.
 *
 * No method waits. One that lacks its answer starts a probe, says `unknown` and sets `waiting`. That verdict is thrown
 * away, and the query is judged again when the probe is back. Once `waiting` is set, no probe leaves the cluster, since
 * the missing fact may be the one that forbids it.
 */
export interface Evidence {
  /** Whether the client is a resolver, whose walks cannot be seen. */
  readonly relay: boolean;
  readonly waiting: boolean;
  /** Exact facts, while the API gives them. */
  readonly inventory: Inventory | undefined;

  /** How many walks ago the client walked the first `labels` labels of `name`, or NOT_WALKED. */
  recency(name: Name, labels: number): number;
  /** The client's namespace as that walk showed it: one label, valid until the next call. */
  namespace(name: Name, labels: number): Name | undefined;
  /** Whether the client has just taken the first step of such a walk. */
  begun(name: Name, labels: number): boolean;

  /** Whether cluster DNS knows the name. */
  inCluster(name: Name): Existence;
  /** Whether the name exists where a query for it would go. */
  outside(name: Name, type: number, patience: number): Existence;
  /** Whether two names exist and get the same replies, for A and AAAA together. All four are asked at once. */
  sameReplies(a: Name, b: Name, patience: number): boolean;
  /** Whether a static host or a rewrite has the name. */
  isLocal(name: Name): boolean;
}
