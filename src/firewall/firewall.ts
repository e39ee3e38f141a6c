// The rules: a pure decision over a name and its evidence. Nothing here waits, sends or allocates.
// C is the cluster domain, S an outer search suffix, and X a stem: the name as the application typed it.
import { A, AAAA, CAA, DNSKEY, DS, NS, SOA } from "../wire/constants.js";
import { Name } from "../wire/name.js";
import { ClusterFacts } from "./cluster-facts.js";
import { A_WHILE, BRIEFLY, type Evidence, type Existence, NOT_WALKED, TO_THE_END } from "./evidence.js";
import type { Patterns } from "./patterns.js";
import { isTopLevelDomain } from "./public-suffixes.js";
import { ShortNames } from "./short-names.js";
import { SVC, type Topology, looksPublic, skipUnderscores } from "./topology.js";
import {
  ALLOW,
  ALLOW_OUT,
  BURIED,
  CATCH_ALL,
  CLUSTER,
  CLUSTER_ABSENT,
  CLUSTER_NAME,
  DEAD_BRANCH,
  DENY,
  DOUBLED,
  LOOP,
  NO_RULE,
  PUBLIC_NAME,
  PUBLIC_NAME_ABSENT,
  PUBLIC_NAME_FAILED,
  SHORTCUT,
  TYPED_IN_FULL,
  UNKNOWN_TLD,
  type Verdict,
} from "./verdict.js";

const ACME_CHALLENGE = Name.of("_acme-challenge");

export interface Policy {
  allow: Patterns;
  deny: Patterns;
  strict: boolean;
}

export class Firewall {
  private readonly target = new Name();
  private readonly facts: ClusterFacts;
  private readonly shortNames: ShortNames;
  private readonly stem = new Name();
  private readonly step = new Name();
  private readonly namespace = new Name();

  constructor(
    private readonly topology: Topology,
    private readonly policy: Policy,
    private readonly evidence: Evidence,
  ) {
    this.facts = new ClusterFacts(topology, evidence);
    this.shortNames = new ShortNames(topology, this.facts, evidence);
  }

  /** The one name that cluster DNS must know. */
  get apiService(): Name {
    return this.facts.apiService;
  }

  /** The first rule that fits decides. With `shortcut`, a walk's first step may be answered for the whole walk. */
  decide(name: Name, type: number, shortcut: boolean): Verdict {
    const { topology, policy } = this;
    const underCluster = topology.isUnderCluster(name);
    const clusterOwns = underCluster || topology.isClusterReverse(name);
    if (policy.allow.matches(name)) return clusterOwns && this.clusterLacks(name) ? ALLOW_OUT : ALLOW;
    if (policy.deny.matches(name)) return DENY;

    // Zone lookups and certificate checks climb a name's ancestors, and a wrong absence breaks them.
    const exempt = isZoneType(type) || name.labelIs(0, ACME_CHALLENGE);
    if (clusterOwns && !topology.hasClusterDns) return CLUSTER_ABSENT;
    if (underCluster && !exempt) {
      if (shortcut && (type === A || type === AAAA) && this.endsWalk(name, type)) return SHORTCUT;
      if (this.facts.isDead(name)) return DEAD_BRANCH;
    }
    if (clusterOwns) return CLUSTER;
    if (topology.isBuried(name)) return BURIED;
    if (exempt || name.labels === 0) return NO_RULE;
    return this.decideOutside(name, type);
  }

  /** For a cluster name that cluster DNS, asked by us, has passed back to us. */
  decideReturned(name: Name): Verdict {
    if (!this.topology.isUnderCluster(name)) return CLUSTER_ABSENT;
    // A server that knows the cluster passes on only what it lacks. Any other may be passing on everything.
    return this.evidence.inCluster(this.apiService) === "present" ? CLUSTER_ABSENT : LOOP;
  }

  private clusterLacks(name: Name): boolean {
    return !this.topology.hasClusterDns || this.evidence.inCluster(name) === "absent";
  }

  /** Picks how to read the name: whole, or as `X.S`. The reading walked most recently counts, or else the longest S. */
  private decideOutside(name: Name, type: number): Verdict {
    const { evidence, topology } = this;
    const { suffixes } = topology;
    let suffix: Name | undefined;
    let recency = NOT_WALKED;
    for (let i = 0; i < suffixes.length; i++) {
      if (name.labels <= suffixes[i].labels || !name.endsWith(suffixes[i])) continue;
      const walked = evidence.recency(name, name.labels - suffixes[i].labels);
      if (suffix && walked >= recency) continue;
      suffix = suffixes[i];
      recency = walked;
    }
    const wholeRecency = evidence.recency(name, name.labels);
    if (!suffix) return this.decideBare(name, wholeRecency !== NOT_WALKED);

    const onWalk = recency !== NOT_WALKED;
    if (topology.isDoubled(name, suffix)) return DOUBLED;
    if (wholeRecency < recency || !(onWalk || evidence.relay)) return TYPED_IN_FULL;
    return this.decideSuffixed(name, type, suffix, onWalk);
  }

