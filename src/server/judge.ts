// Brings a query and the firewall together: follows the client's walk, reaches a verdict before the reply, and reviews
// the query after it. Allocates nothing while the evidence is at hand.
import { DECLINED, UNDECIDED } from "../firewall/shortcut-pins.js";
import { type AnswerKind, answerKindOf } from "../firewall/answer-kind.js";
import { LONG_PROBE_MS } from "../firewall/evidence.js";
import { isPublic } from "../firewall/public-suffixes.js";
import { skipUnderscores } from "../firewall/kubernetes-names.js";
import {
  ALLOW,
  DENY,
  DOUBLED,
  REMEMBERED,
  SHORTCUT,
  STATIC,
  TYPED_IN_FULL,
  type Verdict,
} from "../firewall/verdict.js";
import { A, AAAA, NOERROR, OPT_BYTES } from "../wire/constants.js";
import type { Name } from "../wire/name.js";
import type { Prober } from "./prober.js";
import type { ThreadParts } from "./thread-parts.js";
import type { RuntimeConfig } from "./runtime-config.js";
import type { AuditList, Query } from "./query.js";
import type { Flight } from "../upstream/flights.js";

/** Past this, the shortcut declines and the client walks by itself, so that no one step outlasts a stub's timeout. */
const SHORTCUT_MS = 1000;
const NO_LIMIT_MS = 3_600_000;

export class Judge {
  constructor(
    private readonly parts: ThreadParts,
    private readonly prober: Prober,
  ) {}

  /** Notes the query in its client's walk, and sets its `context`, `namespace` and `policy`. */
  noteQuery(query: Query, { policies, topology, inventory }: RuntimeConfig): void {
    const { walks } = this.parts;
    const { name, effectiveName, context } = query;
    query.policy = policies.outer;
    if (!policies.judges) return;
    if (name.endsWith(topology.domain)) walks.note(query, name, topology, context, query.arrivedAt | 0, inventory);
    if (!effectiveName.endsWith(topology.domain))
      walks.read(query, effectiveName, topology, context, query.arrivedAt | 0);
    if (policies.audits || policies.scoped.length > 0) {
      query.namespace = context.namespace ?? walks.namespaceOf(query, name, topology);
      query.policy = policies.select(query.client, query.namespace);
    } else query.namespace = context.namespace ?? walks.knownNamespace(query);
    if (query.policy.shortcut && name.endsWith(topology.domain)) walks.noteOwnClusterSuffix(query, name, topology);
    const { suffix } = context;
    if (suffix && query.policy.catchAllAlways && !context.walked && topology.isDoubled(effectiveName, suffix))
      walks.noteDoubled(query, effectiveName, suffix);
  }

  /** Notes a query and its reply that both passed at its `arrivedAt`, with the verdict that it has been given. */
  noteAnswered(query: Query, runtime: RuntimeConfig): void {
    const { walks, shortcutPins } = this.parts;
    const { name, context, shortcutStep } = query;
    const at = query.arrivedAt | 0;
    this.noteQuery(query, runtime);
    query.conflict = query.verdict === REMEMBERED;
    if (query.verdict !== SHORTCUT)
      return walks.noteReply(query, query.effectiveName, context, query.rcode, query.answers, at);
    shortcutPins.settle(askerOf(query), name, shortcutStep, false, at);
    this.redirectToStep(query, runtime);
  }

  /** Notes what the reply does to the client's walk. */
  noteReply(query: Query): void {
    if (query.verdict !== SHORTCUT)
      this.parts.walks.noteReply(query, query.effectiveName, query.context, query.rcode, query.answers);
  }

  /**
   * Sets the query's verdict by the rules that are enforced, or returns the flight to wait for. Without `mayWait` it
   * makes do with what is known.
   */
  decide(query: Query, runtime: RuntimeConfig, mayWait: boolean): Flight | undefined {
    const { prober } = this;
    const { firewall, topology } = runtime;
    const { effectiveName, policy } = query;
    const mayShortcut = policy.shortcut && mayTakeShortcut(query) && runtime.shortcut.baseLabelsOf(effectiveName) > 0;
    if (mayShortcut && !query.declined) {
      prober.reset(query, runtime, mayWait ? SHORTCUT_MS : 0);
      if (this.takeShortcut(query, runtime)) this.conclude(query, SHORTCUT);
      query.clientSpecific = true;
      if (prober.question || query.verdict === SHORTCUT) return prober.question;
      query.declined = true;
    }

    prober.reset(query, runtime, mayWait ? NO_LIMIT_MS : 0);
    const verdict = query.returned
      ? firewall.decideReturned(effectiveName)
      : firewall.decide(effectiveName, query.type, query.context, policy, policy.enforced);
    if (prober.question) return prober.question;
    this.conclude(query, verdict);
    const isClusterName = topology.belongsToCluster(effectiveName);
    query.clientSpecific = mayShortcut || !(isClusterName || goesByName(verdict));
    // A verdict on half the evidence could leak a name. One for cluster DNS cannot.
    query.overBudget = !isClusterName && verdict.action === "forward" && prober.gaveUp;
    return undefined;
  }

