// The rules: a pure decision over a name, its search context and its evidence. Nothing here waits, sends or allocates.
// C is the cluster domain, S an outer search suffix, and X a base name: the name as the application typed it.
import { A, AAAA, CAA, DNSKEY, DS, NS, SOA } from "../wire/constants.js";
import { Name } from "../wire/name.js";
import { ClusterFacts } from "./cluster-facts.js";
import { type Answer, type Evidence, LAST_PROBE_MS, LONG_PROBE_MS, SHORT_PROBE_MS } from "./evidence.js";
import { skipUnderscores } from "./kubernetes-names.js";
import type { Policy } from "./policy.js";
import { isTopLevelDomain } from "./public-suffixes.js";
import type { SearchContext } from "./search-context.js";
import { ShortNames } from "./short-names.js";
import { type Topology, looksPublic } from "./topology.js";
import {
  ALLOW,
  ALLOW_OUT,
  BURIED,
  CATCH_ALL,
  CATCH_ALL_FAILED,
  CLUSTER,
  CLUSTER_ABSENT,
  CLUSTER_NAME,
  CLUSTER_NAME_FAILED,
  CLUSTER_NAME_NODATA,
  DEAD_BRANCH,
  DENY,
  DOUBLED,
  LOOK_ALIKE,
  LOOK_ALIKE_FAILED,
  LOOK_ALIKE_MISSING,
  LOOP,
  NO_RULE,
  PUBLIC_NAME,
  PUBLIC_NAME_ABSENT,
  PUBLIC_NAME_FAILED,
  REMEMBERED,
  TYPED_IN_FULL,
  UNKNOWN_TLD,
  type Verdict,
} from "./verdict.js";

const ACME_CHALLENGE = Name.of("_acme-challenge");

export class Firewall {
  readonly facts: ClusterFacts;
  private readonly shortNames: ShortNames;
  private readonly baseName = new Name();
  /** What the decision under way goes by. */
  private policy!: Policy;
  private rules = 0;
  private type = 0;

  constructor(
    private readonly topology: Topology,
    private readonly evidence: Evidence,
  ) {
    this.facts = new ClusterFacts(topology, evidence);
    this.shortNames = new ShortNames(topology, this.facts, evidence);
  }

  /** The first rule that matches decides. `rules` has the `Verdict.bit` of each rule to apply. */
  decide(name: Name, type: number, context: SearchContext, policy: Policy, rules: number): Verdict {
    const { topology } = this;
    this.policy = policy;
    this.rules = rules;
    this.type = type;
    const underCluster = topology.isUnderCluster(name);
    const clusterOwns = underCluster || topology.isClustersOther(name);
    if (policy.allow.matches(name)) return clusterOwns && this.clusterLacks(name) ? ALLOW_OUT : ALLOW;
    if (this.uses(DENY) && policy.deny.matches(name)) return DENY;

    // Zone lookups and certificate checks climb a name's ancestors, and a wrong NXDOMAIN breaks them.
    const exempt = isZoneType(type) || name.labelIs(0, ACME_CHALLENGE);
    if (clusterOwns && !topology.hasClusterDns) return this.uses(CLUSTER_ABSENT) ? CLUSTER_ABSENT : NO_RULE;
    // The API's word would decide after the wait, so cluster DNS gets its full time to contradict it.
    const timeoutMs = this.evidence.inventory ? LONG_PROBE_MS : SHORT_PROBE_MS;
    if (underCluster && !exempt && this.uses(DEAD_BRANCH) && this.facts.isDead(name, timeoutMs)) return DEAD_BRANCH;
    if (clusterOwns) return CLUSTER;
    if (this.uses(BURIED) && topology.isBuried(name)) return BURIED;
    if (exempt || name.labels === 0) return NO_RULE;
    return this.decideOutside(name, context);
  }

  /** For a cluster name that cluster DNS, asked by us, has passed back to us. */
  decideReturned(name: Name): Verdict {
    if (!this.topology.isUnderCluster(name)) return CLUSTER_ABSENT;
    // A server that knows the cluster passes on only what it lacks. Any other may be passing on everything.
    return this.evidence.inCluster(this.facts.apiService, SHORT_PROBE_MS) === "present" ? CLUSTER_ABSENT : LOOP;
  }

  /** Whether a real record for this name is a reason to remember its first `baseLabels` labels as X. */
  isWorthRemembering(name: Name, baseLabels: number): boolean {
    return baseLabels > 0 && this.shortNames.isAmbiguous(name, baseLabels);
  }