  private decideBare(name: Name, onWalk: boolean): Verdict {
    const end = name.labels;
    if (this.isClusterName(name, end, onWalk)) return CLUSTER_NAME;
    if (!this.policy.strict || this.topology.endsConfigured(name, end)) return NO_RULE;
    return end === 1 || !isTopLevelDomain(name, end - 1) ? UNKNOWN_TLD : NO_RULE;
  }

  private decideSuffixed(name: Name, type: number, suffix: Name, onWalk: boolean): Verdict {
    const end = name.labels - suffix.labels;
    const from = skipUnderscores(name, end);
    if (this.isClusterName(name, end, onWalk)) return CLUSTER_NAME;

    if (looksPublic(name, from, end, onWalk)) {
      let stem = this.findStem(name, from, end, type, BRIEFLY);
      if (stem === "unknown") {
        if (!this.matchesWildcard(name, suffix)) return PUBLIC_NAME_ABSENT;
        // Forwarding would hand a public name to the wildcard, so only X's own answer can settle it.
        stem = this.findStem(name, from, end, type, TO_THE_END);
      }
      return stem === "present" ? PUBLIC_NAME : stem === "absent" ? PUBLIC_NAME_ABSENT : PUBLIC_NAME_FAILED;
    }
    const caught = onWalk && end - from > 1 && this.matchesWildcard(name, suffix);
    return caught && this.findStem(name, 0, end, type, A_WHILE) === "present" ? CATCH_ALL : NO_RULE;
  }

  private isClusterName(name: Name, end: number, onWalk: boolean): boolean {
    const namespace = onWalk ? this.evidence.namespace(name, end) : undefined;
    return this.shortNames.includes(name, skipUnderscores(name, end), end, onWalk, namespace);
  }

  /**
   * Whether X exists. The client wants it next with the type that it asked, so that goes first. Short of a yes, the
   * answer for A counts, and for X without its underscore labels, so that the verdict is the same for every type.
   */
  private findStem(name: Name, from: number, end: number, type: number, patience: number): Existence {
    const { evidence, policy, stem } = this;
    stem.assign(name, 0, end);
    if (policy.deny.matches(stem) && !policy.allow.matches(stem)) return "absent";
    const asked = evidence.outside(stem, type, patience);
    if (asked === "present" || (type === A && from === 0)) return asked;
    return evidence.outside(stem.assign(name, from, end), A, patience);
  }

  /** Whether S answers for a made-up name, and gives this name the same replies. */
  private matchesWildcard(name: Name, suffix: Name): boolean {
    const { evidence, step } = this;
    return step.assign(this.topology.nonceLabel).append(suffix) && evidence.sameReplies(step, name, A_WHILE);
  }

  /** Whether this is a walk's first step, `X.NS.svc.C`, and the walk is known to end at the bare X. */
  private endsWalk(name: Name, type: number): boolean {
    const { evidence, topology, target, namespace } = this;
    const end = name.labels - topology.services.labels - 1;
    if (end < 2 || !name.labelIs(end + 1, SVC) || skipUnderscores(name, end) > 0 || !looksPublic(name, 0, end, true))
      return false;
    // The second step for `a.io.prod` reads like the first for `a.io`.
    if (evidence.begun(name, end + 1) || evidence.begun(name, end + 2)) return false;
    target.assign(name, 0, end);
    namespace.assign(name, end, end + 1);
    if (evidence.isLocal(target) || topology.isUnderCluster(target) || topology.isBuried(target)) return false;

    // All are asked before any is believed, so that their probes travel together.
    const inNamespace = this.facts.namespace(namespace, 0) !== "absent";
    const first = this.isAbsentStep(name, end);
    const second = this.isAbsentStep(name, end + 1);
    const third = this.isAbsentStep(name, end + 2);
    if (!inNamespace || !first || !second || !third) return false;
    for (let i = 0; i < topology.innerSuffixes.length; i++)
      if (!this.isAbsentStep(topology.innerSuffixes[i], 0)) return false;
    for (let i = 0; i < topology.suffixes.length; i++) {
      const suffix = topology.suffixes[i];
      if (this.step.assign(target).append(suffix) && this.isOverridden(this.step)) return false;
      if (target.endsWith(suffix) && topology.isDoubled(target, suffix)) return false;
    }
    if (this.shortNames.includes(target, 0, end, true, namespace)) return false;
    // A decides for both types, so that they agree. AAAA is only sent on its way, to be there when it is wanted.
    if (type === AAAA) this.findStem(target, 0, end, AAAA, 0);
    return this.findStem(target, 0, end, A, BRIEFLY) === "present";
  }

  /** Whether `target`, followed by the name's labels from `suffixFrom` on, is known to be absent. */
  private isAbsentStep(name: Name, suffixFrom: number): boolean {
    const { evidence, step } = this;
    if (!step.assign(this.target).append(name, suffixFrom)) return true;
    if (this.isOverridden(step) || !this.topology.isUnderCluster(step)) return false;
    return this.facts.isDead(step) || (!evidence.waiting && evidence.inCluster(step) === "absent");
  }

  private isOverridden(name: Name): boolean {
    return this.evidence.isLocal(name) || this.policy.allow.matches(name);
  }
}

function isZoneType(type: number): boolean {
  return type === SOA || type === NS || type === DS || type === DNSKEY || type === CAA;
}
