// Draws a small world in which the pods at one address look up one name and its forms, all at about the same time.
// The large worlds seldom have that, and by then they remember the real names, which hides a misread walk.
import { Dice } from "./dice.js";
import { drawWorld } from "./draw.js";
import { C, type Lookup, type Pod, type World } from "./world.js";

const MIDDLE_MS = 30_000;

export function drawCrowd(seed: number): World {
  const world = drawWorld(seed);
  const dice = new Dice(seed + 2 ** 30);
  const service = dice.pick(["etcd", "members"]);
  const stem = dice.pick([
    "etcd-7",
    "etcd-7",
    `etcd-7.${service}`,
    service,
    `nas.${service}`,
    `nas.${service}.billing`,
  ]);
  const zones = [...world.suffixes, ...(world.podSuffix ? [world.podSuffix] : [])].map(({ name }) => name);
  const outside = [stem, ...zones.map((zone) => `${stem}.${zone}`)];
  const forms = [...outside, ...["billing", "shop", "shop.svc", `shop.svc.${C}`].map((ending) => `${stem}.${ending}`)];
  const spanMs = dice.pick([15, 100, 2000, 15_000]);
  const isReused = dice.flag(0.4);
  const pods = ["billing", "shop"].map((namespace, id): Pod => ({
    id,
    namespace,
    stub: dice.pick(["glibc", "musl", "caching"] as const),
    ndots: dice.pick([5, 5, 5, 2, 1]),
    hostNetwork: isReused ? undefined : "cluster",
    replaces: isReused && id === 1 ? { pod: 0, at: MIDDLE_MS, announced: true } : undefined,
    ownSuffix: world.podSuffix && dice.flag(0.5),
  }));
  const lookups = dice.times(3 + dice.below(10), (): Lookup => {
    const at = MIDDLE_MS - spanMs + dice.below(2 * spanMs);
    const pod = isReused ? Number(at >= MIDDLE_MS) : Number(dice.flag(0.3) ?? false);
    const name = dice.flag(0.8) ? stem : dice.pick(forms) + dice.pick(["", "."]);
    return { at: isReused && pod === 0 ? at - 1000 : at, pod, name, only: dice.flag(0.25) && dice.pick(["A", "AAAA"]) };
  });
  return {
    ...world,
    api: dice.flag(0.6),
    noClusterDns: undefined,
    rewrite: undefined,
    cluster: [{ namespace: "billing", service, set: "etcd", replicas: 3 }, { namespace: "shop" }],
    hosts: outside.filter(() => dice.flag(0.6)).map((name) => ({ name, v6: dice.flag(0.3) && 1 })),
    pods,
    // A pause would let a pod walk on after its address has passed to the next.
    faults: world.faults
      .filter(({ kind }) => !isReused || kind !== "pause")
      .map((fault) => ({ ...fault, at: fault.at && MIDDLE_MS - 7500 + Math.floor(fault.at / 10) })),
    // The first lookup fills the cache for one pod, so that its walks overtake the other's.
    lookups: [{ at: 10_000, pod: 0, name: stem }, ...lookups.toSorted((a, b) => a.at - b.at)],
  };
}
