// The properties, checked on what the stubs and the upstream saw.
import type { History, Seen } from "./history.js";
import type { Mode } from "./instance.js";
import { isClusterName } from "./manual.js";
import { type Expected, isPrivate, isRescued, same } from "./oracle.js";
import type { Search, Stage } from "./stage.js";
import type { Step } from "./stubs.js";
import { WILDCARD, isUnder } from "./truth.js";
import { C, type ClusterObject } from "./world.js";

const FAILING_MS = 60_000;

export const PROPERTIES = {
  plain: "with the firewall off or in audit, each step gets what its server says",
  promise: "a record that is reached with the firewall off is reached with it on, unless an exception applies",
  capture: "no public name is lost to a suffix that answers for everything",
  leak: "no cluster name reaches the upstream, beyond the listed cases",
  audit: "audit's verdicts are enforce's",
  outage: "a name that has resolved still does while its servers are down",
  shortcut: "a lookup gives the same addresses with the shortcut as without",
  error: "dnsweir's own code does not throw",
};
export type Property = keyof typeof PROPERTIES;

export interface Violation {
  property: Property;
  mode: Mode;
  /** What went wrong, in words that are the same for every case of the kind. */
  what: string;
  /** The index of the lookup, or -1, and the name that it is about. */
  lookup: number;
  name: string;
}

/** Judges the run in one mode. */
export class Judge {
  private readonly violations: Violation[] = [];
  private readonly history: History;
  private readonly enforcing: boolean;

  constructor(
    private readonly stage: Stage,
    private readonly mode: Mode,
    private readonly histories: Partial<Record<Mode, History>>,
    /** How many lookups each property was put to. */
    private readonly judged: Record<Property, number>,
  ) {
    this.history = histories[mode]!;
    this.enforcing = mode === "enforce" || mode === "shortcut";
  }

  checkAll(): Violation[] {
    const { trace, lookups } = this.history;
    this.judged.error += lookups.length;
    for (const error of trace.errors) this.report("error", "it threw", undefined, error);
    for (const name of this.enforcing ? trace.seenOutside.keys() : []) {
      if (isClusterName(name)) this.report("leak", "a full cluster name leaked", undefined, name);
    }
    const firstCalm = new Map<Search, Seen>();
    for (const seen of lookups) {
      const { search, walk, met } = seen;
      if (this.enforcing) this.checkCapture(seen);
      if (met.outdated) continue;
      let earlier = firstCalm.get(search);
      if (earlier && met.changedSince(earlier.walk.startedAt)) earlier = undefined;
      // What only the old instance learns during a handover goes with it.
      if (!earlier && met.calm && !met.inHandover) firstCalm.set(search, seen);
      if (earlier && earlier.walk.endedAt >= walk.startedAt) earlier = undefined;
      this.checkAnswers(seen);
      if (earlier) this.checkOutage(seen, earlier);
      if (this.enforcing) this.checkLeak(seen, earlier);
      if (this.mode === "audit") this.checkAudit(seen);
      if (this.mode === "shortcut") this.checkShortcut(seen);
    }
    return this.violations;
  }

  private checkAnswers(seen: Seen) {
    const { walk, expected, met } = seen;
    const property = this.enforcing ? "promise" : "plain";
    this.judged[property]++;
    for (let i = 0; i < walk.steps.length; i++) {
      const step = walk.steps[i];
      const right = expected.steps[i];
      if ((same(step, right) && step.status === right.status) || met.fellBack(step.name)) continue;
      if (step.failed) {
        if (!this.isLost(seen) || this.hadToFail(seen, i)) continue;
        const got = step.addresses > 0 ? "half an answer" : step.status;
        this.report(property, `a step got ${got} though its server was well`, seen, step.name);
      } else if (this.mode === "shortcut" && isShortcut(step, right)) {
        continue;
      } else if (this.enforcing && this.stage.world.api && this.restsOnApi(seen, i) && met.failed("cluster")) {
        // The listed exception: the API's word counts while cluster DNS has none.
        continue;
      } else if (this.enforcing && step.rule === "cluster-name" && step.missing && this.isMisread(seen, i)) {
        continue;
      } else if (!step.missing) {
        this.report(property, "a step got a wrong answer", seen, step.name);
      } else if (!this.enforcing || (right.addresses > 0 && !step.cached && !this.history.isExcepted(seen, i))) {
        const whose = right.record === WILDCARD ? "a wildcard's answer" : "a real name";
        this.report(property, `${whose} was denied`, seen, step.name);
      }
    }
  }

  /** Whether the step is under a branch that the API lacks, or its X is a Service that only the API has. */
  private restsOnApi({ walk, search }: Seen, step: number) {
    const { rule, at } = walk.steps[step];
    const names = [search.stem, `${search.stem}.${search.pod.namespace}`];
    const isUnready = ({ service, namespace, unready }: ClusterObject) =>
      unready && names.includes(`${service}.${namespace}`);
    return rule === "dead-branch" || (rule === "cluster-name" && this.stage.truth.stateAt(at).objects.some(isUnready));
  }

