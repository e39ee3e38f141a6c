// One run's lookups, and how they bear on one another: what was walked just before, and what has worked.
import { Disturbances } from "./disturbances.js";
import { type Denial, type Expectation, type Oracle, isPrivate, same } from "./oracle.js";
import type { Trace } from "./run.js";
import type { Search, Stage } from "./stage.js";
import type { Walk } from "./stubs.js";
import { WILDCARD, isUnder } from "./truth.js";
import { C } from "./world.js";

/** For how long after its last step a walk may still count. */
const WALK_MS = 14_000;
/** For how long after a lookup dnsweir may still be asking for its names. */
const TRAILING_MS = 4000;
/** For how long a new pod is assumed to have no search suffix of its own. */
const ASSUMED_MS = 11_000;
/** For how long after a real answer dnsweir may still be comparing it with the suffix's wildcard. */
const SAMPLING_MS = 5000;
/** For how long after a step's reply a new suffix may be taken for the pod's own. */
const GUESS_MS = 200;

/** One lookup of one run. */
export interface Seen {
  index: number;
  search: Search;
  walk: Walk;
  expected: Expectation;
  met: Disturbances;
}

export class History {
  readonly lookups: Seen[];

  constructor(
    private readonly stage: Stage,
    private readonly oracle: Oracle,
    readonly trace: Trace,
  ) {
    const { world, truth, searches } = stage;
    this.lookups = trace.walks.map((walk, index) => {
      const search = searches[index];
      const expected = oracle.expect(search, truth.stateAt(walk.startedAt));
      return { index, search, walk, expected, met: new Disturbances(world, truth, search, walk) };
    });
  }

  /** Every ground on which the manual lets this step be denied, if nothing is remembered. */
  grounds(seen: Seen, step: number): Denial[] {
    const walked = (stem: string) => this.nearby(seen, stem).some(({ search }) => search.walkedFrom < Infinity);
    return this.oracle.grounds(seen.search, step, this.stage.truth.stateAt(seen.walk.startedAt), walked);
  }

  /** Whether a listed exception lets this step be denied. */
  isExcepted(seen: Seen, step: number) {
    return this.grounds(seen, step).some(
      ({ ground, stem }) => ground !== "by-ending" || !this.isRemembered(seen, stem),
    );
  }

  /** Whether dnsweir had seen an undisturbed walk for the stem end at a real record outside, before this lookup began. */
  isRemembered({ walk }: Seen, stem: string) {
    return this.of(stem).some(
      (other) =>
        other.walk.endedAt + SAMPLING_MS < walk.startedAt &&
        other.walk.steps.length > other.search.walkedFrom &&
        endsOutside(other) &&
        !other.walk.last.cached &&
        other.met.calm &&
        !this.isEntangled(other),
    );
  }

  /** Whether any lookup has, in any way. While a walk is open, a name that starts with its stem may count as a step. */
  mayBeRemembered({ search: { stem }, walk }: Seen) {
    return [...this.stage.lookupsOf.keys()]
      .filter((other) => other === stem || other.startsWith(`${stem}.`))
      .flatMap((other) => this.of(other))
      .filter((other) => other.walk.startedAt <= walk.endedAt + WALK_MS && mayEndOutside(other))
      .some((other) => other.search.stem === stem || this.nearby(other, stem).length > 0);
  }

  /** Whether the step has a search suffix of the pod's own, which dnsweir may not have learnt yet. */
  isUnlearnt({ search, walk }: Seen, step: number) {
    const { api, podSuffix } = this.stage.world;
    if (api || !podSuffix || search.questions[step].name !== `${search.stem}.${podSuffix.name}`) return false;
    return this.stemsUnderOwnSuffix(search, walk.startedAt).size < 2;
  }

  /** Whether the step has such a suffix, and nothing lets dnsweir guess that. */
  isUnseen(seen: Seen, step: number) {
    const { stem, pod } = seen.search;
    const askedBare = ({ search, walk }: Seen) =>
      search.pod === pod && search.questions[0].name === stem && walk.startedAt <= seen.walk.endedAt;
    return this.isUnlearnt(seen, step) && (!isGuessed(seen, step) || this.of(stem).some(askedBare));
  }

  /** Whether lost packets have drawn the walk out until it no longer counts at that time. */
  hasOutlasted({ search, walk, met }: Seen, at: number) {
    const opening = walk.steps[search.walkedFrom - 1];
    return opening !== undefined && at >= opening.at + WALK_MS && met.failed("client", 0);
  }

  /** The listed exception: X bare starts with a short cluster name, whose walk by the same client is under way. */
  extendsWalk(seen: Seen, step: number) {
    const { name, at } = seen.walk.steps[step];
    if (name !== seen.search.stem) return false;
    return [...this.stage.lookupsOf.keys()]
      .filter((stem) => name.startsWith(`${stem}.`) && name.slice(stem.length + 1).includes("."))
      .flatMap((stem) => this.nearby(seen, stem))
      .some(
        ({ search, walk, expected }) =>
          search.walkedFrom < Infinity && at <= walk.endedAt + GUESS_MS && expected.steps.some(isPrivate),
      );
  }

  /** The listed exception: the same client has just asked for X in full, which reads as a step of its walk. */
  followsFullName(seen: Seen) {
    return [...this.stage.lookupsOf.keys()]
      .filter((stem) => stem.startsWith(`${seen.search.stem}.`) && isUnder(stem, C))
      .some((stem) => this.nearby(seen, stem).length > 0);
  }

