// What the manual expects of each step of a world's lookups.
import { type Ground, Manual, type Reading } from "./manual.js";
import type { Search, Stage } from "./stage.js";
import { STUBS, type Status } from "./stubs.js";
import type { ClusterState } from "./truth.js";
import { NXDOMAIN } from "./wire.js";

export interface Expected {
  /** What the servers themselves say. */
  status: Status;
  record: number;
  addresses: number;
  /** Why the firewall has to deny it, going by this lookup alone. */
  mustDeny: Ground | undefined;
}

export interface Expectation {
  steps: Expected[];
  /** The step at which a lookup ends with no firewall and no fault. */
  plainEnd: Expected;
}

export interface Denial {
  ground: Ground;
  stem: string;
}

export class Oracle {
  private readonly known = new Map<ClusterState, Map<Search, Expectation>>();

  constructor(private readonly stage: Stage) {}

  expect(search: Search, state: ClusterState): Expectation {
    if (!this.known.has(state)) this.known.set(state, new Map());
    const known = this.known.get(state)!;
    if (!known.has(search)) known.set(search, this.workOut(search, state));
    return known.get(search)!;
  }

  /**
   * The grounds on which a step may be denied, each with the X that it is about. `walked` says whether another lookup
   * of the same client has just walked a stem.
   */
  grounds(search: Search, step: number, state: ClusterState, walked: (stem: string) => boolean): Denial[] {
    const { world, truth } = this.stage;
    const { name } = search.questions[step];
    const manual = new Manual(world, truth, state, "may");
    const suffixes = [...world.suffixes, ...(world.podSuffix ? [world.podSuffix] : [])].map((suffix) => suffix.name);
    return [undefined, ...suffixes.filter((suffix) => name.endsWith(`.${suffix}`))].flatMap((suffix) => {
      const stem = suffix ? name.slice(0, -suffix.length - 1) : name;
      const onWalk = (stem === search.stem && step >= search.walkedFrom) || walked(stem);
      const ground = manual.denial(readingOf(search, stem, suffix, onWalk));
      return ground ? { ground, stem } : [];
    });
  }

  private workOut(search: Search, state: ClusterState): Expectation {
    const { world, truth } = this.stage;
    const { stem, only, pod, questions, walkedFrom } = search;
    const manual = new Manual(world, truth, state, "must");
    const steps = questions.map(({ name }, step): Expected => {
      const { rcode, record, v4, v6 } = truth.answer(name, state);
      const addresses = (only === "AAAA" ? 0 : v4) + (only === "A" ? 0 : v6);
      const status = addresses > 0 ? "addresses" : rcode === NXDOMAIN ? "NXDOMAIN" : "NODATA";
      const suffix = name === stem ? undefined : name.slice(stem.length + 1);
      const onWalk = step >= walkedFrom;
      // Without a walk, only the longest suffix of the node's counts.
      const longest = world.suffixes
        .filter((it) => name.endsWith(`.${it.name}`))
        .map((it) => it.name)
        .sort((a, b) => b.length - a.length)[0];
      const isClear = suffix === longest || (onWalk && suffix !== undefined);
      const isOutside = !truth.isClusterDnsOwn(name);
      const mustDeny = isClear && isOutside ? manual.denial(readingOf(search, stem, suffix, onWalk)) : undefined;
      return { status, record: addresses > 0 ? record : 0, addresses, mustDeny };
    });
    return { steps, plainEnd: steps.find(({ status }) => !STUBS[pod.stub].walksOn.includes(status)) ?? steps.at(-1)! };
  }
}

function readingOf({ pod }: Search, stem: string, suffix: string | undefined, onWalk: boolean): Reading {
  return { stem, suffix, walkedIn: onWalk ? pod.namespace : undefined, relay: Boolean(pod.behindRelay) };
}

export function same(a: { record: number; addresses: number }, b: typeof a) {
  return a.record === b.record && a.addresses === b.addresses;
}

/** Whether the step has to give way to a public name. */
export function isRescued({ mustDeny }: Expected) {
  return mustDeny === "public-name" || mustDeny === "catch-all";
}

/** Whether the step has to stay inside the cluster. */
export function isPrivate({ mustDeny }: Expected) {
  return mustDeny === "cluster-name" || mustDeny === "by-ending";
}