  private isMisread(seen: Seen, step: number) {
    return this.history.extendsWalk(seen, step) || this.history.followsFullName(seen);
  }

  /** Whether the lookup missed addresses that it would have had without the firewall. */
  private isLost({ walk, index, expected: { plainEnd } }: Seen) {
    if (plainEnd.addresses === 0 || same(walk.last, plainEnd)) return false;
    const off = this.histories.off?.lookups[index];
    return !this.enforcing || (off !== undefined && same(off.walk.last, plainEnd));
  }

  private hadToFail(seen: Seen, step: number) {
    const { met, search } = seen;
    const { name } = search.questions[step];
    if (met.starved || met.serverFailed(name)) return true;
    if (!this.enforcing) return false;
    if (met.bothSlow || (seen.walk.steps[step].rule === "shortcut" && met.serverFailed(search.stem))) return true;
    // A step that only a wildcard answers waits for its evidence, and fails with it.
    const { truth } = this.stage;
    const stems = [search.stem, name.slice(0, -`.${truth.suffixOf(name)?.name}`.length)];
    if (truth.isCaught(name) && (met.failed("cluster") || stems.some((stem) => met.serverFailed(stem)))) return true;
    return this.history.isExcepted(seen, step);
  }

  private checkCapture(seen: Seen) {
    const { walk, expected, search, met } = seen;
    const { truth } = this.stage;
    if (!expected.steps.some(isRescued)) return;
    this.judged.capture++;
    const { last, steps } = walk;
    if (last.cached) return;
    if (last.record !== WILDCARD && !(last.status === "NODATA" && search.pod.stub === "musl")) return;
    // After a shortcut, the wildcard's address may be that of any later step.
    const caught = (right: Expected) => right.record === WILDCARD;
    const byShortcut = last.record === WILDCARD && isUnder(last.name, C);
    if (byShortcut && expected.steps.some((right) => caught(right) && !isRescued(right))) return;
    const end = byShortcut ? expected.steps.findIndex(caught) : steps.length - 1;
    if (end < 0 || !isRescued(expected.steps[end]) || !truth.isCaught(search.questions[end].name)) return;
    if (this.history.isEntangled(seen) || this.history.isUnlearnt(seen, end) || met.fellBack(search.stem)) return;
    if (this.history.hasOutlasted(seen, walk.endedAt)) return;
    this.report(
      "capture",
      last.record === WILDCARD ? "the wildcard answered" : "NODATA ended the walk",
      seen,
      last.name,
    );
  }

  private checkLeak(seen: Seen, earlier: Seen | undefined) {
    const { walk, expected, met, search } = seen;
    const { history } = this;
    if (!expected.steps.some(isPrivate)) return;
    this.judged.leak++;
    for (const [i, { name }] of search.questions.entries()) {
      const times = isPrivate(expected.steps[i]) ? history.trace.seenOutside.get(name) : undefined;
      if (!times || (expected.steps[i].mustDeny === "by-ending" && history.mayBeRemembered(seen))) continue;
      // Without cluster DNS, only the facts from before can stop a name.
      const inOutage = met.failed("cluster");
      if (inOutage && !(earlier && earlier.walk.steps.length > i)) continue;
      const own = times.filter((at) => at >= walk.startedAt && at <= walk.endedAt && !history.hasOutlasted(seen, at));
      if (own.every((at) => history.isWantedByOther(seen, name, at)) || history.isEntangled(seen)) continue;
      if (history.isUnseen(seen, i)) continue;
      this.report("leak", `a short cluster name leaked${inOutage ? " in an outage" : ""}`, seen, name);
    }
  }

  private checkOutage(seen: Seen, earlier: Seen) {
    const { last } = seen.walk;
    const before = earlier.walk.last;
    if (seen.met.calm || seen.met.starved || seen.met.bothSlow || before.record <= WILDCARD) return;
    // A server that loses some packets is not down, and no negative answer is served stale for it.
    if (seen.met.lossy || this.history.isAssumedPlain(earlier)) return;
    // With the shortcut, a query that comes apart from its twin may meet another choice.
    if (this.mode === "shortcut" && last.split && last.record === before.record) return;
    // A suffix that was learnt since then may never have been sampled.
    if (this.history.isUnlearnt(earlier, earlier.walk.steps.length - 1)) {
      if (seen.walk.steps.some(({ rule, failed }) => rule === "catch-all" && failed)) return;
    }
    // The stub has kept a step's addresses, from another lookup that asked for that name.
    if (last.cached && last.addresses > 0 && same(last, seen.expected.steps[seen.walk.steps.length - 1])) return;
    this.judged.outage++;
    if (same(last, before) || this.history.isEntangled(seen) || this.history.isEntangled(earlier)) return;
    this.report("outage", `a known name got ${last.addresses > 0 ? "other addresses" : last.status}`, seen, last.name);
  }

