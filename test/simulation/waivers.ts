// The cases in which a broken property is not held against dnsweir. Each is counted, under the first waiver that fits.
// `plain` and `promise` are waived for SERVFAIL and timeouts alone, never for an NXDOMAIN or an address.
// The shortcut is opt-in, and the two cases in which it gives a wrong address are marked.
import { type History, type Seen, WALK_MS } from "./history.js";
import { isClusterForm, resolves, setOf } from "./precedence.js";
import type { Property } from "./properties.js";
import { FAILED, MISLED, compare } from "./reference.js";
import { followsWalk } from "./stage.js";
import { A } from "./wire.js";
import { C } from "./world.js";

/** For how long after a lookup dnsweir may still be asking for its names. */
const TRAILING_MS = 4000;

/** A lookup, what went wrong in it, and at which step. */
type Case = Seen & { what: string; name: string };
type Waiver = (found: Case, history: History) => unknown;

const FAILURES = forFailures({
  "its server was failing": ({ met, name }) => met.serverFailed(name),
  "its query was lost, paused or over budget": ({ met }) => met.starved,
});

const FIREWALL_FAILURES = {
  ...forFailures({
    "it failed with the firewall off too": ({ index }, { runs: { off } }) =>
      compare(off!.lookups[index], off!).what === FAILED,
    "a reply could not be compared with the wildcard in time": ({ met, name }, { stage: { truth } }) =>
      !met.calm && (truth.isCaught(name) || truth.suffixOf(name)?.kind === "rotating"),
    "both servers took over a second": ({ met }) => met.bothSlow,
  }),
  ...FAILURES,
};

/** For a step that dnsweir cannot tell from a name that was typed in full. */
const UNSEEN_WALKS: Record<string, Waiver> = {
  "the suffix is the pod's own, and the API does not say so": (found, history) =>
    found.name === unknownStepOf(found, history),
  "another kind of lookup from the address shared a step": (found, history) =>
    [found.name, found.search.stem].some((name) => history.rivals(found, name).some((other) => differs(found, other))),
  "lost packets drew the walk out": ({ walk, met }) =>
    walk.endedAt - walk.startedAt >= WALK_MS && met.failed("client", 0),
};

const mayBeRemembered: Waiver = ({ search: { stem } }, { stage: { world } }) =>
  world.hosts.some(({ name, blocked }) => !blocked && `${name}.`.startsWith(`${stem}.`));

export const WAIVERS: Record<Property, Record<string, Waiver>> = {
  plain: FAILURES,
  promise: FIREWALL_FAILURES,
  shortcut: {
    ...FIREWALL_FAILURES,
    "WRONG ADDRESS: without the API, it skipped a suffix of the pod's own": (found, history) => {
      const skipped = !history.stage.world.api && unknownStepOf(found, history);
      return found.what === MISLED && skipped && history.stage.truth.answer(skipped, A, found.met.states[0]).record;
    },
    "WRONG ADDRESS: it answered a missing full name that reads as a first step": ({ what, name, search, walk }) =>
      what === MISLED && name === search.stem && walk.last.rule === "shortcut",
  },
  capture: {
    "no walk came before the step": ({ search, name }) =>
      !followsWalk(search, name) &&
      !(search.pod.behindRelay && !search.pod.ownSuffix && /\.(com|org|io)$/.test(search.stem)),
    "a fallback answered the wildcard's samples": ({ met }, { stage: { world } }) => world.upstreams && !met.calm,
    ...UNSEEN_WALKS,
  },
  leak: {
    "no walk came before the step": ({ search, name, met }) =>
      !followsWalk(search, name) && !(name === search.stem && isClusterForm(name, "-", met.states[0])),
    "the name is real outside, and may be remembered": (found, history) =>
      mayBeRemembered(found, history) && !isShown(found),
    "X ends in `corp`, as LAN names do": (found) => found.search.stem.endsWith(".corp") && !isShown(found),
    "a lost packet made the stub send a later step again, as a full name would come": ({ met, search, name }) =>
      met.failed("client", 0) && name !== search.stem,
    "cluster DNS was down": ({ met }) => met.failed("cluster"),
    "only the API could have shown the object": ({ search: { stem, pod }, met: { states } }, { stage: { world } }) => {
      const set = setOf(stem, pod.namespace, states[0]);
      const isHidden = set && !stem.includes(".") && set.service !== set.set && set.service !== `${set.set}-headless`;
      const isUnready = states[0].objects.some(({ unready, service }) => unready && stem.split(".").includes(service!));
      return (!world.api && (isHidden || set?.unready || isUnready)) || (world.noClusterDns && !world.api);
    },
    "X is a host of CoreDNS's, right under C": ({ search, met }) =>
      met.states[0].answer(`${search.stem}.${C}`).record && !search.stem.endsWith(".svc"),
    ...UNSEEN_WALKS,
    "another kind of lookup from elsewhere shared the step": (found, history) =>
      history
        .sharing(found, found.name, TRAILING_MS)
        .some((other) => differs(found, other) || unknownStepOf(other, history)),
  },
  outage: {},
  audit: { "the name is real outside, and may be remembered": mayBeRemembered, ...UNSEEN_WALKS },
};

/** Whether a walk has shown that cluster DNS resolves X. Then nothing else about X counts. */
function isShown({ search, name, met }: Case) {
  return followsWalk(search, name) && met.states.every((state) => resolves(search.stem, search.pod.namespace, state));
}

function forFailures(waivers: Record<string, Waiver>): Record<string, Waiver> {
  const narrow =
    (fits: Waiver): Waiver =>
    (found, history) =>
      found.what === FAILED && fits(found, history);
  return Object.fromEntries(Object.entries(waivers).map(([reason, fits]) => [reason, narrow(fits)]));
}

/** The lookup's step under a suffix of the pod's own, if the API may not have told dnsweir of that. */
function unknownStepOf({ search: { stem, pod } }: Seen, { stage: { world } }: History) {
  const isKnown = world.api && !pod.hostNetwork && !pod.behindRelay && !pod.replaces;
  return world.podSuffix && pod.ownSuffix && !isKnown ? `${stem}.${world.podSuffix.name}` : undefined;
}

/** Whether the two are anything but plain walks for the same X from the same namespace. */
function differs({ search }: Seen, { search: other }: Seen) {
  const arePlain = search.walkedFrom === 3 && other.walkedFrom === 3;
  return !arePlain || other.stem !== search.stem || other.pod.namespace !== search.pod.namespace;
}
