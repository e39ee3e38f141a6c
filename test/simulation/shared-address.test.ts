// Pods of two namespaces at one address look up one name: a member for the first, and a host on the LAN for the second.
import { expect, test } from "vitest";
import { drawCrowd } from "./crowd.js";
import { run } from "./run.js";
import { simulate } from "./simulate.js";
import { Stage } from "./stage.js";
import type { World } from "./world.js";

const base = {
  seed: 1,
  clusterTtl: 30,
  outsideTtl: 300,
  suffixes: [{ name: "home.net", kind: "plain" }],
  cluster: [{ namespace: "billing", service: "etcd", set: "etcd", replicas: 3 }],
  corednsHosts: [],
  hosts: [{ name: "etcd-7.home.net" }],
  faults: [],
};
const pod = { stub: "glibc", ndots: 5 };
const name = "etcd-7";
const hostNetwork = [
  { ...pod, id: 0, namespace: "billing", hostNetwork: "cluster" },
  { ...pod, id: 1, namespace: "shop", hostNetwork: "cluster" },
];

/** How the second pod's lookup ends. */
async function lastStep(world: World) {
  world.lookups.sort((a, b) => a.at - b.at);
  const { walks } = await run(new Stage(world), "enforce");
  return walks[world.lookups.findIndex((lookup) => lookup.pod === 1)].last;
}

test.for([true, undefined])("a host-network pod's retries never speak for another pod (API: %s)", async (api) => {
  for (let at = 10_000; at < 10_020; at++) {
    const last = await lastStep({
      ...base,
      api,
      pods: hostNetwork,
      // The first pod's steps are cached, and the second pod's first step is not.
      faults: [{ kind: "delay", of: "cluster", at: 9000, ms: 60_000, by: 50 }],
      lookups: [8500, 10_000, 10_012, 10_024, 10_036]
        .map((time) => ({ at: time, pod: 0, name }))
        .concat({ at, pod: 1, name }),
    });
    expect(last, `at ${at}`).toMatchObject({ name: "etcd-7.home.net", status: "addresses" });
  }
});

test.for([true, undefined])("a new pod does not inherit a walk that the last one left open (API: %s)", async (api) => {
  const last = await lastStep({
    ...base,
    api,
    pods: [
      { ...pod, id: 0, namespace: "billing", stub: "caching" },
      { ...pod, id: 1, namespace: "shop", replaces: { pod: 0, at: 12_000 } },
    ],
    lookups: [
      { at: 1000, pod: 0, name },
      { at: 1500, pod: 0, name: `${name}.cluster.local.`, only: "AAAA" },
      { at: 7000, pod: 0, name: `${name}.cluster.local.` },
      { at: 12_100, pod: 1, name },
    ],
  });
  expect(last).toMatchObject({ name: "etcd-7.home.net", status: "addresses" });
});

// `etcd-7.shop.svc.C` is the second pod's first step, and a later step for the first pod's longer name.
test.for(["etcd-7.shop", "etcd-7.shop.svc"])(
  "a past walk for %s does not hide another pod's first step",
  async (longer) => {
    const lookups = [
      { at: 1000, pod: 0, name: longer },
      { at: 2000, pod: 0, name },
      { at: 3000, pod: 1, name },
    ];
    expect(await lastStep({ ...base, pods: hostNetwork, lookups })).toMatchObject({ status: "addresses" });
  },
);

test.for([true, undefined])("nor does one that is waiting for a reply (API: %s)", async (api) => {
  const last = await lastStep({
    ...base,
    api,
    pods: hostNetwork,
    faults: [{ kind: "delay", of: "cluster", at: 1990, ms: 20, by: 1000 }],
    lookups: [
      { at: 1000, pod: 0, name },
      { at: 2000, pod: 0, name: "etcd-7.shop" },
      { at: 2020, pod: 1, name },
    ],
  });
  expect(last).toMatchObject({ status: "addresses" });
});

test.for([true, undefined])("nor does one that takes it before either walk has begun (API: %s)", async (api) => {
  for (let at = 2010; at < 2400; at += 30) {
    const last = await lastStep({
      ...base,
      api,
      pods: hostNetwork,
      faults: [{ kind: "delay", of: "cluster", at: 1990, ms: 60_000, by: 1000 }],
      lookups: [
        { at: 2000, pod: 0, name: "etcd-7.shop.svc", only: "AAAA" },
        { at: 2005, pod: 1, name },
        { at, pod: 0, name },
      ],
    });
    expect(last, `at ${at}`).toMatchObject({ status: "addresses" });
  }
});

test.for([1743, 1818, 2948, 4419, 6351, 102_745, 106_357])(
  "no real name is denied in the crowded world %d",
  async (seed) => {
    const { violations } = await simulate(drawCrowd(seed));
    expect(violations.filter(({ property }) => property === "promise")).toEqual([]);
  },
);

test("the promise holds in the first crowded worlds", { timeout: 120_000 }, async () => {
  for (let seed = 1; seed <= 60; seed++) {
    const { violations } = await simulate(drawCrowd(seed));
    expect(violations, `npm run simulate -- --crowded --lookups 1 --seed ${seed}`).toEqual([]);
  }
});