  /**
   * The second of an A and AAAA pair can owe its verdict to the first, which chose the shortcut or ended the walk. This
   * gives the verdict that an answered query would have had on its own, or undefined if that means another reply.
   */
  verdictAsFirstOfPair(query: Query, runtime: RuntimeConfig): Verdict | undefined {
    const { prober } = this;
    const { effectiveName, context, policy } = query;
    let verdict: Verdict | undefined = query.verdict;
    prober.reset(query, runtime, 0);
    if (verdict === SHORTCUT && query.pinned) {
      if (this.findStep(query, runtime) !== query.shortcutStep) verdict = undefined;
    } else if (verdict === TYPED_IN_FULL && context.ended) {
      context.ended = false;
      verdict = runtime.firewall.decide(effectiveName, query.type, context, policy, policy.enforced);
      context.ended = true;
      if (verdict.action !== "forward") verdict = undefined;
    }
    query.validUntil = Math.min(query.validUntil, prober.holdUntil);
    return verdict;
  }

  /** Whether `review` has anything to do, now that the query has its reply. */
  needsReview(query: Query, runtime: RuntimeConfig): boolean {
    return query.audited || this.labelsToRemember(query, runtime) > 0;
  }

  /**
   * Judges by the audited rules too, lists an answer that they would take away, and remembers a name that was real.
   * Returns the flight to wait for, if any.
   */
  review(query: Query, runtime: RuntimeConfig, mayWait: boolean): Flight | undefined {
    const { prober } = this;
    const { effectiveName, type, policy } = query;
    prober.reset(query, runtime, mayWait ? NO_LIMIT_MS : 0);
    const rules = policy.enforced | policy.audited;
    const verdict = query.audited
      ? runtime.firewall.decide(effectiveName, type, query.context, policy, rules)
      : query.verdict;
    if (prober.question) return prober.question;
    const { evidence, topology } = runtime;
    const isStopped = query.audited && verdict.bit !== 0 && query.rcode === NOERROR && query.answers > 0;
    const baseLabels = this.labelsToRemember(query, runtime);
    let kind: AnswerKind | undefined;
    if (isStopped || baseLabels > 0) {
      const labels = isStopped ? query.context.baseLabels : baseLabels;
      // A bare name has no suffix to sample but the root, which is worth its probes only if a rule has spoken against
      // it.
      const isTrusted = (labels === effectiveName.labels && !isStopped) || topology.belongsToCluster(effectiveName);
      kind = answerKindOf(evidence, effectiveName, isTrusted ? 0 : labels, type);
    }
    const isRemembered =
      kind === "real" && baseLabels > 0 && evidence.lookUp(effectiveName, type, LONG_PROBE_MS) === "present";
    if (prober.question) return prober.question;
    query.verdict = verdict;
    if (isStopped) {
      query.answerKind = kind;
      query.auditList = auditListOf(query);
    }
    if (isRemembered) {
      this.parts.remembered.add(effectiveName, skipUnderscores(effectiveName, baseLabels), baseLabels);
      this.parts.facts.onChange?.();
    }
    return undefined;
  }

  private conclude(query: Query, verdict: Verdict): void {
    query.verdict = verdict;
    query.conflict = verdict === REMEMBERED;
    query.validUntil = this.prober.holdUntil;
  }

  /** If the walk ends at a later step, makes that the query's effective name. */
  private takeShortcut(query: Query, runtime: RuntimeConfig): boolean {
    const { prober } = this;
    const { shortcutPins, walks } = this.parts;
    const { name, clientHash } = query;
    const baseLabels = runtime.topology.firstStepLabels(name);
    // The second step for `a.io.prod` reads like the first for `a.io`, and its third step for `a.io.prod.svc` too.
    if (walks.hasBegun(clientHash, name, baseLabels + 1) || walks.hasBegun(clientHash, name, baseLabels + 2))
      return false;

    let step = shortcutPins.recall(askerOf(query), name);
    query.pinned = step !== UNDECIDED;
    if (!query.pinned) {
      step = this.findStep(query, runtime);
      if (prober.question) return false;
      step = shortcutPins.settle(askerOf(query), name, step, prober.gaveUp);
    }
    query.shortcutStep = step;
    return step !== DECLINED && this.redirectToStep(query, runtime);
  }