  /** Whether the shortcut may take this pod for one with no suffix of its own: it is new, and has shown none. */
  isAssumedPlain({ search, walk }: Seen) {
    const before = (other: Seen) => other.search.pod === search.pod && other.walk.startedAt < walk.startedAt;
    if (walk.last.cached && this.of(search.stem).some((other) => before(other) && this.isAssumedPlain(other)))
      return true;
    if (this.stage.world.api || !search.pod.ownSuffix || this.stemsUnderOwnSuffix(search, walk.startedAt).size > 0)
      return false;
    const first = this.lookups.find(
      (other) => other.search.pod === search.pod && other.walk.steps[0].rule === "shortcut",
    );
    return first !== undefined && walk.startedAt <= first.walk.startedAt + ASSUMED_MS;
  }

  /** Whether another lookup of the same client gives one of this lookup's outside queries a second reading. */
  isEntangled(seen: Seen) {
    const { search } = seen;
    const { world, truth } = this.stage;
    const names = outsideNames(search);
    for (const stem of this.stage.lookupsOf.keys()) {
      const isPart = names.some((name) => name === stem || name.startsWith(`${stem}.`) || stem.startsWith(`${name}.`));
      for (const { search: other, walk } of isPart ? this.nearby(seen, stem) : []) {
        if (stem === search.stem) {
          if (search.questions[0].name === stem && other.walkedFrom < Infinity) return true;
          // With `--catch-all always`, an earlier lookup's `X.S.S` counts as a walk for `X.S`.
          if (world.catchAllAlways && truth.suffixOf(stem) && search.questions[0].name === stem) return true;
          // A query for X bare reads as the last step, and ends the walk early.
          const endsIt = other.questions[0].name === stem && walk.endedAt >= seen.walk.startedAt;
          if (endsIt && search.walkedFrom < Infinity) return true;
        } else if (
          other.walkedFrom < Infinity &&
          search.questions[0].name === search.stem &&
          search.stem.startsWith(`${stem}.`)
        ) {
          return true;
        } else if (outsideNames(other).some((name) => names.includes(name))) return true;
      }
    }
    return false;
  }

  /** Whether another lookup under way may have been right to have the upstream asked for this name. */
  isWantedByOther(seen: Seen, name: string, at: number) {
    return this.lookups.some((other) => {
      const { search, walk, expected, met } = other;
      if (other === seen || at < walk.startedAt || at > walk.endedAt + TRAILING_MS) return false;
      // To judge `X.S`, dnsweir may ask for X.
      return search.questions.some(
        (question, step) =>
          (question.name === name || (question.name.startsWith(`${name}.`) && !isUnder(question.name, C))) &&
          (!isPrivate(expected.steps[step]) ||
            (expected.steps[step].mustDeny === "by-ending" && this.mayBeRemembered(other)) ||
            met.outdated ||
            met.failed("cluster") ||
            this.isEntangled(other) ||
            this.isUnlearnt(other, step)),
      );
    });
  }

  /** The stems for which the pod's undisturbed walks had reached its own suffix by then. */
  private stemsUnderOwnSuffix({ pod }: Search, time: number) {
    const stems = new Set<string>();
    for (const other of this.lookups) {
      const { search, walk, met } = other;
      if (stems.size === 2 || walk.startedAt >= time) break;
      if (search.pod !== pod || walk.endedAt >= time || search.walkedFrom === Infinity || !met.calm) continue;
      const step = walk.steps.find(({ name }) => name === `${search.stem}.${this.stage.world.podSuffix?.name}`);
      if (step?.rule !== undefined && !this.isEntangled(other)) stems.add(search.stem);
    }
    return stems;
  }

  private of(stem: string): Seen[] {
    return (this.stage.lookupsOf.get(stem) ?? []).map((index) => this.lookups[index]);
  }

  /** The same client's other lookups of this stem, whose walks may still count. A relay is one client. */
  private nearby(seen: Seen, stem: string): Seen[] {
    const { walk, search } = seen;
    return this.of(stem).filter(
      (other) =>
        other !== seen &&
        (other.search.pod === search.pod || (other.search.pod.behindRelay && search.pod.behindRelay)) &&
        other.walk.startedAt <= walk.endedAt &&
        walk.startedAt <= other.walk.endedAt + WALK_MS,
    );
  }
}

function endsOutside({ walk: { last, steps }, expected }: Seen) {
  return last.record > WILDCARD && !(isUnder(last.name, C) && same(last, expected.steps[steps.length - 1]));
}

/** dnsweir may have seen a record that the stub did not get, and takes a wildcard for real if it cannot be sampled. */
function mayEndOutside(seen: Seen) {
  const { search, walk, expected, met } = seen;
  if (endsOutside(seen) || (walk.last.record === WILDCARD && met.fellBack(walk.last.name))) return true;
  const isReal = ({ record }, step: number) => record > WILDCARD && !isUnder(search.questions[step].name, C);
  return met.failed("client", 0) && expected.steps.some(isReal);
}

function outsideNames({ questions }: Search) {
  return questions.map(({ name }) => name).filter((name) => !isUnder(name, C));
}

/** Whether the step's suffix is taken for the pod's own at first sight. */
function isGuessed({ search: { stem, walkedFrom }, walk: { steps }, met }: Seen, step: number) {
  const isSoon = step < steps.length && walkedFrom === 3 && met.calm;
  return isSoon && !steps[step].split && /\.|-(0|[1-9]\d*)$/.test(stem);
}
