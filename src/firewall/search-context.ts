import { NXDOMAIN } from "../wire/constants.js";
import type { Name } from "../wire/name.js";

/** A client whose search list is known: from the API, or because this is its sidecar. */
export interface KnownPod {
  /** Tells it from the other pods that have had its address. */
  readonly id: number;
  readonly namespace: Name;
  /** Its `dnsConfig.searches`, where they are not among the search suffixes that dnsweir has. */
  readonly ownSuffixes: readonly Name[];
  /** Whether its list starts as kubelet makes it, with the cluster's three suffixes and then the node's. */
  readonly isStandard: boolean;
}

export interface Client {
  /** A keyed hash of its address, by which the tables know it. */
  readonly clientHash: number;
  /** Whether it is a resolver, whose clients' walks cannot be seen. */
  readonly relay: boolean;
  readonly pod: KnownPod | undefined;
}

/**
 * How dnsweir knows where X ends in a query's name.
 *
 * - `spelling`: by the name alone. X is what comes before the longest S, or the whole name.
 * - `third-step`: the name is `X.C`, which opens a walk.
 * - `walk`: the client has walked X, and the name is X bare or `X.S`.
 * - `own-suffix`: the client has walked X, and the rest is one of the pod's own suffixes.
 * - `unproven-suffix`: the same with a suffix that is not known to be the pod's. The rules go by the spelling.
 */
export type BaseNameSource = "spelling" | "third-step" | "walk" | "own-suffix" | "unproven-suffix";

/**
 * A query's name as a base name X and a search suffix, given its client's walks. It is settled when the query arrives,
 * so that no wait, and no audit after the reply, can change it.
 */
export class SearchContext {
  /** How many labels X has. 0 for a name under C that is no third step. */
  baseLabels = 0;
  /** The S that the name ends in, if any. */
  suffix: Name | undefined = undefined;
  source: BaseNameSource = "spelling";
  /** Whether a suffix follows X, though the walk for X has just ended. */
  ended = false;
  /** Whether the stub asked for X bare before it walked, and whether this is the last step that it will try. */
  bareFirst = false;
  isLast = false;
  /** The client's namespace, as the walk or the API shows it. */
  namespace: Name | undefined = undefined;

  get walked(): boolean {
    return this.source === "walk";
  }

  clear(): void {
    this.suffix = this.namespace = undefined;
    this.baseLabels = 0;
    this.source = "spelling";
    this.ended = this.bareFirst = this.isLast = false;
  }

  /** X is the name's first `baseLabels` labels. */
  set(baseLabels: number, source: BaseNameSource): void {
    this.baseLabels = baseLabels;
    this.source = source;
  }

  /** Whether, after this reply, a stub that asks for X bare first may go on to walk the name. */
  mayBeginBareFirst(name: Name, rcode: number, answers: number): boolean {
    return !this.suffix && name.labels > 1 && (answers === 0 || rcode === NXDOMAIN);
  }

  /** How many labels X has by the name's spelling alone. */
  spelledLabels(name: Name): number {
    return name.labels - (this.suffix?.labels ?? 0);
  }
}