  /** False if there is no such step, as after a reload that has shortened the search list. */
  private redirectToStep(query: Query, { shortcut, topology }: RuntimeConfig): boolean {
    const { name } = query;
    const namespace = this.parts.walks.namespaceOf(query, name, topology);
    query.redirect(name);
    if (shortcut.spell(name, query.shortcutStep, namespace, query.effectiveName, query.context)) return true;
    query.effectiveName = name;
    return false;
  }

  /** The step at which the query's walk would end, or DECLINED. */
  private findStep(query: Query, { shortcut, firewall, config, topology, inventory }: RuntimeConfig): number {
    const { pod, name } = query;
    const namespace = this.parts.walks.namespaceOf(query, name, topology);
    if (!namespace || !name.labelIs(topology.firstStepLabels(name), namespace) || pod?.isStandard === false)
      return DECLINED;
    // Where the node's pods are followed, any other client is on the host network or has just started.
    const followsPods = inventory !== undefined && config.nodeName !== undefined;
    const hasOwnSuffix = pod
      ? pod.ownSuffixes.length > 0
      : followsPods || this.parts.clientTable.mayHaveOwnSuffix(query.clientHash);
    const room = query.sizeLimit(config.maxUdpSize) - (query.edns === 0 ? 0 : OPT_BYTES);
    firewall.facts.lacking = false;
    const step = shortcut.findTarget(name, query.type, namespace, query.policy, room, hasOwnSuffix);
    return this.prober.gaveUp || firewall.facts.lacking ? DECLINED : step;
  }

  /** How many labels X has, if the reply is a reason to remember X; otherwise 0. */
  private labelsToRemember(query: Query, runtime: RuntimeConfig): number {
    const { effectiveName, verdict } = query;
    if (query.answers === 0 || query.rcode !== NOERROR || verdict === STATIC || verdict === ALLOW) return 0;
    const { baseLabels, source, suffix } = query.context;
    if (source === "third-step") return 0;
    // A suffix that is learnt later must not take away a name that worked under it before.
    if (source !== "spelling" && this.isNews(effectiveName, baseLabels, runtime)) return baseLabels;
    return !suffix && this.isNews(effectiveName, effectiveName.labels, runtime) ? effectiveName.labels : 0;
  }

  /** Whether X is worth remembering, and has not been remembered lately. */
  private isNews(name: Name, baseLabels: number, { firewall, topology }: RuntimeConfig): boolean {
    if (!firewall.isWorthRemembering(name, baseLabels) || topology.belongsToCluster(name)) return false;
    return !this.parts.remembered.isRecent(name, skipUnderscores(name, baseLabels), baseLabels);
  }
}

/** For a query whose answer `enforce` would take away. A blocked name stays unreachable, and is on no list. */
function auditListOf({ answerKind, verdict, effectiveName: name, context, policy }: Query): AuditList | undefined {
  if (answerKind !== "real")
    return answerKind === "wildcard" ? "mended" : answerKind === "uncertain" ? "uncertain" : undefined;
  if (verdict !== DENY) return "changes";
  // A blocklist is meant to hide public names. A pattern for leaks is not meant to hide a host on the LAN.
  return (!context.suffix && isPublic(name)) || policy.deniedByName.matches(name) ? "denied" : "changes";
}

/** A CNAME of our making would fail a client that validates, and would mislead another dnsweir's probe. */
function mayTakeShortcut({ type, name, effectiveName, returned, dnssecOk, tagAt }: Query): boolean {
  return (type === A || type === AAAA) && !returned && !dnssecOk && tagAt === 0 && effectiveName === name;
}

/**
 * The key of a client's shortcut pins. A pin suits one size of reply, so it binds only the client's queries that allow
 * the same.
 */
function askerOf({ clientHash, edns, transport }: Query): number {
  return clientHash ^ (transport === "tcp" ? 1 << 28 : edns << 12);
}

/** Whether the verdict follows from the name alone. */
function goesByName(verdict: Verdict): boolean {
  return verdict === DOUBLED || verdict.rule === "allow" || verdict.rule === "deny" || verdict.rule === "buried";
}