  private uses({ bit }: Verdict): boolean {
    return (this.rules & bit) !== 0;
  }

  private clusterLacks(name: Name): boolean {
    return !this.topology.hasClusterDns || this.evidence.inCluster(name, SHORT_PROBE_MS) === "absent";
  }

  private decideOutside(name: Name, context: SearchContext): Verdict {
    const { evidence } = this;
    const { suffix, baseLabels, walked } = context;
    const end = walked ? baseLabels : context.spelledLabels(name);
    if (suffix && this.uses(DOUBLED) && this.topology.isDoubled(name, suffix)) return DOUBLED;
    // After its walk has ended, `X.S` may be a late step or a full name. A record of its own settles that.
    if (context.ended && !evidence.relay) {
      if (evidence.matchesWildcard(name, baseLabels, this.type) === "no" || evidence.waiting) return TYPED_IN_FULL;
    }
    if (context.source === "own-suffix") {
      const verdict = this.decideSuffixed(name, baseLabels, true, context.namespace, false, true);
      if (verdict !== NO_RULE || evidence.waiting) return verdict;
    }
    const { namespace } = context;
    if (!suffix) return this.decideBare(name, walked, namespace);
    if (end === name.labels) return TYPED_IN_FULL;
    const catches = walked || (this.policy.catchAllAlways && isTopLevelDomain(name, end - 1));
    if (walked || evidence.relay) return this.decideSuffixed(name, end, walked, namespace, true, catches);
    if (!catches) return TYPED_IN_FULL;
    // The rule asks for X bare, which must not carry a cluster name out.
    const bare = this.decideShortName(this.baseName.assign(name, 0, end), end, false, undefined);
    if (bare === CLUSTER_NAME || evidence.waiting) return TYPED_IN_FULL;
    return this.decideCatchAll(name, end, TYPED_IN_FULL);
  }

  private decideBare(name: Name, onWalk: boolean, namespace: Name | undefined): Verdict {
    const end = name.labels;
    const verdict = this.decideShortName(name, end, onWalk, namespace);
    if (verdict === REMEMBERED || verdict.action !== "forward" || this.evidence.waiting) return verdict;
    const isUnknown = end === 1 || !isTopLevelDomain(name, end - 1);
    if (this.uses(UNKNOWN_TLD) && isUnknown && !this.topology.endsConfigured(name, end)) return UNKNOWN_TLD;
    return verdict === LOOK_ALIKE ? this.decideLookAlike(name, end) : verdict;
  }

  /**
   * X is the first `end` labels. `isOuterSuffix`: the suffix is an S, and not one that the pod chose for itself.
   * `catches`: the catch-all rule applies.
   */
  private decideSuffixed(
    name: Name,
    end: number,
    onWalk: boolean,
    namespace: Name | undefined,
    isOuterSuffix: boolean,
    catches: boolean,
  ): Verdict {
    const { evidence } = this;
    let verdict = this.decideShortName(name, end, onWalk, namespace);
    // No probe leaves the cluster while a fact is awaited that may forbid it.
    if (verdict === TYPED_IN_FULL || verdict.action !== "forward" || evidence.waiting) return verdict;
    const { lacking } = this.facts;
    if (verdict === LOOK_ALIKE) return this.decideLookAlike(name, end);
    if (isOuterSuffix && this.uses(PUBLIC_NAME) && looksPublic(name, skipUnderscores(name, end), end, onWalk))
      verdict = this.decidePublic(name, end);
    else if (catches) verdict = this.decideCatchAll(name, end, verdict);
    if (!lacking || verdict.action !== "forward" || evidence.waiting) return verdict;
    // X may be a cluster name, which must not get the wildcard's address.
    const match = evidence.matchesWildcard(name, end, this.type);
    return match === "yes" || match === "possibly" ? CLUSTER_NAME_FAILED : verdict;
  }