  private checkAudit(seen: Seen) {
    const twin = this.enforcedTwin(seen);
    if (!twin) return;
    this.judged.audit++;
    for (const [i, step] of seen.walk.steps.entries()) {
      const enforced = twin.walk.steps[i];
      if (enforced?.denied === undefined || step.denied === undefined || step.denied === enforced.denied) continue;
      // To the client, a denial under C and cluster DNS's own NXDOMAIN are the same.
      if (isUnder(step.name, C) && step.status === enforced.status) continue;
      if (this.eitherIsEntangled(seen, twin) || this.mayRestOnMemory(seen, twin)) continue;
      if (this.history.isUnlearnt(seen, i) || this.histories.enforce!.isUnlearnt(twin, i)) continue;
      this.report("audit", step.denied ? "only audit denies" : "only enforce denies", seen, step.name);
    }
  }

  private checkShortcut(seen: Seen) {
    const { walk, expected, search, met } = seen;
    const { last } = walk;
    this.judged.shortcut++;
    const fellBack = search.questions.some(({ name }) => met.fellBack(name));
    if (isShortcut(last, expected.steps[walk.steps.length - 1]) && !fellBack) {
      if (last.name !== `${search.stem}.${search.pod.namespace}.svc.${C}`) {
        if (!last.cached && !this.readsAsFirstStep(seen))
          this.report("shortcut", "another query was taken for a first step", seen, last.name);
        return;
      }
      if (this.history.isAssumedPlain(seen)) return;
      // The shortcut ends at X bare, which this stub has asked for first, and has lost to a fault or an exception.
      const [first] = walk.steps;
      const lostBare =
        first.name === search.stem && (first.failed || this.history.isExcepted(seen, 0) || this.isMisread(seen, 0));
      if (lostBare && same(last, expected.steps[0])) return;
      const end = expected.steps.find(
        ({ addresses, record }, i) =>
          i >= walk.steps.length && addresses > 0 && (record === last.record || !this.history.isExcepted(seen, i)),
      );
      // A query that comes apart from its twin may meet another choice.
      if (last.split && end?.record === last.record) return;
      if (last.addresses > 0 && !(end && (same(last, end) || (last.failed && end.record === last.record)))) {
        const what = end?.record === last.record ? "addresses were lost" : "it led to another record";
        return this.report("shortcut", what, seen, last.name);
      }
    }
    const twin = this.enforcedTwin(seen);
    if (!twin || same(last, twin.walk.last) || this.eitherIsEntangled(seen, twin) || this.mayRestOnMemory(seen, twin))
      return;
    if (last.cached || twin.walk.last.cached) return;
    // For a minute after a probe has failed, a LAN name does not wait long for the public name that would beat it.
    if (met.failed("wan", FAILING_MS) || met.failed("upstream", FAILING_MS)) {
      if (expected.steps.some((right) => right.mustDeny === "public-name" && right.record > WILDCARD)) return;
    }
    const unlearnt = (step: number) =>
      this.history.isUnlearnt(seen, step) || this.histories.enforce!.isUnlearnt(twin, step);
    if (search.questions.some((_, step) => unlearnt(step))) return;
    this.report("shortcut", "the result differs", seen, last.name);
  }

  /** The listed exception: a full name, asked without a walk, that nothing tells from a first step. */
  private readsAsFirstStep({ search, walk: { last } }: Seen) {
    const labels = last.name.slice(0, -`.svc.${C}`.length).split(".");
    if (last.name !== search.stem || labels.length < 3) return false;
    const service = this.stage.truth.stateAt(last.at).answer(`${labels.slice(-2).join(".")}.svc.${C}`);
    return labels.length > 3 || !(service.record || /-(0|[1-9]\d*)$/.test(labels[0]));
  }

  /** The same lookup under `enforce`, unless a fault may have met the two runs at different moments. */
  private enforcedTwin({ index, met }: Seen) {
    const twin = this.histories.enforce?.lookups[index];
    return twin && met.calm && twin.met.calm && !twin.met.outdated ? twin : undefined;
  }

  private eitherIsEntangled(seen: Seen, twin: Seen) {
    return this.history.isEntangled(seen) || this.histories.enforce!.isEntangled(twin);
  }

  /** Two runs need not have remembered the same names, and audit lists a remembered name all the same. */
  private mayRestOnMemory(seen: Seen, twin: Seen) {
    if (!this.history.mayBeRemembered(seen) && !this.histories.enforce!.mayBeRemembered(twin)) return false;
    return seen.search.questions.some((_, step) =>
      this.history.grounds(seen, step).some(({ ground }) => ground === "by-ending"),
    );
  }

  private report(property: Property, what: string, seen: Seen | undefined, name: string) {
    this.violations.push({ property, mode: this.mode, what, lookup: seen?.index ?? -1, name });
  }
}

/** Whether a step that does not exist was answered all the same. */
function isShortcut({ status, name }: Step, right: Expected) {
  return right.status === "NXDOMAIN" && (status === "addresses" || status === "NODATA") && name.endsWith(`.svc.${C}`);
}