  /** What the cluster says of X, the first `end` labels. Nothing is asked outside. */
  private decideShortName(name: Name, end: number, onWalk: boolean, namespace: Name | undefined): Verdict {
    const { shortNames, evidence } = this;
    const isBare = end === name.labels;
    this.facts.lacking = false;
    if (!this.uses(CLUSTER_NAME)) return NO_RULE;
    const full = onWalk ? shortNames.fullName(name, end, namespace) : undefined;
    if (full) {
      if (!this.topology.hasClusterDns) return CLUSTER_NAME;
      const answer = evidence.lookUp(full, this.type, LONG_PROBE_MS);
      // NXDOMAIN for one type would end musl's lookup of a full name with the same spelling. NODATA does not.
      if (answer !== "present") return answer === "unknown" ? CLUSTER_NAME_FAILED : CLUSTER_NAME_NODATA;
      // The walk for this type has ended in the cluster, so this query is no step of it.
      if (!isBare) return TYPED_IN_FULL;
    }
    if ((isBare || onWalk || evidence.relay) && shortNames.isMember(name, end)) return CLUSTER_NAME;
    if (!isBare && !onWalk) return NO_RULE;
    if (shortNames.isClusters(name, end, namespace)) return this.unlessRemembered(name, end);
    if (!shortNames.isLookAlike(name, end, onWalk ? namespace : undefined)) return NO_RULE;
    return this.policy.strict ? this.unlessRemembered(name, end) : LOOK_ALIKE;
  }

  /** An audit lists a remembered name all the same, since a new node does not know it. */
  private unlessRemembered(name: Name, end: number): Verdict {
    const isAudited = (this.policy.audited & CLUSTER_NAME.bit) !== 0;
    return !isAudited && this.evidence.remembers(name, skipUnderscores(name, end), end) ? REMEMBERED : CLUSTER_NAME;
  }

  /** Only the upstream can tell a Service that is not deployed from a host outside. */
  private decideLookAlike(name: Name, end: number): Verdict {
    const { evidence } = this;
    // A host that is away for a moment, as when its DHCP lease lapses, must not stay missing for long.
    const mayKeep = !evidence.remembers(name, skipUnderscores(name, end), end);
    const missing = evidence.isMissingOutside(name, end, this.type, mayKeep);
    return missing === "yes" ? LOOK_ALIKE_MISSING : missing === "possibly" ? LOOK_ALIKE_FAILED : LOOK_ALIKE;
  }

  private decidePublic(name: Name, end: number): Verdict {
    const { evidence } = this;
    let found = this.findBaseName(name, end, LONG_PROBE_MS);
    if ((found === "unknown" || found === "empty") && !evidence.waiting) {
      // Without an address of its own, X beats only a wildcard.
      const match = evidence.matchesWildcard(name, end, this.type);
      if (match === "no" || match === "unknown") return PUBLIC_NAME_ABSENT;
      found = this.findBaseName(name, end, LAST_PROBE_MS);
      if (found === "empty" && match === "yes") return PUBLIC_NAME;
    }
    return found === "present" ? PUBLIC_NAME : found === "absent" ? PUBLIC_NAME_ABSENT : PUBLIC_NAME_FAILED;
  }

  private decideCatchAll(name: Name, end: number, otherwise: Verdict): Verdict {
    const { evidence } = this;
    if (!this.uses(CATCH_ALL) || end - skipUnderscores(name, end) < 2) return otherwise;
    const match = evidence.matchesWildcard(name, end, this.type);
    if (match === "no" || evidence.awaitsSoon) return otherwise;
    const found = this.findBaseName(name, end, match === "unknown" ? SHORT_PROBE_MS : LAST_PROBE_MS);
    if (found === "absent" || (found === "unknown" && match === "unknown")) return otherwise;
    return found !== "unknown" && match === "yes" ? CATCH_ALL : CATCH_ALL_FAILED;
  }

  /**
   * Whether X exists. The client wants it next with the type that it asked, so that goes first. Short of records, the
   * address types decide, so that the verdict is the same for both. Only A's NODATA shows that a name exists: many
   * servers answer every AAAA query that way.
   */
  private findBaseName(name: Name, end: number, timeoutMs: number): Answer {
    const { evidence, policy, baseName, type } = this;
    baseName.assign(name, 0, end);
    if (this.uses(DENY) && policy.deny.matches(baseName) && !policy.allow.matches(baseName)) return "absent";
    const suffix = this.topology.suffixOf(baseName);
    if (suffix && this.uses(DOUBLED) && this.topology.isDoubled(baseName, suffix)) return "absent";
    const asked = evidence.lookUp(baseName, type, timeoutMs);
    if (asked === "present" || evidence.awaitsSoon) return asked;
    const v4 = type === A ? asked : evidence.lookUp(baseName, A, timeoutMs);
    if (v4 !== "empty") return v4;
    const v6 = type === AAAA ? asked : evidence.lookUp(baseName, AAAA, timeoutMs);
    return v6 === "absent" ? "empty" : v6;
  }
}

function isZoneType(type: number): boolean {
  return type === SOA || type === NS || type === DS || type === DNSKEY || type === CAA;
}
